"""What `status` last found of a large sweep with a target. It spares the next call planning and fitting."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from sweep_tool.choose.prediction import Forecast, Prediction
from sweep_tool.choose.strategy import Traits
from sweep_tool.spec.sweep import Sweep
from sweep_tool.status.index import Index, Points, reads_other_files, stamps_of_code
from sweep_tool.status.looking import from_index
from sweep_tool.status.view import View
from sweep_tool.store.cache import MANY, Cache
from sweep_tool.store.files import names_in, short_hash
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of

_CHOOSING_CODE = ("choose/**/*.py", "target/*.py", "laws/**/*.py")
_PLAIN_FIELDS = ("reference", "gpu_hours", "points", "candidates", "flops", "grid_flops", "variables")


@dataclass
class _Saved:
    """This holds only until one of the sweep's runs changes state."""

    key: str
    points: dict[str, Any]  # the fields of `Points`, for its rows
    states: dict[str, str]  # of the runs that it rests on
    traits: dict[str, Any]
    notes: list[str]
    prediction: dict[str, Any]


def is_possible(sweep: Sweep) -> bool:
    """Say whether a sweep has a target, and rests on no other sweep or table."""
    return bool(sweep.spec.target and not sweep.spec.target.known and not sweep.parent)


def _state(record: RunRecord) -> str:
    return f"{state_of(record).state} {record.attempts}"


class LastLook:
    """Create it before looking at the runs, so that what is saved is never older than its key."""

    def __init__(self, sweep: Sweep, index: Index) -> None:
        self.index, self.store = index, index.store
        runs, code = sorted(self.store.run_ids()), stamps_of_code(_CHOOSING_CODE)
        accepted = sorted(names_in(self.store.accepted(sweep.name).folder))
        self.key = short_hash(index.points_key, sweep.file.text, self.store.key, runs, code, accepted, length=32)
        self.cache = Cache(self.store, f"{index.name}.chosen", _Saved)
        self.saved = self.cache.load(self.key)

    @property
    def points(self) -> Points:
        assert self.saved
        return Points(**self.saved.points)

    def view(self, sweep: Sweep, planned: Callable[[], View]) -> View | None:
        """Return the view that was kept, or None if anything has changed."""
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
            differences=lambda: saved.prediction["differences"],
            verdicts=lambda: saved.prediction["verdicts"],
            warnings=lambda: anew().warnings(),
            known=lambda: anew().known(),
            budget_forecast=lambda: anew().budget_forecast(),
            stages=lambda: anew().stages(),
        )
        return replace(
            from_index(sweep, self.store, self.points, lambda: planned().plan),
            traits=replace(Traits(**saved.traits), columns=tuple(saved.traits["columns"]), shapes=()),
            strategy_notes=saved.notes,
            prediction=prediction,
        )

    def keep(self, view: View) -> None:
        plan, rows, prediction = view.plan, view.planned, view.prediction
        is_small = max(len(plan.points), len(rows)) < MANY
        if is_small or prediction is None or reads_other_files(plan) or view.traits.shares_training or plan.unpassed:
            return
        said = {name: getattr(prediction, name) for name in _PLAIN_FIELDS}
        said |= {"forecasts": list(map(asdict, prediction.forecasts())), "best_bits": prediction.best_bits()}
        said |= {"differences": prediction.differences(), "verdicts": prediction.verdicts()}
        points = self.index.as_points(plan, [row.run for row in rows], [row.params for row in rows])
        points.key = self.key
        states = {id: _state(each.record) for id, each in view.ledger.statuses.items() if each.record.attempts}
        self.cache.save(_Saved(self.key, vars(points), states, asdict(view.traits), list(view.strategy_notes), said))
