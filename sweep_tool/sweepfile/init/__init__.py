"""`sweep init`: a starter project, or a first sweep file for a command."""
