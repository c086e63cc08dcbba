"""How each panel of `laws/answers/panels.py` is drawn. `show/figures.py` puts them together."""
