"""`target.confirm`: the prediction is recorded, and then the target itself is trained."""

from dataclasses import replace
from typing import Any

from sweep_tool.choose.prediction import Forecast
from sweep_tool.errors import SweepError
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.spec.axes import Cell
from sweep_tool.store.files import encode, short_hash
from sweep_tool.target.forecasts import forecasts_of
from sweep_tool.target.goals import WrittenGoal
from sweep_tool.target.pool import Goal
from sweep_tool.target.rounding import settle


class Confirmation:
    def __init__(self, entry: WrittenGoal, goal: Goal) -> None:
        self.entry, self.goal = entry, goal
        self.is_settled = not any(each.lacks(goal.given) for each in entry.pool.law.other_inputs)
        first = entry.point(entry.settable | entry.lowest_values(goal))
        self.id = first.run.id  # names its record. What the recipe chooses is at its lowest value in it.
        self.flops = first.run.flops or 0.0
        if entry.settable != entry.written:  # its size is not in that point
            self.id, self.flops = f"{self.id}-{short_hash(goal.name)}", goal.given.get("C", 0.0)
        self.resources = first.run.resources
        self._cells: dict[str, Cell] = {}

    def cell(self, recorded: Forecast | None) -> Cell | None:
        """Return the point to train, without its free keys. If the record is damaged, its settings may be unknown."""
        if recorded is None and not self.is_settled:
            return None
        settings: dict[str, Any] = recorded.settings if recorded else {}
        if (text := encode(settings)) not in self._cells:  # cells are compared by identity, so each is made once
            entry = self.entry
            self._cells[text] = entry.plan.sweep.without_free_keys(entry.point(entry.settable | settings).cell)
        return self._cells[text]

    def forecast(self, fitted: FittedLaw) -> Forecast | SweepError:
        """Predict the very run that will be trained, with its recipe rounded, or say why it cannot be trained."""
        try:
            settled = settle(self.entry, self.goal, fitted)
            (forecast,) = forecasts_of([settled.goal], fitted)
        except SweepError as error:
            return error
        recipe = {name: settled.values.get(name, value) for name, value in settled.before_rounding.items()}
        recipe |= {"risk": forecast.risk} if "risk" in recipe else {}
        return replace(forecast, recipe=recipe, settings=settled.values, is_confirmation=True)
