"""The questions that a fit answers: predictions, recipes, comparisons and figures. Start at `answers.py`."""
