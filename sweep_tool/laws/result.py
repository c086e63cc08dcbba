"""A fitted law: its figures, the questions that it answers, and its saved form."""

import json
import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import catalogue, saved
from sweep_tool.laws.answers import scores, wording
from sweep_tool.laws.answers.allocation import allocate, with_tuned_settings
from sweep_tool.laws.answers.answers import Answers, hours_of, limits_of, tabulate, with_group
from sweep_tool.laws.answers.best_rates import Hyperparameters
from sweep_tool.laws.answers.comparison import verdict
from sweep_tool.laws.answers.differences import MARGIN
from sweep_tool.laws.answers.effects import VariableSummary
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.panels import Comparison
from sweep_tool.laws.answers.scores import TaskSummary
from sweep_tool.laws.estimate import BacktestErrors, Details, Estimate, middle_95
from sweep_tool.laws.model import formula
from sweep_tool.laws.model.cost import Cost
from sweep_tool.laws.model.edge import Edge
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.rules import Rule
from sweep_tool.laws.model.timing import Timing
from sweep_tool.laws.options import ARMS, split_names
from sweep_tool.laws.speed import Speed
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.groups import in_order
from sweep_tool.laws.table.numbers import parse_one
from sweep_tool.roles import describe
from sweep_tool.text import write_whole

_COEFFICIENTS = ("f.", "g.", "h.", "floor.")  # parameters that mean little one by one, which a summary leaves out
_BY_GROUP = ("eff", "token_eff")  # the parameters that have a value for each precision or arm
_LARGEST_DRAW = 1e150  # so that its square, in the standard error, is finite


