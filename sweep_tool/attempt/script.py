"""An attempt's command.sh, which records what it ran and can run it again by hand."""

import os
import re
import shlex
from pathlib import Path

from sweep_tool.attempt.trainer_process import ProcessSpec, inherited
from sweep_tool.language.secrets import SECRET_NAME
from sweep_tool.store.files import tail
from sweep_tool.store.runs import Attempt

_WORTH_RECORDING = re.compile(
    r"(LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|(PYTHON|CUDA_|NCCL_|TORCH|PYTORCH_|XLA_|JAX_|HF_|WANDB_|TPU_)\w*)"
)
_MAX_BYTES = 1 << 22


def write_script(path: Path, spec: ProcessSpec, snapshot: Path) -> None:
    """Write the script. It runs in the snapshot, as the run's working folder is cleared once the run is finished."""
    env = {name: value for name, value in inherited().items() if _may_record(name, value)} | spec.env
    env["PWD"] = str(snapshot)
    for name in env.keys() & {"SWEEP_METRICS", "SWEEP_WANDB_LOG"}:
        env[name] = str(path.with_name("by-hand.jsonl"))
    lines = [
        "#!/bin/sh",
        "# What this attempt ran. Secrets and unrelated variables come from your shell.",
        "# Run by hand, it uses the run's checkpoints but reports to a file that is not part of the results.",
        f"cd {shlex.quote(str(snapshot))} || exit",
        *(f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items()),
        f"exec {shlex.join(spec.words)}\n",
    ]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o777), "wb") as file:
        file.write(os.fsencode("\n".join(lines)))


def variables_that_matter() -> list[str]:
    """Name the inherited variables that a trainer is likely to need, for a container that passes on no others."""
    return [name for name in inherited() if _WORTH_RECORDING.fullmatch(name) or SECRET_NAME.search(name)]


def _may_record(name: str, value: str) -> bool:
    may_hold_a_password = "@" in value  # as a URL does
    return bool(_WORTH_RECORDING.fullmatch(name)) and not SECRET_NAME.search(name) and not may_hold_a_password


def read_command(attempt: Attempt) -> str:
    """Return the command line that an attempt ran on its first node, or nothing if it never got that far."""
    _, _, command = tail(attempt.file("command.sh"), _MAX_BYTES).partition("\nexec ")
    return command.strip()
