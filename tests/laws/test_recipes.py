"""`allocate`: the best value of all that a question leaves open, within its limits."""

import copy
import json
from functools import cache

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize_scalar
from worlds import BEST_MIXTURE, EFFICIENCY, best_batch, best_rate, grid, mixtures, true_loss

import sweep_tool
from sweep_tool import SweepError

RATES = 2.0 ** np.arange(-12, -5)


def fit(table, *args, **options):
    return sweep_tool.fit(table, *args, **{"draws": 100, **options})


@cache
def plain():
    return fit(grid(), "auto")


@cache
def over_bits():
    return fit(grid(bits=EFFICIENCY), "auto")


@cache
def over_four():
    axes = {"lr": RATES, "batch_size": [32, 128, 512], "bits": EFFICIENCY, "unique_tokens": [1e9, 5e9, 1e11]}
    return fit(grid(count=250, **axes), variables=list(axes))


def lowest(loss_at, smallest=1e7, largest=1e12):
    """Return the best size and its loss, by a search that is not the product's."""
    found = minimize_scalar(lambda log: loss_at(np.exp(log)), bounds=np.log([smallest, largest]), method="bounded")
    return np.exp(found.x), found.fun


def test_a_recipe_survives_a_draw_whose_loss_overflows():
    law = copy.deepcopy(over_four())
    law._details["draws"]["h.lr_cost*D"][0] = 1e3
    with np.errstate(over="ignore", invalid="ignore"):
        recipe = law.allocate(1e24, memory="4G").iloc[0]
    usual = over_four().allocate(1e24, memory="4G").iloc[0]
    assert (recipe.bits, recipe.bits_low, recipe.bits_high) == (usual.bits, usual.bits_low, usual.bits_high)


def test_a_whole_recipe_is_nearly_the_true_best_and_its_ranges_hold_it():
    recipe = over_four().allocate(1e22, unique_tokens=5e10, memory="4G").iloc[0]
    size, tokens = recipe.n_params, recipe.tokens
    assert (6 * size * tokens, recipe.epochs) == approx((1e22, tokens / 5e10)) and size * recipe.bits / 8 <= 4e9 + 1
    best = min(
        lowest(lambda n, bits=bits: true_loss(n, 1e22 / 6 / n, bits=bits, unique_tokens=5e10), largest=32e9 / bits)[1]
        for bits in EFFICIENCY
    )
    assert true_loss(size, tokens, recipe.lr, recipe.batch_size, recipe.bits, unique_tokens=5e10) < 1.003 * best
    assert recipe.lr_low < best_rate(size, tokens) < recipe.lr_high < 5 * recipe.lr_low
    assert recipe.batch_size_low < best_batch(tokens) < recipe.batch_size_high
    assert recipe.low < best < recipe.high


def test_a_recipe_and_a_prediction_of_it_agree():
    recipe = over_four().allocate(1e22, lr=1e-3).iloc[0]
    assert (recipe.bits, recipe.unique_tokens) == (16, recipe.tokens)
    settings = {name: recipe[name] for name in ("n_params", "tokens", "lr", "batch_size", "bits", "unique_tokens")}
    predicted = over_four().predict(**settings).iloc[0]
    assert [predicted.loss, predicted.low, predicted.high] == approx([recipe.loss, recipe.low, recipe.high])


@pytest.mark.parametrize("law", [plain, over_four])
@pytest.mark.parametrize("left_out", ["n_params", "tokens", "flops"])
def test_any_two_of_size_tokens_and_compute_are_enough(law, left_out):
    sizes = {"n_params": 2e9, "tokens": 5e10, "flops": 6e20}
    given = {name: value for name, value in sizes.items() if name != left_out}
    others = {"unique_tokens": 1e12} if law is over_four else {}
    whole = law().predict(2e9, 5e10, **others).loss.item()
    assert law().predict(**given, **others).loss.item() == approx(whole)
    assert law().allocate(**given, **others).loss.item() == approx(whole)


def test_serving_makes_the_model_smaller_and_is_paid_for():
    recipe = plain().allocate(1e22, serve_tokens="1T").iloc[0]
    assert 6 * recipe.n_params * recipe.tokens + 2 * recipe.n_params * 1e12 == approx(1e22)
    size, _ = lowest(lambda n: plain().predict(n, (1e22 - 2e12 * n) / (6 * n)).loss.item(), largest=4.9e9)
    assert recipe.n_params == approx(size, rel=0.01) and size < plain().allocate(1e22).n_params.item() / 2
    fixed = plain().allocate(1e22, serve_tokens=1e12, tokens=1e12).iloc[0]
    assert fixed.n_params == approx(1e22 / 8e12)


def test_memory_binds_only_if_it_is_too_small():
    free = plain().allocate(1e21).n_params.item()
    assert plain().allocate(1e21, memory=3 * free).n_params.item() == approx(free)
    bound = plain().allocate(1e21, memory=free).iloc[0]
    assert (bound.n_params, 6 * bound.n_params * bound.tokens) == approx((free / 2, 1e21))
    assert bound.notes == "each weight is taken to have 16 bits"
    assert fit(grid(bits=[8]), "auto").allocate(1e21, memory=1e8).n_params.item() == approx(1e8)


