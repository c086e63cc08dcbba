"""Tables that are not tidy: several sources, derived columns, hidden parameters, and sizes that are something else."""

import json

import pandas as pd
import pytest
from pytest import approx
from synthetic import EFF, TRUE, isoflop_runs, runs, true_loss, with_rates

import sweep_tool
from sweep_tool import SweepError


def fit(*args, **options):
    return sweep_tool.fit(*args, **{"draws": 10, **options})


def warned(found, text):
    return any(text in warning for warning in found.warnings)


def test_each_source_names_its_columns_in_its_own_way(project):
    project.toy(
        """
        grid: {n_params: [10M, 50M], tokens: [1B, 4B], lr: [1, 2]}
        derive: {x: 0.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36 + 2 - lr}
        """
    )
    project.launch()
    old = runs()
    old = pd.DataFrame({"Params (M)": old.N / 1e6, "FLOPs": 6 * old.N * old.D, "eval/loss": old.loss})
    project.write("old.csv", old.to_csv(index=False))
    found = project.json("fit", "old.csv", "--law", "chinchilla")
    assert (found["n_runs"], found["params"]) == (29, approx(TRUE, rel=1e-4))
    assert found["left_out"] == {"not the best learning rate of its point": 4}
    assert project.json("fit", "old.csv", "--where", "source == 'old.csv'")["n_runs"] == 25
    assert "given twice" in project.run("fit", "old.csv", "old.csv", status=2).stderr
    assert "absent.csv: cannot be read" in project.run("fit", "old.csv", "absent.csv", status=2).stderr


def test_a_sweep_with_no_finished_run_leaves_the_other_sources(project):
    project.toy("grid: {n_params: [10M, 50M], tokens: [1B, 4B]}")
    project.write("old.csv", runs().to_csv(index=False))
    found = project.json("fit", "old.csv", "--law", "chinchilla")
    assert (found["n_runs"], found["params"]) == (25, approx(TRUE, rel=1e-4))


def test_sources_may_spell_a_variable_differently():
    table = with_rates(runs()).iloc[::5]
    one, other = table.iloc[::2].rename(columns={"lr": "learning_rate"}), table.iloc[1::2]
    assert fit([one, other], variables="learning_rate").n_runs == len(table)


@pytest.mark.parametrize(
    ("role", "name", "unit"),
    [
        ("C", "throughput/total_gflops", 1e9),
        ("C", "PFLOPs", 1e15),
        ("C", "compute_pf_days", 8.64e19),
        ("C", "flops_1e18", 1e18),
        ("C", "train/cumulative_flops", 1),
        ("N", "params_M", 1e6),
        ("N", "size_in_billions", 1e9),
        ("N", "model/trainableParams", 1),
        ("D", "tokens_B", 1e9),
        ("D", "Btokens", 1e9),
        ("D", "consumed_train_tokens", 1),
        ("loss", "eval/paloma/macro_loss", 1),
    ],
)
def test_the_one_obvious_column_is_found_with_the_unit_in_its_name(role, name, unit):
    table = runs().assign(C=lambda rows: 6 * rows.N * rows.D).drop(columns="D" if role == "C" else "C")
    table[name] = table.pop(role) / unit
    found = fit(table.assign(tokens_per_second=1e5, flops_per_token=1e9, loss_scale=1024), "chinchilla")
    assert (found.columns[role], found.params) == (name, approx(TRUE, rel=1e-4))


def test_two_likely_columns_are_not_chosen_between():
    table = runs().rename(columns={"loss": "c4_loss"}).assign(pile_loss=2.0)
    with pytest.raises(SweepError, match="c4_loss, pile_loss could each be the loss; choose with --loss"):
        fit(table)


def test_a_speed_in_tflops_is_not_taken_for_the_compute():
    found = fit(isoflop_runs().assign(tflops=300.0), "isoflop")
    assert (found.params, found.warnings) == (
        fit(isoflop_runs(), "isoflop").params,
        fit(isoflop_runs(), "isoflop").warnings,
    )


def test_sources_are_compared_and_their_errors_name_them():
    better = runs().assign(loss=lambda rows: true_loss(rows.N, 2 * rows.D)).rename(columns={"N": "size"})
    assert list(fit([runs(), better]).predict(1e9, 1e10).source) == ["table 1", "table 2"]
    assert fit([runs(), better], compare="source").comparison["verdict"].startswith("table 2 wins")
    with pytest.raises(SweepError, match="table 2: no column looks like the loss"):
        fit([runs(), better.drop(columns="loss")])
    with pytest.raises(SweepError, match="no source has the column 'width'"):
        fit([runs(), better], n="width")


@pytest.mark.parametrize("loss", ["total - parent.val_loss", "log(eval/ppl)", "(total + -1) * 1"])
def test_the_loss_may_be_an_expression(loss):
    plain = runs()
    table = plain[["N", "D"]].assign(
        **{"total": plain.loss + 1, "parent.val_loss": 1, "eval/ppl": 2.718281828**plain.loss}
    )
    assert fit(table, "chinchilla", loss=loss).params == approx(TRUE, rel=1e-4)
    with pytest.raises(SweepError, match="there is no column 'totl'; did you mean 'total'"):
        fit(table, loss="totl - 1")


