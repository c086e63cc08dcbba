"""The store and table files as DataFrames."""
