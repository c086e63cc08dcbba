"""What the report says, without a browser."""

import json
import math
import shutil

import numpy as np
import pytest
from reports import record
from synthetic import runs, with_rates

import sweep_tool
from sweep_tool.choose.registry import make_plan
from sweep_tool.frames.questions import Questions
from sweep_tool.show.content import curves
from sweep_tool.show.page import PageData
from sweep_tool.status.opening import Query, open_results
from sweep_tool.store.store import Store


def data_of(project, sweep=None, loss=None):
    """Finish each run with the loss that `loss` gives its parameters, unless that is None."""
    if sweep:
        project.toy(sweep)
        for run in project.look("plan")["runs"]:
            if (value := loss(**run["params"])) is not None:
                record(Store(project.store), run, [{"step": 1, "loss": value}])
    return json.loads(json.dumps(PageData().of(open_results(Query(project.file)))))


def effect(data, name):
    return next(each for each in data["effects"] if each["name"] == name)


def test_a_value_that_ran_only_where_gains_are_large_does_not_win(project):
    gains = {"a": [0, 0, 0], "b": [0.4, None, None], "c": [0.5, 0.1, 0.0]}

    def loss(method, size):
        return None if gains[method][size] is None else 3 - size / 2 - gains[method][size]

    matched = effect(data_of(project, "grid: {method: [a, b, c], size: [0, 1, 2]}", loss), "method")["matched"]
    assert matched["best"] == "c"
    assert {other["value"]: other["settings"] for other in matched["others"]} == {"a": 3, "b": 1}


def test_a_pair_is_compared_where_a_third_value_diverged(project):
    def loss(lr, size, task):
        if size == 4:
            return {0.001: 1.0, 0.003: 1.01, 0.01: math.nan}[lr]
        return 3 - size / 4 + {0.001: 0.05, 0.003: 0, 0.01: 0.1}[lr]

    data = data_of(project, "grid: {lr: [0.001, 0.003, 0.01], size: [0, 1, 2, 3, 4], task: [1, 2, 3]}", loss)
    found = effect(data, "lr")
    low, high = found["matched"]["others"]
    assert (low["value"], low["loses"], low["settings"], high["settings"]) == (0.001, 12, 15, 12)
    assert low["reversals"] == [{"name": "size", "value": 4, "settings": 3}]
    assert found["gaps"] == [{"value": 0.01, "count": 3, "reason": "diverged", "where": {"size": 4}}]


def test_recipes_with_rates_of_their_own_are_compared_at_their_best(project):
    cases = "cases: [{opt: a, lr: 1}, {opt: a, lr: 2}, {opt: b, lr: 10}, {opt: b, lr: 99}]\ngrid: {task: [1, 2]}"
    found = effect(data_of(project, cases, lambda opt, lr, task: task + {1: 2, 2: 2.1, 10: 1.9, 99: 9}[lr]), "opt")
    assert found["matched"] is None
    assert (found["at_best"]["best"], found["at_best"]["others"][0]["difference"]) == ("b", pytest.approx(0.1))


def test_a_rate_that_one_recipe_still_awaits_counts_for_neither(project):
    losses = {("a", 1): 3.0, ("a", 2): 2.0, ("b", 1): 2.9, ("b", 2): None}
    data = data_of(project, "grid: {opt: [a, b], lr: [1, 2]}", lambda opt, lr: losses[opt, lr])
    assert effect(data, "opt")["at_best"]["best"] == "b"


def test_a_lucky_seed_does_not_stand_for_a_setting_that_diverges(project):
    losses = {1: [2.0, 2.2], 2: [2.4, 2.6], 3: [1.0, math.nan]}
    data = data_of(project, "grid: {lr: [1, 2, 3], seed: [0, 1]}", lambda lr, seed: losses[lr][seed])
    (found,) = data["effects"]
    assert (found["matched"]["best"], found["matched"]["left_out"]) == (1, [3])
    assert found["matched"]["seed_deviation"] == pytest.approx(0.1 * math.sqrt(2))


def test_keys_that_change_together_are_compared_together(project):
    data = data_of(project, "zip: {width: [1, 2], depth: [3, 4]}\ngrid: {x: [1, 2]}", lambda width, depth, x: x / width)
    found = effect(data, "width")
    assert (found["together_with"], found["matched"]["best"]) == (["depth"], 2)
    assert found["matched"]["others"][0]["settings"] == 2


def test_a_large_sweeps_curves_are_read_once_and_again_if_a_run_is_redone(project, monkeypatch):
    monkeypatch.setattr(curves, "MANY", 2)
    first = data_of(project, "grid: {x: [1, 2]}", lambda x: x)["curves"]
    kept, redone = project.look("plan")["runs"]
    (project.store / kept["id"] / "attempt-1" / "metrics.jsonl").unlink()
    assert data_of(project)["curves"] == first
    project.await_workers()
    shutil.rmtree(project.store / redone["id"])
    record(Store(project.store), redone, [{"step": 1, "loss": 7}])
    assert data_of(project)["curves"]["loss"] == {kept["id"]: [[1], [1], None], redone["id"]: [[1], [7], None]}


def test_a_secret_in_a_swept_value_is_hidden_in_every_section(project):
    sweep = "grid: {auth: [API_KEY=hunter2hunter2, none], x: [1, 2]}"
    data = data_of(project, sweep, lambda auth, x: math.nan if x == 2 and auth != "none" else x)
    assert effect(data, "auth")["gaps"] and data["causes"][0]["shared"]["auth"] == ["API_KEY=[hidden]"]
    assert "hunter2" not in json.dumps(data)


