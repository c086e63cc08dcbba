"""How the best learning rate and batch size move with N and D (the method of Li et al. 2025).

The parameters are named after their output: `lr_0` is a coefficient, and `lr_N` is the exponent of N.
"""

from typing import cast

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.answers import Answers, as_sizes
from sweep_tool.laws.answers.lines import Line, fit_line, with_interval
from sweep_tool.laws.answers.panels import LossByRate, Panel, Series, TunedSetting
from sweep_tool.laws.catalogue import MOVE_TOGETHER
from sweep_tool.laws.estimate import (
    Estimate,
    middle_95,
)
from sweep_tool.laws.model.edge import Edge
from sweep_tool.laws.model.inputs import Input, Numeric, Size
from sweep_tool.laws.model.rules import Rule
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.table.compute import SIZES, third_size
from sweep_tool.laws.table.divergence import BLOWN_UP, diverged_rows
from sweep_tool.laws.table.points import average_seeds, warn_of_edges
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.variables import add_variables
from sweep_tool.laws.uncertainty.stability import edge_between

NEAR_BEST = 0.0025  # runs this close to their point's best all count, which smooths over a coarse grid
_WIDE_EXPONENT = 1.5  # the width of an interval beyond which an exponent is not identified
_NEAREST_FIRST = np.exp(sorted(np.linspace(-10, 10, 2001), key=abs))  # factors, by which a setting may be moved
_ANSWER_COLUMNS = {"lr": "lr", "batch": "batch_size"}  # for each output


