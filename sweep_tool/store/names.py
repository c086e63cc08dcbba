"""Short names for things in the store. Stored work is found by these, so they can never change."""

import hashlib
import json
import re
from typing import Any


def short_hash(*parts: Any, length: int = 8) -> str:
    """Hash plain values. This names pools, Slurm jobs, studies and the starts of walks."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:length]


def folder_name(sweep: str) -> str:
    """Return a sweep's name if it is safe for a folder and a Slurm job, and otherwise something like it."""
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", sweep)[:60]
    if safe == sweep:
        return sweep
    return f"{safe}-{hashlib.sha256(sweep.encode(errors='replace')).hexdigest()[:6]}"
