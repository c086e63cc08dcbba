import csv
import importlib.metadata
import json
import os
import platform
import re

import jsonschema
import pandas as pd
import pytest
from conftest import REPOSITORY, until
from terminal import in_terminal

import sweep_tool
from sweep_tool.cli.main import sweep
from sweep_tool.spec.yaml_file import load_yaml


@pytest.mark.slow
def test_a_terminal_gets_progress_loss_and_time_left_and_a_pipe_plain_lines(project):
    project.toy("grid: {x: [1, 2]}\nparams: {steps: 20, delay: 0.1}")
    shown = in_terminal(project, "launch", "sweep.yaml")
    assert re.search(r"\d+%  loss \d\.\d+ +\d+s left +x=1", shown)
    assert re.search(r"about \d+s left", shown)
    piped = project.launch("x=3,4").stdout
    assert re.search(r"\[2/2\] \w{8} done x=\d loss=\d.05\n", piped)
    assert "\x1b" not in piped


def test_a_costly_launch_asks_first(project):
    project.toy("params: {n_params: 7B, tokens: 1T}")
    assert "Launch 1 run, 4.2e+22 FLOPs?" in in_terminal(project, "launch", "sweep.yaml", typed="n\n")
    assert not project.store.exists()
    assert "1 done" in in_terminal(project, "launch", "sweep.yaml", "--yes")


def test_narrow_terminals_and_no_color(project):
    project.toy('grid: {a_long_name: [1, 2], another_long_name: [1], text: ["\\e[31m and more than fits on any line"]}')
    project.launch()
    assert "\x1b[32m" in in_terminal(project, "results", "sweep.yaml")
    shown = in_terminal(project, "results", "sweep.yaml", columns=40, env={"NO_COLOR": "1"})
    assert "\x1b" not in shown
    assert all(len(line) <= 40 for line in shown.splitlines()[:3])
    assert "loss" in shown.splitlines()[0]
    assert "not shown: another_long_name, text" in shown


def test_status_lists_sweeps_and_watches_one_and_show_tells_a_runs_story(project):
    project.write("sweeps/later.yaml", "trainer: torch_llama")
    project.toy("params: {steps: 20, delay: 0.1, x: 7}")
    project.sweep("launch", "--detach")
    assert "sweep: 1 done" in project.sweep("status", "--watch").stdout
    listed = json.loads(project.run("status", "--json").stdout)["sweeps"]
    assert [(each["file"], each["states"]) for each in listed] == [
        ("sweep.yaml", {"done": 1}),
        ("sweeps/later.yaml", {}),
    ]
    id = project.status()[0]["id"]
    shown = project.run("show", id[:3]).stdout
    assert all(
        part in shown
        for part in ("x      7", "toy.py --steps=20", f"runs/{id}/attempt-1/command.sh", os.uname().nodename)
    )
    assert "no run in" in project.run("show", "0000", status=2).stderr


def test_results_sort_pick_best_and_average(project):
    project.toy("grid: {size: [1, 2], lr: [1, 2], seed: [0, 1]}\nderive: {x: size + (seed * 4 if lr == 1 else 1)}")
    project.launch()
    assert project.rows("--best", "size", "--columns", "size,lr,loss", "--sort=-size") == [
        {"size": 2, "lr": 1, "loss": 3},
        {"size": 1, "lr": 1, "loss": 2},
    ]
    (best,) = project.rows("--mean", "--best")
    assert (best["size"], best["lr"], best["loss"], best["loss_std"], best["seeds"]) == (1, 2, 3, 0, 2)
    assert project.sweep("results", "--mean").stdout.split("\n")[0].split() == [
        "size",
        "lr",
        "loss",
        "loss_std",
        "seeds",
    ]
    assert "did you mean 'loss'" in project.sweep("results", "--sort", "los", status=2).stderr


def test_exports_keep_text_as_text_and_numbers_exact(project):
    texts = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", 'é,"\n']
    project.toy(f"grid: {json.dumps({'text': texts})}\nparams: {{x: -0.1234567890123456, steps: 3, sizes: [1, 2]}}")
    exact = sweep_tool.launch(project.file)
    for kind in ("csv", "json", "parquet"):
        project.sweep("results", "-o", f"out.{kind}")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [f"'{text}" for text in texts[:-1]] + texts[-1:]
    assert (rows[0]["x"], float(rows[0]["loss"])) == ("-0.1234567890123456", exact.loss[0])
    with open("out.json") as file:
        for frame in (pd.DataFrame(json.load(file)), pd.read_parquet("out.parquet")):
            assert (list(frame.text), list(frame.loss)) == (texts, list(exact.loss))