class Hyperparameters(Answers):
    backtest_subject = "their lr"

    @classmethod
    def fit(cls, frame: pd.DataFrame, spec: LawSpec, draws: int) -> Estimate:
        runs = read_runs(frame, spec, needed=("N", "lr"))
        sizes = [name for name in ("N", "D") if name in runs.rows]
        point = [*sizes, *(column.key for column in add_variables(runs, spec.variables))]
        average_seeds(runs, point)
        warn_of_edges(runs, point)
        has_only_the_best = not _is_swept(runs.rows, point, "lr")  # as a paper's table has
        batch_is_swept = _is_swept(runs.rows, point, "batch")
        if has_only_the_best:
            _check_rates_differ(runs)
            batch_is_swept = "batch" in runs.rows and runs.rows.batch.nunique() > 1
        if batch_is_swept:
            runs.drop(runs.rows.batch.isna(), f"no {runs.columns['batch']}")
        edge = _edge(runs, spec, point, ["N", *sizes[1:], *(["batch"] if batch_is_swept else [])])
        if not has_only_the_best:
            _keep_near_best(runs, point)

        inputs_of = {"lr": _choose_inputs(runs, sizes)}
        if batch_is_swept:
            inputs_of["batch"] = inputs_of["lr"][-1:]  # D alone, or N if D is no input
        lines = {output: _fit_output(runs, sizes, output, inputs, draws) for output, inputs in inputs_of.items()}
        return runs.estimate(
            formula=", ".join(_formula(output, inputs) for output, inputs in inputs_of.items()),
            best={name: value for line in lines.values() for name, value in line.best.items()},
            draws={name: values for line in lines.values() for name, values in line.draws.items()},
            objective=lines["lr"].objective,
            backtest=lines["lr"].backtest,
            details={
                "noise": {output: line.noise for output, line in lines.items()},
                "edge": edge.saved(),
                "rules": dict(spec.rules),
            },
        )

    def predict(self, asked: pd.DataFrame) -> pd.DataFrame:
        estimate = self.estimate
        rows = as_sizes(asked, _fitted_inputs(estimate, "lr"), self.name)
        for output, noise in _noise_by_output(estimate).items():
            inputs = {f"{output}_{name}": rows[name].to_numpy() for name in _fitted_inputs(estimate, output)}
            answer = with_interval(estimate, f"{output}_0", inputs, noise=noise, column=_ANSWER_COLUMNS[output])
            asked = asked.assign(**answer)
        if "edge" not in estimate.details:  # releases up to 0.3 saved none
            return asked
        return self._within_bounds(asked, rows)

    def added_to(self, recipes: pd.DataFrame) -> pd.DataFrame:
        """Give each recipe the settings for its `n_params` and `tokens`, and say what limits them."""
        tuned = self.predict(recipes[["n_params", "tokens"]].astype(float))
        if "notes" in tuned and "notes" in recipes:
            recipes = recipes.assign(
                notes=(tuned.notes + "; " + recipes.notes.fillna("")).str.strip("; "),
                limited_by=recipes.limited_by + tuned.limited_by,
            )
        return recipes.join(tuned[[name for name in tuned if name not in recipes]])

    def _within_bounds(self, answer: pd.DataFrame, sizes: pd.DataFrame) -> pd.DataFrame:
        """Move each setting to the nearest value that obeys the rules and is safe, and add the `risk`."""
        estimate, outputs = self.estimate, [each for each in ("batch", "lr") if _ANSWER_COLUMNS[each] in answer]
        keys = [key for key in ("N", "D") if key in estimate.rows] + outputs[:-1]
        edge = Edge.restored(estimate.details["edge"], _edge_inputs(keys))
        run = {
            key: np.array(sizes.get(key, estimate.rows[key].max()), float).reshape(-1, 1)
            for key in keys
            if key in SIZES
        }
        run |= third_size(run) | {each: answer[[_ANSWER_COLUMNS[each]]].to_numpy() for each in outputs}
        limits: list[list[str]] = [[] for _ in range(len(answer))]
        for output in outputs:
            tries = run | {output: run[output] * _NEAREST_FIRST}
            numbers = tries | {estimate.columns[each]: tries[each] for each in outputs}
            rules = (Rule(*each) for each in estimate.details["rules"].items())
            own = [rule for rule in rules if estimate.columns[output] in rule.names and rule.names <= numbers.keys()]
            bounds = {rule.text: rule.breach(numbers) == 0 for rule in own}
            bounds |= {"risk": tries["lr"] <= edge.highest(tries)} if output == "lr" else {}
            for name, is_within in bounds.items():
                for row in np.flatnonzero(~is_within[:, 0]):
                    limits[row].append(name)
            is_allowed = np.logical_and.reduce([tries[output] > 0, *bounds.values()])
            run[output] = np.take_along_axis(tries[output], is_allowed.argmax(axis=1)[:, None], axis=1)
            allowed, column = (
                np.where(is_allowed | (tries[output] == run[output]), tries[output], np.nan),
                _ANSWER_COLUMNS[output],
            )
            answer = answer.assign(**{column: run[output][:, 0]})
            for end in (f"{column}_low", f"{column}_high") if bounds else ():
                answer[end] = answer[end].clip(np.nanmin(allowed, axis=1), np.nanmax(allowed, axis=1))
        answer["risk"] = edge.risk(run)[:, 0]
        if any(limits):
            notes = ["; ".join(wording.of_limit(name, "lr") for name in names) for names in limits]
            answer = answer.assign(notes=notes, limited_by=limits)
        return answer

    def panels(self) -> list[Panel]:
        estimate = self.estimate
        return [LossByRate(estimate.all_rows), *(_panel(estimate, output) for output in _noise_by_output(estimate))]


def _is_swept(rows: pd.DataFrame, point: list[str], output: str) -> bool:
    return output in rows and rows.groupby(point)[output].nunique().max() > 1


def _check_rates_differ(runs: Runs) -> None:
    if runs.rows.lr.nunique() < 2:
        raise SweepError("every run has the same learning rate, so there is no best one to fit; sweep it")
    runs.warnings.append("each point has one learning rate, which is taken to be its best")


def _edge_inputs(keys: list[str]) -> list[Input]:
    return [Size(name=key, key=key) if key in SIZES else Numeric(name=key, key=key) for key in keys]


