"""Rows as DataFrames, and table files."""
