"""Published tables with further variables, and how a prediction of their held-out runs is scored."""

import pandas as pd
from surfaces import score, split

import sweep_tool

VARIABLES = {
    "repeated": ["unique_tokens"],
    "experts": ["experts"],
    "rates": ["lr", "batch_size"],
    "vocabulary": ["vocab_size"],
}
TASKS = [*VARIABLES, "mixture"]


def pool_and_targets(tables, task):
    runs = pd.read_csv(tables / f"scalebench/{task}.csv")
    return (runs[runs.split == part].drop(columns="split") for part in ("pool", "target"))


def predicted(law, runs, names):
    sizes = {role: runs[column] for role, column in law.columns.items() if role in ("N", "D")}
    return law.predict(**sizes, **runs[names])


def r_squared(predicted, observed):
    predicted, observed = predicted.to_numpy(), observed.to_numpy()
    return 1 - ((predicted - observed) ** 2).sum() / ((observed - observed.mean()) ** 2).sum()


def task_scores(tables, task):
    """Fit the pool and score the targets. The mixtures' five losses are fitted one at a time, and scored together."""
    pool, targets = pool_and_targets(tables, task)
    if task == "mixture":
        shares, losses = (list(pool.filter(regex=f"^{start}_")) for start in ("w", "loss"))
        laws = [sweep_tool.fit(pool, mixture=shares, loss=loss, draws=10) for loss in losses]
        found = pd.concat(predicted(law, targets, shares) for law in laws)
        observed = pd.concat(targets[loss] for loss in losses)
    else:
        found = predicted(sweep_tool.fit(pool, variables=VARIABLES[task], draws=10), targets, VARIABLES[task])
        observed = targets.loss
    return {"r_squared": r_squared(found.loss, observed), **score(found, observed)}


def regmix_scores(tables, loss="loss_pile_cc"):
    """Fit RegMix's training mixtures at 1M parameters, and rank its test mixtures at each size."""
    runs = pd.read_csv(tables / "mixture_regmix.csv")
    law = sweep_tool.fit(runs[runs.split == "train"], mixture="w_*", loss=loss, draws=10)
    found = {}
    for size, tests in runs[runs.split == "test"].groupby("N"):
        answers = predicted(law, tests, list(runs.filter(regex="^w_")))
        ranking = answers.loss.corr(tests[loss].reset_index(drop=True), method="spearman")
        found[size] = {"spearman": ranking, **score(answers, tests[loss])}
    return pd.DataFrame(found).T


def other_tasks(tables):
    """Return other tables with their variables, as a check that nothing suits the benchmark alone."""

    def read(name):
        return pd.read_csv(tables / f"{name}.csv")

    quest, quartet = read("quest"), read("quartet")
    return {
        "steplaw": (read("steplaw")[["N", "D", "lr", "batch_tokens", "loss"]], ["lr", "batch_tokens"]),
        "gadre": (read("gadre")[["N", "D", "train_set", "loss"]], ["train_set"]),
        "marin": (read("marin")[["N", "D", "train_set", "loss"]], ["train_set"]),
        "optimizers": (read("optimizers"), ["optimizer"]),
        "quest": (quest[quest.group.str.fullmatch(r"P\d+")][["N", "D", "w_bits", "loss"]], ["w_bits"]),
        "quartet": (quartet[quartet.forward == "QuEST"].drop(columns="forward"), ["backward"]),
    }


def other_scores(runs, names):
    """Predict the tenth of the runs with most compute from the rest."""
    pool, targets = split(runs.assign(C=6.0 * runs.N * runs.D))
    found = predicted(sweep_tool.fit(pool, variables=names, draws=10), targets, names)
    return {"r_squared": r_squared(found.loss, targets.loss), **score(found, targets.loss)}
