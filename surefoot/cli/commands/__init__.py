"""One module for each command. `cli/app.py` lists them."""
