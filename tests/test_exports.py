"""The names that `import cell` offers."""

import ast
import subprocess
import sys
from pathlib import Path

import cell


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse(Path(cell.__file__).read_text(encoding="utf-8"))
    declared = {node.names[0].asname: node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    del declared[None]
    assert declared == {name: getattr(cell, name).__module__ for name in dir(cell)}


def test_importing_the_package_and_asking_for_help_load_nothing_slow():
    program = "import sys, cell.app.main as m; m.run(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=False).returncode == 0
