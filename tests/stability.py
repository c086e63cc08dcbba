"""How safe recipes are: on a published search in which runs blew up, and in made-up worlds with an edge."""

import numpy as np
import pandas as pd

import sweep_tool

SCAN_VARIABLES = ["width", "depth", "lr", "weight_decay", "beta1", "beta2", "cooldown"]


def scanbench_scores(tables, variables=SCAN_VARIABLES):
    """Fit ScAn-Bench's runs under 1e19 FLOPs. In each bin of larger ones, take the safe run that is predicted best."""
    runs = pd.read_csv(tables / "scanbench.csv").query("split == 'search'").drop(columns="split")
    flops = 6.0 * runs.N * runs.D
    law = sweep_tool.fit(runs[flops < 1e19], variables=variables, draws=10)
    large = runs[flops > 3e19].reset_index(drop=True)
    answers = law.predict(large.N, large.D, **large[variables]).assign(observed=large.loss)
    bins = np.log(6.0 * large.N * large.D / 3e19) // np.log(1.6)
    regrets = [
        own.observed[own.loss.where(own.risk <= 0.1).idxmin()] / own.observed.min() - 1
        for _, own in answers.groupby(bins)
        if len(own) >= 10
    ]
    is_blown, is_safe = answers.observed > 1.15 * answers.loss, answers.risk <= 0.1
    return {
        "regret": np.mean(regrets),
        "blown_up": is_blown.sum(),
        "blown_up_called_safe": (is_blown & is_safe).sum(),
        "healthy_ruled_out": 1 - is_safe[~is_blown].mean(),
        "error_of_safe": (answers.loss / answers.observed - 1)[is_safe].abs().mean(),
    }
