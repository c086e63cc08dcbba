"""`target`: fit what has finished, fill the free places, and confirm once nothing more will run."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from sweep_tool.choose.history import History
from sweep_tool.choose.prediction import BudgetForecast, Forecast, Prediction
from sweep_tool.choose.strategy import Choice, Expansion, Member, Request, Strategy, Traits, Wrapper
from sweep_tool.choose.timing import timed_by
from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.answers import Limits
from sweep_tool.laws.answers.comparison import verdict
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.scores import TaskSummary
from sweep_tool.laws.catalogue import CONFIRMATION
from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.options import ARMS, DEFAULT_DRAWS, FEW_DRAWS
from sweep_tool.planning.plan import Plan
from sweep_tool.roles import Role
from sweep_tool.spec.axes import Cell
from sweep_tool.target import records
from sweep_tool.target.ablation import Pairs, differences_at
from sweep_tool.target.candidates import Candidates
from sweep_tool.target.confirmation import Confirmation
from sweep_tool.target.forecasts import forecasts_of, foresee, in_units_of, recipe_of, stages, with_scores
from sweep_tool.target.goals import read_goals
from sweep_tool.target.picker import Picker
from sweep_tool.target.pool import Goal, rows_of
from sweep_tool.target.progress import Standing, TargetProgress
from sweep_tool.target.tuned import with_tuned_settings

# One look at a target sweep: fit what has finished, fill the free places, and confirm once nothing more will run.

_HOPELESS = 3  # times the points that the law needs; if so many cannot be fitted, more will not help
_FEWEST_OWN = 2  # points to run beside known runs, which may not agree with them


class Chooser:
    """What stays the same from one look to the next."""

    def __init__(self, plan: Plan, inner: Strategy) -> None:
        assert plan.sweep.spec.target and plan.sweep.spec.fit
        self.options, self.inner, self.sweep = plan.sweep.spec.target, inner, plan.sweep
        self.candidates = Candidates(plan, plan.sweep.spec.fit.options())
        self.candidates.check_inputs_are_fixed()
        self.entries = read_goals(self.candidates)
        self.goals = [goal for entry in self.entries for goal in entry.goals]
        confirmed = self.entries if self.options.confirm else []
        self.confirmations = [Confirmation(entry, goal) for entry in confirmed for goal in entry.goals]
        targets = {self.candidates.number_of_name.get(each.id) for each in self.confirmations if each.is_settled}
        eligible = [each for number, each in enumerate(self.candidates.all) if number not in targets]
        self.cells = [cell for candidate in eligible for cell in candidate.cells]
        self.eligible = {name for candidate in eligible for name in candidate.names}
        self.compares = bool(self.candidates.pool.options.compare)
        self.questions = [entry.goals[0] for entry in self.entries]  # whichever arm each is for
        self.grid_flops = None
        if all(point.run.flops for point in plan.points):
            self.grid_flops = inner.traits.runs_per_cell * sum(candidate.flops for candidate in eligible)

    @cached_property
    def faults(self) -> tuple[str, ...]:
        origin = self.sweep.file.origin("target")
        of_entries = (text for entry in self.entries for text in entry.faults())
        return tuple(
            dict.fromkeys(
                [
                    *(f"{origin}: {text}" for text in (*self.candidates.faults, *self.candidates.known.faults)),
                    *of_entries,
                ]
            )
        )

    @cached_property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for entry in self.entries for text in entry.warnings()))

    def spans(self, recorded: list[records.Pick]) -> dict[int, records.Span]:
        """Return the recorded picks that the file still has as candidates, by number and in order."""
        found: dict[int, records.Span] = {}
        is_tuned = bool(self.sweep.free)
        for names, start in recorded:
            for number in (self.candidates.number_of_name[name] for name in names if name in self.eligible):
                duration = records.duration(self.candidates.all[number].flops, is_tuned=is_tuned)
                found.setdefault(number, records.Span(start, start + duration))
        return found


class Look:
    def __init__(self, chooser: Chooser, request: Request, history: History) -> None:
        self.chooser, self.request, self.history = chooser, request, history
        self.candidates, self.options = chooser.candidates, chooser.options
        self.picks = records.read_picks(history)
        self.notes: list[str] = []
        self.choices: list[Choice] = []
        self.unrecorded: set[Cell] = set()  # the cells that wait for one of `choices`
        self.recorded: dict[Confirmation, Forecast | None] = {  # None if the record is damaged
            each: records.read_forecast(history, each.id)
            for each in chooser.confirmations
            if history.choice(records.forecast_name(each.id)) is not None
        }

        inwards = request.about(chooser.cells)
        everything = chooser.inner.expand(replace(inwards, looks_ahead=False), history)
        self.survey = Standing(self.candidates, everything, inwards, history)
        self.progress = self._progress()

    def _progress(self) -> TargetProgress:
        cells = [each.cell(forecast) for each, forecast in self.recorded.items()]
        picks = list(self.chooser.spans(self.picks))
        return TargetProgress(self.survey, self.chooser.inner, picks, [cell for cell in cells if cell])

    def _count_points(self, cells: Collection[Cell]) -> int:
        return len({self.candidates.number_of_cell[cell] for cell in cells})

    def _fit(self, unseen: Collection[int] = (), draws: int = FEW_DRAWS) -> FittedLaw | SweepError | None:
        """Fit the results, apart from those of some picks. Return None if they are still too few to try."""
        results = self.progress.results(unseen)
        known = self.candidates.known.runs(self.history)
        if self._count_points(results) + len(known) < self.candidates.pool.fewest_to_fit:
            return None
        fitted = self.candidates.fit([*results.values(), *self.progress.diverged(unseen)], self.history, draws)
        if isinstance(fitted, FittedLaw):
            try:
                forecasts_of(self.chooser.goals, fitted)
            except SweepError as error:
                return error
        return fitted

    def _usable_fit(self, draws: int = FEW_DRAWS) -> FittedLaw | None:
        fitted = self._fit(draws=draws)
        return fitted if isinstance(fitted, FittedLaw) else None

    def expansion(self) -> Expansion:
        if self.request.looks_ahead:
            while self._pick():
                self.progress = self._progress()
            self._confirm()
        if not self.request.wants_only_runs:
            self._note_faults()
        inner, asked = self.progress.standing.expansion, self.progress.standing.request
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

    def _pick(self) -> bool:
        """Make the next pick, if the results that it must rest on are in."""
        if self.progress.is_mostly_held or self.progress.cannot_price:
            return False
        parallel = 1 if self.progress.allowance.awaits_speed else self.options.parallel
        for moment in records.moments(self.chooser.spans(self.picks), parallel):
            if set(self.progress.under_way) - moment.unseen:
                return False
            number = next(self._next_picks(moment.unseen), None)
            if number is not None:
                candidate = self.candidates.all[number]
                self.picks.append(records.Pick(candidate.names, moment.time))
                self.choices.append(records.pick(len(self.picks) - 1, self.picks[-1]))
                self.unrecorded.update(candidate.cells)
                return True
        return False

    def _picker(self, fitted: FittedLaw | SweepError | None, unseen: Collection[int] = ()) -> Picker:
        outliers = fitted.estimate.details["outliers"] if isinstance(fitted, FittedLaw) else []
        return self.progress.picker(self.chooser.goals, unseen, outliers)

    def _next_picks(self, unseen: Collection[int]) -> Iterator[int]:
        fitted = self._fit(unseen)
        picker = self._picker(fitted, unseen)
        fewest = picker.pool.fewest_to_fit
        if (
            not isinstance(fitted, FittedLaw)
            and len(picker.observed) >= _HOPELESS * fewest
            and not self._lacks_an_arm(picker)
        ):
            return iter(())
        if self.chooser.compares:
            pairs = Pairs(picker, self.chooser.questions, self.options.margin)
            point = pairs.next(fitted if isinstance(fitted, FittedLaw) else None)
            return iter(() if point is None else [point])
        if not isinstance(fitted, FittedLaw):
            fewest = max(fewest, self.options.parallel)
            return picker.starters(fewest if picker.under_way else max(fewest, len(picker.observed) + 1))
        if not self.options.known and picker.awaits_a_level():
            return picker.starters(0)
        is_starting = self.options.known and (len(picker.tried) < _FEWEST_OWN or picker.lacks_a_level_of(fitted))
        if is_starting and (starter := next(picker.starters(_FEWEST_OWN), None)) is not None:
            return iter([starter])
        if picker.is_within(self.options.within, partial(self._widest, fitted)):
            return iter(())
        return iter(picker.by_gain(fitted))

    def _lacks_an_arm(self, picker: Picker) -> bool:
        """As when a new arm joins a baseline that has many runs already."""
        return self.chooser.compares and picker.awaits_a_level()

    def _differences(self) -> list[list[dict[str, Any]]]:
        fitted = self._full_fit if self.chooser.compares else None
        if fitted is None or not fitted.differences.contrasts:
            return []
        return [differences_at(goal, fitted, self.options.margin) for goal in self.chooser.questions]

    def _verdicts(self, differences: list[list[dict[str, Any]]]) -> list[str]:
        if not differences:
            return []
        assert self._full_fit
        column, reference = self.candidates.pool.columns[ARMS], self._full_fit.differences.reference
        return [verdict(rows, column, reference, "the target") for rows in differences]

    def _widest(self, fitted: FittedLaw) -> float:
        return max(each.half_width for each in forecasts_of(self.chooser.goals, fitted))

    def _confirm(self) -> None:
        """Record the forecasts of the targets whose turn it is to be trained."""
        forecasts = {each: found for each, found in self._next_to_confirm.items() if isinstance(found, Forecast)}
        for each, forecast in zip(forecasts, self._with_scores(list(forecasts.values())), strict=True):
            self.recorded[each] = forecast
            self.choices.append(records.forecast(each.id, forecast))
            self.unrecorded.update(filter(None, [each.cell(forecast)]))
        if forecasts:
            self.progress = self._progress()

    @cached_property
    def _next_to_confirm(self) -> dict[Confirmation, Forecast | SweepError]:
        """The targets whose turn it is to be trained, each with its forecast or the reason that it has none."""
        waiting = [each for each in self.chooser.confirmations if each not in self.recorded]
        if not waiting or self.progress.under_way or self.progress.has_mostly_failed or not self._usable_fit():
            return {}
        assert self._full_fit
        return {each: each.forecast(self._full_fit) for each in waiting}

    @cached_property
    def _full_fit(self) -> FittedLaw | None:
        """The fit with as many draws as `sweep fit` takes, if the ranges of a recipe need them."""
        law = self.candidates.pool.law
        return self._usable_fit(DEFAULT_DRAWS if any(goal.is_open(law) for goal in self.chooser.goals) else FEW_DRAWS)

    def _warnings(self) -> list[str]:
        self.candidates.known.runs(self.history)  # which may find more to warn of
        return [*self.chooser.warnings, *self.candidates.known.warnings]

    def _note_faults(self) -> None:
        progress = self.progress
        self.notes += [*self.chooser.faults, *self._warnings()]
        errors = (found for found in self._next_to_confirm.values() if isinstance(found, SweepError))
        self.notes += [f"the target cannot be confirmed: {error}" for error in errors]
        if not progress.under_way and isinstance(error := self._fit(), SweepError):
            self.notes.append(f"target has no prediction: {error}")
        if count := len(progress.stopped_short):
            self.notes.append(f"the budget ran out with {count} of the chosen points unfinished; raise it to go on")
        if progress.cannot_price:
            self.notes.append(
                "the budget is in FLOPs, and the trainer has not reported a size and tokens; let it print n_params and "
                "tokens, derive them, or give the budget in runs or gpu_hours"
            )
        if progress.is_mostly_held:
            self.notes.append("target chooses no more points while most of its results are held for their caveats")
        elif progress.has_mostly_failed and len(self.recorded) < len(self.chooser.confirmations):
            self.notes.append(
                f"the target is not trained yet, since {len(progress.failed)} of the {len(progress.picks)} chosen "
                "points failed; mend that and launch with --retry, or take those points out of the grid"
            )
        for each, forecast in self.recorded.items():
            if forecast is None:
                self.notes.append(f"{self.history.place_of(records.forecast_name(each.id))} is damaged")

    def _marked(self, member: Member) -> Member:
        cell = self.chooser.sweep.without_free_keys(member.cell)
        member = replace(member, is_ready=member.is_ready and cell not in self.unrecorded)
        if not self.options.confirm:
            return member
        confirms = cell in self.progress.confirming
        run = member.run.model_copy(update={"is_outside_budget": True}) if confirms else member.run
        return replace(member, run=run, params=member.params | {CONFIRMATION: confirms})

    def _prediction(self) -> Prediction:
        charges, is_in_hours = self.history.ledger.charges.values(), "gpu_hours" in self.chooser.sweep.spec.budget
        spent = sum(charge.flops for charge in charges)
        differences = cache(self._differences)
        return Prediction(
            points=self._count_points(self.progress.results()),
            candidates=self._count_points(self.chooser.cells),
            flops=spent if self.chooser.grid_flops else None,
            gpu_hours=sum(charge.work.gpu_hours for charge in charges) if is_in_hours else None,
            grid_flops=self.chooser.grid_flops,
            variables=self.candidates.pool.options.variables,
            reference=arms.reference if (arms := self.candidates.pool.law.arms) else None,
            warnings=self._warnings,
            known=partial(self.candidates.known.runs, self.history),
            forecasts=cache(self._forecasts),
            best_bits=cache(lambda: _best_bits(self._full_fit, self.chooser.goals[0])),
            differences=differences,
            verdicts=lambda: self._verdicts(differences()),
            budget_forecast=cache(self._budget_forecast),
            stages=partial(stages, self.chooser.goals, self.progress),
        )

    def _forecasts(self) -> list[Forecast]:
        """A target that is confirmed keeps the forecast that was recorded for it."""
        found = []
        for each, forecast in self.recorded.items():
            if forecast and (cell := each.cell(forecast)):
                (scored,) = self._with_scores([forecast])
                found.append(self._with_result(scored, self.progress.standing.winner(cell)))
        confirmed = [each.goal for each, forecast in self.recorded.items() if forecast]
        goals = [goal for goal in self.chooser.goals if goal not in confirmed]
        if goals and (fitted := self._full_fit):
            forecasts = zip(goals, forecasts_of(goals, fitted), strict=True)
            found += self._with_scores([self._with_recipe(each, goal, fitted) for goal, each in forecasts])
        return found

    def _with_recipe(self, forecast: Forecast, goal: Goal, fitted: FittedLaw) -> Forecast:
        forecast = replace(forecast, recipe=recipe_of(goal, fitted))
        written = next(entry.written for entry in self.chooser.entries if goal in entry.goals)
        plan = self.candidates.plan
        is_fixed = any(plan.roles.of(key) in (Role.LR, Role.BATCH) for key in written if key in plan.varied)
        return forecast if is_fixed else with_tuned_settings(forecast, self._tuning_laws)

    @cached_property
    def _tuning_laws(self) -> dict[str, Estimate]:
        return self.candidates.tuning_laws(self.progress.at_every_rate(), self.history)

    def _with_result(self, forecast: Forecast, member: Member | None) -> Forecast:
        if member is None:
            return forecast
        loss = self.candidates.loss_of(member, self.progress.results().values(), self.history)
        timed = (ending := self.history.record(member.run).ending) and timed_by(
            ending, member.run.trainer.steps, self.candidates.plan.roles
        )
        tuned = {key.name: member.params[key.name] for key in self.candidates.sweep.free if key.name in member.params}
        as_trained = {f"{name}{end}": value for name, value in tuned.items() for end in ("", "_low", "_high")}
        forecast = replace(forecast, recipe=as_trained | forecast.recipe, observed_hours=timed.hours if timed else None)
        if not forecast.of_loss:
            return replace(forecast, observed=loss)
        observed = self.history.outcome(member.run).value
        return replace(forecast, observed=observed, of_loss=forecast.of_loss | {"observed": loss})

    @cached_property
    def _tasks(self) -> list[TaskSummary]:
        return self.candidates.scores(self.progress.results().values(), self.history)

    def _with_scores(self, forecasts: list[Forecast]) -> list[Forecast]:
        goal_of, metric = {goal.name: goal for goal in self.chooser.goals}, self.chooser.sweep.spec.metric
        found = forecasts
        if forecasts and self._tasks:
            found = [with_scores(each, goal_of.get(each.name), self.candidates.pool, self._tasks) for each in found]
        return [in_units_of(metric.name, each) for each in found] if metric and metric.goal == "max" else found

    def _budget_forecast(self) -> BudgetForecast:
        cells = {each: each.cell(self.recorded[each]) for each in self.recorded}
        done = [each for each, cell in cells.items() if cell and self.progress.standing.winner(cell)]
        to_confirm = sum(each.flops for each in self.chooser.confirmations if each not in done)
        fitted = self._usable_fit()
        others = self.progress.spent_on_others()
        found = foresee(self._picker(fitted), fitted, self.options, to_confirm=to_confirm, spent_on_others=others)
        under_way = [cell for number in self.progress.under_way for cell in self.candidates.all[number].cells]
        flops, speed = found.flops + self.progress.standing.price_now(under_way)["flops"], self.progress.allowance.speed
        return replace(found, flops=flops, gpu_hours=flops / speed if speed else None)


def _best_bits(fitted: FittedLaw | None, goal: Goal) -> str | None:
    """Say which bit width is best in the memory that the target's weights take, unless its recipe says so itself."""
    precision = fitted.law.precision if fitted else None
    if fitted is None or precision is None or len(precision.widths) < 2 or precision.key not in goal.given:
        return None
    with suppress(SweepError):
        target = rows_of([goal], fitted)
        memory = fitted.law.cost.bytes_of(fitted.law.numbers(target)).item()
        given = {key: value for key, value in goal.given.items() if key not in ("N", "C", precision.key)}
        ranked = fitted.ranked_widths(given | ({"D": target.D.item()} if "D" in target else {}), Limits(memory=memory))
        return wording.of_widths(ranked.to_dict("records"), f"the target's {wording.in_bytes(memory)}")
    return None


# `target`: run only the points that best predict the big run.


class TargetStrategy(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        self.chooser = Chooser(plan, inner)

    @property
    def traits(self) -> Traits:
        inner, options = self.inner.traits, self.chooser.options
        until = "until the interval is narrow enough" if options.within else "until the budget is spent"
        return replace(
            inner,
            keeps_budget=True,
            faults=self.chooser.faults,
            shapes=tuple(each.resources.model_dump_json() for each in self.chooser.confirmations),
            columns=(*inner.columns, CONFIRMATION) if options.confirm else inner.columns,
            outlook="until every verdict is in" if self.chooser.compares else until,
        )

    def expand(self, request: Request, history: History) -> Expansion:
        return Look(self.chooser, request, history).expansion()

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        picks = self.chooser.spans(records.read_picks(history))
        cells = [cell for number in picks for cell in self.chooser.candidates.all[number].cells]
        return self.inner.losers(replace(request, cells=cells), history, judged)