def test_a_failure_names_the_seed_that_all_share_and_counts_the_runs_like_them(project):
    sweep = "grid: {x: [1, 2, 3, 4], seed: [0, 1]}"
    (cause,) = data_of(project, sweep, lambda x, seed: math.nan if seed and x > 1 else x)["causes"]
    assert (cause["shared"], len(cause["runs"]), cause["alike"]) == ({"seed": [1]}, 3, 4)


LIMITED = """
grid: {n_params: [30M, 100M, 300M], tokens: [1B, 3B, 10B], eta: [0.001, 0.002, 0.004, 0.008]}
roles: {eta: lr}
fit: {variables: [eta]}
target: {at: {flops: 1e22, memory: 4G}}
budget: {runs: 36}
"""


def test_another_budget_keeps_the_targets_data_and_names_what_it_chooses_anew():
    table = with_rates(runs())
    table["unique_tokens"] = np.random.default_rng(0).choice([5e8, 4e9], len(table))
    fit = sweep_tool.fit(table, variables=["lr", "unique_tokens"], draws=10)
    target = {"flops": 1e21, "unique_tokens": 5e10, "lr": 1e-3}
    questions, said = Questions(flops=["1e22"]).like_the_target([target], fit)
    assert list(questions.fixed) == ["unique_tokens"] and "chooses lr anew" in said
    assert Questions(flops=["1e22"], given=["epochs=2"]).like_the_target([target], fit)[0].fixed == {"epochs": "2"}


@pytest.mark.slow
def test_another_budget_keeps_the_targets_memory_on_the_page_and_in_the_command(project):
    project.toy(LIMITED)
    for point in make_plan(project.file).points:
        size, tokens, rate = point.params.values()
        loss = (1.7 + 400 / size**0.34 + 410 / tokens**0.28) * (1 + 0.01 * math.log(rate * size**0.3 / 0.7) ** 2)
        record(Store(project.store), {"id": point.run.id}, [{"step": 1, "loss": loss}])
    data = data_of(project)
    (recipe,) = next(each for each in data["ladder"]["answers"] if each["label"] == "1e23 FLOPs")["recipes"]
    done = project.sweep("fit", "--flops", "1e23")
    assert recipe["lines"][0][:2] == ["n_params", "2B"] and "keeps the target's memory=4G" in done.stderr
    assert all(" ".join(line).strip() in " ".join(done.stdout.split()) for line in recipe["lines"])
    assert project.json("fit", "--flops", "1e23", "--ignore-target")["allocations"][0]["n_params"] > 5e9
    rate = next(value for name, value, _ in data["ladder"]["answers"][0]["recipes"][0]["lines"] if name == "eta")
    assert f"Best eta by scale. At the target (★): {rate}" in [each["title"] for each in data["law"]["figures"]]


def finish_every_candidate(project, sweep, metrics_of):
    project.toy(sweep)
    for point in make_plan(project.file).points:
        record(Store(project.store), {"id": point.run.id}, [{"step": 1, **metrics_of(**point.params)}])


def plain_loss(n_params, tokens):
    return 1.7 + 400 / n_params**0.34 + 410 / tokens**0.28


@pytest.mark.slow
def test_an_ablation_is_shown_for_the_targets_dataset_and_its_recipe_agrees_with_the_verdict(project):
    sweep = """
    grid: {algo: [adamw, muon], corpus: [code, web], n_params: [30M, 60M, 120M], tokens: [1B, 4B]}
    fit: {compare: algo}
    target: {at: {n_params: 3B, tokens: 60B, corpus: web}}
    budget: {runs: 24}
    """

    def metrics_of(algo, corpus, **sizes):
        return {"loss": plain_loss(**sizes) * (0.98 if algo == "muon" else 1) * (0.7 if corpus == "code" else 1)}

    finish_every_candidate(project, sweep, metrics_of)
    data = data_of(project)
    (recipe,) = data["ladder"]["answers"][0]["recipes"]
    assert data["law"]["verdict"].startswith("muon wins") and not any("algo" in note for note in recipe["notes"])
    assert [effect["name"] for effect in data["effects"] if effect["is_arms"]] == ["algo"]
    assert "Loss at the best recipe, corpus=web" in [each["title"] for each in data["law"]["figures"]]
    assert data["law"]["held"] == {"corpus": "web"}
    assert data["law"]["groups"][1]["band"][-1]["loss"] == pytest.approx(recipe["value"], rel=0.05)


@pytest.mark.slow
def test_a_metric_to_maximise_is_the_headline_at_every_budget(project):
    sweep = "grid: {n_params: [30M, 100M, 300M], tokens: [1B, 3B, 10B]}\nroles: {hits: score}\n"
    sweep += "target: {at: {flops: 1e21}}\nbudget: {runs: 9}"
    finish_every_candidate(project, sweep, lambda **sizes: {"hits": math.exp(-plain_loss(**sizes) / 4)})
    project.file.write_text(project.file.read_text().replace("metric: loss", "metric: {name: hits, goal: max}"))
    target, *others = (answer["recipes"][0]["value"] for answer in data_of(project)["ladder"]["answers"])
    assert others == sorted(others) and target == pytest.approx(others[2], rel=0.001)
    assert target == pytest.approx(math.exp(-plain_loss(1.8e9, 9e10) / 4), rel=0.05)
