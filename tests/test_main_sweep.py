"""The main sweep as it stands, with recorded losses in place of training.

quant_scaling_losses.csv has real runs of it at seed 0: every 4-bit candidate, some of the others, and the target at
four rates. If the picks change, train what is missing with `sweep launch FILE '~target' '~budget' KEY=VALUE...`.
"""

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY
from memory import Memory, drive

import sweep_tool
from sweep_tool.strategies.registry import load_design

RECORDED = pd.read_csv(REPOSITORY / "tests/quant_scaling_losses.csv", index_col=["model", "tokens", "bits", "lr"])
TARGET = RECORDED.val_loss["50k"][3_000_000][4]  # by rate


@pytest.mark.slow
def test_the_main_sweep_meets_its_targets():
    design = load_design(REPOSITORY / "sweeps/quant_scaling.yaml")
    points = {repr(point.run.trainer.args): point.params for point in design.plan.points}

    def loss(args):
        if repr(args) not in points:  # the target, whose rate lies between those that were recorded
            return float(np.interp(np.log(args["lr"]), np.log(TARGET.index), TARGET))
        return RECORDED.val_loss[tuple(points[repr(args)][name] for name in RECORDED.index.names)]

    history = Memory(loss)
    _, last = drive(design, history)
    (found,) = last.prediction.forecasts()
    assert last.notes == [] and found.low < found.observed < found.high and found.half_width < 0.04
    assert found.predicted == pytest.approx(found.observed, rel=0.015) and found.observed < 1.01 * TARGET.min()

    runs = pd.DataFrame(each.params | {"val_loss": history.losses[each.run.id]} for each in last.members)
    law, fitted = sweep_tool.fit(runs, variables=["bits", "lr"], draws=20), runs[~runs.confirmation]
    assert law.warnings == [] and law.params["eff"]["4"] < law.params["eff"]["8"] <= law.params["eff"]["16"]
    assert fitted.n_params.nunique() >= 4 and fitted.tokens.nunique() >= 4 and set(fitted.bits) == {4, 8, 16}
    assert found.n_params * found.tokens >= 3 * (fitted.n_params * fitted.tokens).max()
