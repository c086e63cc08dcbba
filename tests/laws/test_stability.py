"""The edge of divergence: predictions have a risk, and recipes stay on the safe side."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from stability import scanbench_scores
from worlds import grid

from sweep_tool import Fit, fit

RATES = [5e-4, 1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2]


def edge_at(size):
    return 2e-2 * (size / 5e7) ** -0.55


def falling_edge(fate=lambda loss: math.nan):
    """The best rate is 0.004 at every size, and the edge passes it at 1B parameters."""
    points = itertools.product([5e7, 1e8, 2e8, 4e8, 8e8, 1.6e9], [1e9, 4e9, 16e9], RATES)
    runs = pd.DataFrame(points, columns=["N", "D", "eta"])
    losses = (1.7 + 400 / runs.N**0.34 + 410 / runs.D**0.28) * (1 + 0.01 * np.log(runs.eta / 4e-3) ** 2)
    losses *= 1 + 0.002 * np.random.default_rng(0).standard_normal(len(runs))
    return runs.assign(loss=losses.where(runs.eta <= edge_at(runs.N), losses.map(fate)))


def with_states(runs):
    return runs.assign(status=np.where(runs.loss.isna(), "diverged", "finished"))


@pytest.mark.parametrize("variables", ["eta", None])
@pytest.mark.parametrize(
    "runs",
    [
        falling_edge(),
        with_states(falling_edge()),
        falling_edge(lambda _: math.inf),
        falling_edge(lambda loss: 2 * loss),
    ],
    ids=["NaN", "state", "infinite", "blown up"],
)
def test_a_recipe_and_its_range_stay_below_the_edge_and_say_so(runs, variables):
    law = fit(runs, roles={"eta": "lr"}, variables=variables, draws=30)
    (recipe,) = law.allocate(flops=1e23).to_dict("records")
    rate = variables or "lr"
    assert edge_at(recipe["n_params"]) / 2 < recipe[rate] <= recipe[f"{rate}_high"] < edge_at(recipe["n_params"])
    assert 0.05 < recipe["risk"] <= 0.1 and recipe["limited_by"] == ["risk"] and "divergence" in recipe["notes"]


def test_predictions_have_a_risk_that_a_saved_fit_keeps(tmp_path):
    law = fit(falling_edge(), roles={"eta": "lr"}, variables="eta", draws=10)
    law.save(tmp_path / "law.json")
    rates = edge_at(7e9) * np.array([0.3, 3])
    found = law.predict(7e9, 1e11, eta=rates)
    assert found.risk[0] < 0.01 and found.risk[1] > 0.99
    pd.testing.assert_frame_equal(Fit.load(tmp_path / "law.json").predict(7e9, 1e11, eta=rates), found)
    assert law.predict(7e9, 1e11).eta.item() < edge_at(7e9)
    assert "chance that the run diverges is 100%" in law.allocate(n_params=7e9, tokens=1e11, eta=0.01).notes.item()


def test_without_an_edge_nothing_limits_the_recipe_and_blanks_of_unfinished_runs_make_none():
    runs = grid(lr=RATES)
    planned = pd.DataFrame({"N": 3e9, "D": 3e10, "lr": RATES})
    plain, with_blanks = (
        fit(each, variables="lr", draws=10).allocate(flops=1e23).iloc[0] for each in (runs, pd.concat([runs, planned]))
    )
    assert plain.limited_by == [] and plain.risk < 0.01
    assert with_blanks.lr == approx(plain.lr) and with_blanks.risk == approx(plain.risk)


def test_runs_that_diverge_at_any_rate_for_other_causes_make_no_edge():
    runs = grid(lr=RATES)
    unlucky = runs.assign(loss=runs.loss.mask(runs.index % 11 == 3))
    assert fit(unlucky, variables="lr", draws=10).allocate(flops=1e23).limited_by.item() == []


def test_each_value_of_a_category_has_its_own_exponent_of_the_best_rate():
    runs = pd.concat(falling_edge(lambda loss: loss).assign(kind=kind) for kind in ("mup", "plain"))
    best = 4e-3 * np.where(runs.kind == "mup", 1, (runs.N / 2e8) ** -0.6)
    runs["loss"] *= (1 + 0.01 * np.log(runs.eta / best) ** 2) / (1 + 0.01 * np.log(runs.eta / 4e-3) ** 2)
    law = fit(runs, roles={"eta": "lr"}, variables="eta,kind", draws=50)
    (exponents,) = (each["exponents"] for each in law.variables if each["name"] == "eta")
    assert {each["level"]: each["value"] for each in exponents} == approx({"mup": 0, "plain": -0.6}, abs=0.1)
    assert "with kind mup, the best eta goes as N^" in str(law)
    assert law.predict(7e9, 1e10, kind=["mup", "plain"]).eta.tolist() == approx([4e-3, 4.7e-4], rel=0.35)


def test_a_table_of_best_rates_alone_gives_their_power_laws():
    runs = grid().assign(lr=lambda runs: 3e-3 * (runs.N / 4e7) ** -0.5, batch_size=lambda runs: (runs.D / 1e6) ** 0.5)
    law = fit(runs, "hyperparameters", draws=10)
    assert (law.params["lr_N"], law.params["batch_D"]) == approx((-0.5, 0.5))


def test_on_a_published_search_the_best_safe_run_has_not_blown_up():
    found = scanbench_scores(outside("tables"), ["lr", "batch_size"])
    assert found["regret"] <= 0.015 and found["blown_up"] > 25 and found["blown_up_called_safe"] <= 1
    assert found["healthy_ruled_out"] < 0.28
