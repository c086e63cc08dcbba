"""How a law is fitted. That follows from what the law holds, and not from the name by which it was asked for."""

from dataclasses import dataclass, replace

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import constants
from sweep_tool.laws.estimate import Drift
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import DEFAULT_DRAWS, Options

OBJECTIVES = ("huber", "log-squares", "squares")


@dataclass(frozen=True)
class Objective:
    """A sum over rows: Huber's loss of log residuals, or half the square of log or plain residuals."""

    kind: str = "huber"
    delta: float = 1e-3


@dataclass(frozen=True, kw_only=True)
class Method:
    objective: Objective
    drift: Drift
    draws: int = DEFAULT_DRAWS  # the size of the bootstrap
    weight_power: float = 0  # a run's weight is (lowest loss / its loss) to this power
    heeds_high_losses: bool = False  # whatever their weights, since the effects of variables show in them
    drops_outliers: bool = False
    compares_arms: bool = False


# It reproduces the fits in papers. The drift makes its intervals hold on published tables.
CLASSICAL = Method(objective=Objective(), drift=Drift(least=0.012, share_of_backtests=0.6, of_variables=0.02))
REGULARISED = Method(
    objective=Objective(delta=0.006),
    drift=constants.DRIFT,
    weight_power=constants.WEIGHT_POWER,
    drops_outliers=True,
)


def method_for(law: Law, options: Options) -> Method:
    usual = REGULARISED if law.is_regularised else CLASSICAL
    objective = Objective(options.objective or usual.objective.kind, options.delta or usual.objective.delta)
    return replace(
        usual,
        objective=objective,
        draws=options.draws or usual.draws,
        compares_arms=bool(options.compare),
        heeds_high_losses=law.is_regularised and any(each.lies_on_a_scale for each in law.other_inputs),
    )


def check_method(options: Options) -> None:
    if options.objective not in (None, *OBJECTIVES):
        raise SweepError(f"there is no objective '{options.objective}'{suggest(str(options.objective), OBJECTIVES)}")
    has_bad_delta = options.delta is not None and not options.delta > 0
    if has_bad_delta or (options.draws is not None and not 10 <= options.draws <= 100_000):
        raise SweepError("delta must be above 0, and draws between 10 and 100,000")
