"""A row says what was really run, or has a caveat. A row that is what it claims has none."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import Project

PRINTS_LOSS = r"metrics: {patterns: ['loss (?P<loss>\S+)']}"
READS = "import json, sys\nprint('loss', json.load(open(sys.argv[1].split('=')[1]))['offset'])"


def script(project, code, trainer="", rest=""):
    project.write("train.py", code)
    parts = ", ".join(filter(None, ["command: [python, -S, train.py]", PRINTS_LOSS, trainer]))
    project.write("sweep.yaml", f"trainer: {{{parts}}}\nmetric: loss\n{rest}")


def caveats(project, *words):
    return [row["caveat"] for row in project.rows(*words)]


@pytest.mark.slow
def test_an_edited_settings_file_is_named_everywhere_until_it_is_accepted(project):
    code = "import json, os\nargs = json.load(open(os.environ['SWEEP_CONFIG']))\n"
    code += "print('loss', 2 + 40 / args['n'] ** 0.3 + json.load(open(args['config']))['offset'])"
    script(
        project,
        code,
        "args: {config: configs/base.json, n: '${n_params}'}",
        "params: {tokens: 1B}\ngrid: {n_params: [1M, 2M, 4M, 8M]}\nfit: power",
    )
    project.write("configs/base.json", '{"offset": 0}')
    project.launch()
    assert caveats(project) == [""] * 4
    project.write("configs/base.json", '{"offset": 0.3}')
    project.extra = ["n_params=1M,2M,4M,8M,16M"]
    clause = "configs/base.json has changed since it trained"
    assert "configs/base.json changed since 4 finished runs" in project.launch(status=2).stderr
    assert caveats(project) == [clause] * 4 + [""]
    assert len(list(project.store.glob("*/attempt-*"))) == 4
    first = project.status()[0]
    assert (first["caveat"], first["held"]) == (clause, False)
    warning, _ = project.json("plan")["warnings"]
    assert all(part in warning for part in (first["id"][:8], clause, "--retrain", "sweep accept"))
    for verb in ("status", "results", "report", "fit"):
        assert warning in project.sweep(verb).stderr
    assert clause in (project.root / "report.html").read_text()
    assert clause in project.run("show", first["id"]).stdout
    assert len(project.rows("--where", "caveat != ''")) == 4

    assert len(project.json("accept", "--where", "n_params < 3M")["accepted"]) == 2
    assert caveats(project) == ["", "", clause, clause, ""]
    project.write("configs/base.json", '{"offset": 0.6}')
    assert caveats(project) == [clause] * 4 + [""]
    project.write("configs/base.json", '{"offset": 0}')
    assert caveats(project) == [""] * 5


def test_edits_that_change_no_run_give_no_caveat(project):
    script(project, READS, "args: {config: configs/base.json, model: '${net.name}'}", "params: {net: small}")
    project.write("configs/base.json", '{"offset": 1, "other": 2}')
    project.write("configs/unused.json", "{}")
    project.write("conf/net/small.yaml", "name: small")
    project.write("conf/net/large.yaml", "name: large")
    project.launch()
    project.write("configs/base.json", '{\n  "other": 2,\n  "offset": 1\n}')
    project.write("configs/unused.json", '{"edited": true}')
    project.write("conf/net/small.yaml", "# A comment.\nname:   small")
    project.write("conf/net/large.yaml", "name: large\nwidth: 9")
    project.write("train.py", READS + "\n# edited")
    project.write("sweep.yaml", project.file.read_text() + "\nresources: {time: 1m}")
    assert caveats(project) == [""]
    assert project.json("plan")["warnings"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "code"),
    [
        ("args: {config: '${root}/configs/base.json'}", ""),
        ("args: {}, env: {CONFIG: '${root}/configs/base.json'}", ""),
        ("args: {config_name: base}", ""),
        ("args: {experiment: configs/base.json}", ""),
        ("args: {config: configs/child.yaml}", ""),
        ("args: {}", "open('configs/base.json')"),
        ("args: {}", "import os; open(os.path.join('configs', 'base.json'))"),
    ],
)
def test_each_way_of_naming_a_settings_file(project, trainer, code):
    script(project, f"{code}\nprint('loss 1')", trainer)
    project.write("configs/base.json", "[1]")
    project.write("configs/child.yaml", "extends: base.json")
    project.launch()
    project.write("configs/base.json", "[2]")
    assert caveats(project) == ["configs/base.json has changed since it trained"]


def test_a_hydra_app_names_its_config_its_defaults_and_its_own_choice(project):
    project.write(
        "train.py",
        """
        import hydra

        @hydra.main(config_path="conf", config_name="config", version_base="1.3")
        def main(config):
            print("loss", config.net.width + config.optim.lr)

        main()
        """,
    )
    files = {
        "config": "defaults:\n  - net: small\n  - optim: adam\n  - _self_\n",
        "net/small": "width: 1",
        "net/big": "width: 2",
        "optim/adam": "lr: 0.5",
        "optim/sgd": "lr: 0.25",
    }
    for name, text in files.items():
        project.write(f"conf/{name}.yaml", text)
    project.write(
        "sweep.yaml",
        f"trainer: {{command: [python, train.py], flags: key=value, args: {{net: '${{size}}'}}, {PRINTS_LOSS}}}\n"
        "grid: {size: [small, big]}",
    )
    project.launch()
    assert [row["loss"] for row in project.rows()] == [1.5, 2.5]
    affected = {"config": [0, 1], "net/small": [0], "net/big": [1], "optim/adam": [0, 1], "optim/sgd": []}
    for name, text in files.items():
        project.write(f"conf/{name}.yaml", text + "\nedited: true")
        assert [number for number, caveat in enumerate(caveats(project)) if caveat] == affected[name], name
        project.write(f"conf/{name}.yaml", text)


def test_a_settings_file_that_the_trainer_writes_is_no_input(project):
    script(project, "import random\nopen('scores.json', 'w').write(str(random.random()))\nprint('loss 1')")
    project.write("scores.json", "0")
    project.launch("+x=1,2")
    assert caveats(project, "+x=1,2") == ["", ""]


@pytest.mark.slow
def test_a_resumed_run_answers_for_the_settings_of_each_attempt_but_not_for_a_failed_start(project):
    code = "import json, os, sys\nvalue = json.load(open('base.json'))\nassert value != 'typo'\n"
    code += "open(os.environ['SWEEP_RUN_DIR'] + '/model.pt', 'w')\nprint('loss 1')\nassert value != 'crashes'"
    script(project, code)
    for version, first, expected in (
        (1, "typo", ""),
        (2, "crashes", "its later attempts were trained with another version of base.json"),
    ):
        project.extra = [f"trainer.version={version}"]
        project.write("base.json", json.dumps(first))
        project.launch(status=1)
        project.write("base.json", '"good"')
        project.launch("--retry")
        assert caveats(project) == [expected]


@pytest.mark.slow
@pytest.mark.parametrize("extra_points", [0, 500], ids=["planned", "indexed"])
def test_edited_defaults(project, extra_points):
    rates = [0.1, 0.2, *range(1, extra_points + 1)]
    code = "import sys; print('loss', sys.argv[1].split('=')[1])"
    script(project, code, "args: {lr: '${lr}'}, defaults: {lr: 0.1}", f"grid: {{lr: {rates}}}")
    project.launch("--limit", "2")
    assert not any(caveats(project))
    project.write("sweep.yaml", project.file.read_text().replace("defaults: {lr: 0.1}", "defaults: {lr: 0.2}"))
    project.launch("--limit", "1")
    for _ in range(2):
        assert [(row["lr"], row["loss"], row["caveat"]) for row in project.rows()[:2]] == [
            (0.1, 0.1, ""),
            (0.2, 0.1, "it was trained with lr=0.1, not 0.2"),
        ]


def test_a_new_arg_at_its_default_and_a_volatile_one_give_no_caveat(project):
    script(project, "print('loss 1')", "args: {workers: 2}, volatile: [workers]")
    project.launch()
    script(project, "print('loss 1')", "args: {workers: 8, decay: 0}, volatile: [workers], defaults: {decay: 0}")
    assert [(row["state"], row["caveat"]) for row in project.rows()] == [("done", "")]


def test_two_projects_that_share_a_store(project, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_STORE", str(tmp_path / "store"))
    other = Project(tmp_path / "speech")
    script(project, "print('loss 1.111')")
    script(other, "print('loss 9.999')")
    project.launch()
    assert "train.py changed" in other.launch(status=2).stderr
    assert "belong to the project" in other.launch("--retrain", status=2).stderr
    assert caveats(other) == [f"it was trained by other code, in the project {project.root}"]
    assert caveats(project) == [""]


@pytest.mark.parametrize("how", ["moved", "cloned", "copied with its store"])
def test_a_project_at_another_path_is_the_same_project(project, tmp_path, monkeypatch, how):
    if how != "copied with its store":
        project.store = tmp_path / "store"
        monkeypatch.setenv("SWEEP_STORE", str(project.store))
    script(project, "print('loss 1')")
    if how == "cloned":
        commit = "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm All"
        subprocess.run(commit, shell=True, check=True)
    project.launch()
    project.await_workers()
    elsewhere = tmp_path / "elsewhere"
    if how == "moved":
        project.root.rename(elsewhere)
    elif how == "cloned":
        subprocess.run(["git", "clone", "-q", project.root, elsewhere], check=True)
    else:
        shutil.copytree(project.root, elsewhere, symlinks=True)
    project.root = elsewhere
    project.write("train.py", "print('loss 1')  # edited")
    assert [(row["state"], row["caveat"]) for row in project.rows()] == [("done", "")]


def test_a_trainer_reads_the_input_that_its_id_has_wherever_the_command_names_it(project):
    project.write("cfg.json", "1")
    project.write(
        "train.py",
        """
        import os, runpy, sys
        runpy.run_path("toy.py")
        paths = [sys.argv[1].removeprefix("--c="), os.environ["CFG"]]
        open(os.environ["SWEEP_METRICS"], "a").write('{"read": "%s"}' % "".join(open(path).read() for path in paths))
        """,
    )
    project.toy(
        """
        params:
          hold_at: 1
          trainer.command: ["${python}", train.py, "--c=${root}/cfg.json"]
          trainer.env.CFG: ${root}/cfg.json
          trainer.inputs: ["${root}/cfg.json"]
        grid: {x: [1, 2]}
        executor: {slots: 1}
        """
    )
    launch = project.background()
    project.await_starts(1)
    project.write("cfg.json", "2")
    project.release()
    assert launch.wait(60) == 0
    project.write("cfg.json", "1")
    assert [(row["read"], row["caveat"]) for row in project.rows()] == [("11", "")] * 2


def test_an_input_that_changes_during_an_attempt(project):
    project.write("data/tokens.bin", "0" * (3 << 20))
    project.toy("params: {hold_at: 1, trainer.inputs: [data/tokens.bin]}")
    launch = project.background()
    project.await_starts(1)
    project.write("data/tokens.bin", "changed")
    project.write("data/tokens.bin", "0" * (3 << 20))
    project.release()
    assert launch.wait(60) == 0
    assert [(row["state"], row["caveat"]) for row in project.rows()] == [
        ("done", "data/tokens.bin changed while it trained")
    ]


ENDINGS = """
import json, os, signal, sys
mode, marker = sys.argv[1].split("=")[1], os.environ["SWEEP_RUN_DIR"] + "/began"
first = not os.path.exists(marker)
open(marker, "w")
def report(**values):
    print(json.dumps(values), file=open(os.environ["SWEEP_METRICS"], "a"), flush=True)
