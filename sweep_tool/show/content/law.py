"""The fitted law: its summary, the best loss for each budget, and its figures."""

import base64
import io
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.frames.results import records_of
from sweep_tool.laws.result import Fit, public_fields, restore, summary
from sweep_tool.laws.table.compute import third_size
from sweep_tool.show.figures import as_mark, draw_each
from sweep_tool.status.view import View

_MAX_GROUPS = 9  # as many as the page has colours
_BEYOND = 100  # times the largest run's compute: where the band ends
_BUDGETS = 14
_MAX_VECTOR_RUNS = 1000  # a figure draws more than these as pixels, to keep the page small


class Group(TypedDict):
    """One precision or arm. A law that tells none apart has a single group, with an empty name."""

    name: str
    flops: list[float]  # of the fitted points
    losses: list[float]
    band: list[dict[str, Any]]  # the law's answer to each of a range of budgets


class Picture(TypedDict):
    title: str
    svg: str  # in base 64


class LawContent(TypedDict, total=False):
    refusal: str  # why there is none
    text: str
    warnings: list[str]
    where: list[str]
    verdict: str | None
    loss: str
    group_column: str | None
    groups: list[Group]
    held: dict[str, str]  # the dataset or the like that the groups' bands are for
    scores: list[dict[str, Any]]  # the public fields of each task
    figures: list[Picture]


def law(view: View, fit: Fit) -> LawContent:
    section, target = view.sweep.spec.fit, view.sweep.spec.target
    held = restore(fit).held_at(target.at[0] if target else {})
    return LawContent(
        text=summary(fit),
        warnings=fit.warnings,
        where=list(section.where) if section else [],
        verdict=fit.comparison["verdict"] if fit.comparison else None,
        loss=fit.columns.get("loss", "loss"),
        group_column=fit.columns.get("group"),
        groups=_groups(fit, view, held),
        held=held,
        scores=public_fields(fit)["scores"],
        figures=_figures(fit, view, held),
    )


def _groups(fit: Fit, view: View, held: dict[str, str]) -> list[Group]:
    answers = restore(fit)
    rows = answers.estimate.rows
    if "C" not in rows:
        return []
    forecasts = view.prediction.forecasts() if view.prediction else []
    sized = [each for each in forecasts if each.n_params and each.tokens]
    targets = [third_size({"N": each.n_params, "D": each.tokens})["C"] for each in sized]
    budgets = np.geomspace(rows.C.min(), max([_BEYOND * rows.C.max(), *targets]), _BUDGETS)
    groups = []
    for name in answers.arm_names()[:_MAX_GROUPS] or [""]:
        own = rows[rows[answers.arms.key].astype(str) == name] if answers.arms else rows
        band = []
        with suppress(SweepError):
            band = records_of(answers.frontier(budgets, name or None, held))
        groups.append(Group(name=name, flops=_rounded(own.C), losses=_rounded(own.loss), band=band))
    return groups


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _figures(fit: Fit, view: View, held: dict[str, str]) -> list[Picture]:
    forecasts = view.prediction.forecasts() if view.prediction else []
    targets = pd.DataFrame(held | as_mark(each.as_json()) for each in forecasts if not each.is_confirmation)
    pictures = []
    for figure in draw_each(fit, targets if len(targets) else None):
        (axes, *_), picture = figure.axes, io.BytesIO()
        for marks in axes.collections:
            marks.set_rasterized(fit.n_runs > _MAX_VECTOR_RUNS)
        figure.savefig(picture, format="svg", dpi=150)
        title = " ".join((axes.get_title() or axes.get_ylabel()).split())
        pictures.append(Picture(title=title, svg=base64.b64encode(picture.getvalue()).decode()))
    return pictures
