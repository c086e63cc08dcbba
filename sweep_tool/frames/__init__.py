"""Rows as DataFrames, and table files.

This folder cannot be called `results`: importing it would replace the public function of that name.
"""
