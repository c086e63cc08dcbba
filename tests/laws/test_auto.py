"""`auto`, and the intervals of predictions."""

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from surfaces import benchmark_surfaces, other_surfaces, score, scores
from synthetic import EFF, runs, true_loss
from worlds import grid

from sweep_tool import SweepError, fit

FIVE = runs(noise=0.002).iloc[[0, 4, 12, 20, 18]]


def about_the_prior(found):
    return [warning for warning in found.warnings if "more on the prior" in warning]


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "surfaces", "error", "half_width"), [(None, 11, 0.0083, 0.03), (8, 10, 0.012, 0.05)])
def test_the_benchmark(gap, surfaces, error, half_width):
    found = scores(benchmark_surfaces(outside("tables")), "auto", gap=gap, draws=10)
    assert len(found) == surfaces
    assert found.error.mean() <= error
    assert found.half_width.mean() <= half_width
    assert abs(found.bias.mean()) <= 0.005
    assert 0.9 <= found.coverage.mean() <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("gap", [None, 8])
@pytest.mark.parametrize("law", ["auto", "chinchilla"])
def test_intervals_hold_on_all_published_surfaces(law, gap):
    tables = outside("tables")
    assert scores(benchmark_surfaces(tables) | other_surfaces(tables), law, gap=gap, draws=10).coverage.mean() >= 0.9


def test_five_runs_are_enough_and_three_are_not():
    predicted = fit(FIVE, "auto", draws=10).predict(3e9, 1e11).iloc[0]
    assert predicted.loss == approx(true_loss(3e9, 1e11), rel=0.02)
    assert predicted.low < true_loss(3e9, 1e11) < predicted.high
    with pytest.raises(SweepError, match="needs 4 distinct points or more, and there are 3"):
        fit(FIVE.head(3), "auto")


def test_the_unit_of_the_loss_changes_nothing():
    in_nats, in_thousandths = (fit(FIVE.assign(loss=FIVE.loss * unit), "auto", draws=10) for unit in (1, 1000))
    columns = ["loss", "low", "high"]
    np.testing.assert_allclose(
        in_thousandths.predict(1e10, 1e12)[columns], 1000 * in_nats.predict(1e10, 1e12)[columns], 1e-3
    )


@pytest.mark.parametrize("metric", [np.exp, lambda loss: loss - 1.7, lambda loss: 1 - np.exp(-loss / 3)])
def test_a_metric_that_is_no_loss_is_fitted(metric):
    table = runs(noise=0.001).assign(loss=lambda rows: metric(rows.loss))
    predicted = fit(table, "auto", draws=10).predict(3e9, 1e11).iloc[0]
    assert predicted.loss == approx(metric(true_loss(3e9, 1e11)), rel=0.05)
    assert predicted.low < metric(true_loss(3e9, 1e11)) < predicted.high


def test_it_says_when_a_prediction_rests_on_the_prior(project):
    one_size = runs(noise=0.002).query("N == 1.3e8")
    found = fit(one_size, "auto", draws=10)
    assert "larger models" in about_the_prior(found)[0]
    between, beyond = found.predict([1.3e8, 1e10], 2e10).prior_share
    assert between < 0.5 < beyond
    assert not about_the_prior(fit(runs(noise=0.002), "auto", draws=10))

    project.write("runs.csv", one_size.to_csv())
    printed = project.run("fit", "runs.csv", "--law", "auto", "--predict", "N=10B,D=20B").stdout
    assert "this answer rests more on the prior than on the runs" in printed


def test_only_a_table_of_compute_alone_gets_a_law_in_compute():
    tiny = pd.read_csv(outside("tables/tiny_grid.csv"))
    found = fit(tiny.head(16), "auto", draws=10)
    assert found.law == found.ranking[0]["law"] == "regularised"
    assert score(found.predict(tiny.N[16:], tiny.D[16:]), tiny.loss[16:])["error"] < 0.025
    assert fit(tiny.assign(C=6 * tiny.N * tiny.D)[["C", "loss"]], "auto", draws=10).law == "power"


@pytest.mark.parametrize(("row", "factor"), [(24, 0.95), (24, 1.05), (20, 0.95), (12, 0.96), (12, 3), (4, 1.05)])
def test_an_outlier_is_named_and_does_not_rule_the_fit(row, factor):
    clean = runs(noise=0.002)
    found = fit(clean.assign(loss=clean.loss.mask(clean.index == row, clean.loss * factor)), "auto", draws=10)
    assert found.left_out == {"an outlier": 1} and f"row {row} (" in found.warnings[0]
    predicted = found.predict(7e9, 140e9).iloc[0]
    assert predicted.loss == approx(fit(clean, "auto", draws=10).predict(7e9, 140e9).loss.item(), rel=0.01)
    assert predicted.low < true_loss(7e9, 140e9) < predicted.high


def test_many_diverged_runs_do_not_hide_each_other():
    clean = runs(noise=0.002)
    found = fit(clean.assign(loss=clean.loss.mask(clean.index.isin([3, 9, 13, 16]), 7.0)), "auto", draws=10)
    assert found.left_out == {"an outlier": 4}


def test_a_classical_law_names_an_outlier_and_keeps_it():
    clean = runs(noise=0.002)
    found = fit(clean.assign(loss=clean.loss.mask(clean.index == 24, clean.loss * 0.95)), "chinchilla", draws=10)
    assert found.n_runs == 25 and any("row 24 (" in warning for warning in found.warnings)


@pytest.mark.slow
def test_noise_alone_is_seldom_called_an_outlier():
    tables = (grid(noise=noise, seed=seed) for noise in (0.003, 0.01) for seed in range(20))
    assert sum(bool(fit(table, "regularised", draws=10).left_out) for table in tables) <= 2


def test_a_grid_over_bits():
    found = fit(runs(noise=0.001, bits=EFF), "auto", draws=50)
    assert found.params["eff"] == approx({"2": 0.2, "4": 0.7, "16": 1}, rel=0.06)
    assert list(found.best_bits(1e9).bits) == ["4", "2", "16"]


def test_quest():
    quest = pd.read_csv(outside("tables/quest.csv"))
    assert fit(quest, "auto", by="group", draws=10).backtest["mean_error"] <= 0.0059
    large = quest[quest.N >= 4e8]
    predicted = fit(quest[quest.N < 4e8], "auto", by="group", draws=10).predict(large.N, large.D, large.group)
    assert score(predicted, large.loss)["coverage"] >= 0.9

    widths = quest[quest.group.str.fullmatch(r"P\d+")]
    unseen = widths[widths.w_bits == 3]
    predicted = fit(widths[widths.w_bits != 3], "auto", draws=10).predict(unseen.N, unseen.D, 3)
    assert list(predicted.loss) == approx(list(unseen.loss), rel=0.015)
