"""Plots, the HTML page and the W&B mirror."""
