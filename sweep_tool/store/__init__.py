"""Manifests, runs and attempts on disk."""
