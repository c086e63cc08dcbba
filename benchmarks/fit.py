"""Our Chinchilla fit against the paper's way, and how long each law takes. One thread."""

import itertools
import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import sweep_tool
from sweep_tool.laws.builtin import BuiltIn
from sweep_tool.laws.solver import Objective
from sweep_tool.laws.uncertainty import optimise

TABLES = Path(os.environ.get("SWEEP_TEST_DATA", Path(__file__).parents[2] / "shared")) / "tables"
SAMPLE = 150


def timed(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def papers_fit(start, size, tokens, loss, exact):
    """Hoffmann et al. 2022, appendix D.2: L-BFGS on a log-sum-exp, by SciPy's own gradient or an exact one."""

    def objective(theta):
        a, b, e, alpha, beta = theta
        terms = np.stack([a - alpha * size, b - beta * tokens, np.full_like(size, e)])
        total = np.logaddexp.reduce(terms)
        residual = total - loss
        slope = np.clip(residual, -1e-3, 1e-3)
        value = (slope * (residual - slope / 2)).sum()
        if not exact:
            return value
        parts = np.exp(terms - total) * slope
        return value, np.array([*parts.sum(1), -parts[0] @ size, -parts[1] @ tokens])

    return minimize(objective, start, jac=exact, method="L-BFGS-B")


def main():
    if not TABLES.exists():
        sys.exit(print("skipped: $SWEEP_TEST_DATA has no tables"))
    runs = pd.read_csv(TABLES / "chinchilla.csv")
    runs = runs.drop(runs.loss.nlargest(5).index)
    logs = np.log(runs[["N", "D", "loss"]].to_numpy().T)
    generator = np.random.default_rng(0)
    coefficients, exponents = range(0, 30, 5), np.arange(0, 2.5, 0.5)
    grid = np.array(list(itertools.product(coefficients, coefficients, np.arange(-1, 1.5, 0.5), exponents, exponents)))
    starts, resamples = generator.permutation(grid)[:SAMPLE], generator.integers(len(runs), size=(SAMPLE, len(runs)))
    ours, optimum = timed(lambda: optimise(BuiltIn("chinchilla"), runs, Objective()), 9)
    ours_all, _ = timed(lambda: sweep_tool.fit(runs), 5)
    print(f"ours: {ours * 1000:.0f} ms, or {ours_all:.2f} s with 1,000 bootstraps; objective {optimum.totals[0]:.9g}")

    def compare(name, exact):
        seconds, fits = timed(lambda: [papers_fit(start, *logs, exact) for start in starts], 1)
        theirs, best = seconds * len(grid) / SAMPLE, min(fits, key=lambda fit: fit.fun)
        seconds, _ = timed(lambda: [papers_fit(best.x, *logs[:, rows], exact) for rows in resamples], 1)
        theirs_all = theirs + seconds * 1000 / SAMPLE
        print(
            f"{name}: {theirs:.0f} s ({theirs / ours:,.0f}x), or {theirs_all:.0f} s ({theirs_all / ours_all:,.0f}x); "
            f"objective {best.fun:.9g}, from {SAMPLE} of its {len(grid)} starts"
        )

    compare("the paper's way (targets 1,000x and 200x)", exact=False)
    compare("the same with an exact gradient", exact=True)

    quest = pd.read_csv(TABLES / "quest.csv")
    tables = dict.fromkeys(["tied", "outer", "power", "auto"], (runs, {}))
    tables["precision"] = quest, {"by": "group"}
    tables["precision-smooth"] = quest[quest.group.str.fullmatch(r"P\d+")], {}
    tables["isoflop"] = pd.read_csv(TABLES / "porian_isoflop.csv").query("setup == 'head_flops'"), {}
    tables["hyperparameters"] = pd.read_csv(TABLES / "steplaw.csv"), {}
    for law, (table, options) in tables.items():
        print(f"{law}: {timed(lambda: sweep_tool.fit(table, law, **options), 1)[0]:.2f} s")  # noqa: B023

    print("held-out runs inside the 95% interval, and its mean and largest half-width:")
    quartet = pd.read_csv(TABLES / "quartet.csv").query("forward == 'BF16' and backward == 'BF16'")
    gadre, repeated = pd.read_csv(TABLES / "gadre.csv"), pd.read_csv(TABLES / "datablations.csv")
    splits = {
        "chinchilla": [(runs, runs.C >= 1e21, {})],
        "quest": [(quest, quest.N >= 4e8, {"by": "group", "objective": "log-squares"})],
        "quartet": [(quartet, quartet.N >= 4e8, {"law": "outer", "delta": 1e-4})],
        "gadre": [(own, own.N > 1e9, {"law": "tied"}) for _, own in gadre.groupby("train_set")],
        "porian": [(own, own.C > 1e19, {}) for _, own in pd.read_csv(TABLES / "porian_isoflop.csv").groupby("setup")],
        "steplaw": [
            (best, best.N > 1e9, {})
            for best in [tables["hyperparameters"][0].sort_values("loss").drop_duplicates(["N", "D"])]
        ],
        "datablations": [(repeated, (repeated.N * repeated.D).rank(pct=True) > 0.9, {})],
    }
    for name, parts in splits.items():
        found = pd.concat(
            sweep_tool.fit(table[~large], **options)
            .predict(table.N[large], table.D[large], table.group[large] if "by" in options else None)
            .assign(seen=table.loss[large].to_numpy())
            for table, large, options in parts
        )
        half = (found.high - found.low) / 2 / found.loss
        inside = found.seen.between(found.low, found.high).sum()
        print(f"  {name}: {inside} of {len(found)}, {half.mean():.1%}, {half.max():.1%}")


main()
