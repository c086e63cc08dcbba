"""`sweep init`: a starter project."""

from pathlib import Path

from sweep_tool.planning.project import PACKAGED

# Trainers, models and data are left to the packaged conf/, so that they follow upgrades.
_STARTER = ("sweeps/**/*.*", "conf/executor/slurm.yaml", "analysis/*.ipynb")


def starter_files() -> dict[Path, Path]:
    """Each packaged file, by the place that it gets in a project."""
    return {path.relative_to(PACKAGED): path for pattern in _STARTER for path in sorted(PACKAGED.glob(pattern))}
