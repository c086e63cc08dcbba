"""Rows that share a point: seeds are averaged, and the best learning rate stands for the rest."""

from sweep_tool.errors import SweepError
from sweep_tool.laws import columns as naming
from sweep_tool.laws.data import Runs

_BOOKKEEPING = ("reason", "hardware", "best", "state", "code_version", "data_version")


def keep_winners(runs: Runs) -> None:
    """A tuned sweep marks its winners."""
    if "best" in runs.table and (marks := runs.source("best").astype(str).str.lower()).isin(["true", "false"]).all():
        if not (marks == "true").any():
            raise SweepError("none of these rows is the `best` of a tuned point; let tuning end, or select more rows")
        warn_of_edges(runs, [name for name in ("N", "D", "group") if name in runs.rows])
        runs.drop(marks == "false", "not the best of its tuned point")


def warn_of_edges(runs: Runs, point: list[str]) -> None:
    if "lr" not in runs.rows or "lr" in point or not point:
        return
    rows = runs.rows.assign(bracketed=runs.rows.index.isin(runs.bracketed))
    means = rows.groupby([*point, "lr"], as_index=False).agg({"loss": "min", "bracketed": "any"})
    points = means.groupby(point)
    best = means.loc[points.loss.idxmin()].set_index(point)
    several = points.lr.nunique() > 1
    highest, lowest = (best.lr == points.lr.max()) & ~best.bracketed, best.lr == points.lr.min()
    sides = {"highest": highest & several, "lowest": lowest & several}
    if edges := [f"the {side} tried at {on_edge.sum()}" for side, on_edge in sides.items() if on_edge.any()]:
        runs.warnings.append(
            f"the best learning rate is {' and '.join(edges)} of {several.sum()} points, so a better one may lie beyond"
        )


def average_seeds(runs: Runs, point: list[str]) -> None:
    """As in `tune`, a setting at which a seed diverged loses to any at which none did."""
    if runs.unstable and point:
        rows = runs.rows.assign(stable=~runs.rows.index.isin(runs.unstable))
        runs.drop(~rows.stable & rows.groupby(point).stable.transform("any"), "another seed diverged at its rate")
    rows = runs.rows
    if "seed" in rows and rows.seed.nunique() > 1:
        setting = list(dict.fromkeys([*point, *(name for name in ("lr", "batch") if name in rows)]))
        groups = rows.groupby(setting)
        replicated = groups.seed.transform("nunique") > 1
        runs.rows = rows.assign(loss=rows.loss.where(~replicated, groups.loss.transform("mean")))
        runs.drop(replicated & (groups.cumcount() > 0), "averaged with another seed")


def keep_best(runs: Runs, point: list[str]) -> None:
    """Where a point was run with several learning rates or batch sizes, keep the setting with the lowest mean loss."""
    warn_of_hidden_differences(runs, point)
    average_seeds(runs, point)
    rows = runs.rows
    tuned = [name for name in ("lr", "batch") if name in rows and name not in point]
    if tuned:
        warn_of_edges(runs, point)
        means = rows.groupby([*point, *tuned]).loss.transform("mean")
        what = "learning rate" if "lr" in tuned else "batch size"
        runs.drop(
            means > means.groupby([rows[name] for name in point]).transform("min"), f"not the best {what} of its point"
        )


def warn_of_hidden_differences(runs: Runs, point: list[str]) -> None:
    """Of columns that tell apart rows which the law takes to be alike."""
    rows = runs.rows
    setting = list(dict.fromkeys([*point, *(name for name in ("lr", "batch", "seed") if name in rows)]))
    repeated = rows.index[rows.duplicated(setting, keep=False)]
    if repeated.empty:
        return
    swept = runs.table.attrs.get("swept")
    names = list(runs.table.columns)
    if swept is None:
        swept = [
            name for name in names if runs.table[name].dtype.kind not in "iuf" or name == naming.find("bits", [name])
        ]
    for name in swept:
        if name in names and name not in (*runs.columns.values(), *_BOOKKEEPING):
            values = runs.table[name].loc[repeated].astype(str)
            is_setting = "swept" in runs.table.attrs or values.nunique() <= len(values) / 2
            if is_setting and values.groupby([rows[part].loc[repeated] for part in setting]).nunique().max() > 1:
                runs.warnings.append(
                    f"the rows also differ in {name}, which this law ignores; fit one value at a time with --where"
                )
