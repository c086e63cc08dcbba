"""Sweeps over another sweep's runs, through the real command."""

import json
import os
import random
import shutil
import signal
from collections import Counter
from contextlib import suppress

import pytest
from conftest import until

import sweep_tool

# Each stage adds its own value to what its parent saved, so a result shows which folders it came through.
STAGE = """
import json, math, os, sys, time
run, folder = json.load(open(os.environ["SWEEP_CONFIG"])), os.environ["SWEEP_RUN_DIR"]
def log(kind):
    open(os.environ["EVENTS"], "a").write(f"{kind} {folder.split('/')[-2]} {os.getpid()}\\n")
log("start")
while run.get("value") == run.get("waits", 0) and not os.path.exists(os.environ["EVENTS"] + ".go"):
    time.sleep(0.02)
time.sleep(run.get("delay", 0))
if run.get("value") == 13 and not os.path.exists(os.environ["EVENTS"] + ".fixed"):
    sys.exit("unlucky")
total = run["value"] + (float(open(run["source"] + "/model.pt").read()) if "source" in run else 0)
total += math.log2(run["rate"] / run.get("best", 4)) ** 2 if "rate" in run else 0
open(folder + "/model.pt", "w").write(str(total))
open(os.environ["SWEEP_METRICS"], "w").write(json.dumps({"step": 1, "loss": math.nan if total == 66 else total}))
"""
TRAINER = (
    'trainer: {command: ["${python}", -S, stage.py], flags: none, env: {EVENTS: "${root}/events"}%s}\nmetric: loss\n'
)
EVERYTHING = TRAINER % ""
PARENT = EVERYTHING + "params: {n_params: 10, tokens: 100}\ngrid: {value: [1, 2]}\nresources: {time: 2m}\n"
CHILD = EVERYTHING + 'params: {source: "${parent.dir}"}\nresources: {time: 3m}\n'
TUNED = "tune: {rate: {start: 1, factor: 2}}\n"


def chain(project, parent=PARENT, child="grid: {value: [10, 20]}", section="first.yaml"):
    project.write("stage.py", STAGE)
    project.write("first.yaml", parent)
    return project.write("sweep.yaml", f"from: {section}\n{CHILD}{child}")


def starts(project):
    log = project.root / "events"
    return [line.split()[1:] for line in log.read_text().splitlines()] if log.exists() else []


def losses(project):
    return sorted(row["loss"] for row in project.rows())


def test_one_launch_runs_a_chain_of_three_and_a_wider_parent_adds_only_its_children(anywhere):
    project = anywhere
    chain(project, child="grid: {value: [100]}", section="second.yaml")
    project.write("second.yaml", f"from: first.yaml\n{CHILD}grid: {{value: [10, 20]}}")
    project.sweep("launch", "--detach")
    until(lambda: set(project.states()) == {"done"}, 120)
    assert losses(project) == [111, 112, 121, 122] and len(starts(project)) == 10
    project.write("first.yaml", PARENT.replace("[1, 2]", "[1, 2, 3]"))
    project.launch()
    assert losses(project) == [111, 112, 113, 121, 122, 123] and len(starts(project)) == 15
    assert list(sweep_tool.results("first.yaml").loss) == [1, 2, 3]


def test_a_row_has_its_parents_columns_but_neither_its_args_nor_its_cost(project):
    chain(project)
    assert project.look("plan")["flops"] == 2 * 6 * 10 * 100
    project.launch()
    row, parent = project.rows()[0], sweep_tool.results("first.yaml").iloc[0]
    assert (row["n_params"], row["tokens"], row["value"], row["parent.value"]) == (10, 100, 10, 1)
    assert (row["parent.run_id"], row["parent.loss"]) == (parent.run_id, 1)
    config = json.loads((project.store / row["run_id"] / "attempt-1/config.json").read_text())
    assert config == {"source": str(project.store / parent.run_id / "work"), "value": 10}
    assert len(project.rows("--where", "loss - parent.loss == 10")) == 2
    assert project.look("plan", "+tokens=7")["flops"] == 4 * 6 * 10 * 7


