"""`sweep init`: a starter project."""

from pathlib import Path

from sweep_tool.sweepfile.project import PACKAGED
from sweep_tool.sweepfile.schema.json_schema import FILE_NAME, HEADER, json_schema

SITE = Path("conf/executor/slurm.yaml")


def starter_files() -> dict[Path, str]:
    """Return the text of each file of a new project, by its path.

    Trainers, models and data are left to the packaged conf/, so that they follow upgrades.
    """
    files = {Path("sweeps", FILE_NAME): json_schema()}
    for pattern in ("sweeps/**/*.*", str(SITE), "analysis/*.ipynb"):
        for path in sorted(PACKAGED.glob(pattern)):
            if path.suffix == ".pyc":  # pip compiles the examples' Python files too
                continue
            text = path.read_text(encoding="utf-8")
            if path.match("sweeps/*.yaml"):
                text = HEADER + text
            files[path.relative_to(PACKAGED)] = text
    return files
