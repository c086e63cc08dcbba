"""Checking the built-in trainers' settings before their runs are queued. No framework is imported for it."""

import importlib
import importlib.metadata
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from sweep_tool.errors import Problems, SweepError
from sweep_tool.names import flatten
from sweep_tool.planning.command import FORWARDED_SIGNALS, uses_launcher
from sweep_tool.planning.run import Run, hashed_args, hashed_parts, world_size
from sweep_tool.spec.language.values import fill, map_text, parse_duration
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.trainers.protocol import Strict, validated

if TYPE_CHECKING:  # importing it would slow the launches of every other trainer
    from sweep_tool.trainers.torch_llama.settings import TorchSettings

# What this environment's torch cannot do. Its version is read without importing it, which takes seconds.

_BUILT_IN_GRACE = 30  # seconds, after which an older torchrun kills its ranks


@cache
def _installed() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def _release(version: str) -> tuple[int, int]:
    major, minor, *_ = version.split(".")
    return int(major), int(minor)


def check_torch_version(settings: "TorchSettings", devices: int) -> None:
    """Raise SweepError for a setting that would fail only once the run has waited in the queue."""
    version = _installed()
    if version is None:
        return
    release = _release(version)
    if settings.optimizer == "muon" and release < (2, 9):
        raise SweepError(f"optimizer: muon needs torch 2.9 or newer, and this is {version}")
    if devices == 1 or release >= (2, 6):
        return
    if settings.fsdp:
        raise SweepError(f"fsdp: needs torch 2.6 or newer, and this is {version}")
    if settings.compile and (settings.is_quantized or any(settings.formats.values())):
        raise SweepError(f"compile: torch {version} crashes on a quantized model with several ranks; use 2.6 or newer")


def torchrun_limits(runs: list[Run]) -> list[str]:
    stops = {run.trainer.stop for run in runs if run.trainer.launcher.kind == "torchrun" and uses_launcher(run)}
    version = _installed() if stops else None
    if version is None:
        return []
    found = []
    if _release(version) < (2, 10) and any(stop.signal not in FORWARDED_SIGNALS for stop in stops):
        found.append(
            "the torchrun installed here cannot pass on this stop.signal, and would refuse to start; "
            f"use one of {', '.join(FORWARDED_SIGNALS)}, or torch 2.10 or newer"
        )
    is_too_long = any(parse_duration(stop.grace) > _BUILT_IN_GRACE for stop in stops)
    if _release(version) < (2, 12) and is_too_long:
        found.append(
            f"the torchrun installed here kills its ranks {_BUILT_IN_GRACE} s after the stop signal, whatever "
            "stop.grace says; if a save takes longer, use torch 2.12 or newer"
        )
    return found


# The main part.

_PACKAGE = "sweep_tool.trainers"
_SETTINGS = {  # each trainer's module, and where its settings are described
    f"{_PACKAGE}.torch_llama": ".settings:TorchSettings",
    f"{_PACKAGE}.jax_llama": ".settings:JaxSettings",
    f"{_PACKAGE}.llama_eval": ".settings:EvalSettings",
    f"{_PACKAGE}.hf_seq2seq": ":Seq2SeqSettings",
    f"{_PACKAGE}.harness": ":HarnessSettings",
}
_MOST_FAULTS = 50  # runs; more of them are unlikely to show a new problem


@cache
def _settings_class(module: str) -> type[Strict]:
    place, _, name = _SETTINGS[module].partition(":")
    return getattr(importlib.import_module(module + place), name)