def crash():
    os.kill(os.getpid(), signal.SIGKILL)
if mode == "to the end": report(step=1000, loss=2)
if mode == "counts from 0": report(step=990, loss=2)
if mode == "killed at the end" and first: report(step=1000, loss=2); crash()
if mode == "quits": report(step=0, loss=9)
if mode == "stops early": report(step=30, loss=3)
if mode == "evaluates rarely": report(step=700, loss=3); report(step=1000, other=1)
if mode == "evaluated only at first":
    if first: report(step=0, loss=9); report(step=100, other=1); crash()
    report(step=1000, other=1)
if mode == "fails, then does nothing" and first: report(loss=9); sys.exit(1)
"""


def test_a_metric_that_is_not_from_the_end(project):
    expected = {
        "to the end": "",
        "counts from 0": "",
        "killed at the end": "",
        "quits": "loss is from step 0 of 1,000",
        "stops early": "loss is from step 30 of 1,000",
        "evaluates rarely": "loss is from step 700 of 1,000",
        "evaluated only at first": "loss is from step 0 of 1,000",
        "fails, then does nothing": "loss is from an earlier attempt, which did not finish",
    }
    script(project, ENDINGS, "args: {mode: '${mode}'}", f"params: {{steps: 1000}}\ngrid: {{mode: {list(expected)}}}")
    project.launch(status=1)
    project.launch("--retry")
    assert {row["mode"]: (row["state"], row["caveat"]) for row in project.rows()} == {
        mode: ("done", caveat) for mode, caveat in expected.items()
    }


CONTINUES = """
import os, pathlib, signal, sys
args = dict(word[2:].split("=") for word in sys.argv[1:])
saved = pathlib.Path(args.get("out", "checkpoints"), "last.txt")
if not saved.exists():
    saved.parent.mkdir(exist_ok=True)
    saved.write_text(str(8 / int(args["width"])))
    if "crash" in args:
        os.kill(os.getpid(), signal.SIGKILL)
