"""Forecasts on published loss curves."""

import pandas as pd
import pytest
from conftest import outside
from published_curves import alarms, forecasts, replay_with_behind, sets_of_curves, small_networks, sweep_of_rates

pytestmark = pytest.mark.slow


def test_olmos_ladder_is_forecast_and_its_jumps_are_noticed():
    runs = sets_of_curves(outside("tables"))["OLMo's ladder"]
    for share, most in ((0.2, 0.004), (0.5, 0.002)):
        found = forecasts(runs, share)
        assert found[found.examples >= 4].error.mean() <= most and found.inside.mean() >= 0.9
    false_alarms, jumps, drifts = alarms(runs)
    assert false_alarms == 0 and jumps >= 0.9 and drifts >= 0.6


def test_on_curves_of_another_kind_it_is_no_worse_than_scaling_the_nearest():
    runs = small_networks()
    found = pd.concat(forecasts(runs, share) for share in (0.1, 0.2, 0.5, 0.8))
    assert found.error.mean() <= found.nearest.mean()


def test_stopping_what_is_behind_saves_compute_and_loses_no_best_run():
    saved, lost, _ = replay_with_behind(sweep_of_rates(outside("tables")), seed=0)
    assert lost == 0 and saved > 0.15
