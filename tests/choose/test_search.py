import json
import os
import signal

import optuna
import psutil
import pytest
from conftest import until
from memory import Memory, drive

import sweep_tool
from sweep_tool.choose.registry import make_plan
from sweep_tool.choose.search.sampling import Trial, proposals, should_prune
from sweep_tool.spec.schema.sections import Search
from sweep_tool.store.records import State

SEARCH = "search: {space: {x: {linear: [0, 1]}}, trials: 10, parallel: 3}\nresources: {time: 1m}\n"
# Each trial is better than the one before.
PLACEHOLDERS = """
import os, time
with open(os.environ["TRIALS"], "a") as trials:
    trials.write("x")
    level = 3 - 0.1 * trials.tell()
for step in range(10, 201, 10):
    print("step", step, "val", "nan" if step % 40 else level + 10 / step, flush=True)
    time.sleep(0.1)
"""


def sample(sampler, count, space, score):
    search, trials = Search(space=space, trials=count, sampler=sampler), []
    for _ in range(count):
        values = next(proposals(search, "min", "study", trials))
        trials.append(Trial(values, State.DONE, score(values)))
    return [trial.values for trial in trials]


def test_tpe_learns_and_quasi_random_covers():
    space = {"lr": {"log": [1e-6, 1]}}
    rates = [values["lr"] for values in sample("tpe", 40, space, lambda values: abs(values["lr"] - 1e-3) ** 0.5)]
    assert sum(1e-4 < rate < 1e-2 for rate in rates[20:]) >= 12
    evenly = sample("qmc", 16, {"x": {"linear": [0, 1]}}, lambda _: 0)
    assert sorted(int(16 * values["x"]) for values in evenly) == list(range(16))


def test_every_distribution_gives_repeatable_values_of_its_kind():
    space = {
        "a": {"int": [1, 3]},
        "b": {"normal": [9, 1], "step": 2},
        "c": {"log_normal": [0, 1]},
        "d": {"choice": [[1], None]},
    }
    drawn = sample("tpe", 14, space, lambda values: values["a"])
    assert drawn == sample("tpe", 14, space, lambda values: values["a"])
    assert all(v["a"] in (1, 2, 3) and v["b"] % 2 == 0 and v["c"] > 0 and v["d"] in ([1], None) for v in drawn)
    assert len({values["c"] for values in drawn}) == 14


@pytest.mark.parametrize("kind", ["median", "halving", "hyperband"])
def test_each_pruner_stops_a_bad_trial_and_spares_a_good_one(kind):
    search = Search(space={}, trials=30, pruner=kind)

    def trial(level, steps, state):
        return Trial({}, state, level, {step: level + 1 / step for step in range(1, steps + 1)}, 81)

    earlier = [trial(1 + number / 100, 81, State.DONE) for number in range(24)]
    verdicts = [
        [
            should_prune(search, "min", "study", [*earlier[:count], trial(level, 40, State.RUNNING)], count, -1)
            for count in range(20, 25)
        ]
        for level in (9, 0)
    ]
    assert any(verdicts[0]) and not any(verdicts[1])


@pytest.mark.slow
@pytest.mark.usefixtures("anywhere")
def test_ten_trials_finish_through_a_killed_worker_a_divergence_and_two_launches(project):
    project.toy(SEARCH + "params: {hold_at: 1}\nderive: {nan: x > 0.7}")
    project.extra += ["executor.time=2m" if project.extra else "executor.slots=3"]
    launches = [project.background(), project.background()]
    trainer = project.await_starts(2)[0]["pid"]
    os.kill(psutil.Process(trainer).ppid(), signal.SIGKILL)  # another worker might hold no run
    project.release()
    assert [launch.wait(240) for launch in launches] == [0, 0]
    rows = project.rows()
    assert [row["trial"] for row in rows] == list(range(10))
    assert all(row["state"] == ("diverged" if row["x"] > 0.7 else "done") for row in rows)
    assert {event["config"]["x"] for event in project.events("start")} == {row["x"] for row in rows}
    assert max(row["attempts"] for row in rows) == 2


@pytest.mark.cluster
def test_a_search_goes_on_where_compute_nodes_cannot_submit(on_slurm, cluster):
    cluster.wrap("sbatch", '[ -z "$ON_NODE" ] || exit 1\nexec $REAL "$@"')
    on_slurm.toy(SEARCH + "executor: {kind: slurm, setup: export ON_NODE=1}")
    on_slurm.sweep("launch", "search.trials=5")
    until(lambda: on_slurm.states() == ["done"] * 5, 180)