def test_ids_follow_the_parent_and_not_the_store(project, monkeypatch, tmp_path):
    chain(project)
    ids = list(sweep_tool.plan(project.file).run_id)
    monkeypatch.setenv("SWEEP_STORE", str(tmp_path / "elsewhere"))
    assert list(sweep_tool.plan(project.file).run_id) == ids
    assert set(sweep_tool.plan(project.file, ["from.overrides='trainer.version=2'"]).run_id).isdisjoint(ids)


def test_references_reach_the_parents_values_files_and_paths(project):
    args = ', args: {width: "${model.width}", name: "x${model}", was: "${parent.value}", at: "${paths.data}"}'
    project.write("first.yaml", PARENT.replace("{n_params: 10", "{model: 7k") + "paths: {data: /data}\nexecutor: slurm")
    project.write("stage.py", "")
    project.write("sweep.yaml", "from: first.yaml\nwhere: model == '7k'\n" + (TRAINER % args).replace("none", "json"))
    first = sweep_tool.plan(project.file).iloc[0]
    assert json.loads(first.command[-1]) == {"width": 24, "name": "x7k", "was": 1, "at": "/data"}
    assert "#SBATCH" in project.sweep("plan", "--script").stdout


def test_parent_is_an_ordinary_name_without_from(project):
    project.toy("params: {parent: {dir: here}, x: '${parent.dir}'}")
    assert sweep_tool.plan(project.file).x.item() == "here"


def test_a_tuned_child_of_a_tuned_parent(project):
    chain(project, PARENT + TUNED, "grid: {best: [8], value: [10]}\n" + TUNED)
    assert sweep_tool.plan(project.file).empty  # which runs are the parents is not known yet
    project.launch()
    best = [row for row in project.rows() if row["best"]]
    assert [(row["parent.rate"], row["rate"], row["loss"]) for row in best] == [(4, 8, 11), (4, 8, 12)]
    assert "Nothing to launch" in project.run("launch", "first.yaml").stdout


def test_a_searched_grandparent_under_a_plain_parent(project):
    search = "search: {space: {rate: {choice: [1, 4]}}, trials: 2}\n"
    chain(project, PARENT + search, "grid: {value: [100]}\nwhere: rate == 4", section="second.yaml")
    project.write("second.yaml", f"from: first.yaml\n{CHILD}grid: {{value: [10]}}")
    project.launch()
    assert losses(project) == [111, 112]
    assert "Nothing to launch" in project.run("launch", "first.yaml").stdout


@pytest.mark.parametrize(("where", "trained"), [("value == 2", 1), ("loss > 1", 2)])
def test_where_spares_the_parents_that_it_can(project, where, trained):
    chain(project, section=f"{{sweep: first.yaml, where: {where}}}")
    project.launch()
    assert losses(project) == [12, 22] and len(starts(project)) == trained + 2


def test_launch_where_trains_only_the_parents_that_it_needs(project):
    chain(project)
    project.launch("--where", "parent.value == 2 and value == 10")
    assert project.states() == ["new", "new", "done", "new"] and len(starts(project)) == 2


def test_a_child_starts_while_another_parent_still_runs(anywhere):
    project = anywhere
    chain(project, PARENT.replace("{n_params", "{waits: 1, n_params"))
    project.sweep("launch", "--detach")
    until(lambda: project.states() == ["new", "new", "done", "done"], 120)
    assert project.status()[0]["reason"].startswith("waits for its parent")
    (project.root / "events.go").touch()
    until(lambda: set(project.states()) == {"done"}, 120)


def test_children_follow_a_parent_that_its_own_launch_is_training(anywhere):
    project = anywhere
    chain(project, PARENT.replace("[1, 2]", "[1]").replace("{n_params", "{waits: 1, n_params"))
    project.run("launch", "first.yaml", "--detach", *project.extra)
    until(lambda: starts(project))
    project.sweep("launch", "--detach")
    assert not any(project.store.glob("sweeps/sweep/*/jobs/*/*.pkl"))  # on Slurm, only the parent's job can go on
    (project.root / "events.go").touch()
    until(lambda: set(project.states()) == {"done"}, 120)
    assert len(starts(project)) == 3


