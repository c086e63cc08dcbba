"""Figures, LaTeX, the page and the W&B mirror."""
