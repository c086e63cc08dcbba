"""Packing a study, and unpacking it in an empty folder or in a colleague's project."""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile

import pytest
from conftest import REPOSITORY, SWEEP, Project, until

import sweep_tool

GRID = """
grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B]}
derive: {x: 1.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36}
"""
TARGET = GRID + "target: {at: {n_params: 1B, tokens: 40B}}\nbudget: {runs: 7}\n"
CHILD = """
from: {sweep: sweep.yaml}
trainer:
  command: ["${python}", -S, toy.py]
  env: {EVENTS: "${root}/events"}
  args: {parent: "${parent.dir}", steps: 2}
metric: loss
"""


@pytest.fixture
def colleague(tmp_path):
    made = Project(tmp_path / "far" / "away" / "their project")
    yield made
    made.close()


@pytest.fixture
def reviewer(colleague):
    """Someone with an empty folder."""
    shutil.rmtree(colleague.root)
    colleague.root.mkdir()
    return colleague


def packed(project, file="sweep.yaml", *words, **options):
    path = project.root.parent / "study.tar.gz"
    project.run("pack", file, "-o", path, *words, **options)
    return path


def contents(path):
    with tarfile.open(path) as archive:
        assert all(member.isfile() for member in archive)
        return {member.name.partition("/")[2]: archive.extractfile(member).read() for member in archive}


def unpack(project, path):
    return json.loads(project.run("unpack", path, "--json").stdout)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_empty_folder_gets_the_same_rows_fit_and_cost(project, reviewer):
    project.toy(TARGET)
    project.launch()
    path = packed(project)
    assert unpack(reviewer, path)["runs"] == {"added": 7, "known": 0, "beside": 0, "skipped": 0}
    assert reviewer.rows() == project.rows()
    assert reviewer.json("fit") == project.json("fit")
    assert reviewer.look("status") == project.look("status")
    assert "Nothing to launch" in reviewer.launch().stdout

    before = files_of(reviewer.root)
    assert unpack(reviewer, path)["runs"]["known"] == 7
    assert files_of(reviewer.root) == before

    reviewer.launch("budget.runs=8")
    assert len(reviewer.events("start")) == 1

    files = contents(path)
    table = list(csv.DictReader(io.StringIO(files["results.csv"].decode())))
    assert [float(row["loss"]) for row in table] == [row["loss"] for row in project.rows()]
    assert b"Predicted" in files["fit.txt"] and b"plotly" in files["report.html"]
    assert sweep_tool.Fit.load(project.write("fit.json", files["fit.json"].decode())).params == (
        sweep_tool.fit("sweep.yaml").params
    )


LEAKY = """
import json, os, sys
sys.path.insert(0, sys.argv[1])
import model
args = json.load(open(os.environ["SWEEP_CONFIG"]))
print(open("settings/small.json").read(), os.getcwd(), __file__, sys.executable, os.environ["WANDB_API_KEY"])
print("Authorization: Bearer " + "a1b2" * 8)
open(os.path.join(os.environ["SWEEP_RUN_DIR"], "model.pt"), "w").write("the " + "weights")
open("beside.pt", "w").write("the " + "weights")
print(json.dumps({"loss": args["x"] + model.BIAS, "n_tokens": 10**13}), file=open(os.environ["SWEEP_METRICS"], "a"))
"""


