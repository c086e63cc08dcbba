"""How far to trust a fitted law: the error model, intervals, back-tests, outliers and other checks."""