def _edge(runs: Runs, spec: LawSpec, point: list[str], keys: list[str]) -> Edge:
    """A run has blown up if a lower rate did far better at its point."""
    rows = runs.rows.sort_values("lr", kind="stable")
    is_blown = np.log(rows.loss / rows.groupby(point).loss.cummin()) > BLOWN_UP
    return edge_between("lr", _edge_inputs(keys), rows[~is_blown], [rows[is_blown], diverged_rows(runs, spec, "lr")])


def _keep_near_best(runs: Runs, point: list[str]) -> None:
    runs.drop(runs.rows.groupby(point).lr.transform("nunique") < 2, "the only learning rate tried at its point")
    lowest = runs.rows.groupby(point).loss.transform("min")
    runs.drop(runs.rows.loss > lowest * (1 + NEAR_BEST), "not near its point's best")


def _choose_inputs(runs: Runs, point: list[str]) -> list[str]:
    """Choose those of N and D whose exponents the rows can determine."""
    rows = runs.rows
    inputs = [name for name in point if rows[name].nunique() > 1]
    if inputs == ["N", "D"] and abs(np.corrcoef(np.log(rows.N), np.log(rows.D))[0, 1]) > MOVE_TOGETHER:
        inputs = ["N"]
        runs.warnings.append("N and D move together, so the exponent of N stands for both; vary D/N to tell them apart")
    needed, count = max(1, len(inputs)) + 2, rows.groupby(point).ngroups
    if count < needed:
        raise SweepError(f"the law needs {needed} points (N, D) with a tuned rate, and has {count}")
    for name in inputs:
        if rows[name].nunique() < 3:
            runs.warnings.append(f"there are only 2 distinct values of {name}; 3 or more are better")
    return inputs


def _fit_output(runs: Runs, point: list[str], output: str, inputs: list[str], draws: int) -> Line:
    """Fit the learning rate or the batch size, and warn of any exponent that is not identified."""
    rows = runs.rows
    by_exponent = {f"{output}_{name}": rows[name].to_numpy() for name in inputs}
    line = fit_line(
        rows[output].to_numpy(),
        f"{output}_0",
        by_exponent,
        points=rows.groupby(point).ngroup().to_numpy(),
        sizes=rows[point].prod(axis=1).to_numpy(),
        draws=draws,
    )
    for exponent in by_exponent:
        low, high = middle_95(line.draws[exponent])
        if high - low > _WIDE_EXPONENT:
            runs.warnings.append(f"{exponent} is not identified: values from {low:.3g} to {high:.3g} fit about as well")
    return line


def _formula(output: str, inputs: list[str]) -> str:
    powers = " * ".join(f"{name}^{output}_{name}" for name in inputs)
    return f"{output} = {output}_0 * {powers}"


def _fitted_inputs(estimate: Estimate, output: str) -> list[str]:
    return [name for name in ("N", "D") if f"{output}_{name}" in estimate.best]


def _noise_by_output(estimate: Estimate) -> dict[str, float]:
    return cast(dict[str, float], estimate.details["noise"])


def _panel(estimate: Estimate, output: str) -> Panel:
    """Show an output against its first input. If it has two, the runs are moved along the law to the middle D."""
    rows, inputs = estimate.rows, _fitted_inputs(estimate, output)
    against = inputs[0]
    middle = {name: float(np.exp(np.log(rows[name]).mean())) for name in ("N", "D") if name in rows}
    values, scaled_to_tokens = rows[output], None
    if inputs == ["N", "D"]:
        scaled_to_tokens = middle["D"]
        values = values * (scaled_to_tokens / rows.D) ** estimate.value(f"{output}_D")
    return TunedSetting(
        role=output,
        column=_ANSWER_COLUMNS[output],
        against=against,
        exponent=estimate.value(f"{output}_{against}"),
        runs=Series(rows[against].to_numpy(), values.to_numpy()),
        middle=middle,
        scaled_to_tokens=scaled_to_tokens,
    )