def test_a_key_that_is_no_longer_searched_keeps_its_trials(project):
    project.toy("search: {space: {x: {linear: [0, 1]}, opt: {choice: [a, b]}}, trials: 2}")
    project.launch()
    before = project.rows()
    project.toy("params: {opt: a}\nsearch: {space: {x: {linear: [0, 1]}}, trials: 2}")
    assert project.rows() == before


def test_a_free_slot_is_refilled_while_a_trial_goes_on(project):
    project.toy(SEARCH)
    slow = project.json("plan")["runs"][0]["params"]["x"]
    assert not project.store.exists()
    project.write("toy.py", (project.root / "toy.py").read_text().replace('config.get("hold_at")', f"(x == {slow})"))
    project.background("search.parallel=2")
    until(lambda: len(project.events("end")) == 9)
    assert project.most_at_once() == 2


@pytest.mark.slow
def test_widening_the_space_keeps_the_history(project):
    project.toy(
        "search: {space: {bits: {choice: [4, 8]}, lr: {log: [0.1, 1]}}, trials: 10}\nderive: {x: abs(bits - 6) + lr}"
    )
    project.launch()
    before = [(row["run_id"], row["loss"]) for row in project.rows()]
    wider = ["search.space.bits.choice=[6,4,8]", "search.space.lr.log=[0.01,2]", "search.trials=24"]
    rows = sweep_tool.launch(project.file, wider)
    assert list(zip(rows.run_id, rows.loss, strict=True))[:10] == before
    assert (len(rows), rows.bits[rows.best].item()) == (24, 6)
    study = sweep_tool.study(project.file, wider)
    assert (len(study.trials), study.best_value) == (24, rows.loss.min())
    assert len(optuna.visualization.plot_slice(study).data) == 2


@pytest.mark.slow
def test_a_clearly_worse_trial_is_pruned_and_resumes_for_a_sweep_that_wants_it_whole(project):
    project.toy(
        "params: {steps: 27}\nderive: {x: 100 if bad else tag, hold_at: 5 if bad else None}\n"
        "search: {space: {tag: {linear: [0, 1]}, bad: {choice: [false]}}, trials: 3, parallel: 1, pruner: median}"
    )
    project.launch()
    project.extra = ["search.space.bad.choice=[true]", "search.trials=4"]
    project.launch()
    rows = project.rows()
    assert [row["state"] for row in rows] == ["done"] * 3 + ["pruned"]
    assert "Nothing to launch" in project.launch().stdout
    project.release()
    project.extra = ["bad=true", f"tag={rows[3]['tag']}"]
    project.launch()
    assert [(row["run_id"], row["loss_step"]) for row in project.rows()] == [(rows[3]["run_id"], 27)]
    assert project.events("start")[-1]["step"] == 5


SCRIPT = """
import json, os, sys, wandb
with wandb.init(config={"lr": -1}) as run:
    print(json.dumps([sys.argv[1:], dict(run.config)]))
    run.log({"score": run.config.lr})
"""


def test_a_wandb_grid_runs_as_it_is(project):
    project.write("train.py", SCRIPT)
    project.write(
        "sweep.yaml",
        """
        program: train.py
        project: mine
        method: grid
        metric: {name: score, goal: maximize}
        parameters:
          lr: {values: [1e-5, 0.1, 0.2]}
          net.depth: {value: 2}
          optimizer: {parameters: {betas: {value: [0.9, 0.95]}}}
        command: ["${env}", "${interpreter}", "${program}", "${args_no_hyphens}", --last]
        run_cap: 2
        """,
    )
    project.launch()
    assert [row.get("score") for row in project.rows()] == [1e-5, 0.1, None]
    words, config = eval(project.run("logs", project.status()[0]["id"]).stdout.splitlines()[0])
    assert words == ["lr=1e-05", "net.depth=2", "optimizer={'betas': [0.9, 0.95]}", "--last"]
    assert config == {"lr": 1e-5, "net.depth": 2, "optimizer": {"betas": [0.9, 0.95]}}


BAYES = """
program: train.py
method: bayes
metric: {name: score, goal: minimize}
parameters:
  lr: {distribution: log_uniform, min: -9, max: -4}
  layers: {min: 1, max: 4}
  batch: {distribution: q_log_uniform_values, min: 32, max: 256, q: 8}
early_terminate: {type: hyperband, min_iter: 3}
"""


