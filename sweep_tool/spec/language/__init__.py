"""Values, expressions and references: the small language in which sweep files are written."""
