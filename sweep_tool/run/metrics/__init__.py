"""Metrics from what a trainer prints or logs."""