print("loss", saved.read_text())
"""
WIDTHS = "grid: {width: [1, 2, 4]}\nexecutor: {slots: 1}\n"


@pytest.mark.parametrize("params", ["{}", "{out: ../beside}", "{crash: true}"])
def test_each_run_has_its_own_place_for_relative_writes(project, params):
    script(project, CONTINUES, rest=f"{WIDTHS}params: {params}")
    project.launch()
    rows = project.rows()
    assert [(row["loss"], row["caveat"]) for row in rows] == [(8, ""), (4, ""), (2, "")]
    left = [path for path in (project.store / rows[1]["run_id"] / "cwd").rglob("*") if not path.is_dir()]
    assert [(path.name, path.read_text()) for path in left] == [("last.txt", "4.0")]
    assert not any(path.is_symlink() for path in (project.store / rows[1]["run_id"]).rglob("*"))
    assert json.loads(project.run("show", rows[1]["run_id"], "--json").stdout)["relative_files"]


@pytest.mark.parametrize("params", ["{}", "{out: checkpoints}", "{out: '${root}/checkpoints'}"])
def test_no_run_continues_a_checkpoint_in_a_folder_of_the_project(project, params):
    script(project, CONTINUES, rest=f"{WIDTHS}params: {params}")
    (project.root / "checkpoints").mkdir()
    assert "give the trainer ${run.dir}" in project.launch(status=1).stdout
    assert [(row["state"], row.get("loss")) for row in project.rows()][1:] in (
        [("failed", None), ("new", None)],
        [("new", None)] * 2,  # the first was stopped at its save
    )


def test_the_first_save_stops_the_launch_whatever_the_names_unless_the_folder_is_said_to_be_shared(project, tmp_path):
    (tmp_path / "attic").mkdir()
    code = "import sys, runpy\nopen(sys.argv[1].split('=')[1] + '/blob.dat', 'w').close()\nrunpy.run_path('toy.py')"
    project.write("train.py", code)
    project.toy(
        f"params: {{keep: {tmp_path}/attic, steps: 2, hold_at: 1, trainer.command: [python, -S, train.py]}}\n{WIDTHS}"
    )
    assert "trainer.shared: [keep]" in project.launch(status=1).stdout
    assert project.states() == ["failed", "new", "new"]
    project.release()
    project.launch("--retry", "trainer.shared=[keep]")
    assert [(row["state"], row["caveat"]) for row in project.rows()] == [("done", "")] * 3


def test_a_value_that_is_edited_in_a_file_which_the_trainer_gets_by_name(project):
    script(project, "print('loss 1')", "args: {size: '${net.name}'}", "params: {net: small}")
    project.write("conf/net/small.yaml", "name: small\nwidth: 64")
    project.launch()
    project.write("conf/net/small.yaml", "name: small\nwidth: 128")
    assert [(row["held"], row["caveat"]) for row in project.rows()] == [
        (True, "it was trained with net.width=64, not 128")
    ]


def test_a_folder_for_each_run_in_the_project_is_left_alone(project):
    script(project, CONTINUES, rest=WIDTHS + "params: {out: 'checkpoints/w${width}'}")
    (project.root / "checkpoints").mkdir()
    project.launch()
    assert [(row["loss"], row["caveat"]) for row in project.rows()] == [(8, ""), (4, ""), (2, "")]
    assert sorted(os.listdir(project.root / "checkpoints")) == ["w1", "w2", "w4"]


def test_init_lists_the_files_that_a_command_names(project):
    for name in ("train.py", "configs/base.json", "vocab.txt", "scores.json"):
        project.write(name, "")
    command = "python train.py --config configs/base.json --vocab vocab.txt --out_file scores.json --data absent.bin"
    project.run("init", "-o", "sweep.yaml", "--", *command.split())
    assert "inputs: [configs/base.json, vocab.txt]" in project.file.read_text()
    before = project.status()
    project.write("configs/base.json", "{}")
    assert project.status() != before


def test_a_damaged_receipt_holds_its_row_and_is_not_taken_for_an_edit(project):
    project.toy("grid: {x: [1]}")
    project.launch()
    project.await_workers()
    for path in project.store.glob("receipts/*.json"):
        path.write_text("")
    project.launch("x=1,2")
    damaged, new = project.rows("x=1,2")
    assert damaged["held"] and damaged["caveat"] == "the record of what it received is damaged"
    assert new["state"] == "done" and not new["held"]
