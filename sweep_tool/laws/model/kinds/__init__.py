"""The kinds of variable that the general law describes, one to a file. `registry.py` lists them."""
