"""Time our Chinchilla fit against the paper's way, time each law, and measure the intervals' coverage. One thread."""

import itertools
import os
import time
from functools import partial
from pathlib import Path

from sweep_tool.laws.method import CLASSICAL

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import sweep_tool
from sweep_tool.laws.model.classical import Chinchilla
from sweep_tool.laws.model.law import size_inputs
from sweep_tool.laws.solver.optimum import optimise

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SAMPLE = 150  # of the paper's starts, and of its resamples; the time for all of them is scaled up from these


def table(name):
    return pd.read_csv(TABLES / f"{name}.csv")


def timed(work, *, repeats=1):
    """Return the median time that the work takes, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def papers_fit(start, size, tokens, loss, *, exact):
    """Fit logs as Hoffmann et al. 2022 do in appendix D.2, by L-BFGS with SciPy's own gradient or an exact one."""

    def objective(theta):
        a, b, e, alpha, beta = theta
        terms = np.stack([a - alpha * size, b - beta * tokens, np.full_like(size, e)])
        total = np.logaddexp.reduce(terms)
        residual = total - loss
        slope = np.clip(residual, -1e-3, 1e-3)
        value = (slope * (residual - slope / 2)).sum()
        if not exact:
            return value
        by_a, by_b, by_e = np.exp(terms - total) * slope
        return value, np.array([by_a.sum(), by_b.sum(), by_e.sum(), -by_a @ size, -by_b @ tokens])

    return minimize(objective, start, jac=exact, method="L-BFGS-B")


def compare_with_the_paper(runs):
    logs = np.log(runs[["N", "D", "loss"]].to_numpy().T)
    generator = np.random.default_rng(0)
    coefficients, exponents = range(0, 30, 5), np.arange(0, 2.5, 0.5)
    grid = np.array(list(itertools.product(coefficients, coefficients, np.arange(-1, 1.5, 0.5), exponents, exponents)))
    starts, resamples = generator.permutation(grid)[:SAMPLE], generator.integers(len(runs), size=(SAMPLE, len(runs)))
    ours, optimum = timed(lambda: optimise(Chinchilla(size_inputs("ND")), runs, CLASSICAL), repeats=9)
    ours_all, _ = timed(lambda: sweep_tool.fit(runs), repeats=5)
    print(f"ours: {ours * 1000:.0f} ms, or {ours_all:.2f} s with 1,000 bootstraps; objective {optimum.totals[0]:.9g}")

    def compare(name, *, exact):
        seconds, fits = timed(lambda: [papers_fit(start, *logs, exact=exact) for start in starts])
        theirs, best = seconds * len(grid) / SAMPLE, min(fits, key=lambda fit: fit.fun)
        seconds, _ = timed(lambda: [papers_fit(best.x, *logs[:, rows], exact=exact) for rows in resamples])
        theirs_all = theirs + seconds * 1000 / SAMPLE
        print(
            f"{name}: {theirs:.0f} s ({theirs / ours:,.0f}x), or {theirs_all:.0f} s ({theirs_all / ours_all:,.0f}x); "
            f"objective {best.fun:.9g}, from {SAMPLE} of its {len(grid)} starts"
        )

    compare("the paper's way", exact=False)
    compare("the same with an exact gradient", exact=True)


def time_each_law(chinchilla):
    quest = table("quest")
    cases = dict.fromkeys(["tied", "outer", "power", "auto"], (chinchilla, {}))
    cases["precision"] = quest, {"by": "group"}
    cases["precision-smooth"] = quest[quest.group.str.fullmatch(r"P\d+")], {}
    cases["isoflop"] = table("porian_isoflop").query("setup == 'head_flops'"), {}
    cases["hyperparameters"] = table("steplaw"), {}
    for law, (runs, options) in cases.items():
        seconds, _ = timed(partial(sweep_tool.fit, runs, law, **options))
        print(f"{law}: {seconds:.2f} s")


def predict_held_out(runs, large, options):
    """Fit without the runs marked as large, and predict them. The column `seen` has their true losses."""
    held_out = runs[large]
    bits = held_out.group if "by" in options else None
    predicted = sweep_tool.fit(runs[~large], **options).predict(held_out.N, held_out.D, bits)
    return predicted.assign(seen=held_out.loss.to_numpy())


def measure_coverage(chinchilla):
    print("held-out runs inside the 95% interval, and its mean and largest half-width:")
    quest, repeated = table("quest"), table("datablations")
    quartet = table("quartet").query("forward == 'BF16' and backward == 'BF16'")
    tuned = table("steplaw").sort_values("loss").drop_duplicates(["N", "D"])
    splits = {
        "chinchilla": [(chinchilla, chinchilla.C >= 1e21, {})],
        "quest": [(quest, quest.N >= 4e8, {"by": "group", "objective": "log-squares"})],
        "quartet": [(quartet, quartet.N >= 4e8, {"law": "outer", "delta": 1e-4})],
        "gadre": [(own, own.N > 1e9, {"law": "tied"}) for _, own in table("gadre").groupby("train_set")],
        "porian": [(own, own.C > 1e19, {}) for _, own in table("porian_isoflop").groupby("setup")],
        "steplaw": [(tuned, tuned.N > 1e9, {})],
        "datablations": [(repeated, (repeated.N * repeated.D).rank(pct=True) > 0.9, {})],
    }
    for name, parts in splits.items():
        found = pd.concat(predict_held_out(runs, large, options) for runs, large, options in parts)
        half = (found.high - found.low) / 2 / found.loss
        inside = found.seen.between(found.low, found.high).sum()
        print(f"  {name}: {inside} of {len(found)}, {half.mean():.1%}, {half.max():.1%}")


def main():
    if not TABLES.exists():
        print("skipped: $SWEEP_TEST_DATA has no tables")
        return
    chinchilla = table("chinchilla")
    chinchilla = chinchilla.drop(chinchilla.loss.nlargest(5).index)  # its outliers
    compare_with_the_paper(chinchilla)
    time_each_law(chinchilla)
    measure_coverage(chinchilla)


if __name__ == "__main__":
    main()
