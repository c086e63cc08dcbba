"""Which runs would most sharpen a prediction, for their cost."""
