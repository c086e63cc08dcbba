"""One answer rests on one version of the code, the settings and the data, and harmless edits ask nothing."""

import json
import shutil

import pytest
from terminal import in_terminal

import sweep_tool
from sweep_tool import SweepError

TRAINER = """
import sys
from lib import FLOOR
size, tokens = map(float, sys.argv[1:3])
gain = len(open(sys.argv[3] + "/part-1.bin").read()) + len(open("vocabulary.txt").read())
print("loss", FLOOR + 400 / size**0.34 + 410 / tokens**0.28 - 0.01 * gain)
"""
SWEEP = """
trainer:
  command: ["${python}", FLAGS, train.py, "${big}", "${toks}", "${paths.corpus}"]
  args: {}
  metrics: {patterns: ['loss (?P<loss>\\S+)']}
paths: {corpus: text}
grid: {big: [30M, 120M], toks: [1B, 4B]}
roles: {big: size, toks: tokens}
metric: loss
"""


def study(project, flags="-B"):
    files = {
        "train.py": TRAINER,
        "lib.py": "FLOOR = 1.7",
        "plots.py": "",
        "vocabulary.txt": "a",
        "text/part-1.bin": "a",
    }
    for name, text in files.items():
        project.write(name, text)
    project.write("sweep.yaml", SWEEP.replace("FLAGS", flags))
    project.launch()


def losses(project, *words):
    return [row["loss"] for row in project.rows(*words)]


@pytest.mark.parametrize("flags", ["-B", "-S"], ids=["with the hook", "without it"])
def test_what_is_asked_about_and_what_is_not(project, tmp_path, flags):
    study(project, flags)
    project.write("lib.py", '"""The floor."""\n\nFLOOR  =  (1.7)  # in nats')
    for name in ("plots.py", "deploy.sh", "README.md", "text/README.md", "text/cache-1.arrow", "other/data.bin"):
        project.write(name, "edited = 1")
    assert "Nothing to launch" in project.launch().stdout
    moved = shutil.copytree(project.root / "text", tmp_path / "moved", copy_function=shutil.copy)
    project.launch(f"paths.corpus={moved}", "big=30M,60M,120M")
    assert [row["caveat"] for row in project.rows("big=30M,60M,120M")] == [""] * 6

    (moved / "part-1.bin").write_text("b")
    assert "${paths.corpus}" in project.launch(f"paths.corpus={moved}", status=2).stderr
    edits = {"lib.py": "FLOOR = 1.45", "text/part-2.bin": "b"} | ({"vocabulary.txt": "b"} if flags == "-B" else {})
    for name, text in edits.items():
        project.write(name, text)
        said = project.launch("--yes", status=2).stderr
        assert said.startswith(f"error: {name.replace('text/part-2.bin', '${paths.corpus}')} changed since 4 finished")
        assert project.look("fit")["n_runs"] == 4  # an old study that is all of one version
        project.sweep("accept")
        assert "Nothing to launch" in project.launch().stdout


def test_mixed_versions_give_no_answer_until_they_are_accepted(project):
    study(project)
    project.write("lib.py", "FLOOR = 1.45")
    project.launch("big=240M")  # which reuses nothing
    project.extra = ["big=30M,120M,240M"]
    for words in (["fit"], ["results", "--best", ""]):
        assert "another version of lib.py" in project.sweep(*words, status=2).stderr
    project.sweep("results", "-o", "runs.csv")
    assert "2 versions of the code" in project.run("fit", "runs.csv", "--n", "big", status=2).stderr
    project.write("larger.yaml", project.file.read_text().replace("30M, 120M", "240M"))
    with pytest.raises(SweepError, match=r"lib\.py changed between these sweeps"):
        sweep_tool.fit(["sweep.yaml", "larger.yaml"])
    assert project.look("fit", "--where", "big < 2e8")["n_runs"] == 4

    assert len(project.look("accept")["accepted"]) == 4
    assert project.look("fit")["n_runs"] == 6 and len({row["code_version"] for row in project.rows()}) == 1


def test_retraining_keeps_the_ids_and_the_old_results_and_spares_what_was_accepted(project):
    study(project)
    before = project.rows()
    project.write("lib.py", "FLOOR = 1.45")
    project.sweep("accept", "--where", "toks < 2e9")
    project.launch("--retrain")
    after = project.rows()
    assert [row["run_id"] for row in after] == [row["run_id"] for row in before]
    assert [round(old["loss"] - new["loss"], 6) for old, new in zip(before, after, strict=True)] == [0, 0.25, 0, 0.25]
    assert not any(row["caveat"] for row in after) and "Nothing to launch" in project.launch("--retrain").stdout
    kept = project.rows("--all")[4:]
    assert sorted((row["big"], row["loss"], row["held"]) for row in kept) == [
        (row["big"], row["loss"], True) for row in before[1::2]
    ]
    shown = json.loads(project.run("show", kept[0]["run_id"], "--json").stdout)
    assert shown["params"]["toks"] == 4e9 and shown["metrics"]["loss"] == kept[0]["loss"]


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "change"), [("accept", 0), ("retrain", -0.25)])
def test_a_terminal_is_asked(project, answer, change):
    study(project)
    before = losses(project)
    project.write("lib.py", "FLOOR = 1.45")
    assert "lib.py changed since 4 finished" in in_terminal(project, "launch", "sweep.yaml", typed=f"{answer}\n")
    assert losses(project) == pytest.approx([loss + change for loss in before])
    assert "Nothing to launch" in project.launch().stdout


@pytest.mark.slow
def test_a_retrained_target_predicts_and_confirms_anew_within_its_budget(project):
    study(project)
    larger = project.file.read_text().replace("120M]", "60M, 120M]").replace("4B]", "2B, 4B]")
    project.write("sweep.yaml", larger + "target: {at: {big: 1B, toks: 20B}, confirm: true}\nbudget: {runs: 6}")
    project.launch()
    (before,) = project.look("status")["targets"]
    project.write("lib.py", "FLOOR = 1.45")
    project.launch("--retrain")
    (after,) = project.look("status")["targets"]
    assert after["observed"] == pytest.approx(before["observed"] - 0.25)
    assert after["predicted"] < before["predicted"] - 0.1 and not any(row["held"] for row in project.rows())


def test_an_early_result_wins_no_walk_until_it_is_accepted(project):
    script = 'BEGIN {print "step", (R > 0.006 ? 300 : 1000), "loss", (R > 0.006 ? 2 : 3 - R)}'
    trainer = {"command": ["awk", "-v", "R=${eta}", script], "args": {}, "steps": 1000}
    trainer["metrics"] = {"patterns": [r"step (?P<step>\d+) loss (?P<loss>\S+)"]}
    tuned = {"params": {"eta": 0.004}, "tune": {"eta": {"values": [0.002, 0.004, 0.008]}}, "metric": "loss"}
    project.write("sweep.yaml", json.dumps({"trainer": trainer, **tuned}))
    project.launch()
    assert [(row["best"], row["held"]) for row in project.rows()] == [(False, False), (False, False), (False, True)]
    assert [row["eta"] for row in project.rows("--best", "")] == [0.004]
    project.sweep("accept")
    assert [row["best"] for row in project.rows()] == [False, False, True]
