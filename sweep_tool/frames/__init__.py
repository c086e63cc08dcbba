"""A sweep's rows as DataFrames, and the files that are written from them.

This folder cannot be called `results`: importing it would replace the public function of that name.
"""
