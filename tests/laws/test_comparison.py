"""Is one recipe better than another?"""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from comparisons import CONSTANT_GAINS, comparison_alone, false_alarms, scattered
from conftest import outside
from pytest import approx
from synthetic import true_loss, with_rates
from worlds import grid, mixtures

from sweep_tool import Fit, SweepError, fit, plot

GRID = list(itertools.product([3e7, 1e8, 3e8, 1e9], [1e9, 3e9, 1e10, 3e10]))


def recipes(gain=1.3, *, noise=0.001, seed=0, lacks_largest=False):
    """Make runs of `base`, and of `new`, whose tokens count `gain` times. That may be a function of the size."""
    rows = [("base", size, tokens, true_loss(size, tokens)) for size, tokens in GRID]
    for size, tokens in GRID:
        if not (lacks_largest and size * tokens >= 3e18):
            rows.append(("new", size, tokens, true_loss(size, tokens * (gain(size) if callable(gain) else gain))))
    table = pd.DataFrame(rows, columns=["optimizer", "N", "D", "loss"])
    return table.assign(loss=table.loss * np.exp(noise * np.random.default_rng(seed).standard_normal(len(table))))


def comparison(table, **options):
    return fit(table, **{"compare": "optimizer", "draws": 10, **options}).comparison


@pytest.mark.slow
@pytest.mark.parametrize("lacks_largest", [False, True])
@pytest.mark.parametrize("gain", [1, 1.3])
def test_intervals_hold_a_planted_gain_about_95_times_in_100(gain, lacks_largest):
    held = {"by_size": [], "by_compute": [], "paired": []}
    for seed in range(40):
        table = recipes(gain, noise=0.004, seed=seed, lacks_largest=lacks_largest)
        found = comparison_alone(table)
        for view in ("by_size", "by_compute"):
            held[view] += [entry["low"] <= gain <= entry["high"] for entry in found[view]]
        new = table[table.optimizer == "new"]
        difference = (true_loss(new.N, new.D * gain) - true_loss(new.N, new.D)).mean()
        held["paired"] += [entry["low"] <= difference <= entry["high"] for entry in found["paired"]]
    assert min(map(np.mean, held.values())) >= 0.89
    assert np.mean(held["by_size"]) < 0.995  # so they are not merely wide


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (1.3, ["new wins at the largest runs (1B parameters, 30B tokens)", "worth 1.", "no clear change with scale"]),
        (lambda size: 1.8 * (size / 3e7) ** -0.1, ["new wins", "so the gain shrinks with scale"]),
        (
            lambda size: 1.42 * (size / 3e7) ** -0.1,
            ["There is no clear winner at the largest runs", "the gain shrinks"],
        ),
        (lambda size: 0.9 * (size / 3e7) ** -0.1, ["base wins at the largest runs", "so the gain grows with scale"]),
        (1, ["There is no clear winner"]),
    ],
)
def test_the_verdict(gain, words):
    verdict = comparison(recipes(gain))["verdict"]
    assert [word for word in words if word not in verdict] == []


@pytest.mark.slow
@pytest.mark.parametrize("world", CONSTANT_GAINS)
def test_a_constant_gain_is_seldom_said_to_change(world):
    assert false_alarms(world, noise=0.002, trials=20) <= 0.05


def test_compute_alone_is_enough():
    flops = np.geomspace(1e18, 1e21, 7)
    table = pd.concat(
        pd.DataFrame({"dataset": name, "flops": flops, "loss": 0.1 + 300 / (gain * flops) ** 0.16})
        for name, gain in (("web", 1), ("curated", 2))
    )
    found = fit(table, compare="dataset", draws=10)
    assert [entry["multiplier"] for entry in found.comparison["by_compute"]] == approx([2] * 4, rel=0.03)
    assert found.predict(flops=1e20, dataset="curated").loss.item() == approx(0.1 + 300 / 2e20**0.16, rel=0.01)
    assert all(axes.has_data() for axes in plot(found).axes)


def test_runs_that_each_have_a_size_of_their_own_are_compared_in_classes():
    found = comparison_alone(scattered(400))
    assert [entry["multiplier"] for entry in found["by_size"]] == approx([1.3] * 8, rel=0.06)


def test_recipes_are_compared_with_their_variables_allowed_for():
    table = grid(count=80, optimizer=["adamw", "muon"], experts=[1, 8, 64])
    found = fit(table, compare="optimizer", variables="experts", reference="adamw", draws=10)
    assert [entry["multiplier"] for entry in found.comparison["by_compute"]] == approx([1.5] * 4, rel=0.08)


def test_a_formula_beside_compare_says_what_it_is_fitted_to():
    formula = {"law": "E + exp(k * w_web)", "params": {"E": [0, 5], "k": [-3, 3]}}
    assert fit(mixtures(), **formula, draws=10).n_runs == 40
    with pytest.raises(SweepError, match="the formula already describes w_web, so leave out --compare"):
        fit(mixtures(), **formula, compare="w_web")
    with pytest.raises(SweepError, match="fitted only to the runs with name a0, so leave out one or the other"):
        fit(mixtures().assign(name=[f"a{number}" for number in range(40)]), **formula, compare="name")


