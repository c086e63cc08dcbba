"""The speed law: times with their ranges, and budgets in GPU-hours, in days, and as a loss to reach."""

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from speeds import mpt_scores, timed_runs, world_scores
from worlds import grid

from sweep_tool import Fit, SweepError, fit


def timed(speed=4e14, **axes):
    return grid(**axes).assign(gpu_hours=lambda runs: 6 * runs.N * runs.D / speed / 3600)


@pytest.fixture(scope="module")
def law():
    return fit(timed_runs(), variables="width,depth,bits", price=2.5, draws=10)


@pytest.mark.parametrize("seed", range(3))
def test_a_recipe_for_some_hours_is_near_the_best_and_takes_them(seed):
    found = world_scores(seed)
    assert (
        found["bits"] == 8 and found["above_best"] < 0.005 and found["hours"] == approx(1, abs=0.25) and found["inside"]
    )


def test_days_on_some_gpus_are_hours_and_have_a_price(law, tmp_path):
    law.save(tmp_path / "law.json")
    found = Fit.load(tmp_path / "law.json").allocate(gpus=256, days=14).iloc[0]
    assert (found.gpu_hours, found.hours, found.money) == approx((256 * 14 * 24, 14 * 24, 2.5 * 256 * 14 * 24))
    assert found.money_low < found.money < found.money_high and found.flops == approx(6 * found.n_params * found.tokens)
    assert found.loss == approx(law.allocate(gpu_hours=256 * 14 * 24).loss.item())
    run = found[["tokens", "width", "depth", "bits"]]
    assert law.predict(**run).gpu_hours.item() == approx(found.gpu_hours)


@pytest.mark.parametrize("given", [{"tokens": 2e11}, {"n_params": 3e9}, {"memory": "4G"}, {"serve_tokens": 1e11}])
def test_hours_hold_beside_other_limits(law, given):
    found = law.allocate(gpu_hours=5000, **given).iloc[0]
    assert 2000 < found.gpu_hours < 5000 if "serve_tokens" in given else found.gpu_hours == approx(5000, rel=0.01)


def test_the_cheapest_run_that_reaches_a_loss(law):
    found = law.allocate(loss=1.9).iloc[0]
    assert found.loss == approx(1.9, abs=1e-3) and law.allocate(gpu_hours=0.8 * found.gpu_hours).loss.item() > 1.9
    untimed = fit(grid(), draws=10)
    assert untimed.allocate(flops=untimed.allocate(loss=2).flops.item()).loss.item() == approx(2, abs=1e-3)
    with pytest.raises(SweepError, match="ask for a higher one than 0"):
        untimed.allocate(loss=0.5)


def test_without_times_hours_are_refused_unless_a_speed_is_given():
    untimed = fit(grid(), draws=10)
    with pytest.raises(SweepError, match="--gpu-flops"):
        untimed.allocate(gpu_hours=100)
    assert untimed.allocate(gpus=8, days=1, gpu_flops=4e14).flops.item() == 8 * 24 * 3600 * 4e14
    assert "gpu_hours" not in untimed.predict(7e9, 1e11)
    with pytest.raises(SweepError, match="give gpus too"):
        untimed.allocate(days=1)


def test_kinds_of_gpu_are_never_mixed_and_none_passes_its_peak():
    slow, fast = timed(1e14).assign(gpu="NVIDIA A100-SXM4"), timed(5e14, seed=1).assign(gpu="NVIDIA H100")
    both = fit(pd.concat([slow, fast[fast.N < 5e8]]), draws=10)
    found = both.predict(1e9, 1e10, gpu_kind=["a100", "h100"])
    assert found.gpu_hours.tolist() == approx(6e19 / 3600 / np.array([1e14, 5e14]), rel=0.1)
    assert both.allocate(gpu_hours=100).gpu_kind.item() == "NVIDIA A100-SXM4"

    rising = slow.assign(gpu_hours=6 * slow.N * slow.D / (3e14 * (slow.N / 1e9) ** 0.6) / 3600)
    assert 6 * 2e9 * 1e11 / 3600 / fit(rising, draws=10).predict(2e9, 1e11).gpu_hours_low.item() == approx(312e12)


def test_experts_are_costed_by_the_active_parameters_and_take_memory_by_all():
    runs = grid(experts=[1, 4, 16, 64]).rename(columns={"N": "active_params"})
    runs["total_params"] = runs.active_params * (1 + 2 * runs.experts) / 3
    found = fit(runs, variables="experts", draws=10).allocate(1e22, memory="40G").iloc[0]
    assert 6 * found.n_params * found.tokens == approx(1e22)
    assert 2 * found.n_params * (1 + 2 * found.experts) / 3 == approx(40e9, rel=1e-3)


def test_published_speeds_of_large_models_follow_from_those_of_small_ones():
    found = mpt_scores(outside("tables"))
    assert found.error.max() <= 0.15 and found.coverage.min() >= 0.85
