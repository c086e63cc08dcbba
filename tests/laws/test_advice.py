"""What a recipe says: its shape, its regret and its doubts; and intervals on thin ladders."""

import itertools

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from worlds import grid, true_loss

from sweep_tool import SweepError, fit


def size_of(width, depth):
    return 12 * depth * width**2 + 32_000 * width


def shaped(shapes):
    runs = pd.DataFrame(
        [(*shape, tokens) for shape in shapes for tokens in (1e9, 4e9, 16e9)], columns=["n_embd", "n_layer", "D"]
    )
    runs["N"] = size_of(runs.n_embd, runs.n_layer)
    off = np.log(runs.n_embd / runs.n_layer / 80)
    return runs.assign(loss=list(map(true_loss, runs.N, runs.D)) * (1 + 0.008 * off**2))


SHAPES = list(itertools.product([256, 384, 640, 1024], [4, 6, 12, 20]))


@pytest.fixture(scope="module")
def law():
    return fit(shaped(SHAPES), variables="n_embd", draws=30)


@pytest.mark.parametrize("question", [{"flops": 1e22}, {"flops": 1e22, "memory": "2G"}, {"flops": 1e22, "n_layer": 30}])
def test_a_recipe_has_a_shape_in_the_steps_of_the_runs_and_the_size_of_that_shape(law, question):
    recipe = law.allocate(**question).iloc[0]
    assert recipe.n_embd % 128 == 0 and recipe.n_layer % 2 == 0
    assert recipe.n_params == approx(size_of(recipe.n_embd, recipe.n_layer))
    assert 6 * recipe.n_params * recipe.tokens == approx(1e22)
    assert recipe.n_layer == 30 if "n_layer" in question else 55 < recipe.aspect < 115
    assert "memory" not in question or 0.9e9 < recipe.n_params <= 1e9


def test_a_size_gets_a_shape_and_a_shape_its_size(law):
    recipe = law.allocate(n_params=7e9, tokens=1e11).iloc[0]
    assert size_of(recipe.n_embd, recipe.n_layer) == approx(7e9, rel=0.03)
    found = law.predict(tokens=1e10, n_embd=[1280, 512], n_layer=[16, 100])
    assert found.n_params.tolist() == approx([size_of(1280, 16), size_of(512, 100)])
    assert found.loss[1] > 1.03 * found.loss[0]


def test_a_ladder_whose_width_follows_from_its_depth_stays_on_it():
    recipe = fit(shaped((64 * depth, depth) for depth in (4, 6, 8, 12)), variables="n_layer", draws=10).allocate(1e22)
    assert recipe.n_embd.item() == 64 * recipe.n_layer.item() and "aspect" not in recipe


def test_shapes_without_sizes_predict_other_shapes_and_no_flops():
    law = fit(shaped(SHAPES).drop(columns="N"), variables="n_embd,n_layer", draws=10)
    found, (truth,) = law.predict(tokens=16e9, n_embd=1536, n_layer=20), shaped([(1536, 20)]).loss.tail(1)
    assert found.low.item() < truth < found.high.item() and "n_params" not in found
    with pytest.raises(SweepError, match="the runs have no size"):
        law.allocate(flops=1e22)


def test_regret_bounds_the_true_one_and_falls_with_more_runs():
    def recipe(count):
        runs = grid(lr=2.0 ** np.arange(-12, -5), count=count, noise=0.003)
        return fit(runs, variables="lr", draws=100).allocate(n_params=7e9, tokens=1e11).iloc[0]

    few, many = recipe(10), recipe(100)
    for each in (few, many):
        assert true_loss(7e9, 1e11, each.lr) / true_loss(7e9, 1e11) - 1 < each.regret
    assert many.regret < min(0.01, few.regret / 2)


def test_only_a_close_choice_is_undecided():
    runs = grid(bits=[2, 4, 8, 16], count=30, noise=0.004)
    recipe = fit(runs, variables="bits", draws=100).allocate(flops=1e23).iloc[0]
    assert recipe.undecided == ["bits"] and 2 < recipe.bits_low < 16


def test_a_momentum_of_no_effect_keeps_to_what_was_tried():
    runs = pd.concat(grid(seed=seed).assign(beta1=beta) for seed, beta in enumerate([0.8, 0.9, 0.95]))
    recipe = fit(runs, variables="beta1", draws=100).allocate(flops=1e25).iloc[0]
    assert 0.8 - 1e-9 <= recipe.beta1_low <= recipe.beta1_high <= 0.95 + 1e-9


def test_two_datasets_get_their_own_floors():
    runs = pd.concat([grid().assign(corpus="web"), grid().assign(corpus="code", loss=lambda runs: runs.loss - 0.6)])
    found = fit(runs, variables="corpus", draws=10).predict(7e9, 14e10, corpus=["web", "code"])
    assert found.loss.tolist() == approx(true_loss(7e9, 14e10) - np.array([0, 0.6]), rel=0.02)


def test_a_metric_without_bounds_is_predicted_in_its_own_units():
    runs = grid().assign(gain=lambda runs: 5 - runs.loss).drop(columns="loss")
    found = {
        scale: fit(runs.assign(gain=scale * runs.gain - shift), score="gain", draws=10).predict(7e9, 14e10).iloc[0]
        for scale, shift in ((1, 0), (1000, 9000))
    }
    assert found[1].score_low < 5 - true_loss(7e9, 14e10) < found[1].score_high < found[1].score + 0.3
    assert found[1000].score == approx(1000 * found[1].score - 9000)


def test_two_sizes_hold_the_next_ones_on_a_published_ladder():
    runs = pd.read_csv(outside("tables/mixture_ye_pile5.csv")).query("mix < 900 and step in (10000, 20000, 30000)")
    runs = runs.assign(D=2.0**20 * runs.step).filter(regex="^(N|D|loss|w_.*)$")
    large = runs[(runs.N > 3e8) & (runs.D.max() == runs.D)]
    found = fit(runs[runs.N < 1e8], mixture="w_*", draws=10).predict(large.N, large.D, **large.filter(like="w_"))
    assert large.loss.reset_index(drop=True).between(found.low, found.high).mean() >= 0.8
