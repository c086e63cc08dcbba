"""The constants of the general law that are estimated from published tables. `benchmarks/constants.py` prints them."""

from sweep_tool.laws.estimate import Drift, Normal

# The priors are on logs. The floor is measured against the lowest loss, so the loss may have any unit.
PRIORS = {
    "floor": Normal(-0.5, 0.19),
    "exponent": Normal(-0.8, 0.27),  # the mean of the logs of alpha and beta
    "exponent ratio": Normal(0.05, 0.28),  # alpha over beta
    "gamma": Normal(-0.86, 0.48),
}
WEIGHT_POWER = 14.0  # a run's weight is (lowest loss / its loss) to this power
DRIFT = Drift(least=0.005, share_of_backtests=0.0, of_variables=0.02, of_thin_ladders=0.015, of_backtest=1.0)