def test_clean_asks_and_spares_records_trunks_in_use_and_files_that_trainers_wrote(project):
    project.toy(
        """
        params:
          save_each: true
          trainer.branch: {step: steps - 2, trunk: {steps: "${run.step}"}, args: {parent: "${run.parent}"}}
        grid: {steps: [10, 20]}
        branch: steps
        """
    )
    project.launch("--limit", "3")
    until(lambda: not project.worker_pids())
    assert project.states() == ["done", "done", "done", "new"]
    folders = [project.store / run["id"] / "work" for run in project.status()]
    (snapshot,) = project.store.glob("snapshots/*")
    os.utime(snapshot / ".used", (0, 0))
    output = snapshot / project.root.parent.name / project.root.name / "output.txt"
    output.write_text("the only copy")
    before = project.rows()
    assert "Nothing was removed" in project.sweep("clean").stdout
    in_terminal(project, "clean", "sweep.yaml", typed="y\n")
    assert [folder.exists() for folder in folders[:3]] + [snapshot.exists()] == [True, False, True, True]
    output.unlink()
    project.sweep("clean", "--trunks", "--yes")
    assert [folder.exists() for folder in folders[:3]] + [snapshot.exists()] == [False, False, True, False]
    assert (project.root / "toy.py").exists()
    assert project.rows() == before
    project.launch()
    assert project.events("start")[-1]["step"] == 18


def test_the_schema_accepts_the_packaged_sweeps_and_catches_a_misspelling(project):
    project.run("init")
    validator = jsonschema.Draft202012Validator(json.loads((project.root / "sweeps/sweep.schema.json").read_text()))
    paths = list(project.root.glob("sweeps/*.yaml"))
    assert len(paths) == len(list(REPOSITORY.glob("sweeps/*.yaml")))
    for path in paths:
        validator.validate(load_yaml(path).data)
    assert validator.is_valid(
        {"trainer": {"command": ["a", 1], "flags": "none"}, "executor": {"kind": "slurm", "qos": "x"}}
    )
    for wrong in ({"grids": {}}, {"resources": {"gpu": 1}}, {"trainer": {"stop": {"grase": "1s"}}}):
        assert not validator.is_valid(wrong)


@pytest.mark.parametrize("name", sweep.commands)
def test_help_has_an_example(name):
    assert f"Example:\n  sweep {name}" in re.sub(r"\n {4}", "\n", sweep.commands[name].help)


def test_version_and_completion(project):
    assert project.run("--version").stdout == f"sweep {sweep_tool.__version__}\n"
    env = {"_SWEEP_COMPLETE": "bash_complete", "COMP_WORDS": "sweep launch --ret", "COMP_CWORD": "2"}
    assert project.run(env=env).stdout.split() == ["plain,--retry", "plain,--retrain"]


def test_a_failure_is_quoted_without_its_colours(project):
    project.write("train.py", r"print('\x1b[1mloading\x1b[0m'); raise SystemExit('\x1b[31mValueError\x1b[0m: broken')")
    project.write("sweep.yaml", "trainer: {command: [sh, -c, python train.py 2>&1]}")
    shown = project.launch(status=1).stdout
    assert "exit code 1: ValueError: broken\n  | loading\n" in shown


def test_clean_names_and_removes_only_checkpoints_and_spares_another_sweeps(project):
    kept = ["results.json", "train.log", "predictions.pt", "table.dat", "checkpoint-9/trainer_state.json"]
    gone = ["checkpoint-9/rng.bin", "last.pt", "model.safetensors"]
    script = 'cd "$SWEEP_RUN_DIR"; mkdir checkpoint-9; echo some | tee ' + " ".join(kept + gone)
    project.write("sweep.yaml", f"trainer: {{command: [sh, -c, '{script}']}}\ngrid: {{x: [1, 2]}}")
    project.launch()
    project.launch("name=other", "x=2,3")
    own, shared = (project.store / run["id"] / "work" for run in project.status())

    def files(folder):
        return {str(path.relative_to(folder)) for path in folder.rglob("*.*")}

    done = project.sweep("clean", "--yes")
    assert ", ".join(gone) in done.stdout and "another sweep has" in done.stderr
    assert (files(own), files(shared)) == (set(kept), {*kept, *gone})
    project.sweep("clean", "--yes", "--shared")
    assert files(shared) == set(kept)


@pytest.mark.parametrize("words", [["plan", "absent.yaml"], ["fit", "sweep.yaml", "--bad"], ["show", "f"], ["unpack"]])
def test_bad_input_answers_json_with_one_object(project, words):
    done = project.run(*words, "--json", status=2)
    (error,) = json.loads(done.stdout).values()
    assert json.loads(done.stdout) == {"error": error} and error and error in done.stderr
    assert not project.run(*words, status=2).stdout


def test_show_has_each_attempts_package_versions(project):
    project.write("train.py", "import os, sys; sys.exit(not os.path.exists('fixed'))")
    project.write("sweep.yaml", "trainer: {command: [python, train.py], env: {PYTHONPATH: '${root}/../site'}}")
    installed = project.write("../site/my_kernels-1.0.dist-info/METADATA", "").parent
    project.launch(status=1)
    installed.rename(installed.with_name("my_kernels-1.1.dist-info"))
    project.write("fixed", "")
    project.launch("--retry")
    id = project.rows()[0]["run_id"]
    first, second = (each["packages"] for each in json.loads(project.run("show", id, "--json").stdout)["attempts"])
    assert (first["my_kernels"], second["my_kernels"]) == ("1.0", "1.1")
    assert (second["python"], second["pandas"]) == (platform.python_version(), importlib.metadata.version("pandas"))
    assert re.search(r"my_kernels +1.0, then 1.1", project.run("show", id).stdout)