def test_precisions_may_take_several_columns():
    table = runs(bits=EFF).rename(columns={"bits": "w_bits"}).assign(a_bits=16)
    table = pd.concat([table, table.query("w_bits == 2").assign(w_bits=16, a_bits=4)])
    found = fit(table, "precision", by="w_bits,a_bits")
    assert found.params["eff"] == approx({"2,16": 0.2, "4,16": 0.7, "16,16": 1, "16,4": 0.2}, rel=1e-3)
    assert found.predict(1e9, 1e10, w_bits=16, a_bits=4).loss.item() == approx(true_loss(1e9, 1e10, 2), rel=1e-4)
    with pytest.raises(SweepError, match="by w_bits and a_bits; give a value for each"):
        found.predict(1e9, 1e10, a_bits=4)


@pytest.mark.parametrize(
    ("one", "other", "name"),
    [
        ({"a_bits": 4}, {"a_bits": 8}, "a_bits"),
        ({"decay": 0.1}, {"decay": 0.0}, "decay"),
        ({"optimizer": "adamw", "seed": 0}, {"optimizer": "muon", "seed": 1}, "optimizer"),
        ({"optimizer": "adamw", "lr": 1e-3}, {"optimizer": "muon", "lr": 2e-2}, "optimizer"),
    ],
)
def test_a_setting_that_changes_the_loss_is_a_variable_or_is_refused(one, other, name):
    worse = runs(noise=0.01).assign(loss=lambda rows: 1.015 * rows.loss)
    table = pd.concat([runs().assign(**one), worse.assign(**other)])
    found = fit(table)
    assert name in {*found.columns.values(), *(each["name"] for each in found.variables)}
    assert "averaged with another seed" not in found.left_out
    with pytest.raises(SweepError, match=f"runs at one point differ in {name},"):
        fit(table, "chinchilla")


def test_what_follows_from_the_seed_or_the_rate_is_no_hidden_parameter():
    table = with_rates(runs()).merge(pd.DataFrame({"seed": [0, 1]}), how="cross")
    table = table.assign(
        data_seed=table.seed, min_lr=table.lr / 10, train_loss=table.seed + 2, name=table.index.map(hex)
    )
    assert fit(table).variables == [] and fit(table, "chinchilla").n_runs == 25


def test_flops_of_one_step_are_not_taken_for_the_runs():
    table = isoflop_runs().assign(flops=lambda rows: 6 * rows.N * 2048)
    found = fit(table, "isoflop")
    assert warned(found, "flops is about")
    assert (found.columns["C"], found.params) == ("6 * N * D", fit(isoflop_runs(), "isoflop").params)
    assert fit(table, "power", c="flops").columns["C"] == "flops"


def test_the_compute_column_is_found_or_named():
    table = runs().assign(model_flops=lambda rows: 6 * rows.N * rows.D).drop(columns="D")
    assert fit(table, "chinchilla").params == approx(TRUE, rel=1e-4)
    assert warned(fit(table, d="model_flops"), "model_flops is about 7.8e+18, which is too many to be tokens")
    renamed = table.rename(columns={"model_flops": "cost"})
    assert fit(renamed, "chinchilla", c="cost").params == approx(TRUE, rel=1e-4)
    with pytest.raises(SweepError, match="with --c if it holds FLOPs"):
        fit(renamed)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"N": lambda rows: rows.N / 1e9}, "N is at most 1.3, which is very few parameters"),
        ({"D": lambda rows: rows.D / 1e6}, "it may count steps"),
        ({"C": lambda rows: 6 * rows.N * rows.D / 1e15}, "one of the three has a unit"),
        ({"loss": lambda rows: 1 / rows.loss}, "loss rises with compute"),
    ],
)
def test_a_column_that_defies_common_sense_is_refused_unless_it_is_named(change, warning):
    assert warned(fit(runs().assign(**change), n="N"), warning)
    if "loss" not in change:
        with pytest.raises(SweepError, match="If it is right as it stands"):
            fit(runs().assign(**change))


def test_one_budget_gives_one_answer_for_each_precision(project):
    table = with_rates(runs(bits=EFF)).merge(pd.DataFrame({"batch_size": 2.0 ** pd.RangeIndex(4, 13)}), how="cross")
    table["loss"] *= 1 + 0.01 * (table.batch_size / (table.D**0.5 / 256)).map(lambda ratio: (ratio - 1) ** 2 / ratio)
    table["gpu_hours"] = 6 * table.N * table.D / 1e18 * table.bits / 16
    project.write("runs.csv", table.to_csv(index=False))
    project.run("fit", "runs.csv", "-o", "law.json")

    def answers(*budget):
        return pd.DataFrame(json.loads(project.run("fit", "law.json", *budget, "--json").stdout)["allocations"])

    found = answers("--flops", "1e21")
    assert list(found.bits) == ["16", "2", "4"]
    assert list(found.lr) == approx(list(20 * found.n_params**-0.5), rel=0.2)
    assert list(found.batch_size) == approx(list(found.tokens**0.5 / 256), rel=0.3)
    for name in ("n_params", "tokens", "lr", "batch_size"):
        assert (found[f"{name}_low"] < found[name]).all()
        assert (found[name] < found[f"{name}_high"]).all()

    assert list(answers("--gpu-hours", "10").flops) == approx([1e19, 8e19, 4e19], rel=0.01)
    assert list(answers("--gpu-hours", "1000", "--gpu-flops", "1e14").flops) == approx([3.6e20] * 3)
    with pytest.raises(SweepError, match="--gpu-flops 4e14"):
        fit(runs()).allocate(gpu_hours=1000)
