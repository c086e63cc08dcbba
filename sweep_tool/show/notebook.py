"""A fit as a notebook shows it: its recipe, its figure and its law."""

import base64
import io
from contextlib import suppress
from html import escape

import pandas as pd

from sweep_tool.choose.prediction import Forecast
from sweep_tool.errors import SweepError
from sweep_tool.frames.results import records_of
from sweep_tool.laws.answers.wording import RecipeLine, readable
from sweep_tool.laws.result import Fit, targets_of
from sweep_tool.show.content.recipes import Recipe, budget_ahead, recipe_of_forecast, recipe_of_row
from sweep_tool.show.figures import as_mark, draw


def as_html(fit: Fit) -> str:
    heading, recipes, marks = _answer(fit)
    picture = io.BytesIO()
    draw(fit, predictions=marks).savefig(picture, format="png", dpi=110)
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    parts = [
        *([f"<h4>{escape(heading)}</h4>"] if recipes else []),
        *map(_table, recipes),
        f'<img alt="The fitted law and its runs" style="max-width: 100%" src="{source}">',
        f'<pre style="white-space: pre-wrap">{escape(str(fit))}</pre>',
    ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'  # a column's name may hold a $


def _answer(fit: Fit) -> tuple[str, list[Recipe], pd.DataFrame | None]:
    """Return a heading, the recipes under it, and the runs to mark in the figure."""
    if targets := [Forecast(**fields) for fields in targets_of(fit)]:
        marks = [as_mark(each.as_json()) for each in targets if not each.is_confirmation]
        return "The target", list(map(recipe_of_forecast, targets)), pd.DataFrame(marks) if marks else None
    with suppress(SweepError):  # such as a law of one size, which leaves nothing to choose
        if (flops := budget_ahead(fit)) and "loss" in (answer := fit.allocate(flops)):
            heading = f"The best run for {readable(flops)} FLOPs, about ten times the largest so far"
            return heading, [recipe_of_row(fit, row) for row in records_of(answer)], answer
    return "", [], None


def _table(recipe: Recipe) -> str:
    lines = list(recipe["lines"])
    if "loss" not in (line.name for line in lines):
        bounds = f"95%: {recipe['low']:.4g} to {recipe['high']:.4g}"
        lines.append(RecipeLine("predicted", f"{recipe['value']:.4g}", bounds))
    if recipe["observed"] is not None:
        lines.append(RecipeLine("observed", f"{recipe['observed']:.4g}", ""))
    lines += [RecipeLine(task, score, "") for task, score in recipe["scores"].items()]
    rows = (
        "".join(f'<td style="text-align: left; padding-right: 1em">{escape(cell)}</td>' for cell in line)
        for line in lines
    )
    title = f"<p>{escape(recipe['title'])}</p>" if recipe["title"] else ""
    notes = "".join(f"<p>Note: {escape(note)}.</p>" for note in recipe["notes"])
    return f"{title}<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{notes}"
