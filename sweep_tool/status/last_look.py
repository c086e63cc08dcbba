"""What `status` last found of a large sweep with a target. It spares the next call planning and fitting."""

from collections.abc import Callable
from dataclasses import asdict, replace

from sweep_tool.status.index import MIN_POINTS, Chosen, Index, Points, reads_other_files, stamps_of_code
from sweep_tool.status.view import PlannedView, View
from sweep_tool.store.names import short_hash
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of
from sweep_tool.strategies.prediction import Forecast, Prediction
from sweep_tool.strategies.strategy import Traits
from sweep_tool.sweepfile.sweep import Sweep

_CHOOSING_CODE = ("strategies/**/*.py", "laws/**/*.py")
_PLAIN_FIELDS = ("points", "candidates", "flops", "grid_flops", "variables")


def is_possible(sweep: Sweep) -> bool:
    """Say whether a sweep has a target, and rests on no other sweep or table."""
    return bool(sweep.spec.target and not sweep.spec.target.known and not sweep.parent)


def _state(record: RunRecord) -> str:
    return f"{state_of(record).state} {record.attempts}"


class LastLook:
    """Create it before looking at the runs, so that what is saved is never older than its key."""

    def __init__(self, index: Index) -> None:
        self.index, self.store = index, index.store
        runs, code = sorted(self.store.run_ids()), stamps_of_code(_CHOOSING_CODE)
        self.key = short_hash(index.points_key, self.store.key, runs, code, length=32)
        self.saved = index.load(Chosen, self.key)

    @property
    def points(self) -> Points:
        assert self.saved
        return Points(**self.saved.points)

    def view(self, sweep: Sweep, planned: Callable[[], PlannedView]) -> View | None:
        """Return a view that still lacks its rows, or None if anything has changed."""
        saved = self.saved
        if saved is None or not self.points.suit_the_environment():
            return None
        if any(_state(self.store.read_or_explain(id)) != state for id, state in saved.states.items()):
            return None

        def anew() -> Prediction:
            prediction = planned().prediction
            assert prediction
            return prediction

        prediction = Prediction(
            **{name: saved.prediction[name] for name in _PLAIN_FIELDS},
            forecasts=lambda: [Forecast(**fields) for fields in saved.prediction["forecasts"]],
            best_bits=lambda: saved.prediction["best_bits"],
            warnings=lambda: anew().warnings(),
            known=lambda: anew().known(),
            prospect=lambda: anew().prospect(),
            stages=lambda: anew().stages(),
        )
        return View(
            sweep=sweep,
            store=self.store,
            get_plan=lambda: planned().plan,
            varied=self.points.varied,
            traits=replace(Traits(**saved.traits), columns=tuple(saved.traits["columns"]), shapes=()),
            strategy_notes=saved.notes,
            prediction=prediction,
        )

    def keep(self, view: PlannedView) -> None:
        plan, rows, prediction = view.plan, view.planned, view.prediction
        is_small = max(len(plan.points), len(rows)) < MIN_POINTS
        if is_small or prediction is None or reads_other_files(plan) or view.traits.shares_training:
            return
        said = {name: getattr(prediction, name) for name in _PLAIN_FIELDS}
        said |= {"forecasts": list(map(asdict, prediction.forecasts())), "best_bits": prediction.best_bits()}
        points = self.index.as_points(plan, [row.run for row in rows], [row.params for row in rows])
        points.key = self.key
        states = {id: _state(record) for id, record in view.last_history.started().items()}
        self.index.save(Chosen(self.key, vars(points), states, asdict(view.traits), view.strategy_notes, said))
