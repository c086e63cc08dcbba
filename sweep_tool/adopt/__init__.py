"""`sweep init`: a first sweep file, from what the user runs today."""
