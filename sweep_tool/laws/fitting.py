"""From a table and options to a fit: chooses the law and the columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import columns, losses, uncertainty
from sweep_tool.laws.builtin import FORMULAS, BuiltIn
from sweep_tool.laws.data import Runs, read_runs
from sweep_tool.laws.design import LAWS, unknown_law
from sweep_tool.laws.formula import Formula
from sweep_tool.laws.hyperparameters import fit_hyperparameters
from sweep_tool.laws.isoflop import fit_isoflop
from sweep_tool.laws.law import Law
from sweep_tool.laws.result import Fit
from sweep_tool.laws.solver import OBJECTIVES, Objective


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user asked of a fit. None stands for an option that was not given."""

    law: str | None = None
    n: str | None = None
    d: str | None = None
    loss: str | None = None
    by: str | None = None
    lr: str | None = None
    batch: str | None = None
    run: str | None = None
    reference: Any = None
    params: Mapping[str, Any] | None = None
    objective: str | None = None
    delta: float | None = None
    draws: int | None = None

    def over(self, defaults: "Options") -> "Options":
        """Return these options, with those that were not given taken from `defaults`."""
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})

    def check(self) -> None:
        law = self.law or ""
        if message := unknown_law(law):
            raise SweepError(message)
        if self.objective not in OBJECTIVES:
            raise SweepError(f"there is no objective '{self.objective}'{suggest(self.objective, OBJECTIVES)}")
        if not (self.delta > 0 and 10 <= self.draws <= 100_000):
            raise SweepError("delta must be above 0, and draws between 10 and 100,000")
        if (self.by or self.reference is not None) and law and not law.startswith(("precision", "auto")):
            raise SweepError(
                "by and reference are for the precision laws; to fit one group of rows, select it with --where"
            )
        if self.params and (law in LAWS or not law):
            raise SweepError("params are for a law given as a formula")

    def read(self, frame: pd.DataFrame, needed: tuple[str, ...], extra: tuple[str, ...] = ()) -> Runs:
        chosen = {"N": self.n, "D": self.d, "loss": self.loss, "bits": self.by, "lr": self.lr, "batch": self.batch}
        return read_runs(frame, chosen | {"run": self.run}, needed, extra)


def fit(frame: pd.DataFrame, options: Options) -> Fit:
    options = options.over(Options(params={}, objective="huber", delta=1e-3, draws=1000))
    options.check()
    name = options.law or ("precision" if _varies_precision(frame, options) else "chinchilla")
    if name == "isoflop":
        return fit_isoflop(options.read(frame, ("N", "D", "C")), options.draws)
    if name == "hyperparameters":
        return fit_hyperparameters(options.read(frame, ("N", "lr")), options.draws)
    if name == "auto":
        return _best_law(frame, options)
    law, runs, details = _prepare(name, frame, options)
    with np.errstate(all="ignore"):
        return losses.fit_loss_law(law, runs, Objective(options.objective, options.delta), options.draws, details)


def _varies_precision(frame: pd.DataFrame, options: Options) -> bool:
    name = columns.find("bits", list(map(str, frame.columns)))
    return bool(options.by or (name and frame[name].nunique() > 1))


def _prepare(name: str, frame: pd.DataFrame, options: Options) -> tuple[Law, Runs, dict[str, Any]]:
    law: Law
    details: dict[str, Any] = {}
    if name in FORMULAS:
        runs = options.read(frame, BuiltIn(name).inputs)
        if "group" in runs.rows:
            details["reference"] = losses.choose_reference(runs, options.reference)
        law = BuiltIn(name, details.get("reference"))
    else:
        law = Formula(name, options.params)
        law.check_inputs(list(map(str, frame.columns)))
        sizes = tuple(part for part in law.inputs if part in ("N", "D", "C"))
        runs = options.read(frame, sizes, tuple(part for part in law.inputs if part not in sizes))
        details["params"] = {
            part: list(value) if isinstance(value, tuple) else value for part, value in options.params.items()
        }
    losses.select_rows(runs, law)
    return law, runs, details


def _best_law(frame: pd.DataFrame, options: Options) -> Fit:
    """Ranked by the mean error of their back-tests. All see the same rows, so where bits vary only two apply."""
    by_precision = _varies_precision(frame, options)
    ranking, refusals = [], []
    for name in FORMULAS:
        if name.startswith("precision") == by_precision:
            try:
                law, runs, _ = _prepare(name, frame, options)
            except SweepError as error:
                refusals.append(error)
                continue
            tests = uncertainty.backtests(
                law, runs.rows, Objective(options.objective, options.delta), uncertainty.HELD_OUT[:1]
            )
            ranking += [{"law": name, **test.summary()} for test in tests]
    if not ranking:
        raise refusals[0] if refusals else SweepError("there are too few runs to compare laws by a back-test; name one")
    ranking.sort(key=lambda each: each["mean_error"])
    return replace(fit(frame, replace(options, law=ranking[0]["law"])), ranking=ranking)
