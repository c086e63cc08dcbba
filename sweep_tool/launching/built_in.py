"""Checking the built-in trainers' settings before their runs are queued. No framework is imported for it."""

import importlib
import os
from collections import defaultdict
from functools import cache
from typing import Any

from sweep_tool.errors import Problems, SweepError
from sweep_tool.language.values import fill, map_text
from sweep_tool.launching.torch_version import check_torch_version
from sweep_tool.planning.run import Run, world_size
from sweep_tool.status.rows import PlannedRow
from sweep_tool.status.view import View
from sweep_tool.trainers.protocol import Strict, validated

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
