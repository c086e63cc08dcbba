"""The laws themselves, one to a file. `laws/catalogue.py` lists them."""