def test_flops_and_memory_are_answered_at_those_flops(project):
    over_bits().save(project.root / "law.json")
    words = ["fit", "law.json", "--flops", "1e23", "--memory", "8G"]
    found = json.loads(project.run(*words, "--json").stdout)
    for row in found["allocations"] + found["best_bits"]:
        assert 6 * row["n_params"] * row["tokens"] == approx(1e23)
        assert row["n_params"] * float(row["bits"]) / 8 <= 8e9 + 1
    assert [row["bits"] for row in found["allocations"]] == [row["bits"] for row in found["best_bits"]]
    truths = {
        bits: lowest(lambda n, bits=bits: true_loss(n, 1e23 / 6 / n, bits=bits), largest=64e9 / bits)[1]
        for bits in EFFICIENCY
    }
    chosen = over_bits().allocate(1e23, memory="8G").bits.item()
    assert str(chosen) == found["best_bits"][0]["bits"] and truths[chosen] < 1.001 * min(truths.values())
    assert "if the weights must fit in 8GB" in project.run(*words).stdout


def test_a_width_is_called_best_only_if_the_runs_separate_it(project):
    def verdict(table):
        project.write("runs.csv", table.to_csv(index=False))
        lines = project.run("fit", "runs.csv", "--law", "auto", "--memory", "100M").stdout.splitlines()
        return next(line for line in lines if line.startswith("Best bits"))

    assert verdict(grid(bits=[4, 16])).startswith("Best bits  4 if the weights must fit in 100MB: 200M parameters at 4")
    tied = grid(bits=[4, 8])  # and then 4 bits are made to need twice the parameters
    tied.loc[tied.bits == 4, "N"] *= 2 * EFFICIENCY[4] / EFFICIENCY[8]
    assert verdict(tied).startswith("Best bits  undecided if the weights must fit in 100MB: the runs cannot tell")


def test_experts_are_chosen_under_their_own_cost_and_memory():
    options = {"cost": "6 * N * D * (1 + experts / 32)", "weight_bytes": "2 * n_params * (1 + experts) / 2"}
    recipe = fit(grid(experts=[1, 4, 16, 64]), variables="experts", **options).allocate(1e21, memory=2e10).iloc[0]
    assert 6 * recipe.n_params * recipe.tokens * (1 + recipe.experts / 32) == approx(1e21)
    assert recipe.n_params * (1 + recipe.experts) <= 2e10 * (1 + 1e-9)

    def best_with(experts):
        flops = 1e21 / (1 + experts / 32)
        return lowest(lambda n: true_loss(n, flops / 6 / n, experts=experts), largest=2e10 / (1 + experts))[1]

    best = min(map(best_with, np.geomspace(1, 64, 25)))
    assert true_loss(recipe.n_params, recipe.tokens, experts=recipe.experts) < 1.001 * best


def test_a_choice_at_the_edge_or_in_doubt_says_so():
    table = grid(experts=[1, 4, 16], optimizer=["adamw", "lion"])
    table = table.assign(depth=np.random.default_rng(0).choice([4, 8, 16], len(table)))
    recipe = fit(table, variables="experts,optimizer,depth").allocate(1e20).iloc[0]
    assert recipe.experts == approx(16)
    assert "experts is at the edge of what was tried, 1 to 16" in recipe.notes
    assert "optimizer is undecided" in recipe.notes and "depth is undecided" in recipe.notes
    clear = fit(grid(optimizer=["adamw", "muon"]), variables="optimizer").allocate(1e20).iloc[0]
    assert (clear.optimizer, clear.optimizer_low, clear.optimizer_high, clear.notes) == ("muon", "muon", "muon", "")


def test_a_given_share_leaves_the_rest_to_the_others():
    found = fit(mixtures(), mixture="w_*")
    recipe = found.allocate(w_books=0.4).iloc[0]
    assert (recipe.w_web, recipe.w_code) == approx((0.4, 0.2), abs=0.04) and recipe.w_web + recipe.w_code == approx(0.6)
    assert all(found.allocate()[f"{name}_low"].item() < best + 0.02 for name, best in BEST_MIXTURE.items())
    with pytest.raises(SweepError, match=r"the shares w_web, w_code sum to 1\.2"):
        found.allocate(w_web=0.6, w_code=0.6)
    with pytest.raises(SweepError, match="needs w_code and w_books"):
        found.predict(w_web=0.6)


def test_no_source_gets_more_than_was_tried():
    table = mixtures(80).query("w_web < 0.4")
    recipe = fit(table, mixture="w_*").allocate().iloc[0]
    assert recipe.w_web == approx(table.w_web.max()) and "w_web is at the edge" in recipe.notes


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "give a budget as either flops or gpu_hours, or give n_params and tokens"),
        ({"memory": 1e9}, "or give tokens"),
        ({"flops": 1e21, "n_params": 1e9, "tokens": 1e10}, "n_params and tokens fix the FLOPs"),
        ({"flops": 1e21, "n_params": 1e9, "memory": 1e6}, "do not fit the memory"),
        ({"flops": 1e21, "n_params": 1e9, "serve_tokens": 1e13}, "leaves no FLOPs to train"),
        ({"n_params": 1e9, "tokens": 1e10, "serve_tokens": 1e9}, "give flops too"),
        ({"flops": 1e21, "memory": -1}, "memory must be above 0"),
        ({"flops": 1e21, "experts": 8}, "does not depend on 'experts'"),
    ],
)
def test_a_question_without_an_answer_is_refused(question, message):
    with pytest.raises(SweepError, match=message):
        plain().allocate(**question)
