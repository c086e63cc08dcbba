"""The fitted law: its summary and figure, the best loss for each budget, and a grid from which the page predicts."""

import base64
import io
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.frames.fitting import fit_sweep
from sweep_tool.frames.results import records_of
from sweep_tool.laws.answers.answers import Answers
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.options import Options
from sweep_tool.laws.result import Fit, public_fields, restore, summary
from sweep_tool.laws.table.compute import third_size
from sweep_tool.show.figures import draw
from sweep_tool.status.view import View

_MAX_GROUPS = 9  # as many as the page has colours
_AHEAD = 10  # times the largest run's compute: the budget that the page predicts for, if the sweep names no target
_BEYOND = 100  # times the largest run's compute: where the band ends
_BUDGETS = 14
_NODES = 49  # along each side of the grid
_GRID_BELOW, _GRID_ABOVE = 10, 1e4  # how many times beyond the runs the grid reaches
_AT_BEST = ("hyperparameter", "shape")  # the kinds that a prediction may leave out
_RECIPES, _RECIPES_ABOVE = 16, 1e8
_MAX_VECTOR_RUNS = 1000  # the figure draws more than these as pixels, to keep the page small


class PredictionGrid(TypedDict):
    """Predictions at sizes and tokens that are evenly spaced in their logs. Each table has a row for each size."""

    sizes: list[float]  # the lowest and the highest
    tokens: list[float]
    loss: list[list[float]]
    low: list[list[float]]
    high: list[list[float]]


class Group(TypedDict):
    """One precision or arm. A law that tells none apart has a single group, with an empty name."""

    name: str
    flops: list[float]  # of the fitted points
    losses: list[float]
    band: list[dict[str, Any]]  # the law's answer to each of a range of budgets
    ahead: dict[str, Any] | None  # its answer to a budget beyond the runs
    grid: PredictionGrid | None
    recipes: list[dict[str, Any]]  # for budgets that are evenly spaced in their logs; empty if it has none


class LawContent(TypedDict, total=False):
    refusal: str  # why there is none
    text: str
    warnings: list[str]
    where: list[str]
    verdict: str | None
    loss: str
    group_column: str | None
    groups: list[Group]
    held: list[str]  # what the predictor assumes of each variable
    scores: list[dict[str, Any]]  # the public fields of each task
    figure: str  # SVG in base 64


def law(view: View) -> LawContent | None:
    section = view.sweep.spec.fit
    try:
        fit = fit_sweep(view, Options())
    except SweepError as error:
        return LawContent(refusal=str(error)) if section else None
    return LawContent(
        text=summary(fit),
        warnings=fit.warnings,
        where=list(section.where) if section else [],
        verdict=fit.comparison["verdict"] if fit.comparison else None,
        loss=fit.columns.get("loss", "loss"),
        group_column=fit.columns.get("group"),
        groups=_groups(fit, view),
        held=[
            *(f"{name}={readable(value)}" for name, value in _held(fit).items()),
            *(f"the best {each['name']}" for each in fit.variables if each["kind"] in _AT_BEST),
        ],
        scores=public_fields(fit)["scores"],
        figure=_figure(fit),
    )


def _groups(fit: Fit, view: View) -> list[Group]:
    answers = restore(fit)
    rows = answers.estimate.rows
    if "C" not in rows:
        return []
    forecasts = view.prediction.forecasts() if view.prediction else []
    sized = [each for each in forecasts if each.n_params and each.tokens]
    targets = [third_size({"N": each.n_params, "D": each.tokens})["C"] for each in sized]
    budgets = np.geomspace(rows.C.min(), max([_BEYOND * rows.C.max(), *targets]), _BUDGETS)
    ahead = float(f"{_AHEAD * rows.C.max():.1g}")
    groups = []
    for name in answers.arm_names()[:_MAX_GROUPS] or [""]:
        own = rows[rows[answers.arms.key].astype(str) == name] if answers.arms else rows
        in_group = {answers.arm_argument: name} if name else {}
        held = _first_of_held(answers)
        band = []
        with suppress(SweepError):
            band = records_of(answers.frontier(budgets, name or None))
        groups.append(
            Group(
                name=name,
                flops=_rounded(own.C),
                losses=_rounded(own.loss),
                band=band,
                ahead=_answer(fit, ahead, held | in_group),
                grid=_grid(fit, rows, _held(fit) | in_group),
                recipes=_recipes(fit, rows, held | in_group),
            )
        )
    return groups


def _held(fit: Fit) -> dict[str, Any]:
    """Return the values at which the page's predictor holds the variables. It takes hyperparameters at their best."""
    group = fit.columns.get("group")
    best = {
        each["name"]: each["best"]
        for each in fit.variables
        if each["kind"] not in _AT_BEST and each["name"] not in (group, restore(fit).arm_argument)
    }
    return best | _first_of_held(restore(fit))


def _first_of_held(answers: Answers) -> dict[str, Any]:
    return answers.for_each_held(pd.DataFrame(index=[0])).iloc[0].to_dict()


def _answer(fit: Fit, budget: float, in_group: dict[str, Any]) -> dict[str, Any] | None:
    """Ask for the best recipe at a budget. A law in compute alone has no size to choose, and only predicts."""
    for ask in (fit.allocate, fit.predict):
        with suppress(SweepError):
            (answer,) = records_of(ask(flops=budget, **in_group))
            if {"loss", "low", "high"} <= set(answer):
                return answer
    return None


def _recipes(fit: Fit, rows: pd.DataFrame, in_group: dict[str, Any]) -> list[dict[str, Any]]:
    budgets = np.geomspace(rows.C.min(), rows.C.max() * _RECIPES_ABOVE, _RECIPES)
    with suppress(SweepError):
        answers = fit.allocate(flops=budgets, **in_group)
        if {"loss", "low", "high"} <= set(answers):
            return records_of(answers)
    return []


def _grid(fit: Fit, rows: pd.DataFrame, in_group: dict[str, Any]) -> PredictionGrid | None:
    if not {"N", "D"} <= set(rows):
        return None
    sizes, tokens = ([rows[role].min() / _GRID_BELOW, rows[role].max() * _GRID_ABOVE] for role in ("N", "D"))
    axes = (np.geomspace(low, high, _NODES) for low, high in (sizes, tokens))
    every_size, every_tokens = np.meshgrid(*axes, indexing="ij")
    try:
        answers = fit.predict(every_size.ravel(), every_tokens.ravel(), **in_group)
    except SweepError:  # it needs other columns too
        return None
    if "loss" not in answers:
        return None
    loss, low, high = (
        [_rounded(row) for row in answers[name].to_numpy().reshape(_NODES, _NODES)] for name in ("loss", "low", "high")
    )
    return PredictionGrid(sizes=list(map(float, sizes)), tokens=list(map(float, tokens)), loss=loss, low=low, high=high)


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _figure(fit: Fit) -> str:
    figure, picture = draw(fit), io.BytesIO()
    for axes in figure.axes:
        for marks in axes.collections:
            marks.set_rasterized(fit.n_runs > _MAX_VECTOR_RUNS)
    figure.savefig(picture, format="svg", dpi=150)
    return base64.b64encode(picture.getvalue()).decode()