def test_a_pack_has_what_the_sweep_reads_and_no_checkpoint_secret_or_local_path(project, reviewer, tmp_path):
    checkout = tmp_path / "chëckout"
    checkout.mkdir()
    (checkout / "model.py").write_text("BIAS = 0.5")
    (checkout / "vocabulary.txt").write_text("a b c")
    project.write("train.py", LEAKY)
    project.write("upload.py", f'TOKEN = "hf_{"Q7" * 17}"')
    project.write("settings/small.json", "{}")
    project.write("settings/large.json", "{}")
    project.write("credentials.json", '{"pass": "opensesame"}')
    project.write(".env", "PASS=opensesame")
    project.write("conf/size/small.yaml", "width: 8")
    (project.root / "data").symlink_to(checkout)
    project.write(
        "sweeps/mine.yaml",
        f"""
        paths: {{code: "{checkout}"}}  # our fork
        trainer:
          command: ["${{python}}", train.py, "${{paths.code}}"]
          inputs: ["${{paths.code}}/vocabulary.txt"]
        params: {{size: small}}
        grid: {{x: [1, 2]}}
        metric: loss
        notify: {{url: "json://127.0.0.1:9/very-private"}}
        """,
    )
    env = {"WANDB_API_KEY": "0f" * 20}
    project.run("launch", "sweeps/mine.yaml", env=env)
    path = packed(project, "sweeps/mine.yaml", env=env)

    files = contents(path)
    private = ["the weights", "0f" * 20, "a1b2" * 8, "Q7" * 17, "opensesame", "very-private", str(tmp_path)]
    for text in [*private, str(REPOSITORY)]:
        assert [name for name, content in files.items() if text.encode() in content] == []
    assert {"project/settings/large.json", "project/outside/code/model.py"} <= files.keys()
    assert any(name.startswith("runs/code/") and name.endswith("/train.py") for name in files)
    assert b'paths: {code: "outside/code"}  # our fork' in files["project/sweeps/mine.yaml"]

    unpack(reviewer, path)
    rows = [json.loads(each.run("results", "sweeps/mine.yaml", "--json").stdout) for each in (project, reviewer)]
    assert rows[0] == rows[1]
    assert [(row["loss"], row["n_tokens"]) for row in rows[1]["rows"]] == [(1.5, 10**13), (2.5, 10**13)]
    id = rows[1]["rows"][0]["run_id"]
    assert "__hidden__" in reviewer.run("logs", id).stdout
    assert "its checkpoint stayed behind" in reviewer.run("show", id).stdout
    reviewer.run("launch", "sweeps/mine.yaml", "x=3", env=env | {"SWEEP_NOTIFY": "json://127.0.0.1:9"})


def test_secrets_in_the_projects_own_files_are_hidden_and_its_yaml_stays_valid(project, reviewer):
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.write(".gitignore", ".env\nprivate.py\ngenerated.py")
    project.write(".env", f"WANDB_API_KEY={'0f' * 20}  # mine")
    project.write("private.py", "LOGIN = 'opensesame'")
    project.write("generated.py", "LOSS = 2.5")
    project.write("setup.sh", 'export DB_PASSWORD="correct horse"\nexport HF_TOKEN=$(cat token)')
    project.write("train.py", "import generated\nprint(open('.env').read()[14:], 'loss', generated.LOSS)")
    project.write(
        "sweep.yaml",
        """
        trainer:
          command: ["${python}", train.py]
          env: {TRACKER: postgresql://me:hunter2@db.invalid/x}
          volatile: [TRACKER]
          metrics: {patterns: ['loss (?P<loss>.+)']}
        grid: {x: [1]}
        metric: loss
        """,
    )
    project.launch()
    files = contents(path := packed(project))
    for text in ["0f" * 20, "opensesame", "correct horse", "hunter2"]:
        assert [name for name, content in files.items() if text.encode() in content] == []
    assert "project/generated.py" in files and b"$(cat token)" in files["project/setup.sh"]
    unpack(reviewer, path)
    assert [row["loss"] for row in reviewer.rows()] == [2.5]


def test_a_sweep_that_only_shares_a_run_stays_private(project, reviewer):
    project.toy("grid: {x: [1, 7.0625]}  # unpublished").rename("next.yaml")
    project.run("launch", "next.yaml", "x=1,7.0625")
    project.toy("grid: {x: [1, 2.5]}")
    project.launch()
    files = contents(path := packed(project))
    records = b"".join(content for name, content in files.items() if name != "report.html")
    assert b"unpublished" not in records and b"7.0625" not in records
    unpack(reviewer, path)
    assert reviewer.rows() == project.rows()
    assert json.loads(reviewer.run("show", reviewer.rows()[0]["run_id"], "--json").stdout)["params"]["x"] == 1


