"""Watching runs: forecasts, stopping rules and notifications."""
