"""Benchmark scores, predicted through the loss."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from scored import gadre, olmo
from worlds import grid, true_loss

import sweep_tool
from sweep_tool import Fit, SweepError
from sweep_tool.show import paper

BIG = (3e9, 6e10)


def true_score(loss, middle=2.6):
    return 0.25 + 0.65 / (1 + (loss / middle) ** 8)


def wide(**axes):
    table, noise = grid(**axes), np.random.default_rng(0)
    scores = {"easy": true_score(table.loss, 3.0), "hard": true_score(table.loss), "flat": 0.25}
    return table.assign(
        **{f"eval/{task}/acc": score + 0.004 * noise.standard_normal(len(table)) for task, score in scores.items()}
    )


def fit(table, *args, **options):
    return sweep_tool.fit(table, *args, draws=10, **options)


def test_a_score_is_predicted_inside_its_interval_and_saved(tmp_path):
    found = fit(wide(), score="eval/hard/acc", chance=0.25)
    answer, truth = found.predict(*BIG).iloc[0], true_score(true_loss(*BIG))
    assert answer.score == approx(truth, abs=0.02) and answer.score_low < truth < answer.score_high
    assert found.allocate(1e22).score.item() > answer.score
    found.save(tmp_path / "fit.json")
    assert Fit.load(tmp_path / "fit.json").predict(*BIG).equals(found.predict(*BIG))


def test_a_task_near_chance_gets_no_number_and_the_mean_still_does():
    found = fit(wide(), score="eval/*/acc")
    answer = found.predict(*BIG).iloc[0]
    assert np.isnan(answer["score.eval/flat/acc"]) and answer["score.eval/flat/acc_high"] == 1
    assert "unpredictable, since the runs are still near chance: eval/flat/acc" in found.warnings
    loss = true_loss(*BIG)
    assert answer.score_low < (true_score(loss, 3.0) + true_score(loss) + 0.25) / 3 < answer.score_high


def test_long_tables_and_percentages_give_the_same_scores():
    table = wide()
    expected = fit(table, score=["eval/easy/acc", "eval/hard/acc"], chance=0.25).predict(*BIG).iloc[0]
    assert expected.score == approx((expected["score.eval/easy/acc"] + expected["score.eval/hard/acc"]) / 2)
    long = table.melt(["N", "D", "loss"], ["eval/easy/acc", "eval/hard/acc"], "name", "acc").sample(
        frac=1, random_state=0
    )
    assert fit(long, score="acc", by="name", chance=0.25).predict(*BIG).score.item() == approx(expected.score)
    long["acc"] = [f"{100 * value}%" for value in long.acc]
    assert fit(long, score="acc", by="name", chance=25).predict(*BIG).score.item() == approx(100 * expected.score)


def test_a_task_is_predicted_through_its_own_loss():
    table = grid()
    own = 0.5 + 60 / table.N**0.25  # which more tokens do not lower
    table = table.assign(**{"qa/loss": own, "qa/acc": true_score(own, 0.9)})
    found = fit(table, score="qa/acc", chance=0.25)
    assert found.scores[0]["through"] == "its own loss" and found.columns["loss"] == "loss"
    short, long = found.predict(1e9, [1e10, 1e11]).score
    assert short == approx(long, abs=0.01) == approx(true_score(0.5 + 60 / 1e9**0.25, 0.9), abs=0.02)


@pytest.mark.parametrize("has_loss", [True, False])
def test_a_comparison_and_a_recipe_go_by_the_higher_score(has_loss):
    table = wide(optimizer=["adamw", "muon"])
    table = table if has_loss else table.drop(columns="loss")
    assert fit(table, score="eval/hard/acc", compare="optimizer").comparison["verdict"].startswith("muon wins")
    assert fit(table, score="eval/hard/acc", variables="optimizer").allocate(1e21).optimizer.item() == "muon"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "eval/hard/acc", "law": "auto"}, "rises with compute, so it is no loss; .* use --score"),
        ({"loss": "eval/hard/acc", "compare": "optimizer"}, "use --score"),
        ({"score": "N"}, "N is a size, and no score"),
        ({"score": "eval/*/ac"}, "no column matches"),
        ({"chance": 0.25}, "needs a score"),
    ],
)
def test_what_is_no_score_and_what_is_no_loss_are_refused(options, message):
    with pytest.raises(SweepError, match=message):
        fit(wide(optimizer=["adamw", "muon"]), **options)


def test_a_harness_file_with_hundreds_of_numbers_gives_no_warning(project, recwarn):
    table = wide().assign(name=lambda rows: [f"run{number}" for number in rows.index])
    for row in table.to_dict("records"):
        results = {f"exam{number}": {"acc,none": row["eval/hard/acc"], "acc_stderr,none": 0.01} for number in range(60)}
        config = {"model_args": f"pretrained={row['name']}"}
        project.write(f"{row['name']}.json", json.dumps({"results": results, "config": config}))
    fit([table[["name", "N", "D", "loss"]], *(f"{name}.json" for name in table.name)], score="exam1.acc")
    assert not [each for each in recwarn if each.category is pd.errors.PerformanceWarning]


def test_the_harnesss_files_join_their_runs(project):
    table = wide().assign(name=lambda rows: [f"run{number}" for number in rows.index])
    table[["name", "N", "D", "loss"]].to_csv("runs.csv", index=False)
    for row in table.to_dict("records"):
        scores = {"alias": "hard", "acc,none": row["eval/hard/acc"], "acc_stderr,none": 0.004}
        config = {"model_args": f"pretrained=/models/{row['name']}/final,dtype=auto", "model_num_parameters": row["N"]}
        project.write(f"{row['name']}.json", json.dumps({"results": {"hard": scores}, "config": config}))
    files = [f"{name}.json" for name in table.name]
    shown = project.run("fit", "runs.csv", *files, "--score", "*.acc", "--predict", "N=3B,D=60B").stdout
    assert f"hard.acc  {fit(table, score='eval/hard/acc').predict(*BIG).score.item():.3g} (95%" in shown
    longest = [f"{name}.json" for name in table[table.D.max() == table.D].name]
    assert fit(longest, score="hard.acc").predict(3e9).score.item() > table["eval/hard/acc"].max()
    project.write("other.json", json.dumps({"results": {"hard": scores}, "config": {"model_args": "pretrained=x"}}))
    assert "model 'x'" in project.run("fit", "runs.csv", "other.json", "--score", "*.acc", status=2).stderr


def test_scores_are_drawn_and_typeset(tmp_path):
    found = fit(wide(), score="eval/*/acc")
    assert {"Score", "Score of the best recipe"} <= {axes.get_ylabel() for axes in sweep_tool.plot(found).axes}
    paper.write(found, tmp_path / "fit.tex", [found.predict(*BIG).to_dict("records")])
    assert "eval/flat/acc & unpredictable" in (tmp_path / "fit.tex").read_text()


@pytest.mark.slow
def test_a_target_whose_metric_is_a_score(project):
    project.write(
        "train.py",
        """
        import json, os
        run = json.load(open(os.environ["SWEEP_CONFIG"]))
        loss = 1.7 + 400 / run["n_params"] ** 0.34 + 400 / run["tokens"] ** 0.28
        acc = 0.25 + 0.65 / (1 + (loss / 3) ** 8)
        json.dump({"val_loss": loss, "acc": acc}, open(os.environ["SWEEP_METRICS"], "w"))
        """,
    )
    project.write(
        "sweep.yaml",
        """
        trainer: {command: ["${python}", -S, train.py], flags: none}
        grid: {n_params: [10M, 30M, 100M, 300M], tokens: [1B, 3B, 10B, 30B]}
        target: {at: {n_params: 1B, tokens: 100B}, confirm: true}
        budget: {runs: 8}
        metric: {name: acc, goal: max}
        """,
    )
    assert "\nPredicted  acc 0." in project.launch().stdout
    (target,) = project.look("status")["targets"]
    (score,) = target["scores"]
    assert target["predicted"] == approx(target["observed"], rel=0.03)
    assert score["low"] < target["observed"] == approx(true_score(target["of_loss"]["observed"], 3.0))
    assert target["observed"] < score["high"] == target["high"]
    assert score["value"] == approx(sweep_tool.fit(project.file).predict(1e9, 1e11).score.item(), abs=1e-4)


@pytest.mark.slow
def test_published_scores():
    ladder, others = olmo(outside("tables")), gadre(outside("tables"))
    assert ladder.notna().all(axis=None) and ladder.error.mean() <= 2.8 and ladder.inside.mean() >= 0.88
    assert others[others.task == "avg17"].error.mean() <= 1.5
    singles = others[others.task != "avg17"]
    assert singles.error.isna().mean() <= 0.5 and (singles.inside | pd.isna(singles.error)).mean() >= 0.88


def test_scores_without_a_size_or_a_variable_are_refused():
    with pytest.raises(SweepError, match="size"):
        sweep_tool.fit(pd.DataFrame({"method": list("aabb"), "bleu": [10.0, 12, 20, 23]}), score="bleu")


@pytest.mark.parametrize(
    ("model", "changes", "score", "message"),
    [
        ("run0", {"n-shot": {"hard": 10}}, 0.3, "run0.json has 0 shots; odd.json has 10 shots"),
        ("run0", {"config": {"limit": 10}}, 0.3, "odd.json has 0 shots, --limit 10"),
        ("run0", {}, 0.4, "run0.json and odd.json disagree"),
        ("run0/checkpoint-100", {}, 0.3, "both match row"),
        ("run0,revision=step100", {}, 0.3, "both match row"),
        ("run0,peft=adapter", {}, 0.3, "both match row"),
    ],
)
def test_the_harnesss_files_are_joined_only_if_they_are_alike(project, model, changes, score, message):
    def write(name, model, score, changes):
        config = {"model_args": f"pretrained={model}"} | changes.get("config", {})
        return project.write(
            name, json.dumps({"results": {"hard": {"acc,none": score}}} | changes | {"config": config})
        ).name

    table = wide()[["N", "D", "loss"]].assign(name=lambda rows: [f"run{number}" for number in rows.index])
    files = [write("run0.json", "run0", 0.3, {}), write("odd.json", model, score, changes)]
    with pytest.raises(SweepError, match=message):
        fit([table, *files], score="hard.acc")


def test_each_task_of_a_long_table_keeps_its_own_scale():
    table = grid()
    tasks = [table.assign(task=name, score=unit * true_score(table.loss)) for name, unit in (("a", 1), ("b", 100))]
    found = fit(pd.concat(tasks), score="score", by="task").predict(*BIG)
    assert 0.25 < found["score.a"].item() < 1
    assert found["score.b"].item() == approx(100 * found["score.a"].item())
