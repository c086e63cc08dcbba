"""One look at a target sweep: fit what has finished, fill the free places, and confirm once nothing more will run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.aim import rows_of
from sweep_tool.laws.design import CONFIRMATION
from sweep_tool.planning.plan import Plan
from sweep_tool.strategies.history import History
from sweep_tool.strategies.prediction import Forecast, Prediction, Prospect
from sweep_tool.strategies.strategy import Choice, Expansion, Member, Request, Strategy
from sweep_tool.strategies.target import records
from sweep_tool.strategies.target.aims import Goal, read_goals
from sweep_tool.strategies.target.candidates import Candidates
from sweep_tool.strategies.target.progress import Ledger, Progress
from sweep_tool.strategies.target.prospect import foresee
from sweep_tool.strategies.target.stages import forecasts_of, stages
from sweep_tool.sweepfile.axes import Cell

_HOPELESS = 3  # times the points that the law needs; if so many cannot be fitted, more will not help


class Chooser:
    """What stays the same from one look to the next."""

    def __init__(self, plan: Plan, inner: Strategy) -> None:
        assert plan.sweep.spec.target
        self.options, self.inner, self.sweep = plan.sweep.spec.target, inner, plan.sweep
        self.candidates = Candidates(plan)
        self.goals = read_goals(plan, self.candidates)
        self.aims = [goal.aim for goal in self.goals]
        # The targets that `confirm` trains, by the id that names their records. None of them is a candidate.
        self.to_confirm = {goal.to_confirm.run.id: goal for goal in self.goals if goal.to_confirm}
        self.cell_of = {id: self._cell(goal) for id, goal in self.to_confirm.items()}
        targets = {self.candidates.number_of_name.get(id) for id in self.to_confirm}
        eligible = [each for number, each in enumerate(self.candidates.all) if number not in targets]
        self.cells = [cell for candidate in eligible for cell in candidate.cells]
        self.eligible = {name for candidate in eligible for name in candidate.names}
        self.grid_flops = None
        if all(point.run.flops for point in plan.points):
            self.grid_flops = inner.traits.runs_per_cell * sum(candidate.flops for candidate in eligible)

    def _cell(self, goal: Goal) -> Cell:
        assert goal.to_confirm
        return self.sweep.without_free_keys(goal.to_confirm.cell)

    def picks(self, recorded: list[list[str]]) -> list[int]:
        """Return the numbers of the recorded picks that the file still has as candidates."""
        names = (name for pick in recorded for name in pick if name in self.eligible)
        return list(dict.fromkeys(self.candidates.number_of_name[name] for name in names))


class Look:
    def __init__(self, chooser: Chooser, request: Request, history: History) -> None:
        self.chooser, self.request, self.history = chooser, request, history
        self.candidates, self.options = chooser.candidates, chooser.options
        self.recorded = records.read_picks(history)
        self.notes: list[str] = []
        self.choices: list[Choice] = []
        self.confirming = [id for id in chooser.to_confirm if history.choice(records.forecast_name(id)) is not None]
        self.unrecorded: set[Cell] = set()  # the cells that wait for one of `choices`

        inwards = request.about(chooser.cells)
        everything = chooser.inner.expand(replace(inwards, looks_ahead=False), history)
        self.survey = Ledger(self.candidates, everything, inwards, history)
        self.progress = self._progress(chooser.picks(self.recorded))
        self.fitted, self.forecasts = self._fit()

    def _progress(self, picks: list[int]) -> Progress:
        return Progress(self.survey, self.chooser.inner, picks, [self.chooser.cell_of[id] for id in self.confirming])

    def _fit(self) -> tuple[FittedLaw | None, list[Forecast]]:
        results = self.progress.results()
        self.points = len({self.candidates.number_of_cell[cell] for cell in results})
        self.is_hopeless = False
        if self.points < self.candidates.pool.fewest_to_fit:
            return None, []
        fitted = self.candidates.fit(results.values(), self.history)
        try:
            if isinstance(fitted, SweepError):
                raise SweepError(str(fitted))
            return fitted, forecasts_of(self.chooser.goals, fitted)
        except SweepError as error:
            self.is_hopeless = self.points >= _HOPELESS * self.candidates.pool.fewest_to_fit
            if self.is_hopeless or not self.progress.under_way:
                self.notes.append(f"target has no prediction: {error}")
            return None, []

    def expansion(self) -> Expansion:
        if self.request.looks_ahead:
            self._choose()
        self._note_faults()
        inner, asked = self.progress.ledger.expansion, self.progress.ledger.request
        if self.request.groups is not None:  # so that none of them waits for a point outside them
            inner = self.chooser.inner.expand(replace(asked, groups=self.request.groups), self.history)
        allowed = (member for member in inner.members if member.run.id not in self.progress.withheld)
        members = [self._marked(member) for member in allowed if self.request.includes(member.group)]
        return replace(
            inner,
            members=members,
            notes=[*self.notes, *inner.notes],
            choices=[*self.choices, *inner.choices],
            prediction=self._prediction(),
        )

    def _choose(self) -> None:
        before = self.progress
        places = (1 if before.allowance.awaits_speed else self.options.parallel) - len(before.under_way)
        picks = list(islice(self._next_picks(), places)) if places > 0 and not self.is_hopeless else []
        for place, number in enumerate(picks, len(self.recorded)):
            self.choices.append(records.pick(place, self.candidates.all[number].names))
            self.unrecorded.update(self.candidates.all[number].cells)
        if not picks and not before.under_way:
            for goal, forecast in zip(self.chooser.goals, self.forecasts, strict=False):
                if goal.to_confirm and (id := goal.to_confirm.run.id) not in self.confirming:
                    self.choices.append(records.forecast(id, forecast))
                    self.confirming.append(id)
                    self.unrecorded.add(self.chooser.cell_of[id])
        if self.choices:
            self.progress = self._progress([*before.picks, *picks])

    def _next_picks(self) -> Iterator[int]:
        picker = self.progress.picker()
        if self.fitted is None:
            fewest = max(picker.pool.fewest_to_fit, self.options.parallel)
            return picker.starters(fewest if picker.under_way else max(fewest, len(picker.observed) + 1))
        if picker.awaits_a_group():
            return picker.starters(0)
        if picker.is_within(self.options.within, lambda: max(each.half_width for each in self.forecasts)):
            return iter(())
        return picker.by_gain(picker.gains(self.fitted, rows_of(self.chooser.aims, self.fitted)))

    def _note_faults(self) -> None:
        if count := len(self.progress.stopped_short):
            self.notes.append(f"the budget ran out with {count} of the chosen points unfinished; raise it to go on")
        for id in self.confirming:
            if self.chooser.cell_of[id] not in self.unrecorded and not records.read_forecast(self.history, id):
                self.notes.append(f"{self.history.place_of(records.forecast_name(id))} is damaged")

    def _marked(self, member: Member) -> Member:
        cell = self.chooser.sweep.without_free_keys(member.cell)
        member = replace(member, is_ready=member.is_ready and cell not in self.unrecorded)
        if not self.options.confirm:
            return member
        confirms = cell in self.progress.confirming
        run = member.run.model_copy(update={"is_outside_budget": True}) if confirms else member.run
        return replace(member, run=run, params=member.params | {CONFIRMATION: confirms})

    def _prediction(self) -> Prediction:
        forecasts = self.forecasts
        if confirmations := list(self._confirmations()):
            forecasts = confirmations + [each for each in forecasts if each.name not in {c.name for c in confirmations}]
        spent = sum(charge.flops for charge in self.history.charges().values())
        return Prediction(
            forecasts=forecasts,
            points=self.points,
            candidates=len({self.candidates.number_of_cell[cell] for cell in self.chooser.cells}),
            flops=spent if self.chooser.grid_flops else None,
            grid_flops=self.chooser.grid_flops,
            best_bits=partial(_best_bits, self.fitted, self.chooser.goals),
            prospect=cache(self._prospect),
            stages=partial(stages, self.chooser.goals, self.progress),
        )

    def _confirmations(self) -> Iterator[Forecast]:
        for id in self.confirming:
            if recorded := records.read_forecast(self.history, id):
                member = self.progress.ledger.winner(self.chooser.cell_of[id])
                yield replace(recorded, observed=self.candidates.loss_of(member, self.history) if member else None)

    def _prospect(self) -> Prospect:
        unconfirmed = [
            goal.to_confirm.run.flops or 0.0
            for id, goal in self.chooser.to_confirm.items()
            if goal.to_confirm and not self.progress.ledger.winner(self.chooser.cell_of[id])
        ]
        found = foresee(self.progress.picker(), self.fitted, self.chooser.aims, self.options, sum(unconfirmed))
        cells = [cell for number in self.progress.under_way for cell in self.candidates.all[number].cells]
        return replace(found, flops=found.flops + self.progress.ledger.cost_now(cells).flops)


def _best_bits(fitted: FittedLaw | None, goals: list[Goal]) -> str | None:
    """Say which bit width is best in the memory that the first target's weights take, if trained on its tokens."""
    if fitted is None or fitted.law.precision is None or len(fitted.law.precision.widths) < 2:
        return None
    with suppress(SweepError):
        target = rows_of([goals[0].aim], fitted)
        memory = fitted.law.cost.bytes_of(fitted.law.numbers(target)).item()
        ranked = fitted.best_bits(pd.DataFrame({"tokens": target.D}), Limits(memory=memory))
        return wording.of_widths(ranked.to_dict("records"), f"the target's {wording.in_bytes(memory)}")
    return None
