"""`Fit.difference`: each arm against the reference, at the run that matters."""

import numpy as np
import pandas as pd
import pytest
from ablations import published_scores
from conftest import outside
from pytest import approx
from worlds import grid, true_loss

from sweep_tool import Fit, SweepError, fit


def arms(noise=0.001, **factors):
    """Each arm's loss is the base's times a function of its runs."""
    tables = [grid(noise=noise).assign(arm="base")]
    for seed, (name, factor) in enumerate(factors.items(), 1):
        runs = grid(noise=noise, seed=seed)
        tables.append(runs.assign(arm=name, loss=runs.loss * factor(runs)))
    return pd.concat(tables, ignore_index=True)


def fading(runs):
    return 1 + 0.003 * np.log(6 * runs.N * runs.D / 1e21)


@pytest.fixture(scope="module")
def law():
    return fit(arms(fades=fading, doubles=lambda runs: runs.apply(twice_the_compute, axis=1)), compare="arm", draws=10)


def twice_the_compute(run):
    return true_loss(run.N * 2**0.5, run.D * 2**0.5) / true_loss(run.N, run.D)


@pytest.mark.parametrize("size", ["N", "D"])
def test_arms_may_share_one_size_beside_a_variable(size):
    table = arms(new=lambda runs: 0.98)
    table = table[table[size] == table[size].min()].merge(pd.DataFrame({"wd": [0.03, 0.1, 0.3]}), how="cross")
    table["loss"] *= 1 + 0.01 * np.log(table.wd / 0.1) ** 2
    (row,) = fit(table, compare="arm", variables=["wd"], draws=10).difference().itertuples()
    assert (row.verdict, row.n_params, row.tokens) == ("better", table.N.max(), table.D.max())


def test_days_on_some_gpus_give_a_difference_for_each_dataset():
    table = arms(new=lambda runs: 0.98).assign(corpus="a", gpu_hours=lambda runs: runs.N * runs.D / 2e17)
    table = pd.concat([table, table.assign(corpus="b", loss=0.9 * table.loss)], ignore_index=True)
    law = fit(table, compare="arm", draws=10)
    assert list(law.difference(gpus=4, days=2).flops) == approx(list(law.difference(gpu_hours=192, gpus=4).flops))
    assert law.difference(gpus=4, days=2).set_index("corpus").verdict.to_dict() == {"a": "better", "b": "better"}
    assert "tokens, corpus a): its loss is" in law.comparison["verdict"]


def test_a_gain_that_fades_is_a_win_at_the_runs_and_a_loss_at_the_target(law):
    small, large = (law.difference(*sizes).set_index("arm") for sizes in ((1e8, 3e9), (3e10, 1e12)))
    assert (small.verdict["fades"], large.verdict["fades"]) == ("better", "worse")
    assert 3e20 < large.crossing["fades"] < 4e21 and large.difference["fades"] == approx(0.0156, abs=0.005)
    assert large.verdict["doubles"] == "better" and large.multiplier["doubles"] == approx(2, rel=0.25)
    assert "at the largest runs (1B parameters, 30B tokens)" in law.comparison["verdict"]


def test_a_difference_is_surer_than_either_loss_and_agrees_with_the_other_answers(law, tmp_path):
    law.save(tmp_path / "law.json")
    found = Fit.load(tmp_path / "law.json").difference(flops=1e23).set_index("arm")
    recipes = law.allocate(flops=1e23, each=True).set_index("recipe")
    assert found.difference.tolist() == approx(
        (recipes.loss[found.index] / recipes.loss["base"] - 1).tolist(), abs=1e-5
    )
    assert (found.high - found.low).max() < 0.5 * np.log(recipes.high / recipes.low).min()


def test_no_effect_is_the_same_within_a_margin_and_else_undecided():
    law = fit(arms(new=lambda runs: 1), compare="arm", draws=10)
    assert [law.difference(7e9, 1e11, margin=each).verdict.item() for each in (0.001, 0.01)] == ["undecided", "same"]
    with pytest.raises(SweepError, match="no arms"):
        fit(grid(), draws=10).difference(7e9, 1e11)


def test_in_gpu_hours_a_slower_arm_pays_for_that():
    runs = arms(new=lambda runs: runs.apply(twice_the_compute, axis=1))
    runs["gpu_hours"] = 6 * runs.N * runs.D / 1e18 * np.where(runs.arm == "new", 4, 1)
    law = fit(runs, compare="arm", draws=10)
    assert [law.difference(**each).verdict.item() for each in ({"flops": 1e21}, {"gpu_hours": 1000})] == [
        "better",
        "worse",
    ]


def test_a_gain_that_fades_with_tokens_alone_is_said_to():
    law = fit(arms(new=lambda runs: 0.97 + 0.006 * np.log(runs.D / 1e9)), compare="arm", draws=10)
    assert "so the gain shrinks with scale" in law.comparison["verdict"]
    assert law.difference(1e9, [1e9, 3e12]).verdict.tolist() == ["better", "worse"]


@pytest.mark.slow
def test_published_differences_err_less_than_their_mean_does():
    found = published_scores(outside("tables"))
    assert (found.error <= found.of_the_mean).all() and np.average(found.coverage, weights=found.pairs) >= 0.9


def test_a_large_gain_in_size_shrinks_towards_the_floor():
    table = pd.concat([grid().assign(arm="base"), grid().assign(arm="new")], ignore_index=True)
    is_new = table.arm == "new"
    table.loc[is_new, "loss"] = list(map(true_loss, 5 * table.N[is_new], table.D[is_new]))
    found = fit(table, compare="arm", draws=10).difference(1e10, 2e11).iloc[0]
    truth = true_loss(5e10, 2e11) / true_loss(1e10, 2e11) - 1
    assert found.low < truth < found.high and found.difference == approx(truth, rel=0.25)
