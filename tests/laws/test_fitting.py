"""Fits to runs that follow a known law."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from synthetic import EFF, FORMULA, FORMULA_RANGES, TRUE, isoflop_runs, runs, true_loss, with_rates

from sweep_tool import SweepError, fit


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("objective", ["huber", "log-squares", "squares"])
def test_a_known_law_is_recovered_and_predicts_a_larger_model(objective, copies):
    found = fit(pd.concat([runs()] * copies), "chinchilla", objective=objective, draws=50)
    assert found.params == approx(TRUE, rel=1e-4)
    assert found.predict(7e10, 1e12).loss.item() == approx(true_loss(7e10, 1e12), rel=1e-5)


def test_intervals_hold_the_truth_and_widen_with_distance():
    found = fit(runs(noise=0.002), "chinchilla")
    assert all(low < TRUE[name] < high for name, (low, high) in found.intervals.items())
    predicted = found.predict([1e8, 1e10, 1e12], [1e10, 1e12, 1e14])
    assert (predicted.high / predicted.low).is_monotonic_increasing
    truth = true_loss(predicted.n_params, predicted.tokens)
    assert ((predicted.low < truth) & (truth < predicted.high)).all()


def test_precision_and_its_answers():
    found = fit(runs(bits=EFF), "precision", draws=50)
    assert found.params["eff"] == approx({"2": 0.2, "4": 0.7, "16": 1}, rel=1e-4)
    assert list(found.best_bits(1e9).bits) == ["4", "2", "16"]
    assert fit(runs(bits=EFF), "precision", reference=4, draws=50).params["eff"]["16"] == approx(1 / 0.7, rel=1e-4)
    with pytest.raises(SweepError, match="precision-smooth predicts others"):
        found.predict(1e9, 1e10, bits=3)
    with pytest.raises(SweepError, match="does not depend on 'bit'; did you mean 'bits'"):
        found.predict(1e9, 1e10, bit=4)
    assert found.best_bits("2GiB").equals(found.best_bits(2**31))
    assert found.best_bits("2GB").equals(found.best_bits(2e9))


def test_the_best_size_for_a_budget_is_the_closed_form():
    _, a, b, alpha, beta = TRUE.values()
    expected = (alpha * a / (beta * b)) ** (1 / (alpha + beta)) * (1e22 / 6) ** (beta / (alpha + beta))
    (found,) = fit(runs(), "chinchilla", draws=50).allocate(1e22).itertuples()
    assert (found.n_params, 6 * found.n_params * found.tokens) == approx((expected, 1e22), rel=1e-3)


def test_isoflop_flags_a_minimum_on_the_edge():
    found = fit(isoflop_runs(), "isoflop")
    assert found.params["a"] == approx(0.36 / 0.7, abs=0.01)
    assert "not bracketed at 1e+24" in found.warnings[0]


def test_the_learning_rate_for_a_new_size():
    predicted = fit(with_rates(runs()), "hyperparameters").predict(1e10, 1e11)
    assert predicted.lr.item() == approx(2e-4, rel=0.19)  # half a grid step


def test_loss_laws_take_the_best_rate_and_say_when_it_is_on_the_edge():
    found = fit(with_rates(runs()).query("lr < 0.002"), draws=50)
    assert (found.n_runs, found.left_out) == (25, {"not the best learning rate of its point": 200})
    assert "the highest tried at 15 of 25 points" in found.warnings[0]


def test_what_is_left_out_is_counted():
    frame = pd.concat([runs().assign(seed=0), runs().assign(seed=1)], ignore_index=True).assign(
        state="done", code_version="a"
    )
    frame.loc[0, ["state", "loss"]] = "interrupted", 9.0
    frame.loc[1, ["state", "loss"]] = "diverged", np.nan
    frame.loc[2, ["loss", "code_version"]] = np.nan, "b"
    frame.loc[3, "code_version"] = "b"
    with pytest.raises(SweepError, match="2 versions of the code"):
        fit(frame)
    found = fit(frame, "chinchilla", draws=50, roles={"code_version": "ignore"})
    assert found.left_out == {
        "interrupted": 1,
        "diverged": 1,
        "no finite loss (row 2)": 1,
        "averaged with another seed": 22,
    }
    assert found.params == approx(TRUE, rel=1e-4)


@pytest.mark.slow
def test_a_rate_at_which_a_seed_diverged_is_not_the_best(project):
    project.toy(
        """
        grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B], lr: [1, 2, 4], seed: [0, 1]}
        derive:
          x: 0.9 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36 - lr / 10
          nan: lr == 4 and seed == 1
        """
    )
    project.launch()
    found = project.json("fit", "--law", "chinchilla")
    assert found["params"] == approx(TRUE, rel=1e-3)
    assert found["left_out"]["another seed diverged at its rate"] == 9
    assert not any("may lie beyond" in warning for warning in found["warnings"])
    assert [row["lr"] for row in project.rows("--mean", "--best", "n_params")] == [2] * 3
    assert {row["lr"]: row["seeds_diverged"] for row in project.rows("--mean")} == {1: 0, 2: 0, 4: 1}


@pytest.mark.parametrize("name", ["runs.csv", "runs.json"])
def test_a_fit_is_never_saved_over_its_table(project, name):
    table = project.write(name, runs().to_json(orient="records"))
    assert "a name of its own" in project.run("fit", name, "-o", table, status=2).stderr
    assert table.read_text().startswith("[")


def test_checkpoints_of_one_run_are_resampled_together():
    frame = pd.concat([runs().assign(N=lambda r, k=k: r.N * k) for k in (1, 1.5, 2)], ignore_index=True)
    frame["loss"] = true_loss(frame.N, frame.D) * np.exp(0.01 * np.random.default_rng(0).standard_normal(15).repeat(5))
    by_row, by_run = (fit(each, "chinchilla", objective="log-squares") for each in (frame, frame.assign(run=frame.N)))
    assert by_run.standard_errors["alpha"] > 1.5 * by_row.standard_errors["alpha"]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (runs().iloc[::5], {"law": "chinchilla"}, "5 parameters, so needs more distinct points than the 5 here"),
        (runs().assign(D=1e9, N=np.arange(1, 26) * 1e7), {"law": "chinchilla"}, "every run has the same D"),
        (runs().assign(loss=lambda r: r.loss.mask(r.index == 7, 0)), {}, "row 7: loss is 0"),
        (runs().drop(columns="D"), {}, "name it with --d"),
        (runs(), {"law": "chinchila"}, "did you mean 'chinchilla'"),
        (runs(), {"loss": "los"}, "did you mean 'loss'"),
        (runs(), {"law": "A / N ** a", "params": {"A": [1, 9]}}, "a: neither a column nor a parameter"),
        (runs(), {"law": "__import__('os').getpid()"}, "a law cannot hold"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(SweepError, match=message):
        fit(frame, **options)


def test_a_formula_reaches_the_built_in_optimum():
    frame = runs(noise=0.002)
    assert fit(frame, FORMULA, params=FORMULA_RANGES, draws=50).objective == approx(
        fit(frame, "chinchilla").objective, rel=1e-5
    )


def test_a_formulas_ranges_are_priors_where_runs_are_few():
    few = runs(noise=0.002).iloc[[0, 4, 12, 20, 24]]
    predicted = fit(few, FORMULA, params=FORMULA_RANGES, draws=50).predict(3e9, 1e11).iloc[0]
    assert predicted.low < true_loss(3e9, 1e11) < predicted.high
    assert predicted.loss == approx(true_loss(3e9, 1e11), rel=0.02)


def test_a_sweep_ends_with_its_law_and_fit_answers_questions(project):
    project.toy(
        """
        grid: {n_params: [10M, 40M, 160M, 640M], tokens: [1B, 4B, 16B, 64B]}
        derive:
          x: 0.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36
          nan: n_params == 1e7 and tokens == 1e9
        fit: {law: chinchilla, where: [n_params * tokens < 4e19]}
        """
    )
    assert "alpha  0.34 " in project.launch().stdout
    found = project.json("fit", "--predict", "N=70B,D=1T", "--flops", "1e22", "-o", "fit.json", "--plot", "law.svg")
    assert found["params"] == approx(TRUE, rel=1e-4)
    assert (found["n_runs"], found["left_out"]) == (14, {"excluded by fit.where": 1, "diverged": 1})
    assert found["predictions"][0]["loss"] == approx(true_loss(7e10, 1e12), rel=1e-5)
    assert (
        json.loads(project.run("fit", "fit.json", "--flops", "1e22", "--json").stdout)["allocations"]
        == found["allocations"]
    )
    project.sweep("results", "-o", "runs.csv")
    assert json.loads(project.run("fit", "runs.csv", "--law", "chinchilla", "--json").stdout)["params"] == approx(
        TRUE, rel=1e-4
    )


def test_a_formula_may_call_the_size_and_the_tokens_by_their_columns():
    runs = pd.DataFrame(
        [(n, d, 1 + d / n) for n in (1, 2, 4) for d in (1, 3, 9)], columns=["n_params", "tokens", "loss"]
    )
    law = fit(runs, "E + tokens / n_params^a", params={"E": [0, 2], "a": [0, 2]}, draws=10)
    assert law.predict(n_params=8, tokens=4).loss.item() == pytest.approx(1.5, rel=1e-3)
