"""A fitted law: its figures, the questions that it answers, and its saved form."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import answers
from sweep_tool.laws.builtin import in_order
from sweep_tool.laws.data import Runs
from sweep_tool.text import write_whole

FORMAT = 1


@dataclass(frozen=True)
class Fit:
    """What `fit` returns. Intervals are 95% ones. Names that start with an underscore are private."""

    law: str
    formula: str
    params: dict[str, Any]  # `eff` is a mapping from each precision
    intervals: dict[str, Any]  # [low, high], in the shape of `params`
    standard_errors: dict[str, Any]
    objective: float
    n_runs: int
    backtest: dict[str, Any] | None  # n_runs held out, with the mean_error and max_error on them as shares
    warnings: list[str]
    columns: dict[str, str]  # which of the table's played each part
    left_out: dict[str, int]  # rows, by reason
    ranking: list[dict[str, Any]] = field(default_factory=list)  # the laws that `auto` compared, best first
    _details: dict[str, Any] = field(default_factory=dict, repr=False)

    def predict(self, n_params: Any = None, tokens: Any = None, bits: Any = None, **columns: Any) -> pd.DataFrame:
        """The `loss` of single runs, between `low` and `high`; for the law `hyperparameters`, `lr` and `batch_size`.

        Each argument is a number or a sequence. The law `power` also takes `flops`, and a formula its own columns.
        """
        return answers.predict(self, {"n_params": n_params, "tokens": tokens, "bits": bits, **columns})

    def allocate(self, flops: Any, bits: Any = None) -> pd.DataFrame:
        """The `n_params` and `tokens` that give the lowest loss for a compute budget, taken to be 6 N D."""
        return answers.allocate(self, flops, bits)

    def best_bits(self, memory: float | str, tokens: float | None = None) -> pd.DataFrame:
        """Each precision with the model whose weights fill `memory` bytes, best first."""
        return answers.best_bits(self, memory, tokens)

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON that `Fit.load` reads."""
        write_whole(Path(path), lambda draft: draft.write_text(json.dumps({"sweep_fit": FORMAT, **vars(self)}) + "\n"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Fit":
        try:
            saved = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if saved["sweep_fit"] != FORMAT:
                raise SweepError(f"{path} was saved by a later version of sweep; upgrade to read it")
            return cls(**{each.name: saved[each.name] for each in fields(cls)})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SweepError(f"{path} is not a saved fit: {error}") from None

    def __str__(self) -> str:
        values, intervals = answers.flat(self.params), answers.flat(self.intervals)
        width = max(map(len, values))
        lines = [f"{self.law}: {self.formula}", ""]
        for name, value in values.items():
            low, high = intervals[name]
            lines.append(
                f"  {name:{width}}  {value:<10.4g}" + (f"  95%: {low:.4g} to {high:.4g}" if low != high else "")
            )
        used = ", ".join(f"{part} = {name}" for part, name in self.columns.items() if part not in ("run", "seed"))
        lines += ["", f"columns    {used}", f"fitted to  {self.n_runs} runs, objective {self.objective:.6g}"]
        lines += [f"left out   {count}: {reason}" for reason, count in self.left_out.items()]
        if test := self.backtest:
            what = {"isoflop": "N*", "hyperparameters": "their lr"}.get(self.law, "their loss")
            lines.append(
                f"back-test  fitted without the largest {test['n_runs']}, it misses {what} "
                f"by {test['mean_error']:.2%} on average and {test['max_error']:.2%} at most"
            )
        if self.ranking:
            lines.append("ranking    " + ", ".join(f"{each['law']} {each['mean_error']:.2%}" for each in self.ranking))
        return "\n".join(line.rstrip() for line in [*lines, *(f"warning: {warning}" for warning in self.warnings)])


def is_saved_fit(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b'"sweep_fit"' in file.read(100)
    return False


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    groups = in_order(name.removeprefix("eff.") for name in flat if name.startswith("eff."))
    others = {name: value for name, value in flat.items() if not name.startswith("eff.")}
    return others | ({"eff": {group: flat[f"eff.{group}"] for group in groups}} if groups else {})


def make_fit(
    law: str,
    formula: str,
    runs: Runs,
    best: dict[str, Any],
    draws: dict[str, Any],
    objective: float,
    backtest: dict[str, Any] | None,
    warnings: list[str],
    details: dict[str, Any],
) -> Fit:
    draws = {name: np.clip(values, -1e150, 1e150) for name, values in draws.items()}
    kept = {
        "draws": {name: values.tolist() for name, values in draws.items()},
        "rows": runs.rows.drop(columns=["run", "seed"], errors="ignore").to_dict("list"),
        "all_rows": runs.all_rows.drop(columns=["run", "seed"], errors="ignore").to_dict("list"),
    }
    return Fit(
        law=law,
        formula=formula,
        params=_nested({name: float(value) for name, value in best.items()}),
        intervals=_nested({name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in draws.items()}),
        standard_errors=_nested({name: float(np.std(values)) for name, values in draws.items()}),
        objective=float(objective),
        n_runs=len(runs.rows),
        backtest=backtest,
        warnings=list(dict.fromkeys([*runs.warnings, *warnings])),
        columns=runs.columns,
        left_out=runs.left_out,
        _details=details | kept,
    )