def test_data_that_stayed_behind_is_no_edit_but_other_data_is(project, reviewer):
    project.write("data/meta.json", "{}")
    project.write("data/train.bin", "text")
    project.write("train.py", "print('loss 2', open('data/meta.json').read(), open('data/train.bin').read())")
    trainer = {"command": ["${python}", "train.py"], "metrics": {"patterns": [r"loss (?P<loss>\d)"]}}
    project.write("sweep.yaml", json.dumps({"trainer": trainer, "params": {"data": "data"}, "metric": "loss"}))
    project.launch()
    assert "data/meta.json" in unpack(reviewer, packed(project))["written"]
    assert "Nothing to launch" in reviewer.launch().stdout
    reviewer.write("data/train.bin", "other text")
    assert "changed since 1 finished run" in reviewer.launch(status=2).stderr


def test_two_clusters_exchange_their_halves_and_keep_both_results_of_a_run(project, colleague):
    for each, half in ((project, "x <= 2"), (colleague, "x >= 2")):
        each.toy("grid: {x: [1, 2, 3]}")
        each.launch("--where", half)
        each.await_workers()
    own = files_of(colleague.root)
    assert unpack(colleague, packed(project))["runs"] == {"added": 1, "known": 0, "beside": 1, "skipped": 0}
    assert own.items() <= files_of(colleague.root).items()
    assert unpack(project, packed(colleague))["runs"] == {"added": 1, "known": 2, "beside": 1, "skipped": 0}
    assert unpack(colleague, packed(project))["runs"]["known"] == 4
    for each in (project, colleague):
        assert each.states() == ["done"] * 3
        assert sorted(row["x"] for row in each.rows("--all")) == [1, 2, 2, 3]
        assert "Nothing to launch" in each.launch().stdout
    assert not project.json("pack", "-o", "../again.tar.gz")["notes"]


def test_a_target_uses_and_counts_runs_that_another_cluster_picked(project, colleague):
    project.toy(TARGET)
    project.launch()
    colleague.toy(TARGET.replace("1B, tokens: 40B", "20M, tokens: 900B"))
    colleague.launch("--limit", "3")
    done = {row["run_id"] for each in (project, colleague) for row in each.rows() if row["state"] == "done"}
    unpack(colleague, packed(project))
    assert {row["run_id"] for row in colleague.rows()} == done
    assert f"{len(done)} of 9 points" in colleague.sweep("status").stdout
    assert "Nothing to launch" in colleague.launch().stdout


def test_a_target_says_that_where_does_not_split_it(project):
    project.toy(TARGET)
    assert "--where leaves out" in project.launch("--where", "n_params > 1e8").stderr


def test_a_finished_run_replaces_a_failed_one_but_not_one_that_is_training(project, colleague):
    for each in (project, colleague):
        each.toy("cases: [{fail_at: 1}, {hold_at: 1}]")
    project.write("events.fixed", "")
    project.release()
    project.launch()
    launcher = colleague.background()
    until(lambda: colleague.states() == ["failed", "running"])
    assert unpack(colleague, packed(project))["runs"] == {"added": 1, "known": 0, "beside": 1, "skipped": 0}
    assert colleague.states() == ["done", "running"]
    colleague.release()
    launcher.wait()
    assert sorted(row["state"] for row in colleague.rows("--all")) == ["done", "done", "done", "failed"]


def test_a_failure_elsewhere_is_shown_and_a_run_under_way_is_left_out(project, reviewer):
    project.toy("cases: [{fail_at: 1}, {hold_at: 1}]")
    project.background()
    until(lambda: project.states() == ["failed", "running"])
    assert "1 of the runs have not ended" in project.sweep("pack", "-o", "../study.tar.gz").stderr
    unpack(reviewer, project.root.parent / "study.tar.gz")
    assert reviewer.states() == ["failed", "new"]
    reviewer.write("events.fixed", "")
    reviewer.release()
    reviewer.launch("--retry")
    assert reviewer.states() == ["done", "done"]


