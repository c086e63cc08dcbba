"""Where a trainer's reports and signs are found."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep_tool.spec.language.values import fill

WANDB_LOG = "wandb.jsonl"  # in an attempt: the trainer's wandb.log calls
FRAMEWORK_LOG = "framework.jsonl"  # in an attempt: what Hugging Face's Trainer or Lightning logged
OPENED_LOG = "opened.txt"  # in an attempt: the files that the trainer opened
HOOK = Path(__file__).with_name("hook")  # the folder that records them and more, once on a trainer's PYTHONPATH

Placeholders = Mapping[str, Any]  # what each of ${root}, ${run.dir} and the like stands for


def matches(template: str, values: Placeholders, start: Path | None = None) -> list[str]:
    """List what a path with wildcards matches, in natural order, so that `step-1000` follows `step-900`.

    A relative path begins at `start`, or else at the project's root.
    """
    escaped = {name: glob.escape(str(value)) for name, value in values.items()}
    folder = glob.escape(str(start)) if start else escaped["root"]
    found = glob.glob(os.path.join(folder, fill(template, escaped)), recursive=True)
    return sorted(found, key=natural_order)


def natural_order(path: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]
