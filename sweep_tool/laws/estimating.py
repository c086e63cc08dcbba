"""Fitting a law of the loss, from the table's rows to the estimate with its warnings."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import starmap

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Estimate
from sweep_tool.laws.method import Method
from sweep_tool.laws.model.cost import Cost
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.rules import Rule
from sweep_tool.laws.model.timing import Timing
from sweep_tool.laws.options import LawSpec
from sweep_tool.laws.solver.draws import draw
from sweep_tool.laws.solver.optimum import Optimum, fewest_points, optimise
from sweep_tool.laws.table import points
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.divergence import diverged_rows
from sweep_tool.laws.table.reading import read_numbers
from sweep_tool.laws.table.runs import Runs
from sweep_tool.laws.table.times import speeds_of
from sweep_tool.laws.uncertainty import checks, intervals, outliers, stability
from sweep_tool.laws.uncertainty.error_model import ErrorModel, estimate_scales, nudged_params, rows_to_see
from sweep_tool.roles import Role

_REFITS = 2
_NEARLY = 0.15  # as a share


def prepare(law_class: type[Law], frame: pd.DataFrame, spec: LawSpec) -> tuple[Law, Runs]:
    """Return the law, ready to be fitted, and the runs that stand for each point of the table."""
    law, runs = law_class.read(frame, spec)
    points.keep_winners(runs, law.point_keys(runs.rows))
    points.keep_best(runs, law.point_keys(runs.rows))
    law.cost = _with_total_size(law, runs)
    law = law.settled(runs)
    if law.rate:
        runs.diverged = diverged_rows(runs, spec, law.rate.key)
    if (flops := law.flops(runs.all_rows)) is not None:
        law.timing = Timing(speeds_of(runs, pd.Series(flops, runs.all_rows.index)), spec.price)
    known = law.numbers(runs.rows).keys()
    law.rules = [rule for rule in starmap(Rule, spec.rules.items()) if rule.names <= known]
    return law, runs


def _with_total_size(law: Law, runs: Runs) -> Cost:
    """Where N counts the active parameters, all of them take memory. Their number follows from N and the experts."""
    total, active = runs.roles.name(Role.TOTAL_SIZE), runs.roles.name(Role.SIZE)
    if not (total and active) or runs.source(total).equals(runs.source(active)):
        return law.cost
    cost, numbers = replace(law.cost, total_size=total), law.numbers(runs.rows)
    ratios = (read_numbers(runs, "N", total) / runs.rows.N).to_numpy()
    if cost.weight_bytes or not np.isfinite(ratios).all():
        return cost
    variables = {name: values for name, values in numbers.items() if name not in SIZES and name.isidentifier()}
    for name, values in ({"0": 0.0} | variables).items():  # a constant ratio is tried first
        design = np.column_stack([np.ones(len(ratios)), np.broadcast_to(values, len(ratios))])
        start, slope = np.linalg.lstsq(design / ratios[:, None], np.ones(len(ratios)), rcond=None)[0]
        if np.abs(design @ [start, slope] / ratios - 1).max() < _NEARLY:
            return replace(cost, weight_bytes=f"N * ({start:.6g} + {slope:.6g} * {name}) * bits / 8")
    return cost


@np.errstate(all="ignore")
def estimate(law: Law, runs: Runs, method: Method) -> Estimate:
    optimum, blown = _solve_without_blow_ups(law, runs, method)
    optimum, model, odd = _without_outliers(optimum, runs)
    if law.rate:
        healthy = runs.all_rows.drop([*blown.index, *odd.index])
        law.edge = stability.edge_between(law.rate.key, law.inputs, healthy, [blown, runs.diverged])
    shares = (checks.REPORTED_SHARE,) if law.is_regularised else checks.DRIFT_SHARES
    tests = checks.backtests(law, runs.rows, method, shares)
    parameters = len(optimum.problem.names)
    free = min(parameters, len(runs.rows) // 2) if law.is_regularised else parameters  # priors hold the others
    found = runs.estimate(
        formula=law.formula,
        best=optimum.params,
        draws=draw(optimum),
        objective=optimum.objective_value(),
        backtest=tests[0].summary() if tests else None,
        details={
            **law.details(),
            "objective": vars(method.objective),
            "cost": asdict(law.cost),
            "weight_bits": law.weight_bits,
            "noise": intervals.noise_width(optimum.residuals, free),
            "drift": checks.drift(tests),
            "drift_rates": list(method.drift),
            "is_backtest_at_random": bool(tests) and not tests[0].is_of_largest,
            "nudged": {name: values.tolist() for name, values in model.nudged.items()},
            "scales": model.scales,
            "outliers": list(map(str, [*odd.index, *blown.index])),
            "speeds": list(map(asdict, law.timing.speeds)),
            "price": law.timing.price,
            "is_comparison": method.compares_arms,
            "rules": {rule.text: rule.excess for rule in law.rules},
            "rows_seen": rows_to_see(parameters),
        },
    )
    if law.edge:
        found.details["edge"] = law.edge.saved()
    warnings = [
        *found.warnings,
        *checks.of_design(law, runs.rows),
        *_doubts(optimum, model, found),
        *([] if odd.empty else [outliers.warning(odd, is_left_out=method.drops_outliers)]),
        *checks.of_backtests(tests),
    ]
    return replace(found, warnings=list(dict.fromkeys(warnings)))


def _solve_without_blow_ups(law: Law, runs: Runs, method: Method) -> tuple[Optimum, pd.DataFrame]:
    """Also return the runs that blew up. They pull the law up, so more of them may show once the first are gone."""
    rows, optimum = runs.rows, optimise(law, runs.rows, method)
    for _ in range(_REFITS):
        found = stability.blown_up(optimum)
        if found.empty or len(runs.rows) - len(found) < max(fewest_points(optimum.problem), len(rows) / 2):
            break
        runs.drop(pd.Series(runs.rows.index.isin(found)), "blew up")
        optimum = optimise(law, runs.rows, method)
    return optimum, rows.drop(runs.rows.index)


def _without_outliers(optimum: Optimum, runs: Runs) -> tuple[Optimum, ErrorModel, pd.Series]:
    """Also return the outliers. A classical law keeps them in its fit, as the papers that it reproduces do."""
    law, method = optimum.problem.law, optimum.method
    if not method.drops_outliers:
        model = _error_model(optimum)
        return optimum, model, outliers.find(model, runs.rows)
    odd = outliers.gross(optimum)
    if not odd.empty:
        optimum = optimise(law, runs.rows.drop(odd.index), method)
    model = _error_model(optimum)
    if not (more := outliers.find(model, optimum.problem.rows)).empty:
        odd = pd.concat([odd, more])
        optimum = optimise(law, runs.rows.drop(odd.index), method)
        model = _error_model(optimum)
    runs.drop(pd.Series(runs.rows.index.isin(odd.index)), "an outlier")
    return optimum, model, odd


def _error_model(optimum: Optimum) -> ErrorModel:
    law, rows, nudged = optimum.problem.law, optimum.problem.rows, nudged_params(optimum)
    return ErrorModel(law, nudged, estimate_scales(law, nudged, rows), rows, rows_to_see(len(optimum.problem.names)))


def _doubts(optimum: Optimum, model: ErrorModel, found: Estimate) -> Iterator[str]:
    """Warn of what the runs do not determine."""
    law = optimum.problem.law
    if law.is_regularised:
        yield from checks.of_prior(law, model, found.rows)
        yield from checks.of_offsets(law, found.best, found.draws, found.rows)
    else:
        yield from checks.of_parameters(optimum, found.draws, lowest_loss=found.rows.loss.min())
        yield from checks.of_outliers(optimum, found.draws)
