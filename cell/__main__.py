from cell.app.main import main

main()
