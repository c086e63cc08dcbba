"""Telling a checkpoint from a trainer's other files, by its name."""

import re
from pathlib import PurePath

_LOG = re.compile(r"\.(log|txt|out|err|csv|jsonl|wandb)$|tfevents")
_READABLE = re.compile(r"\.(json|ya?ml|toml|tsv|md|html|png|jpe?g|svg|pdf|parquet|py|sh)$", re.I)
_OF_WEIGHTS = re.compile(r"\.(pt|pth|ckpt|safetensors|distcp|msgpack|gguf|nemo|keras|eqx)$", re.I)
_OF_STATE = re.compile(
    r"ckpt|checkpoint|snapshot|(?<![a-z])(step|iter|epoch|last|latest|model|weights|optim\w*|state)(?![a-z])|^\d+$",
    re.I,
)
_OF_RESULTS = re.compile(r"result|pred|eval|metric|score|sample|logit|report", re.I)


def is_log(name: str) -> bool:
    return bool(_LOG.search(name))


def is_readable(name: str) -> bool:
    """Say whether a file is of a kind that people read, such as a table or a picture."""
    return bool(_READABLE.search(name))


def suggests_state(name: str) -> bool:
    """Say whether a file or a folder has a name that is usual for a checkpoint."""
    return bool(_OF_WEIGHTS.search(name) or _OF_STATE.search(name))


def is_surely_checkpoint(relative: PurePath) -> bool:
    """`relative` starts at the run's folder. A file that is in doubt is none, since it may be a result."""
    if is_log(relative.name) or is_readable(relative.name):
        return False
    is_a_result = _OF_RESULTS.search(relative.name) and not re.search("ckpt|checkpoint", relative.name, re.I)
    return any(map(suggests_state, relative.parts)) and not is_a_result