@pytest.mark.slow
def test_a_wandb_search_runs_as_it_is(project):
    project.write("train.py", SCRIPT)
    project.write("sweep.yaml", BAYES)
    project.extra = ["run_cap=3"]
    project.launch()
    rows = project.rows()
    assert len(rows) == 3
    assert all(
        1e-4 < r["lr"] == r["score"] < 0.02 and r["batch"] % 8 == 0 and r["layers"] in (1, 2, 3, 4) for r in rows
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("method", "controller: {type: local}\nmethod", "sweep.yaml:2: controller: is not supported"),
        ("minimize", "minimize, target: 1", "metric.target: is not supported"),
        ("min: 1, max: 4", "values: [1, 2], probabilities: [0.9, 0.1]", "probabilities: is not supported"),
        ("q_log_uniform_values", "beta", "the distribution beta is not supported"),
        ("bayes", "grid", "a grid needs values"),
        ("bayes", "random", "add run_cap"),
    ],
)
def test_what_we_do_not_support_is_refused_by_name(project, old, new, message):
    with pytest.raises(sweep_tool.SweepError, match=message):
        sweep_tool.plan(project.write("sweep.yaml", BAYES.replace(old, new)))


def test_a_wandb_files_values_pick_nothing_from_conf(project):
    project.write("conf/net/small.yaml", "width: 64")
    project.write(
        "sweep.yaml",
        """
        program: train.py
        method: grid
        parameters:
          model: {values: [30M, 125M]}
          data: {value: c4}
          net: {values: [small]}
          net.width: {value: 32}
        """,
    )
    assert [sorted(run["command"][2:]) for run in project.json("plan", "executor=local")["runs"]] == [
        ["--data=c4", f"--model={model}", "--net.width=32", "--net=small"] for model in ("30M", "125M")
    ]


def test_a_wandb_files_names_reach_the_script_as_written(project):
    names = ["trainer.version", "data/path", "root", "batch-size"]
    parameters = {name: {"values": [2]} for name in names} | {"paths": {"parameters": {"a": {"value": 1}}}}
    project.write("sweep.yaml", str({"program": "train.py", "method": "grid", "parameters": parameters}))
    (run,) = project.json("plan")["runs"]
    assert run["command"][2:] == [*(f"--{name}=2" for name in names), "--paths={'a': 1}"]
    assert run["params"] == {"trainer_version": 2, "data_path": 2, "root_": 2, "batch-size": 2, "paths_a": 1}


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
@pytest.mark.parametrize("trials", [12, 20])
def test_no_combination_is_tried_twice(project, sampler, trials):
    space = "{a: {choice: [1, 2, 3]}, b: {int: [1, 4]}}"
    text = (
        f"trainer: {{command: [train]}}\nmetric: loss\nsearch: {{space: {space}, trials: {trials}, sampler: {sampler}}}"
    )
    plan, history = make_plan(project.write("sweep.yaml", text)), Memory(lambda args: args["a"] + args["b"])
    _, last = drive(plan, history)
    assert len(last.members) == len(history.losses) == 12 and not last.undecided
    assert last.notes == history.decide(plan).notes
    assert ["every combination" in note for note in last.notes] == [True] * (trials > 12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["median", "halving"])
def test_a_placeholder_between_evaluations_prunes_nothing(project, kind):
    project.write("train.py", PLACEHOLDERS)
    trainer = {"command": ["${python}", "-S", "train.py"], "env": {"TRIALS": "${root}/trials"}, "steps": 200}
    trainer["metrics"] = {"patterns": [r"step (?P<step>\d+) val (?P<val_loss>\S+)"]}
    search = {"space": {"x": {"linear": [0, 1]}}, "trials": 3, "parallel": 1, "pruner": kind}
    project.write("sweep.yaml", json.dumps({"trainer": trainer, "search": search, "metric": "val_loss"}))
    project.launch()
    assert project.states() == ["done"] * 3


@pytest.mark.parametrize("kind", ["median", "halving"])
@pytest.mark.parametrize(("level", "is_pruned"), [(1.9, False), (2.3, True)])
def test_pruners_compare_at_the_same_share_of_the_tokens_and_overlook_a_spike(kind, level, is_pruned):
    def trial(level, length, until, state):
        curve = {step: level + (step / length) ** -0.5 for step in range(10, until + 1, 10)}
        return Trial({}, state, level + 1, curve, length)

    own = trial(level, 1600, 700, State.RUNNING)
    own.curve.update(dict.fromkeys(range(530, 600, 10), 9.0))
    trials = [trial(2, 200, 200, State.DONE), trial(2.1, 400, 400, State.DONE), own]
    assert should_prune(Search(space={}, trials=9, pruner=kind), "min", "study", trials, 2, -1) == is_pruned