class BuiltInRuns:
    """Those of some rows that a built-in trainer would run."""

    def __init__(self, view: View, rows: list[PlannedRow], *, has_own_environment: bool) -> None:
        """Raise SweepError with every setting that a trainer would refuse."""
        self.view = view
        self.locations = view.plan.planner.locations
        self.has_own_environment = has_own_environment
        self.checked: list[tuple[PlannedRow, Strict]] = []
        faults: dict[str, list[PlannedRow]] = defaultdict(list)
        for row in rows:
            module = next((word for word in row.run.trainer.command if word in _SETTINGS), None)
            try:
                if module:
                    self.checked.append((row, self._check(row.run, _settings_class(module))))
            except SweepError as error:
                for problem in error.problems:
                    faults[problem].append(row)
                if sum(map(len, faults.values())) >= _MOST_FAULTS:
                    break
        if faults:
            raise SweepError(*(self._located(problem, found[0]) for problem, found in faults.items()))

    def _check(self, run: Run, model: type[Strict]) -> Any:
        args = map_text(lambda text: fill(text, self.locations), run.trainer.args or {})
        settings: Any = validated(model, args)
        for name in model.run_folders:
            if self._is_absent(folder := getattr(settings, name)):
                raise SweepError(f"{name}: there is no folder {folder}; name a run's work folder, or use from")
        if "seq_len" in model.model_fields:
            devices = world_size(run.trainer, run.resources) if run.trainer.launcher.kind == "torchrun" else 1
            if settings.batch_size % (devices * settings.grad_accum):
                raise SweepError(f"batch_size: {settings.batch_size} is no multiple of {devices} devices x grad_accum")
            uses_our_torch = run.trainer.command[0] == "${python}" and not self.has_own_environment
            if uses_our_torch and f"{_PACKAGE}.torch_llama" in run.trainer.command:
                check_torch_version(settings, devices)
        return settings

    def _is_absent(self, path: str | None) -> bool:
        """Say whether a path is known not to exist. It may name a run's folder, or lie in a container."""
        if not path or "${" in path or (self.has_own_environment and os.path.isabs(path)):
            return False
        return not os.path.exists(os.path.join(self.locations["root"], path))

    def _located(self, problem: str, row: PlannedRow) -> str:
        """Begin a trainer's complaint with the place where the setting was written."""
        plan = self.view.reader.of(row.run.sweep).plan
        name, _, complaint = problem.partition(": ")
        assembly = plan.planner.assembler.assemble(row.member.cell)
        if " " in name:  # it is about several settings
            return f"{assembly.file_name}: {problem}"
        return f"{assembly.origin(*name.split('.'))}: {complaint}"

    def check_data(self, problems: Problems) -> None:
        """Add the token files that are absent here."""
        every_data = [data for _, settings in self.checked if (data := getattr(settings, "data", None))]
        every_data += [each.data for _, settings in self.checked for each in getattr(settings, "sources", {}).values()]
        for path in dict.fromkeys(source.path for data in every_data for source in (*data.train, *data.val)):
            if self._is_absent(path):
                problems.add(SweepError(f"data: there is no file {path}; `sweep data prepare` writes it"))


# Twins: runs that have different ids, but differ only in settings that cannot matter to them.
#
# An example is the 16-bit baseline under each quantizer. Their ids are released, so they cannot be made one run.


def twins(view: View, checked: list[tuple[PlannedRow, Strict]]) -> list[str]:
    """Return a warning if there are twins among these rows, each of which comes with its trainer's settings."""
    alike: dict[str, dict[str, PlannedRow]] = defaultdict(dict)
    for row, settings in checked:
        if idle := settings.without_effect():
            parts = hashed_parts(row.run.trainer, row.run.resources, row.run.digests)
            parts["args"] = sorted(item for item in parts.get("args", {}).items() if item[0] not in idle)
            alike[repr(parts)][row.id] = row
    groups = [list(rows.values()) for rows in alike.values() if len(rows) > 1]
    if not groups:
        return []
    first, spare = groups[0], sum(len(group) - 1 for group in groups)
    keys = list(dict.fromkeys(key for group in groups for key in _differing(group)))
    remedy = _remedy(view, [row for group in groups for row in group], keys)
    return [
        f"{first[0].id[:8]} and {first[1].id[:8]} are twins: {' and '.join(keys)} cannot matter to them, so they "
        f"give the same result. To save {spare:,} of the runs, {remedy}"
    ]


def _remedy(view: View, rows: list[PlannedRow], keys: list[str]) -> str:
    """Write the `cases` in which the twins' keys vary only where they matter."""
    for name in view.varied:
        baseline = _values(rows, name)
        if name in keys or len(baseline) > 1:
            continue
        others = [row for row in view.chain if row.run.sweep == rows[0].run.sweep and _values([row], name) != baseline]
        if others:
            grid = ", ".join(f"{key}: [{', '.join(_values(others, key))}]" for key in (name, *keys))
            cases = f"cases: [{{{name}: {baseline[0]}}}, {{grid: {{{grid}}}}}]"
            return f"take {' and '.join((name, *keys))} out of the grid and write {cases}"
    return f"use cases to vary {' and '.join(keys)} only where it matters"


def _differing(rows: list[PlannedRow]) -> Iterator[str]:
    args = [flatten(row.run.trainer.args or {}) for row in rows]
    hashed = {name for row in rows for name in hashed_args(row.run.trainer)}
    return (name for name in sorted(hashed) if len({repr(each.get(name)) for each in args}) > 1)


def _values(rows: list[PlannedRow], name: str) -> list[str]:
    """List the distinct values of a parameter, as YAML."""
    return list(dict.fromkeys(str(row.params.get(name, "null")) for row in rows))
