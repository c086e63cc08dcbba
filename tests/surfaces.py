"""Published surfaces of loss over N and D, and how a prediction of their largest runs is scored."""

import re

import pandas as pd

import sweep_tool


def _surface(runs):
    """Keep the lowest loss at each N and D."""
    best = runs.groupby(["N", "D"], as_index=False).loss.min().astype(float)
    return best.assign(C=6 * best.N * best.D)


def _each(tables, name, *columns, fewest=0):
    groups = pd.read_csv(tables / f"{name}.csv").groupby(list(columns))
    return {f"{name} {'/'.join(values)}": _surface(runs) for values, runs in groups if len(runs) >= fewest}


def benchmark_surfaces(tables):
    return {
        "chinchilla": _surface(pd.read_csv(tables / "chinchilla.csv").nsmallest(240, "loss")),
        **_each(tables, "gadre", "train_set"),
        **_each(tables, "marin", "train_set"),
        "porian_isoflop tuned_const_lr": _each(tables, "porian_isoflop", "setup")["porian_isoflop tuned_const_lr"],
        "quartet BF16/BF16": _each(tables, "quartet", "forward", "backward")["quartet BF16/BF16"],
        "steplaw": _surface(pd.read_csv(tables / "steplaw.csv")),
        "misfitting": _surface(pd.read_csv(tables / "misfitting.csv")),
    }


def other_surfaces(tables):
    """Return surfaces that are no part of the benchmark, as a check that nothing suits the benchmark alone."""
    found = {
        **_each(tables, "porian_isoflop", "setup"),
        **_each(tables, "optimizers", "optimizer", fewest=14),
        **_each(tables, "quartet", "forward", "backward", fewest=10),
        **_each(tables, "quest", "group", fewest=10),
        "tiny_grid": _surface(pd.read_csv(tables / "tiny_grid.csv")),
    }
    benchmark = benchmark_surfaces(tables)
    return {name: surface for name, surface in found.items() if name not in benchmark}


def further_surfaces(tables):
    return {path.stem: _surface(pd.read_csv(path)) for path in sorted(tables.glob("surfaces/*.csv"))}


def split(surface, gap=None):
    """Return the pool and the targets, the tenth with most compute. `gap` keeps the pool that much cheaper."""
    is_target = surface.C.quantile(0.9) <= surface.C
    pool, targets = surface[~is_target], surface[is_target]
    return (pool[targets.C.min() / gap >= pool.C] if gap else pool), targets


def score(predicted, observed):
    observed = observed.to_numpy()
    return {
        "error": (predicted.loss / observed - 1).abs().mean(),
        "bias": (predicted.loss / observed - 1).mean(),
        "half_width": ((predicted.high - predicted.low) / 2 / predicted.loss).mean(),
        "coverage": ((predicted.low <= observed) & (observed <= predicted.high)).mean(),
    }


def scores(surfaces, law, *, gap=None, draws=None):
    """Return a row for each surface whose pool has five runs or more, and enough for the law."""
    found = {}
    for name, surface in surfaces.items():
        pool, targets = split(surface, gap)
        if len(pool) < (5 if law == "auto" else 7):
            continue
        predicted = sweep_tool.fit(pool, law, draws=draws).predict(targets.N, targets.D)
        found[name] = score(predicted, targets.loss)
    return pd.DataFrame(found).T


def large(surfaces):
    """Keep the surfaces whose pools have enough runs to choose among."""
    return {name: surface for name, surface in surfaces.items() if len(split(surface)[0]) >= 50}


def surfaces_by_study(tables):
    """Return every surface under the name of its study. The tables of one group's code count as one study."""
    repeated, mixtures = (pd.read_csv(tables / f"{name}.csv") for name in ("datablations", "mixture_ye_pile5"))
    mixtures = mixtures[mixtures.step.isin([10_000, 20_000, 30_000]) & (mixtures.mix < 900)]
    counts = mixtures.mix.value_counts()
    everything = {
        **benchmark_surfaces(tables),
        **other_surfaces(tables),
        **further_surfaces(tables),
        "datablations": _surface(repeated[repeated.D <= 4 * repeated.U]),
        **{
            f"mixtures {mix}": _surface(mixtures[mixtures.mix == mix].assign(D=2.0**20 * mixtures.step))
            for mix in sorted(counts.index[counts == counts.max()])[:3]
        },
    }
    studies = {}
    for name, surface in everything.items():
        study = re.match("[a-z]+", name)[0]
        studies.setdefault("quartet" if study == "quest" else study, {})[name] = surface
    return studies


def thin_ladder(surface, sizes):
    """Return a pool of two or three small sizes that lie well apart, and the runs of 2 to 30 times the largest."""
    chosen = []
    for size, runs in surface.groupby("N"):
        if len(chosen) < sizes and len(runs) > 1 and size >= 1.5 * max(chosen, default=0):
            chosen.append(size)
    if len(chosen) < sizes:
        return surface.head(0), surface.head(0)
    pool = surface[surface.N.isin(chosen)]
    return pool, surface[(surface.N / chosen[-1]).between(2, 30) & (pool.C.max() / 2 < surface.C)]


def all_splits(tables):
    """Yield the study, the surface's name, the kind of split, the pool and the targets."""
    for study, surfaces in surfaces_by_study(tables).items():
        for name, surface in surfaces.items():
            kinds = {"whole": split(surface), "gap": split(surface, 8)}
            kinds |= {f"{sizes} sizes": thin_ladder(surface, sizes) for sizes in (2, 3)}
            for kind, (pool, targets) in kinds.items():
                if len(pool) >= 5 and len(targets):
                    yield study, name, kind, pool, targets
