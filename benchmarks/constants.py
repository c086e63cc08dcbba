"""Estimate the constants in `laws/constants.py` from published tables, and score them on studies that are left out.

The priors and the runs' weights are those that predict held-out runs best. The drift is the one whose intervals score
best, among those that hold 80% of the runs on 19 splits in 20. Each study counts alike, however many tables it has.
"""

import itertools
import os
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from surfaces import all_splits, score

import sweep_tool
from sweep_tool.laws import constants, method
from sweep_tool.laws.estimate import Normal
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.result import restore
from sweep_tool.laws.solver.optimum import optimise
from sweep_tool.laws.uncertainty.intervals import DEVIATIONS, Intervals

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
# Where the search starts: the mean and the log deviation of each prior, and the log of the weights' power.
START = np.array([-0.5, np.log(0.2), -0.8, np.log(0.25), 0.0, np.log(0.25), -0.8, np.log(0.5), np.log(10)])
STEPS = np.array([0.1, 0.5, 0.2, 0.5, 0.15, 0.5, 0.3, 0.5, 0.4])  # how far each is expected to move
USUAL_ERROR = {"whole": 0.01, "gap": 0.007}  # so far predictions count most
# No split reaches much further than 100 times its runs, so none could justify a least drift below these.
# And no interval may promise less error than the table's own back-test has shown.
DRIFTS = [
    constants.DRIFT._replace(least=least, of_backtest=share, of_thin_ladders=thin)
    for least, share, thin in itertools.product((0.005, 0.008), (1, 1.5, 2.5), (0, 0.008, 0.012, 0.015, 0.018))
]


def priors_of(values):
    pairs = values[:-1].reshape(-1, 2)
    return {name: Normal(mean, np.exp(log)) for name, (mean, log) in zip(constants.PRIORS, pairs, strict=True)}


def method_of(values):
    return replace(method.REGULARISED, weight_power=np.exp(values[-1]))


def misses(values, splits):
    """Return the log of the predicted over the observed loss, for every target of every split."""
    found = []
    with patch.dict(constants.PRIORS, priors_of(values)):
        for each in splits.itertuples():
            law = GeneralLaw({role: np.log(each.pool[role]).mean() for role in "ND"}, [])
            params = optimise(law, each.pool, method_of(values)).params
            found.append(np.log(law.loss(params, each.targets)[0] / each.targets.loss.to_numpy()))
    return np.concatenate(found)


def estimator(splits):
    """Return a function that estimates the constants without one study. Misses are taken to be linear in them."""
    at_start = misses(START, splits)
    slopes = np.array([misses(START + step / 2, splits) - misses(START - step / 2, splits) for step in np.diag(STEPS)])
    counts = splits.targets.map(len)
    each = splits.assign(weight=1 / counts / splits.groupby(["study", "kind"]).name.transform("size"))
    targets = each.loc[each.index.repeat(counts)]

    def without(study):
        weights, usual = (
            (targets.weight * (targets.study != study)).to_numpy(),
            targets.kind.map(USUAL_ERROR).to_numpy(),
        )

        def residuals(moves):
            errors = (at_start + moves @ slopes) / usual
            return np.concatenate([np.sqrt(weights * np.hypot(errors, 0.2)), moves])

        return START + STEPS * least_squares(residuals, np.zeros(len(START))).x

    return without


def scores_by_drift(split, values):
    """Fit one split, and score its intervals under each drift."""
    with patch.dict(constants.PRIORS, priors_of(values)), patch.object(method, "REGULARISED", method_of(values)):
        fitted = restore(sweep_tool.fit(split.pool, "regularised", draws=10))
    model, targets = fitted.intervals.model, split.targets.reset_index(drop=True)
    sites = model.sites(targets)
    shift, variance = model.shift(sites), model.variance(sites) + model.noise_variance(sites)
    for number, drift in enumerate(DRIFTS):
        estimate = replace(fitted.estimate, details=fitted.estimate.details | {"drift_rates": drift})
        width = DEVIATIONS * np.sqrt(variance + Intervals(fitted.law, estimate).drift_variance(targets))
        low, high = sites.log_loss + np.minimum(shift, 0) - width, sites.log_loss + np.maximum(shift, 0) + width
        outside = np.maximum(0, np.maximum(low - np.log(targets.loss), np.log(targets.loss) - high))
        answers = pd.DataFrame({"loss": np.exp(sites.log_loss), "low": np.exp(low), "high": np.exp(high)})
        yield {
            "drift": number,
            "study": split.study,
            "kind": split.kind,
            "interval_score": np.log((high - low + outside * 2 / 0.05).mean()),  # of Gneiting and Raftery 2007
            **score(answers, targets.loss),
        }


def best_drift(found):
    means = found.groupby(["drift", "study"]).mean(numeric_only=True).groupby("drift").mean()
    holding = (found.coverage >= 0.8).groupby(found.drift).mean()
    return means.interval_score[holding >= min(0.95, holding.max())].idxmin()


def report(found):
    for kind, own in [*found.groupby("kind"), ("all", found)]:
        print(
            f"{kind:8} {len(own):3} splits: error {own.error.mean():.2%}, bias {own.bias.mean():+.2%}, median "
            f"half-width {own.half_width.median():.2%}, coverage {own.coverage.mean():.1%}, and under 80% on "
            f"{(own.coverage < 0.8).sum()}"
        )


def main():
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    splits = pd.DataFrame(all_splits(TABLES), columns=["study", "name", "kind", "pool", "targets"])
    without = estimator(splits[splits.kind.isin(USUAL_ERROR)])
    values = {study: without(study) for study in splits.study.unique()}
    found = pd.DataFrame(row for each in splits.itertuples() for row in scores_by_drift(each, values[each.study]))
    print(f"Each of {len(values)} studies, under the constants of the others:")
    chosen = {study: best_drift(found[found.study != study]) for study in values}
    report(found[found.drift == found.study.map(chosen)])
    print("\nFrom all of them:")
    for name, (mean, deviation) in priors_of(everything := without(None)).items():
        print(f'"{name}": Normal({mean:.2f}, {deviation:.2f})')
    print(f"WEIGHT_POWER = {method_of(everything).weight_power:.0f}\nDRIFT = {DRIFTS[best_drift(found)]}")


if __name__ == "__main__":
    main()
