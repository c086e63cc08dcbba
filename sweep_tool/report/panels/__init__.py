"""How each panel of `laws/panels.py` is drawn. `report/figures.py` puts them together."""
