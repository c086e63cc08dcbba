"""How each running run is doing: its forecast from the finished curves, and whether the law expected that."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.errors import SweepError
from sweep_tool.status.estimate import Progress, progress
from sweep_tool.status.opening import Query, open_results
from sweep_tool.status.view import View
from sweep_tool.store.records import State
from sweep_tool.text import span

if TYPE_CHECKING:  # these load NumPy and pandas, which a sweep with nothing running does without
    from sweep_tool.laws.result import Fit
    from sweep_tool.watch.curves import FinalLoss
    from sweep_tool.watch.forecaster import CurveForecast, Forecaster, Subject

_FEWEST_FOR_A_LAW = 6  # done runs
_REFIT_AFTER = 20  # times as long as a fit took, so that a live view spends little on fits


@dataclass(frozen=True, kw_only=True)
class Outlook:
    reached: Progress
    forecast: "FinalLoss | None" = None
    why_no_forecast: str | None = None
    why_off: str | None = None
    from_curve: "CurveForecast | None" = None
    expected: "FinalLoss | None" = None  # of a healthy run

    @property
    def track(self) -> str | None:
        if self.why_off:
            return "off"
        return "on" if self.forecast else None

    @property
    def forecast_text(self) -> str:
        if self.forecast is None:
            return f"no forecast: {self.why_no_forecast}" if self.why_no_forecast else ""
        return f"heading for {self.forecast.value:.4g} ({self.forecast.low:.4g} to {self.forecast.high:.4g})"

    @property
    def track_text(self) -> str:
        if self.why_off:
            return f"OFF TRACK: {self.why_off}"
        return "on track" if self.forecast else ""

    @property
    def time_text(self) -> str:
        left = self.reached.seconds_left
        return f"{span(max(1, left))} left" if left else ""

    def as_json(self) -> dict[str, Any]:
        final = self.forecast
        return {
            "progress": self.reached.share,
            "seconds_left": self.reached.seconds_left,
            "forecast": final.value if final else None,
            "forecast_low": final.low if final else None,
            "forecast_high": final.high if final else None,
            "track": self.track,
            "track_reason": self.why_off or self.why_no_forecast,
        }


class Outlooks:
    """Keep one for repeated looks at a sweep: it remembers the finished runs' curves, and the law."""

    def __init__(self) -> None:
        self._forecaster: Forecaster | None = None
        self._expected: _Teacher | None = None
        self._own: _Teacher | None = None

    def of(self, view: View) -> Iterator[tuple[Row, Outlook]]:
        running = [row for row in one_per_run(view.with_ancestors) if row.status.state == State.RUNNING]
        done: list[Subject] | None = None
        for row in running:
            outlook = Outlook(reached=progress(view, row))
            if view.metric and view.metric.goal == "min" and not row.is_trunk and row.id not in view.ancestors:
                done = self._done(view) if done is None else done
                outlook = self._with_forecast(outlook, view, row, done)
            if trouble := outlook.reached.trouble:  # which no curve shows
                outlook = replace(outlook, why_off=trouble, forecast=None, why_no_forecast=None)
                outlook = replace(outlook, reached=replace(outlook.reached, seconds_left=None))
            yield row, outlook

    def misses(self, view: View) -> list[str]:
        """Describe each done run that ended outside the interval which the sweep under `expect` predicted for it."""
        done = [(row, value) for row in one_per_run(view.points) if (value := view.result(row)) is not None]
        if not (done and view.sweep.spec.expect and (teacher := self._teacher_of(view))):
            return []
        own = {row.id for row in teacher.view.points}
        return [
            f"{row.id[:8]} ended at {value:.4g}, OUTSIDE the predicted interval ({law.low:.4g} to {law.high:.4g}), "
            f"and {abs(value / law.value - 1):.1%} {'above' if value > law.value else 'below'} the prediction"
            for row, value in done
            if row.id not in own and (law := teacher.predict(row)) and not law.low <= value <= law.high
        ]

    def _teacher_of(self, view: View) -> "_Teacher | None":
        if view.sweep.spec.expect and self._expected is None:
            with suppress(SweepError):
                self._expected = _Teacher(open_results(Query(view.sweep.path.parent / view.sweep.spec.expect)))
        return self._expected

    def _done(self, view: View) -> list["Subject"]:
        """List the runs to learn from, and bring the laws up to date."""
        self._teacher_of(view)
        whole = view.with_rows([*view.rows, *view.unselected])
        if self._own is None or self._own.is_outdated(whole):
            self._own = _Teacher(whole)
        teachers = [self._expected.view, whole] if self._expected else [whole]
        rows = ((each, row) for each in teachers for row in each.points if row.is_current)
        return list({row.id: _subject(each, row) for each, row in rows if each.result(row) is not None}.values())

    def _with_forecast(self, outlook: Outlook, view: View, row: Row, done: list["Subject"]) -> Outlook:
        from sweep_tool.watch.forecaster import Forecaster, NoForecast

        assert view.metric
        views = [view, self._expected.view] if self._expected else [view]
        varied = list(dict.fromkeys(name for each in views for name in each.roles.without_seeds(each.varied)))
        if not self._forecaster or (self._forecaster.metric, self._forecaster.varied) != (view.metric.name, varied):
            self._forecaster = Forecaster(view.metric.name, varied)  # the file may have been edited
        try:
            from_curve = self._forecaster.forecast(_subject(view, row), done)
        except NoForecast as reason:
            return replace(outlook, why_no_forecast=str(reason))
        assert self._own
        by_law = self._expected.predict(row) if self._expected else self._own.predict(row, only_if_described=True)
        return _judged(replace(outlook, from_curve=from_curve), from_curve.final, by_law)