def test_rows_of_another_version_follow_the_rules_for_versions(project, colleague):
    for each in (project, colleague):
        each.toy("grid: {x: [1, 2]}")
    colleague.write("toy.py", (colleague.root / "toy.py").read_text() + "\nedited = True")
    project.launch("--where", "x == 1")
    colleague.launch("--where", "x == 2")
    assert unpack(colleague, packed(project))["kept"] == ["toy.py"]
    assert "toy.py changed since 1 finished run was trained" in colleague.launch(status=2).stderr
    assert "of another version" in colleague.sweep("results", "--best", status=2).stderr
    colleague.sweep("accept")
    assert "Nothing to launch" in colleague.launch().stdout
    unpack(project, packed(colleague))
    assert not any(row["held"] for row in project.rows())


@pytest.mark.parametrize("takes_the_edit", [False, True])
def test_only_runs_that_differ_from_the_project_are_trained_again(project, colleague, takes_the_edit):
    for each in (project, colleague):
        each.toy("grid: {x: [1, 2, 3]}")
    edited = (colleague.root / "toy.py").read_text() + "\nedited = True"
    colleague.write("toy.py", edited)
    project.launch("--where", "x < 3")
    colleague.launch("--where", "x == 3")
    unpack(project, packed(colleague))
    assert [row["held"] for row in project.rows()] == [False, False, True]
    if takes_the_edit:
        project.write("toy.py", edited)
        assert [row["held"] for row in project.rows()] == [True, True, False]
    project.launch("--retrain")
    assert len(project.events("start")) == (4 if takes_the_edit else 3)
    assert not any(row["held"] for row in project.rows())


def test_a_chain_travels_whole_and_a_new_child_says_what_it_lacks(project, reviewer):
    project.toy("grid: {x: [1, 2]}")
    project.write("child.yaml", CHILD)
    project.launch()
    project.run("launch", "child.yaml", "--where", "x == 1")
    unpack(reviewer, packed(project, "child.yaml"))
    assert reviewer.states() == ["done", "done"]
    done, waiting = json.loads(reviewer.run("status", "child.yaml", "--json").stdout)["runs"]
    assert done["state"] == "done" and "stayed behind when it was packed" in waiting["reason"]
    assert "stayed behind" in reviewer.run("launch", "child.yaml", status=1).stderr
    assert not reviewer.events("start")

    parent = reviewer.rows()[1]["run_id"]
    shutil.copytree(project.store / parent / "work", reviewer.store / parent / "work")
    reviewer.run("launch", "child.yaml")
    assert len(reviewer.events("start")) == 1


def test_parents_that_only_a_child_launched_are_shown_under_all(project, reviewer):
    project.toy("grid: {x: [1]}")
    project.write("child.yaml", CHILD.replace("sweep.yaml", "sweep.yaml, overrides: [x=2]"))
    project.run("launch", "child.yaml")
    unpack(reviewer, packed(project, "child.yaml"))
    assert [(row["x"], row["state"]) for row in reviewer.rows("--all")] == [(1, "new"), (2, "done")]


def test_known_runs_travel_with_the_sweep(project, reviewer, tmp_path):
    project.toy(GRID + "where: [n_params < 100M]").rename("earlier.yaml")
    project.run("launch", "earlier.yaml")
    (tmp_path / "a paper.csv").write_text("n_params,tokens,loss\n3e8,3e10,2.52\n")
    project.toy(
        GRID + "target: {at: {n_params: 1B, tokens: 40B}, known: [earlier.yaml, ../a paper.csv]}\nbudget: {runs: 1}"
    )
    project.launch()
    unpack(reviewer, packed(project))
    ours, theirs = project.json("fit"), reviewer.json("fit")
    assert list(theirs["params"].values()) == list(ours["params"].values())  # some are named for the table's place
    assert theirs["n_runs"] == 8


def rows_of(project, file, *words, **options):
    return json.loads(project.run("results", file, *words, "--json", **options).stdout)["rows"]


