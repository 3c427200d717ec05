"""One example cell for each arm. `cell init` copies them."""