class Ranked(BacktestErrors):
    """A law with its back-test."""

    law: str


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
    backtest: BacktestErrors | None  # n_runs held out, with the mean_error and max_error on them as shares
    warnings: list[str]
    columns: dict[str, str]  # which of the table's played each role
    left_out: dict[str, int]  # rows, by reason
    ranking: list[Ranked] = field(default_factory=list)  # under `auto`: this law's back-test, then others', best first
    _details: dict[str, Any] = field(default_factory=dict, repr=False)  # the rest of the `Estimate`, as JSON
    comparison: Comparison | None = None  # of arms, if `compare` asked for it
    confirmations: list[dict[str, Any]] = field(default_factory=list)  # of a sweep's `target`, each with its prediction
    variables: list[VariableSummary] = field(default_factory=list)  # if `variables` or `mixture` named any
    scores: list[TaskSummary] = field(default_factory=list)  # for each task, and last for their mean
    roles: dict[str, dict[str, Any]] = field(default_factory=dict)  # for each column, its `role` and whether `declared`

    def predict(self, n_params: Any = None, tokens: Any = None, bits: Any = None, **columns: Any) -> pd.DataFrame:
        """Predict the `loss` of single runs, between `low` and `high`.

        Each argument is a number or a sequence. Variables, a formula's columns and `flops` are given as keywords.
        A hyperparameter that is left out is taken at its best, and added to the answer. A precision or an arm may be
        given under its own columns' names, as in `optimizer="muon"`.
        A fit with a score adds `score`, `score_low` and `score_high`. Of several tasks, that is their mean.
        The law `hyperparameters` predicts `lr` and `batch_size` instead.
        """
        answers = restore(self)
        asked = self._asked(answers, {"n_params": n_params, "tokens": tokens, "bits": bits, **columns})
        return add_scores(answers.predict(asked), self.scores)

    def allocate(
        self,
        flops: Any = None,
        bits: Any = None,
        *,
        gpu_hours: Any = None,
        days: Any = None,
        loss: float | None = None,
        gpu_flops: float | str | None = None,
        memory: float | str | None = None,
        serve_tokens: float | str | None = None,
        each: bool = False,
        **columns: Any,
    ) -> pd.DataFrame:
        """Find the recipe with the lowest `loss`. Keywords fix sizes or variables, and all the others are chosen.

        Each chosen value is a column, with `_low` and `_high`. `notes` says which are undecided, or at the edge of
        what was tried. The weights must fit in `memory` bytes, and the budget must also cover serving `serve_tokens`.

        The budget is `flops`, `gpu_hours`, `days` on so many `gpus`, or else the least that reaches a `loss`. Hours buy
        compute at each candidate's own speed, unless `gpu_flops` forces one speed, in FLOPs a second.

        Where they were tuned, the answer also has the `lr` and `batch_size` to use. `each` asks for an answer for each
        precision or arm. Without it, a fit with no variables answers for its reference, unless `memory` is given.
        """
        answers = restore(self)
        if sum(each is not None for each in (flops, gpu_hours, days, loss)) > 1:
            raise SweepError("give a budget as either flops or gpu_hours, or as days on some gpus, or give a loss")
        asked = self._asked(answers, {"gpu_hours": gpu_hours, "days": days, "flops": flops, "bits": bits, **columns})
        groups, group = answers.arm_names(), answers.arm_argument
        if each and groups and group not in asked:
            asked = pd.concat([asked.assign(**{group: name}) for name in groups], ignore_index=True)
        recipes = allocate(answers, asked, limits_of(memory, serve_tokens, loss=loss), gpu_flops)
        tuning = answers.estimate.details.get("tuning", {})
        laws = {arm: Hyperparameters(catalogue.TUNING, _estimate_of(Fit(**law))) for arm, law in tuning.items()}
        return add_scores(with_tuned_settings(answers, recipes, laws), self.scores)

    def difference(
        self,
        n_params: Any = None,
        tokens: Any = None,
        *,
        flops: Any = None,
        gpu_hours: float | str | None = None,
        days: float | str | None = None,
        loss: float | None = None,
        memory: float | str | None = None,
        serve_tokens: float | str | None = None,
        margin: float = MARGIN,
        **columns: Any,
    ) -> pd.DataFrame:
        """Compare each arm with the reference, at a run or at a budget. Without either, it is at the largest run.

        `difference` is a share of the reference's loss, between `low` and `high`, and negative is better. `verdict` is
        better, worse, undecided, or same if the whole interval lies within `margin`. `multiplier` is how many times
        its compute the reference needs to match the arm, and `crossing` the FLOPs at which they should change places.

        Each arm has its own best hyperparameters. For a budget it also has its own best size, and its own speed.
        """
        answers = restore(self)
        asked = self._asked(answers, {"n_params": n_params, "tokens": tokens, "flops": flops, **columns})
        if days is not None:
            gpus = parse_one(columns["gpus"], "gpus") if "gpus" in asked else None
            gpu_hours = hours_of(parse_one(days, "days"), gpus)
        limits = limits_of(memory, serve_tokens, gpu_hours=gpu_hours, loss=loss)
        return answers.difference(asked.drop(columns=answers.arm_argument, errors="ignore"), limits, margin)

    def best_bits(
        self,
        memory: float | str,
        tokens: float | None = None,
        *,
        flops: float | str | None = None,
        gpu_hours: float | str | None = None,
        serve_tokens: float | str | None = None,
        **columns: Any,
    ) -> pd.DataFrame:
        """List each precision with its best model whose weights fit in `memory` bytes, best first.

        Each is trained on `tokens`, or with `flops` or `gpu_hours`, or else for as long as the longest run. `behind` is
        how far its loss is above the first's, as a share. The first wins only if every other `behind_low` is above 0.
        """
        answers = restore(self)
        asked = self._asked(answers, {"tokens": tokens, "flops": flops, **columns})
        limits = limits_of(memory, serve_tokens, gpu_hours=gpu_hours)
        return pd.concat([answers.best_bits(asked.iloc[[row]], limits) for row in range(len(asked))], ignore_index=True)

    def _asked(self, answers: Answers, arguments: dict[str, Any]) -> pd.DataFrame:
        return answers.for_each_held(tabulate(with_group(arguments, self.columns.get(ARMS), answers.arm_argument)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON that `Fit.load` reads."""
        text = json.dumps({"sweep_fit": saved.FORMAT, **vars(self)})
        write_whole(Path(path), lambda draft: draft.write_text(text + "\n"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Fit":
        """Read a fit that `save` wrote."""
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["sweep_fit"] not in range(1, saved.FORMAT + 1):
                raise SweepError(f"{path} was saved by a later version of sweep; upgrade to read it")
            current = saved.upgraded(stored, stored["sweep_fit"])
            return cls(**{each.name: current[each.name] for each in fields(cls)})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SweepError(f"{path} is not a saved fit: {error}") from None

    def __str__(self) -> str:
        return "\n".join([summary(self), *(f"warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        """A notebook calls this. Drawing is the job of a higher folder, which is loaded on demand."""
        return pkgutil.resolve_name("sweep_tool.show.notebook:as_html")(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython calls this, where it shows only text."""
        printer.text(str(self))


def with_targets(fit: Fit, targets: list[dict[str, Any]]) -> Fit:
    """Keep what a sweep predicts for its targets, for a notebook to show."""
    return replace(fit, _details=fit._details | {"targets": targets})


def targets_of(fit: Fit) -> list[dict[str, Any]]:
    return fit._details.get("targets", [])


def with_verdict(fit: Fit, differences: Sequence[Mapping[str, Any]], place: str) -> Fit:
    """Make a comparison's verdict about one run, whose differences these are."""
    assert fit.comparison
    sizes = {name: differences[0][name] for name in ARGUMENT_OF_ROLE.values() if name in differences[0]}
    comparison = fit.comparison.copy()
    comparison.update(
        {
            "verdict": verdict(
                differences, comparison["column"], comparison["reference"], place, comparison.get("trends")
            ),
            "at": sizes,
        }
    )
    return replace(fit, comparison=comparison)


def can_compare(fit: Fit) -> bool:
    return bool(fit.comparison and fit._details.get("is_comparison"))


def add_scores(answer: pd.DataFrame, tasks: Sequence[TaskSummary]) -> pd.DataFrame:
    return scores.with_scores(answer, tasks, lambda law: restore(Fit(**law)))


def public_fields(fit: Fit) -> dict[str, Any]:
    def public(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if not name.startswith("_")}

    return public(vars(fit)) | {"scores": list(map(public, fit.scores))}


def summary(fit: Fit) -> str:
    """Describe a fit as `str` does, but without its warnings."""
    values, intervals = shown_parameters(fit), flattened(fit.intervals)
    if fit.comparison and fit.comparison["column"] == fit.columns.get("group"):  # it says what each arm gains
        values = {name: value for name, value in values.items() if name.partition(".")[0] not in _BY_GROUP}
    width = max(map(len, values))
    lines = [f"{fit.law}: {fit.formula}", ""]
    for name, value in values.items():
        low, high = intervals[name]
        interval = f"  95%: {low:.4g} to {high:.4g}" if low != high else ""
        lines.append(f"  {name:{width}}  {value:<10.4g}{interval}")
    if fit.variables:
        lines += ["", *wording.of_variables(fit.variables)]
    if fit.scores:
        lines += ["", *scores.describe(fit.scores)]
    used = ", ".join(f"{role} = {name}" for role, name in fit.columns.items() if role not in ("run", "seed"))
    lines += ["", f"columns    {used}", *([f"roles      {describe(fit.roles)}"] if fit.roles else [])]
    lines += [f"fitted to  {fit.n_runs} runs, objective {fit.objective:.6g}"]
    lines += [f"left out   {count}: {reason}" for reason, count in fit.left_out.items()]
    if test := fit.backtest:
        law_class = class_of(fit.law)
        subject = (law_class if issubclass(law_class, Answers) else Answers).backtest_subject
        held_out = "{} at random" if fit._details.get("is_backtest_at_random") else "the largest {}"
        lines.append(
            f"back-test  fitted without {held_out.format(test['n_runs'])}, it misses {subject} "
            f"by {test['mean_error']:.2%} on average and {test['max_error']:.2%} at most"
        )
    if fit.ranking:
        lines.append("ranking    " + ", ".join(f"{each['law']} {each['mean_error']:.2%}" for each in fit.ranking))
    if fit.comparison:
        lines = [fit.comparison["verdict"], "", *lines]
    return "\n".join(line.rstrip() for line in lines)


def arguments_of(fit: Fit) -> dict[str, str]:
    """Return the arguments of `predict` that describe a run, each with the column that held it."""
    found = {ARGUMENT_OF_ROLE[role]: fit.columns[role] for role in ("N", "D") if role in fit.columns}
    variables = [each["name"] for each in fit.variables if each["name"] != restore(fit).arm_argument]
    names = [*split_names(fit.columns.get(ARMS)), *variables]
    return found | {name: name for name in names}


def shown_parameters(fit: Fit) -> dict[str, float]:
    """Return the parameters that mean something on their own."""
    everything = flattened(fit.params)
    if fit.law == formula.NAME:
        return everything
    return {name: value for name, value in everything.items() if not name.startswith(_COEFFICIENTS)}


def is_saved_fit(path: Path) -> bool:
    """Return whether the file starts as `Fit.save` starts one."""
    with suppress(OSError), path.open("rb") as file:
        return b'"sweep_fit"' in file.read(100)
    return False


def make_fit(law: str, estimate: Estimate) -> Fit:
    """Turn an estimate into a fit, which holds only what JSON can. `restore` is the way back."""
    draws = {name: np.clip(values, -_LARGEST_DRAW, _LARGEST_DRAW) for name, values in estimate.draws.items()}
    return Fit(
        law=law,
        formula=estimate.formula,
        params=_nested({name: estimate.value(name) for name in estimate.best}),
        intervals=_nested({name: middle_95(values).tolist() for name, values in draws.items()}),
        standard_errors=_nested({name: float(np.std(values)) for name, values in draws.items()}),
        objective=estimate.objective,
        n_runs=len(estimate.rows),
        backtest=estimate.backtest,
        warnings=estimate.warnings,
        columns=estimate.columns,
        roles=estimate.roles,
        left_out=estimate.left_out,
        _details={
            **estimate.details,
            "draws": {name: values.tolist() for name, values in draws.items()},
            "rows": estimate.rows.to_dict("list"),
            "all_rows": estimate.all_rows.to_dict("list"),
        },
    )


def _estimate_of(fit: Fit) -> Estimate:
    details = dict(fit._details)
    draws, rows, all_rows = details.pop("draws"), details.pop("rows"), details.pop("all_rows")
    return Estimate(
        formula=fit.formula,
        best={name: np.array([value]) for name, value in flattened(fit.params).items()},
        draws={name: np.array(values) for name, values in draws.items()},
        objective=fit.objective,
        backtest=fit.backtest,
        warnings=fit.warnings,
        rows=pd.DataFrame(rows),
        all_rows=pd.DataFrame(all_rows),
        columns=fit.columns,
        roles=fit.roles,
        left_out=fit.left_out,
        details=cast(Details, details),
    )


def restore(fit: Fit) -> Answers:
    estimate, details, law_class = _estimate_of(fit), fit._details, class_of(fit.law)
    if issubclass(law_class, Law):
        law = law_class.restore(estimate)
        law.cost, law.weight_bits = Cost(**details["cost"]), details["weight_bits"]
        law.edge = Edge.restored(details["edge"], law.inputs) if "edge" in details else None
        law.rules = [Rule(*each) for each in details.get("rules", {}).items()]
        law.timing = Timing([Speed(**each) for each in details.get("speeds", ())], details.get("price"))
        return FittedLaw(fit.law, law, estimate)
    return law_class(fit.law, estimate)


def class_of(name: str) -> type[Any]:
    """Return a `Law`, or an `Answers` for a law that predicts no loss."""
    if name == formula.NAME:
        return formula.Formula
    if name in catalogue.LAWS:
        return catalogue.LAWS[name].load()
    return Answers  # a later release's law: its fit can be printed, but answers nothing


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    """Gather the entries `eff.GROUP` into one mapping under `eff`, and likewise for `token_eff`."""
    nested = {name: value for name, value in flat.items() if name.partition(".")[0] not in _BY_GROUP or "." not in name}
    for family in _BY_GROUP:
        groups = in_order(name.removeprefix(f"{family}.") for name in flat if name.startswith(f"{family}."))
        if groups:
            nested[family] = {group: flat[f"{family}.{group}"] for group in groups}
    return nested


def flattened(nested: dict[str, Any]) -> dict[str, Any]:
    """Give each entry of `eff` a name of its own, such as `eff.4`."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{group}": each for group, each in value.items()}
        else:
            flat[name] = value
    return flat
