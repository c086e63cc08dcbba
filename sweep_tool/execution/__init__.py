"""The names by which release 0.1's jobs and workers find sweep's code. Nothing else uses this folder.

A job that is still queued at an upgrade holds a pickle that names its entry point. A worker that is still running
starts guards and W&B hooks by their old paths. So these files must stay where they are.
"""