def test_a_failed_or_diverged_parent_blocks_its_own_descendants(project):
    chain(project, PARENT.replace("[1, 2]", "[1, 13, 66]"), "grid: {value: [100]}", section="second.yaml")
    project.write("second.yaml", f"from: first.yaml\n{CHILD}grid: {{value: [10]}}")
    assert "unlucky" in project.launch(status=1).stdout
    _, failed, diverged = (row["reason"] for row in project.rows())
    assert "cannot start, because its parent" in failed and failed.endswith("failed") and diverged.endswith("diverged")
    assert "Nothing to launch" in project.launch(status=1).stdout
    (project.root / "events.fixed").touch()
    project.launch("--retry")
    assert project.states() == ["done", "done", "new"]


def test_each_sweep_keeps_its_own_budget(project):
    chain(
        project,
        PARENT.replace("[1, 2]", "[1, 2, 3]") + "budget: {runs: 2}",
        "grid: {value: [10, 20]}\nbudget: {runs: 3}",
    )
    project.launch()
    assert project.states().count("done") == 3 and len(starts(project)) == 5
    assert "budget is reached" in project.run("launch", "first.yaml").stderr and len(starts(project)) == 5


@pytest.mark.slow
def test_clean_keeps_what_a_child_needs_and_plan_says_what_is_gone(project):
    chain(project)
    project.run("launch", "first.yaml")
    project.launch("--where", "parent.value == 1")
    (freed,) = json.loads(project.run("clean", "first.yaml", "--yes", "--json").stdout)["folders"]
    project.launch()
    assert losses(project) == [11, 12, 21, 22] and project.look("plan")["warnings"] == []

    (warning,) = project.look("plan", "value=30")["warnings"]
    parent = os.path.dirname(freed["path"])
    assert "is gone" in warning and parent in warning
    project.launch("value=30", status=1)
    assert project.states("value=30") == ["new", "done"] and "is gone" in project.status("value=30")[0]["reason"]
    shutil.rmtree(parent)
    project.launch("value=30")


def test_cancel_stops_the_parents_that_were_started_for_it(project):
    chain(project, PARENT.replace("[1, 2]", "[1]").replace("{n_params", "{waits: 1, n_params"))
    project.sweep("launch", "--detach")
    until(lambda: starts(project))
    (parent,) = project.json("cancel")["parents"]
    assert parent["state"] == "cancelled" and project.status()[0]["reason"].endswith("was cancelled")


def test_a_parents_caveat_reaches_its_children(project):
    project.write("settings.yaml", "a: 1")
    chain(project, PARENT.replace("{n_params", "{config: settings.yaml, n_params"))
    project.launch()
    project.write("settings.yaml", "a: 2")
    assert {row["caveat"] for row in project.rows()} == {"in its parent, settings.yaml has changed since it trained"}
    project.run("accept", "first.yaml")
    assert {row["caveat"] for row in project.rows()} == {""}


ARGS = TRAINER % ', args: {source: "${source}"}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from: frist.yaml\n" + CHILD, r"sweep.yaml:1: from.*there is no file .*frist.yaml; did you mean 'first.yaml'"),
        ("from: sweep.yaml\n" + CHILD, "a cycle: sweep.yaml -> sweep.yaml"),
        ("from: back.yaml\n" + CHILD, "back.yaml:1: from.*a cycle: sweep.yaml -> back.yaml -> sweep.yaml"),
        ("from: /first.yaml\n" + CHILD, "must be relative"),
        ("from: {sweep: first.yaml, where: valeu == 1}\n" + CHILD, "did you mean 'value'"),
        ("from: {sweep: first.yaml, where: value == 9}\n" + CHILD, "none of the 2 points"),
        ("from: first.yaml\nname: first\n" + CHILD, "two sweeps of this chain are called first"),
        ("from: first.yaml\n" + CHILD + "grid: {parent: [1, 2]}", "is reserved"),
        ("from: first.yaml\n" + CHILD + "target: {at: {flops: 1}, within: 1%}", "cannot be combined with from"),
        ("from: first.yaml\n" + EVERYTHING, r"every parent gives the same runs; pass \${parent.dir}"),
        ("from: first.yaml\n" + ARGS + 'params: {source: "${parent.dir}", tokens: 5}', "would only relabel"),
        ("from: second.yaml\n" + ARGS, "'source' has no value"),  # the grandparent's folder is not inherited
    ],
    ids=lambda value: "" if "\n" in value else value[:20],
)
def test_a_chain_that_cannot_work_is_one_error(project, text, message):
    chain(project)
    project.write("back.yaml", "from: sweep.yaml\n" + CHILD)
    project.write("second.yaml", f"from: first.yaml\n{CHILD}")
    with pytest.raises(sweep_tool.SweepError, match=message) as raised:
        sweep_tool.plan(project.write("sweep.yaml", text))
    assert len(raised.value.problems) == 1


