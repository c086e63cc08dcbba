"""Launching, workers, trainer processes, and the local and Slurm executors."""