def _judged(outlook: Outlook, final: "FinalLoss", by_law: "FinalLoss | None") -> Outlook:
    """A run that does better than the law expected is on track, and its own curve is believed."""
    if jump := final.jump:
        why = f"its loss rose by {jump.size:.1%} at {jump.share:.0%} of the run, and has stayed up"
        return replace(outlook, forecast=final, why_off=why, expected=by_law or final.moved_to(jump.before))
    if drift := final.drift:
        why = f"since {drift.share:.0%} of the run, its loss has drifted {drift.size:.1%} above its expected curve"
        return replace(outlook, forecast=final, why_off=why, expected=final.moved_to(drift.before))
    if by_law and final.low > by_law.high:
        why = f"the law expects {by_law.value:.4g} ({by_law.low:.4g} to {by_law.high:.4g})"
        return replace(outlook, forecast=final, why_off=why, expected=by_law)
    if by_law and final.high >= by_law.low:
        return replace(outlook, forecast=final.with_prior(by_law), expected=by_law)
    return replace(outlook, forecast=final, expected=by_law or final)


def _subject(view: View, row: Row) -> "Subject":
    from sweep_tool.watch.forecaster import Subject, read_curves

    read = partial(read_curves, view.store.last_attempt(row.id, row.status.record))
    return Subject(id=row.id, params=row.params, roles=view.roles, steps=row.steps, read=read, final=view.result(row))


class _Teacher:
    """A sweep whose law says where a run should end."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.done = _count_done(view)
        self.fresh_until = 0.0

    def is_outdated(self, view: View) -> bool:
        return time.monotonic() > self.fresh_until and _count_done(view) != self.done

    @cached_property
    def _fit(self) -> "Fit | None":
        if self.done < _FEWEST_FOR_A_LAW and not self.view.prediction:
            return None
        from sweep_tool.frames.fitting import fit_sweep
        from sweep_tool.laws.options import Options

        began = time.monotonic()
        try:
            fit = fit_sweep(self.view, Options())
        except SweepError:
            return None
        finally:
            self.fresh_until = began + _REFIT_AFTER * (time.monotonic() - began)
        return fit if self.view.metric and fit.columns.get("loss") == self.view.metric.name else None

    def predict(self, row: Row, *, only_if_described: bool = False) -> "FinalLoss | None":
        """With `only_if_described`, a law that ignores a swept key says nothing: it is about that key's best value."""
        if self._fit is None:
            return None
        from sweep_tool.laws.result import arguments_of
        from sweep_tool.watch.curves import FinalLoss

        columns = arguments_of(self._fit)
        if only_if_described and self._varies_beyond(list(columns.values()), row):
            return None
        with suppress(SweepError, KeyError):
            answer = self._fit.predict(**{argument: row.params.get(column) for argument, column in columns.items()})
            return FinalLoss(value=answer["loss"].item(), low=answer["low"].item(), high=answer["high"].item())
        return None

    def _varies_beyond(self, columns: list[str], row: Row) -> bool:
        """Say whether the row is left out of the law, or two points differ only in keys that the law does not read."""
        section = self.view.sweep.spec.fit
        if section and section.where:
            kept = self.view.points_meeting(section.where, self.view.sweep.file.origin("fit", "where"))
            if row.id not in {each.id for each in kept}:
                return True
        keys = self.view.roles.without_seeds(self.view.varied)

        def count(names: list[str]) -> int:
            return len({repr([each.params.get(name) for name in names]) for each in self.view.points})

        return count([*keys, *columns]) > count(columns)


def _count_done(view: View) -> int:
    return sum(row.status.state == State.DONE for row in view.points)
