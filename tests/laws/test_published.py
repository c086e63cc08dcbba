"""Fits that must reproduce published ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx

from sweep_tool import fit


def table(name):
    return pd.read_csv(outside(f"tables/{name}.csv"))


@pytest.fixture
def chinchilla():
    runs = table("chinchilla")
    return runs.drop(runs.loss.nlargest(5).index)


class Extrapolation(NamedTuple):
    mean_error: float
    max_error: float
    covered: int  # how many runs lie within their interval
    widest: float  # the largest half-width of an interval, as a share of the loss


def extrapolate(runs, large, **options):
    """Fit without the runs marked as large, and score the predictions of them."""
    held = runs[large].reset_index()
    predicted = fit(runs[~large], **options).predict(held.N, held.D, held.get("group"))
    errors = (predicted.loss / held.loss - 1).abs()
    covered = ((predicted.low <= held.loss) & (held.loss <= predicted.high)).sum()
    half_widths = (predicted.high - predicted.low) / 2 / predicted.loss
    return Extrapolation(errors.mean(), errors.max(), covered, half_widths.max())


def test_chinchilla(chinchilla):
    found = fit(chinchilla, "chinchilla")
    assert found.objective <= 1.018275e-3
    assert [found.params[name] for name in ("E", "alpha", "beta")] == approx([1.81724, 0.34731, 0.36718], abs=5e-4)
    assert [found.params["A"], found.params["B"]] == approx([477.84, 2143.86], rel=0.01)
    assert found.standard_errors == approx(
        {"A": 124.5, "B": 1293, "E": 0.0257, "alpha": 0.0154, "beta": 0.0206}, rel=0.1
    )
    assert found.warnings == []


def test_chinchillas_outliers_are_named():
    found = fit(outside("tables/chinchilla.csv"), "chinchilla")
    assert (round(found.params["beta"], 4), round(found.objective, 10)) == (0.4530, 1.8260105e-3)
    assert [warning for warning in found.warnings if "outliers" in warning and "beta from 0.453" in warning]
    published = fit(outside("tables/chinchilla_as_published.csv"), "chinchilla")
    assert published.params == approx(found.params, rel=1e-4)
    assert published.columns["D"] == "Training FLOP / (6 * Model Size)"


def test_chinchillas_prediction_interval(chinchilla):
    mean, largest, covered, half_width = extrapolate(chinchilla, chinchilla.C >= 1e21, law="chinchilla")
    assert (mean, largest) == approx((0.0105, 0.0278), abs=1e-4)
    assert covered >= 19
    assert half_width < 0.04


def test_quest():
    runs, options = table("quest"), {"law": "precision", "by": "group", "objective": "log-squares"}
    found = fit(runs, **options)
    assert found.objective <= 7.3844e-4
    expected = {"P1": 0.0205, "P2": 0.1519, "P3": 0.4331, "P4": 0.6918, "P8": 1.0162, "P16": 1}
    assert {group: found.params["eff"][group] for group in expected} == approx(expected, abs=0.002)
    assert found.warnings[0].startswith("E sits on its bound of 0")
    held_out = extrapolate(runs, runs.N >= 4e8, **options)
    assert (held_out.mean_error, held_out.max_error, held_out.covered) == approx((0.0055, 0.0188, 13), abs=1e-4)
    assert fit(runs[runs.group.isin(expected)], **options).best_bits(1e9).bits[0] == "P4"


def test_the_smooth_form_predicts_a_width_that_quest_ran_and_it_did_not_see():
    runs = table("quest").query("group in ['P1', 'P2', 'P3', 'P4', 'P8', 'P16']")
    unseen = runs[runs.w_bits == 3]
    predicted = fit(runs[runs.w_bits != 3], "precision-smooth").predict(unseen.N, unseen.D, 3)
    assert list(predicted.loss) == approx(list(unseen.loss), rel=0.015)


def test_quartet():
    runs = table("quartet").query("forward == 'BF16' and backward == 'BF16'")
    found = fit(runs, "outer", delta=1e-4)
    assert found.objective <= 1.8764e-6
    expected = {"alpha": 0.588576, "beta": 0.544039, "gamma": 0.273929, "E": 1.348141}
    assert {name: found.params[name] for name in expected} == approx(expected, abs=0.003)
    held_out = extrapolate(runs, runs.N >= 4e8, law="outer", delta=1e-4)
    assert (held_out.mean_error, held_out.max_error, held_out.covered) == approx((0.0082, 0.0097, 2), abs=1e-4)
    rivals = [ranked["law"] for ranked in fit(runs, "auto").ranking[1:]]
    assert rivals[0] == "outer"


def test_gadre():
    runs = table("gadre").query("train_set == 'rpj'")
    found = fit(runs.query("(M == 20 and N < 5e8) or (M == 320 and N < 2e7)"), "tied", objective="squares")
    large = runs.query("(N > 1e9 and M == 640) or N > 6e9")
    errors = found.predict(large.N, large.D).loss.to_numpy() / large.loss.to_numpy() - 1
    assert list(100 * abs(errors)) == approx([0.7103, 0.7320], abs=0.005)
    assert "D/N is constant at about 20, which does not identify" in fit(runs, where="M == 20").warnings[0]
    assert len(fit(table("gadre")).predict(1e9, 2e10).train_set) == 3


def test_porian():
    published = {"kaplan_repro": 0.835, "head_flops": 0.706, "short_warmup": 0.602, "cosine_decay": 0.571}
    found = {setup: fit(runs, "isoflop").params["a"] for setup, runs in table("porian_isoflop").groupby("setup")}
    assert found == approx(published | {"tuned_const_lr": 0.497}, abs=0.01)


def test_step_law():
    runs = table("steplaw")
    found = fit(runs, "hyperparameters")
    assert [found.params[name] for name in ("lr_N", "lr_D", "batch_D")] == approx([-0.766, 0.197, 0.613], abs=1e-3)
    excess = []
    for (size, tokens), cell in runs.groupby(["N", "D"]):
        best = found.predict(size, tokens).iloc[0]
        distance = np.hypot(np.log(cell.lr / best.lr), np.log(cell.batch_tokens / best.batch_size))
        excess.append(cell.loss[distance.idxmin()] / cell.loss.min() - 1)
    assert np.mean(excess) <= 0.0012


def test_repeated_data_as_a_users_law():
    params = {
        "A": "exp(6.255414)",
        "B": "exp(7.3049974)",
        "E": "exp(0.6254804)",
        "alpha": 0.3526596,
        "R_D": [1, 1000],
        "R_N": [0.1, 1000],
        "U_N": "min(N, U * (A / B) ** (1 / alpha))",
        "D_eff": "U * (1 + R_D * (1 - exp(-(D / U - 1) / R_D)))",
        "N_eff": "U_N * (1 + R_N * (1 - exp(-(N / U_N - 1) / R_N)))",
    }
    found = fit(table("datablations"), "E + A / N_eff ** alpha + B / D_eff ** alpha", params=params)
    assert found.objective <= 0.015826
    assert found.warnings[0].startswith("R_D is not identified")