SURROUNDED = """
paths: {data: "${oc.env:CORPUS}"}
trainer:
  command: [sh, -c, 'echo "loss 2.$1"', sh, "${x}", "${seed}", "${label}", "${shards}"]
  args: {}
  inputs: [settings.yaml, .hidden/vocabulary.txt]
  metrics: {patterns: ['loss (?P<loss>\\S+)']}
params: {seed: "${oc.env:MY_SEED,0}"}
derive:
  shards: len(glob(paths.data + '/*.bin') + glob('lists/*'))
  label: read('.hidden/label.txt') + read('lists/first.txt')
grid: {x: [1, 2]}
metric: loss
"""


def test_runs_keep_their_ids_without_the_variables_data_and_secrets_that_planning_read(project, reviewer, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/0.bin").touch()
    settings = f"api_key: {'0f' * 20}"
    others = dict.fromkeys([".hidden/vocabulary.txt", ".hidden/label.txt", "lists/first.txt", "lists/second.txt"], "a")
    for name, text in {"sweep.yaml": SURROUNDED, "settings.yaml": settings, **others}.items():
        project.write(name, text)
    env = {"CORPUS": str(tmp_path / "corpus"), "MY_SEED": "7"}
    project.launch(env=env)
    path = packed(project, env=env)
    assert not [name for name, content in contents(path).items() if re.search(rb"(0f){20}|/corpus", content)]

    unpack(reviewer, path)
    assert reviewer.rows() == rows_of(project, "sweep.yaml", env=env)
    assert reviewer.states() == ["done", "done"]
    assert "Nothing to launch" in reviewer.launch().stdout
    assert [row["state"] for row in rows_of(reviewer, "sweep.yaml", env={"MY_SEED": "8"})] == ["new", "new"]
    assert contents(packed(reviewer))["project/sweep.as-packed.json"] == contents(path)["project/sweep.as-packed.json"]

    refusal = reviewer.launch("x=3", status=2).stderr
    assert "settings.yaml was left out of the pack" in refusal and "vocabulary.txt was left out" in refusal
    reviewer.write("settings.yaml", settings)
    reviewer.write(".hidden/vocabulary.txt", "a")
    reviewer.launch("x=1,2,3")
    assert [row["loss"] for row in reviewer.rows("--all")] == [2.1, 2.2, 2.3]
    reviewer.write("settings.yaml", "width: 3")
    assert reviewer.states() == ["new", "new"]
    reviewer.write("sweep.as-packed.json", '{"matches": 3}')
    assert "sweep.as-packed.json: is damaged" in reviewer.sweep("results", status=2).stderr


def test_code_and_values_that_only_look_like_secrets_stay(project, reviewer):
    program = f"credentials_2024 = None\ntoken = credentials_2024\npassword = '{'a1' * 8}'\n"
    project.write("upload.py", program)
    project.toy("params: {last: endoftext}")
    project.launch()
    files = contents(packed(project, env={"EOS_TOKEN": "endoftext"}))
    assert files["project/sweep.yaml"] == (project.root / "sweep.yaml").read_bytes()
    copies = {content.decode() for name, content in files.items() if name.endswith("/upload.py")}
    assert copies == {program.replace("a1" * 8, "__hidden__")}


def test_a_linked_program_travels_and_an_edit_to_it_is_seen(project, reviewer, tmp_path):
    project.toy("grid: {x: [1, 2]}")
    (project.root / "toy.py").symlink_to((project.root / "toy.py").rename(tmp_path / "shared toy.py"))
    project.launch("--where", "x == 1")
    path = packed(project)
    assert not [name for name, content in contents(path).items() if b"shared toy" in content]
    unpack(reviewer, path)
    reviewer.write("toy.py", (reviewer.root / "toy.py").read_text() + "\nedited = True")
    assert "toy.py changed since 1 finished run was trained" in reviewer.launch(status=2).stderr


def test_overrides_travel_as_typed_and_forgetting_them_is_noted(project, reviewer):
    project.toy("params: {folder: none}")
    override = f"folder={project.root}/data"
    project.launch(override)
    assert "pack with the same" in project.sweep("pack", "-o", "../study.tar.gz").stderr
    assert "names a folder of this machine" in project.sweep("pack", override, "-o", "../study.tar.gz").stderr
    assert unpack(reviewer, project.root.parent / "study.tar.gz")["overrides"] == [override]
    assert [row["state"] for row in reviewer.rows(override)] == ["done"]


def test_a_newer_result_from_elsewhere_does_not_hold_the_own_row(project, colleague):
    for each in (project, colleague):
        each.toy("")
    colleague.write("toy.py", (colleague.root / "toy.py").read_text() + "\nedited = True")
    project.launch()
    colleague.launch()
    unpack(project, packed(colleague))
    own, theirs = project.rows("--all")
    assert own == project.rows()[0] and not own["held"]
    assert theirs["caveat"] == "the sweep's own rows were trained with another version of toy.py"


BRANCHED = """
params:
  trainer.branch: {step: steps - 2, trunk: {steps: "${run.step}", is_trunk: true}, args: {parent: "${run.parent}"}}
  trainer.args: {steps: "${steps}", save_each: true}
grid: {tokens: [10, 20]}
derive: {steps: tokens}
branch: tokens
"""


def test_a_new_budget_trains_from_the_start_where_the_trunk_stayed_behind(project, reviewer):
    project.toy(BRANCHED)
    project.launch()
    unpack(reviewer, packed(project))
    known = len(reviewer.events("start"))
    reviewer.launch("tokens=10,20,30")
    started = [(event["step"], event["config"]["steps"]) for event in reviewer.events("start")[known:]]
    assert started == [(0, 28), (28, 30)]


def test_a_killed_unpack_can_be_repeated(project, reviewer):
    project.toy("grid: {x: [1, 2, 3]}")
    project.launch()
    path = packed(project)
    for step in (1, 3, 2, 1):  # renames, each time going on from where the last was killed
        code = f"""if True:
            import itertools, os, sys, sweep_tool.cli.main
            count, me = itertools.count(1), os.getpid()
            sys.addaudithook(lambda event, _: event == "os.rename" and next(count) == {step} and os.kill(me, 9))
            sweep_tool.cli.main.main()"""
        killed = subprocess.run([SWEEP[0], "-B", "-c", code, "unpack", path], cwd=reviewer.root)
        assert killed.returncode == -signal.SIGKILL
    unpack(reviewer, path)
    assert reviewer.rows() == project.rows()
    assert not list(reviewer.root.rglob("*unpacking*"))


def test_a_project_that_is_only_a_folder_of_sweep_files_is_found_from_above(project, colleague):
    for each in (project, colleague):
        (each.root / "conf").rmdir()
        each.toy("")
    project.launch()
    above = Project(colleague.root.parent)
    (above.root / "conf").rmdir()
    unpack(above, packed(project))
    assert colleague.states() == ["done"]


def test_a_damaged_record_does_not_spoil_the_pack(project, reviewer):
    project.toy("grid: {x: [1, 2]}")
    project.launch()
    for pattern in ("*/result.json", "*/attempt-1/claim.json", "sweeps/*/*/batch-*"):
        os.truncate(next(project.store.glob(pattern)), 20)
    unpack(reviewer, packed(project))
    assert reviewer.states() == ["done", "done"]


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])
def test_what_a_release_stored_can_be_handed_over(release, project, reviewer):
    shutil.copytree(REPOSITORY / "tests/releases" / release, project.root, dirs_exist_ok=True)
    (project.root / "store").rename(project.store)
    for file in sorted({"grid.yaml", "branch.yaml", "search.yaml", "tune.yaml", "child.yaml"} & set(os.listdir())):
        unpack(reviewer, packed(project, file))
        ours, theirs = (json.loads(each.run("results", file, "--json").stdout)["rows"] for each in (project, reviewer))
        assert theirs == ours