def test_missing_runs_do_not_favour_the_recipe_that_has_them():
    table = recipes(lacks_largest=True)
    assert table.groupby("optimizer").loss.mean().idxmin() == "base"
    (paired,) = comparison(table)["paired"]
    assert paired["pairs"] == 10
    assert paired["high"] < 0


def test_each_recipe_is_compared_at_its_own_best_rate():
    table = with_rates(recipes())
    table.loc[table.optimizer == "new", "lr"] *= 7
    found = comparison(table)
    assert found["paired"][0]["pairs"] == 16
    assert [entry["multiplier"] for entry in found["by_size"]] == approx([1.3] * 4, rel=0.04)


def test_recipes_that_share_no_size_are_compared_by_compute():
    table = recipes(noise=0)
    is_new = table.optimizer == "new"
    table.loc[is_new, "N"] *= 1.4
    table.loc[is_new, "loss"] = true_loss(table.N, table.D * 1.3)
    found = comparison(table)
    assert found["paired"] == found["by_size"] == []
    assert [entry["multiplier"] for entry in found["by_compute"]] == approx([1.3] * 4, rel=0.01)
    assert found["verdict"].startswith("new wins")


def test_the_reference_is_the_first_unless_it_is_named():
    table = recipes().iloc[::-1]
    assert comparison(table)["reference"] == "new"
    assert comparison(table, reference="base")["by_compute"][0]["multiplier"] == approx(1.3, rel=0.04)
    with pytest.raises(SweepError, match="no run has optimizer bas; did you mean 'base'"):
        comparison(table, reference="bas")
    with pytest.raises(SweepError, match="nothing to compare it with"):
        comparison(table, where="optimizer == 'new'")


def test_several_columns_make_one_recipe_and_another_parameter_is_paired():
    table = pd.concat([recipes().assign(decay=0.1), recipes().assign(decay=0, loss=lambda rows: rows.loss + 0.3)])
    found = fit(table, compare=["optimizer", "decay"], reference="base,0.1", draws=10)
    assert {entry["recipe"] for entry in found.comparison["paired"]} == {"new,0.1", "base,0", "new,0"}
    assert found.predict(1e9, 1e10, optimizer="new", decay=0.1).loss.item() == approx(true_loss(1e9, 1.3e10), rel=0.01)

    found = fit(table.iloc[:-6], compare="optimizer", draws=10)
    assert "decay" in [each["name"] for each in found.variables]
    assert found.comparison["paired"][0]["pairs"] == 26


def test_a_named_law_is_fitted_to_the_reference():
    found = fit(recipes(), "chinchilla", compare="optimizer", draws=10)
    assert found.params == fit(recipes().head(16), "chinchilla", draws=10).params
    assert found.comparison == comparison(recipes())


def test_by_points_to_compare():
    found = fit(recipes(), by="optimizer", reference="base", draws=10)
    assert any("use --compare optimizer" in warning for warning in found.warnings)


def test_a_comparison_is_saved_and_drawn(tmp_path):
    found = fit(recipes(), compare="optimizer", draws=10)
    found.save(tmp_path / "fit.json")
    assert Fit.load(tmp_path / "fit.json") == found
    figure = plot(found)
    assert [axes.get_legend().get_title().get_text() for axes in (figure.axes[0], *figure.axes[2:5])] == [
        "optimizer"
    ] * 4
    assert all(axes.has_data() for axes in figure.axes)


@pytest.mark.slow
def test_a_sweep_file_asks_for_a_comparison(project):
    project.toy(
        """
        grid: {optimizer: [adamw, muon], n_params: [10M, 100M], tokens: [1B, 4B, 16B]}
        derive:
          x: 0.7 + 400 / n_params ** 0.34 + 1800 / (tokens * (1.3 if optimizer == "muon" else 1)) ** 0.36
        fit: {compare: optimizer}
        """
    )
    assert "muon wins" in project.launch().stdout
    found = project.json("fit", "--flops", "1e20", "--predict", "N=1B,D=20B,optimizer=muon")
    assert [entry["multiplier"] for entry in found["comparison"]["by_size"]] == approx([1.3, 1.3], rel=0.01)
    assert [row["recipe"] for row in found["allocations"] + found["predictions"]] == ["adamw", "muon", "muon"]


@pytest.mark.slow
def test_the_published_optimizers(project):
    at = ["--predict", "N=1.2B,D=24B"]
    printed = project.run("fit", outside("tables/optimizers.csv"), "--compare", "optimizer", *at, "--json").stdout
    found = json.loads(printed)["comparison"]
    gains = pd.DataFrame(found["by_size"]).groupby("recipe").multiplier.agg(list)
    assert 1.25 <= gains["muon"][0] <= 1.45
    assert 1.05 <= gains["muon"][-1] <= 1.2
    assert max(gains["lion"]) < 1.05
    assert found["verdict"].startswith("muon wins at the run in question") and "shrinks with scale" in found["verdict"]
