"""Predicting published benchmark scores, for the tests and the benchmark."""

import itertools

import pandas as pd

import sweep_tool

NOT_IN_THE_PAPER = ["boolq", "winogrande"]


def _against(fit, targets, column):
    """Return a row for each target and task: the predicted score with its bounds, and the observed one."""
    runs = targets.drop_duplicates(["N", "D"]).set_index(["N", "D"]).index
    answers = fit.predict(runs.get_level_values("N"), runs.get_level_values("D")).set_axis(runs)
    found = []
    for row in targets.itertuples():
        name = f"score.{row.task}"
        score, low, high = answers.loc[(row.N, row.D), [name, f"{name}_low", f"{name}_high"]]
        observed = getattr(row, column)
        found.append(
            {
                "task": row.task,
                "error": 100 * abs(score - observed),
                "inside": low <= observed <= high,
                "is_above": observed > high,
            }
        )
    return pd.DataFrame(found)


def olmo(tables, **options):
    table = pd.read_csv(tables / "downstream_olmo_ladder.csv")
    table = table[~table.task.isin(NOT_IN_THE_PAPER)]
    fit = sweep_tool.fit(table[table.split == "fit"], score="accuracy_last5", by="task", draws=10, **options)
    return _against(fit, table[table.split == "target"], "accuracy_last5")


def gadre(tables):
    """Each training set is fitted under 500M parameters, and predicts the rest. An unpredictable task has no error."""
    found = []
    for _, table in pd.read_csv(tables / "downstream_gadre.csv").groupby("train_set"):
        fit = sweep_tool.fit(table[table.N < 5e8], score="accuracy", by="task", draws=10)
        found.append(_against(fit, table[table.N >= 5e8], "accuracy"))
    return pd.concat(found)


def from_few_sizes(tables):
    """Fit each table's two or three smallest sizes, and predict all that are larger."""
    ladder, gadres = (pd.read_csv(tables / f"downstream_{name}.csv") for name in ("olmo_ladder", "gadre"))
    studies = [(ladder, "accuracy_last5"), *((own, "accuracy") for _, own in gadres.groupby("train_set"))]
    found = []
    for (table, column), count in itertools.product(studies, (2, 3)):
        is_small = table.N.rank(method="dense") <= count
        fit = sweep_tool.fit(table[is_small], score=column, by="task", draws=10)
        found.append(_against(fit, table[~is_small], column))
    return pd.concat(found)