@pytest.mark.slow
def test_a_chain_goes_through_random_kills(anywhere):
    project, generator = anywhere, random.Random(0)
    slowly = "params: {delay: 0.3, "
    chain(project, PARENT.replace("params: {", slowly) + TUNED, "grid: {value: [100, 200]}", section="second.yaml")
    project.write("second.yaml", f"from: first.yaml\n{CHILD.replace('params: {', slowly)}grid: {{value: [10, 20]}}")
    project.extra = [*project.extra, "executor.lease=10s", "executor.stop_after_failures=0"]
    for blow in ["worker", "trainer", "worker", "trainer", "worker"]:
        launch, goal = project.background("--retry"), len(starts(project)) + generator.randint(2, 4)
        until(lambda goal=goal: len(starts(project)) >= goal, 180)
        with suppress(ProcessLookupError, IndexError):
            os.kill(
                generator.choice(project.worker_pids()) if blow == "worker" else int(starts(project)[-1][1]),
                signal.SIGKILL,
            )
        launch.kill()
    until(lambda: project.background("--retry").wait() == 0 and project.states() == ["done"] * 8, 300)
    assert losses(project) == [111, 112, 121, 122, 211, 212, 221, 222]
    endings = [json.loads(path.read_text())["state"] for path in project.store.glob("*/attempt-*/end.json")]
    assert Counter(endings)["done"] == len({run for run, _ in starts(project)}) == 2 * 5 + 4 + 8


def test_a_child_keeps_the_loss_of_the_parent_that_it_read(project):
    chain(project, parent=EVERYTHING + "params: {value: 1}", child="grid: {value: [10]}")
    project.launch()
    (before,) = project.rows()
    project.await_workers()
    shutil.rmtree(project.store / before["parent.run_id"])
    project.write("stage.py", STAGE.replace('run["value"] +', '2 * run["value"] +'))
    project.sweep("accept")
    project.launch("value=10,20")
    found = [(row["parent.loss"], row["caveat"]) for row in project.rows("value=10,20")]
    assert found == [(1, "its parent has been trained again since"), (2, "")]
    project.launch("value=10,20", "--retrain")
    assert [(row["parent.loss"], row["caveat"]) for row in project.rows("value=10,20")] == [(2, "")] * 2


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["", EVERYTHING], ids=["inherited", "repeated"])
def test_a_child_trains_the_best_settings_again_with_new_seeds(project, trainer):
    chain(project, parent=EVERYTHING + "grid: {value: [1, 2], seed: [0, 1]}\nparams: {flops: 5}\n" + TUNED)
    project.write("sweep.yaml", f"from: first.yaml\n{trainer}grid: {{seed: [0, 7]}}")
    project.launch()
    found = [(row["value"], row["seed"], row["rate"], row["loss"]) for row in project.rows()]
    assert found == [(1, 0, 4, 1), (1, 7, 4, 1), (2, 0, 4, 2), (2, 7, 4, 2)]
    runs = [run for run, _ in starts(project)]
    assert len(runs) == len(set(runs)) == len(project.look("status")["parents"]) + 2
