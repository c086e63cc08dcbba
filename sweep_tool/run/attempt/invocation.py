"""From a planned run to the exact command and files of an attempt."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sweep_tool.planning.command import by_flag, command_line, filled_args
from sweep_tool.planning.config_file import as_json, split_args, with_changes
from sweep_tool.planning.files import MAX_READ
from sweep_tool.planning.run import STORE, Run
from sweep_tool.run.attempt.container import contained
from sweep_tool.run.attempt.environment import WANDB_CONFIG, environment
from sweep_tool.run.attempt.named_paths import Freezer
from sweep_tool.run.attempt.trainer_process import ProcessSpec, write_script
from sweep_tool.run.metrics.paths import Placeholders, matches
from sweep_tool.run.site import Grant
from sweep_tool.spec.language.values import fill, map_text, merge_values, parse_duration
from sweep_tool.spec.schema.executor import Container
from sweep_tool.spec.schema.trainer import Resume
from sweep_tool.store.runs import Attempt
from sweep_tool.text import read_text

# Which checkpoint an attempt resumes from. A kill during a save may have torn the newest.

MAX_FALLBACKS = 2  # in a row; after that, the fault is unlikely to lie in the checkpoints


@dataclass(frozen=True)
class Checkpoints:
    resume: Resume
    values: Placeholders
    attempt: Attempt

    def choose(self) -> str | None:
        """Return the match of `if_exists` to resume from, or None to start from the beginning."""
        usable = self._usable()
        return usable[-1] if usable else None

    def placeholders(self, match: str) -> dict[str, str]:
        before, *wildcards = fill(self.resume.if_exists, self.values).split("*")
        found = re.search(f"{re.escape(before)}(.*){re.escape(wildcards[0])}$", match) if len(wildcards) == 1 else None
        return {"run.match": match, "run.checkpoint": os.path.dirname(match), "run.wildcard": found[1] if found else ""}

    def has_fallback(self) -> bool:
        """Say whether, if this attempt could not load its checkpoint, the next could start from somewhere else."""
        tried = self.attempt.resumed_from()
        if not tried or len(self._passed_over()) >= MAX_FALLBACKS:
            return False
        others = [match for match in self._usable() if match != tried]
        if not others:  # starting again would overwrite it, which is harmless only if it holds nothing
            return _is_empty(tried)
        then, now = self.placeholders(tried), self.placeholders(others[-1])
        return any(f"${{{name}}}" in repr(self.resume.args) and now[name] != then[name] for name in now)

    def _usable(self) -> list[str]:
        passed_over = self._passed_over()
        found = [match for match in matches(self.resume.if_exists, self.values) if match not in passed_over]
        return sorted(found, key=os.path.getmtime) if self.resume.order == "time" else found

    def _passed_over(self) -> list[str]:
        """Return what the attempts just before this one could not resume from."""
        found = []
        for earlier in reversed(self.attempt.so_far()[:-1]):
            if not earlier.could_not_resume():
                break
            found.append(earlier.resumed_from() or "")
        return found


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == 0


# The main part.


def placeholder_values(run: Run, sweep: str, locations: dict[str, str], attempt: Attempt) -> Placeholders:
    """Return the placeholders that are known before an attempt starts."""
    parent_folder = str(Attempt(attempt.run.with_name(run.parent), 1).work) if run.parent else None
    return {
        **locations,
        STORE: str(attempt.run.parent),
        "run.dir": str(attempt.work),
        "run.id": run.id,
        "run.sweep": run.sweep or sweep,
        "run.cpus": run.resources.cpus,
        "run.nodes": run.resources.nodes,
        "run.config": str(attempt.file(_config_name(run))),
        "run.parent": parent_folder,
    }


def _config_name(run: Run) -> str:
    return f"settings{Path(run.trainer.config).suffix}" if run.trainer.config else "config.json"


def _write_config(run: Run, config: str, args: dict[str, Any], freezer: Freezer, values: Placeholders) -> None:
    changes, _ = split_args(args)
    changes = {key: value for key, value in changes.items() if value is not None or run.trainer.flags.nulls}
    original = freezer.in_snapshot(os.path.join(freezer.root, fill(config, values)))
    text = with_changes(config, read_text(original, MAX_READ), changes)
    Path(values["run.config"]).write_text(text, encoding="utf-8")


def extra_args(run: Run) -> dict[str, Any]:
    """Return the args that start a run from its parent. Like the args that resume it, they are no part of its id."""
    return run.trainer.branch.args if run.parent and run.trainer.branch else {}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))  # it never listens; the port must be free on every address that the ranks may use
        _, port = probe.getsockname()
        return port


def prepare(
    run: Run,
    attempt: Attempt,
    known: Placeholders,
    snapshot: Path,
    grant: Grant,
    worker: str,
    container: Container | None,
) -> list[ProcessSpec]:
    """Write the attempt's config.json and command.sh, and describe the process for each node."""
    trainer = run.trainer
    attempt.work.mkdir(exist_ok=True)
    values = {**known, "run.master": grant.master, "run.port": _free_port()}
    extra = extra_args(run)
    checkpoints = Checkpoints(trainer.resume, known, attempt) if trainer.resume else None
    if checkpoints and (match := checkpoints.choose()):
        attempt.note_resumed(match)
        values |= checkpoints.placeholders(match)
        extra = merge_values(merge_values({}, extra), checkpoints.resume.args)

    freezer = Freezer(run, values, snapshot)
    specs = []
    for node in range(run.resources.nodes):
        values["run.node"] = node
        args = map_text(freezer.word, filled_args(run, values, extra))
        attempt.file("config.json", node).write_text(as_json(args))
        if trainer.config and node == 0:
            _write_config(run, trainer.config, args, freezer, values)
        if trainer.wandb_config:
            config = {key: {"value": value} for key, value in by_flag(args, trainer.flags).items()}
            attempt.file(WANDB_CONFIG, node).write_text(yaml.safe_dump(config))
        inside = values | {"python": container.python} if container else values
        spec = ProcessSpec(
            words=list(map(freezer.word, command_line(run, args, inside))),
            env=environment(run, attempt, values, freezer, grant),
            cwd=str(attempt.cwd),
            stdout=str(attempt.file("stdout.log", node)),
            stderr=str(attempt.file("stderr.log", node)),
            marker=f"{worker}/{run.id}/{attempt.number}/",
            signal=trainer.stop.signal,
            grace=parse_duration(trainer.stop.grace),
        )
        if container:
            spec = contained(spec, container, values, grant, str(attempt.file("step.exit", node)))
        spec.words[:0] = [fill(word, values) for word in grant.prefix]
        write_script(attempt.file("command.sh", node), spec, snapshot)
        specs.append(spec)
    return specs
