"""What a sweep file may say. These models validate it, and their descriptions are the help that editors show.

They have comments in place of docstrings, which pydantic would copy into the JSON Schema.
"""
