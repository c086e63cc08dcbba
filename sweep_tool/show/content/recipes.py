"""The page's answers about big runs. Each comes from the questions of `sweep fit`, and is put in its words."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypedDict

from sweep_tool.choose.prediction import Forecast
from sweep_tool.errors import SweepError
from sweep_tool.frames.questions import Questions
from sweep_tool.laws.answers.scores import Score, is_score_column, scores_in
from sweep_tool.laws.answers.wording import RecipeLine, readable, recipe_lines, recipe_notes
from sweep_tool.laws.result import Fit, restore
from sweep_tool.laws.table.numbers import parse_one
from sweep_tool.status.view import View

_RUNGS = (0.1, 0.3, 1, 3, 10, 30, 100, 1000)  # times the target's budget
_AHEAD = 10  # times the largest run's compute


class Recipe(TypedDict):
    title: str  # what sets it apart from the answer's others
    value: float  # the predicted metric
    low: float
    high: float
    observed: float | None
    lines: list[RecipeLine]
    notes: list[str]
    scores: dict[str, str]  # by task


class Answer(TypedDict):
    label: str  # of its question
    remarks: list[str]
    recipes: list[Recipe]  # best first


class Ladder(TypedDict):
    answers: list[Answer]
    first: int  # the one that the page opens with


def ladder(view: View, fit: Fit | None) -> Ladder | None:
    """Answer the targets, and a ladder of budgets around them."""
    answers = [_of_targets(view)] if view.prediction else []
    first = 0
    if fit and (flops := budget_ahead(fit)):
        unit, base = _budget_of_target(view) or ("flops", flops)
        for rung in _RUNGS:
            with suppress(SweepError):  # such as a budget that serving would use up
                answer = answer_to(view, fit, {unit: f"{base * rung:.3g}"})
                first = len(answers) if rung == 1 and not view.prediction else first
                answers.append(answer)
    return Ladder(answers=answers, first=first) if answers else None


def budget_ahead(fit: Fit) -> float | None:
    """Return the FLOPs that stand in for a target, if the law knows of compute."""
    rows = restore(fit).estimate.rows
    return float(f"{_AHEAD * rows.C.max():.1g}") if "C" in rows else None


def _budget_of_target(view: View) -> tuple[str, float] | None:
    for forecast in view.prediction.forecasts() if view.prediction else []:
        assert view.sweep.spec.target
        if view.sweep.spec.target.at[0].keys() & {"gpu_hours", "days"} and "gpu_hours" in forecast.time:
            return "gpu_hours", forecast.time["gpu_hours"]
        if flops := view.sweep.spec.target.at[0].get("flops"):
            return "flops", parse_one(flops, "flops")
        if forecast.n_params and forecast.tokens:
            return "flops", 6 * forecast.n_params * forecast.tokens
    return None


def _of_targets(view: View) -> Answer:
    assert view.prediction
    forecasts, best_bits = view.prediction.forecasts(), view.prediction.best_bits()
    remarks = [f"Best bits: {best_bits}."] if best_bits else []
    remarks += [] if forecasts else ["None yet: the law needs more points."]
    remarks += ["This rests on the whole sweep, whatever --where says."] if view.unselected else []
    return Answer(label="the target", remarks=remarks, recipes=list(map(recipe_of_forecast, forecasts)))


def recipe_of_forecast(forecast: Forecast) -> Recipe:
    risk = {} if forecast.risk is None else {"risk": forecast.risk}
    return Recipe(
        title=forecast.name,
        value=forecast.predicted,
        low=forecast.low,
        high=forecast.high,
        observed=forecast.observed,
        lines=[*recipe_lines(forecast.recipe or risk), *recipe_lines(forecast.time)],
        notes=recipe_notes(forecast.recipe),
        scores={score["task"]: str(Score(**score)) for score in forecast.scores},
    )


def answer_to(view: View, fit: Fit, asked: Mapping[str, str]) -> Answer:
    """`asked` has `flops`, `gpu_hours` or `tokens`, and perhaps `n_params`. Raise SweepError if there is no answer."""
    amounts = {name: parse_one(text, name) for name, text in asked.items()}
    units = {"n_params": "parameters", "tokens": "tokens", "flops": "FLOPs", "gpu_hours": "GPU-hours"}
    label = ", ".join(f"{readable(float(amounts[name]))} {units[name]}" for name in units if name in asked)
    sizes = [f"{name}={amounts[name]!r}" for name in ("n_params", "tokens") if name in asked]
    budget: dict[str, Any] = {unit: [repr(amounts[unit])] for unit in ("flops", "gpu_hours") if unit in asked}
    answers = restore(fit)
    only_predicts = not answers.has_choices and "N" not in answers.estimate.rows
    if only_predicts and "flops" in asked:
        questions = Questions(predict=[f"flops={amounts['flops']!r}"])
    elif not budget and not answers.has_choices:
        arms = [[f"{answers.arm_argument}={name}"] for name in answers.arm_names()] or [[]]
        questions = Questions(predict=[",".join([*sizes, *arm]) for arm in arms])
    else:
        questions = Questions(given=sizes, **budget)
    target = view.sweep.spec.target
    questions, likeness = questions.like_the_target(target.at if target else [], fit)
    replies = questions.put_to(fit)
    rows = [row for row in next(iter(replies.to_print()), []) if "loss" in row]
    if not rows:
        raise SweepError(f"the law {fit.law} predicts no loss")
    remarks = [f"This {likeness}."] if likeness else []
    remarks += [f"Best bits: {verdict}." for verdict in replies.verdicts]
    rows.sort(key=lambda row: row["loss"])
    recipes = [recipe_of_row(fit, row) for row in rows]
    if view.metric and view.metric.goal == "max":
        in_order = zip(recipes, rows, strict=True)
        recipes = [_in_units_of(view.metric.name, recipe, scores_in(row, fit.scores)) for recipe, row in in_order]
    return Answer(label=label, remarks=remarks, recipes=recipes)


def _in_units_of(metric: str, recipe: Recipe, scores: list[Score]) -> Recipe:
    """Headline a metric that is to be maximised, as a target's forecast does, and not the loss behind it."""
    for score in scores:
        if score.task == metric and score.value is not None:
            return recipe | {"value": score.value, "low": score.low, "high": score.high}
    return recipe | {"title": ", ".join(filter(None, [recipe["title"], f"the loss behind {metric}"]))}


def recipe_of_row(fit: Fit, row: dict[str, Any]) -> Recipe:
    known = {name: value for name, value in row.items() if value is not None and not is_score_column(name)}
    held = [name for name in (restore(fit).arm_argument, *restore(fit).names()) if f"{name}_low" not in row]
    names = {restore(fit).arm_argument: fit.columns.get("group")}
    return Recipe(
        title=", ".join(f"{names.get(n) or n}={readable(row[n])}" for n in dict.fromkeys(held) if n in known),
        value=row["loss"],
        low=row["low"],
        high=row["high"],
        observed=None,
        lines=recipe_lines(known | {"loss_low": row["low"], "loss_high": row["high"]}),
        notes=recipe_notes(row),
        scores={score.task: str(score) for score in scores_in(row, fit.scores)},
    )
