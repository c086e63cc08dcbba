"""Work begun with the released code is finished by today's.

The released code comes out of git history. Both versions are found through one PYTHONPATH entry, a link that
`upgrade` points elsewhere, so jobs and workers see the files change under them as they do after `pip install -U`.
"""

import glob
import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import REPOSITORY, Project, lacking, until

import sweep_tool

RELEASES = FIRST_RELEASE, SECOND_RELEASE, THIRD_RELEASE = "3216cad", "6ed7105", "04f8a35"
each_release = pytest.mark.parametrize("released", RELEASES, indirect=True)
pytestmark = pytest.mark.release

SWEEPS = {
    "grid": "grid: {x: [1, 2, 3, 4]}\nderive: {nan: x == 2}",
    "tune": """
        params: {lr: 0.001, tokens: 1000}
        grid: {n_params: [1k, 4k]}
        tune: {lr: {factor: 2}}
        derive: {x: log2(lr * sqrt(n_params * 1000) / 4) ** 2}
        """,
    "search": "params: {tag: search}\nsearch: {space: {x: {linear: [0, 1]}}, trials: 4, parallel: 1}",
    "branch": """
        params:
          n_params: 10
          trainer.branch: {step: steps - 2, trunk: {steps: "${run.step}"}, args: {parent: "${run.parent}"}}
          trainer.args: {steps: "${steps}", save_each: true}
        grid: {tokens: [10, 20]}
        derive: {steps: tokens}
        branch: tokens
        """,
}
DIFFERS_EACH_TIME = ("seconds", "gpu_hours", "code_version")


@pytest.fixture(scope="session")
def released(request, tmp_path_factory):
    commit = getattr(request, "param", FIRST_RELEASE)
    folder = tmp_path_factory.getbasetemp() / commit
    if folder.exists():  # with its bytecode, from an earlier test
        return folder
    archive = subprocess.run(
        ["git", "archive", commit, "sweep_tool", "conf", "sweeps"], cwd=REPOSITORY, capture_output=True
    )
    if archive.returncode:
        lacking(f"the commit {commit} is not in this clone's history")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def upgrade(released, tmp_path, monkeypatch):
    """Until this is called, every command runs the released code."""
    link = tmp_path / "installed"
    monkeypatch.setenv("PYTHONPATH", str(link))

    def install(folder):
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
        found = python("import pathlib, sweep_tool; print(pathlib.Path(sweep_tool.__file__).resolve().parents[1])")
        assert found.strip() == str(folder.resolve())

    install(released)
    return lambda: install(REPOSITORY)


def python(code, *words):
    done = subprocess.run([sys.executable, "-P", "-c", code, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_kept(old, new):
    """Everything in `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        for name in old:
            assert name in new
            assert_kept(old[name], new[name])
    elif isinstance(old, list):
        assert len(old) == len(new), (old, new)
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert old == new


def comparable_rows(project, *words):
    rows = json.loads(project.run("results", *words, "--json").stdout)["rows"]
    return [{name: value for name, value in row.items() if name not in DIFFERS_EACH_TIME} for row in rows]


def assert_nothing_repeated(project):
    started = [event["run"] for event in project.events("start")]
    assert len(started) == len(set(started)) > 0


@pytest.mark.parametrize("kind", SWEEPS)
def test_a_half_finished_sweep_ends_as_the_release_would_have_ended_it(project, upgrade, tmp_path, kind):
    whole = Project(tmp_path / "never upgraded")
    for each in (project, whole):
        each.toy(SWEEPS[kind])
    whole.launch()
    expected = comparable_rows(whole, "sweep.yaml")
    project.launch("--limit", "2")
    until(lambda: not project.worker_pids())
    before = {
        verb: project.json(verb)["rows" if verb == "results" else "runs"] for verb in ("results", "status", "plan")
    }
    assert len(project.events("start")) == 2 < len(whole.events("start"))

    upgrade()
    for verb, old in before.items():
        assert_kept(old, project.json(verb)["rows" if verb == "results" else "runs"])
    project.launch()
    assert_kept(expected, comparable_rows(project, "sweep.yaml"))
    assert_nothing_repeated(project)
    assert len(project.events("start")) == len(whole.events("start"))
    assert "Nothing to launch" in project.launch().stdout


@pytest.mark.cluster
@each_release
def test_jobs_that_a_release_queued_can_be_cancelled_and_launched_again(on_slurm, cluster, upgrade):
    project, files = on_slurm, ["grid.yaml", "tune.yaml"]
    on_cluster = ["executor=slurm", "executor.time=10m", "resources.time=1m"]
    cluster("scontrol update partitionname=low state=down")
    try:
        for file in files:
            project.toy(SWEEPS[file.removesuffix(".yaml")]).rename(file)
            project.run("launch", file, *on_cluster)
        assert cluster.jobs()
        upgrade()
        for file in files:
            project.run("cancel", file)
        until(lambda: not cluster.jobs())
        for file in files:
            project.run("launch", file, *on_cluster, "--retry")
    finally:
        cluster("scontrol update partitionname=low state=up")
    until(lambda: not cluster.jobs(), 240)
    rows = {file: comparable_rows(project, file) for file in files}
    assert [row["state"] for row in rows["grid.yaml"]] == ["done", "diverged", "done", "done"]
    assert [(row["n_params"], row["lr"]) for row in rows["tune.yaml"] if row["best"]] == [(1000, 0.004), (4000, 0.002)]
    assert_nothing_repeated(project)


def test_an_index_written_by_the_release_gives_the_same_rows(project, upgrade):
    project.toy("grid: {x: {linear: [1, 500], n: 500}}")
    project.launch("--limit", "2")
    before = project.json("results")["rows"]
    assert list(project.store.glob("index/*.runs.json"))
    upgrade()
    assert_kept(before, project.json("results")["rows"])


CONTINUES = """
import json, os, pathlib, sys
args = json.load(open(os.environ["SWEEP_CONFIG"]))
saved = pathlib.Path("out/model.pt")
if not saved.exists():
    saved.parent.mkdir()
    saved.write_text(str(args["x"]))
    assert "crash" not in args
report = {"step": args.get("stop", 100), "loss": int(saved.read_text())}
print(json.dumps(report), file=open(os.environ["SWEEP_METRICS"], "a"))
"""


def test_a_run_of_the_first_release_that_ended_early_gets_its_caveat(project, upgrade):
    project.write("train.py", CONTINUES)
    project.write("sweep.yaml", "trainer: {command: [python, train.py]}\nparams: {x: 1, steps: 100, stop: 30}")
    project.launch()
    upgrade()
    assert [row["caveat"] for row in project.rows()] == ["its last report is from step 30 of 100"]


def test_a_run_resumes_from_the_relative_checkpoint_that_it_saved_under_the_release(project, upgrade):
    project.write("train.py", CONTINUES)
    project.write("sweep.yaml", "trainer: {command: [python, train.py]}\nparams: {x: 1, crash: true}")
    project.launch(status=1)
    upgrade()
    project.launch("--retry")
    project.launch("x=2", "~crash")
    assert [row["loss"] for row in project.rows("--all")] == [1, 2]


def test_files_with_one_stem_each_keep_what_they_launched_under_the_release(project, upgrade):
    files = {"llama/lr.yaml": "llama", "t5/lr.yaml": "t5"}
    for file, tag in files.items():
        project.write(file, project.toy(f"params: {{tag: {tag}, x: 1}}\ntune: {{x: {{values: [1, 2]}}}}").read_text())
        project.run("launch", file)
    before = {file: comparable_rows(project, file) for file in files}
    upgrade()
    for file in files:
        assert_kept(before[file], comparable_rows(project, file, "--all"))


def test_the_released_sweep_files_keep_their_ids_and_commands(project, released, upgrade):
    shutil.copytree(released / "sweeps", project.root / "sweeps")
    code = (
        "import glob, json, sweep_tool\n"
        "plans = {file: sweep_tool.plan(file) for file in sorted(glob.glob('sweeps/*.yaml'))}\n"
        "print(json.dumps({file: [list(plan.run_id), list(plan.command)] for file, plan in plans.items()}))"
    )
    before = json.loads(python(code))
    upgrade()
    after = json.loads(python(code))
    corrected = {"sweeps/easylm.yaml", "sweeps/deepspeed_t5.yaml"}  # docs/upgrading.md tells their users
    assert {file for file in before if after[file][0] != before[file][0]} == corrected
    assert {file for file in before if after[file][1] != before[file][1]} == corrected | {"sweeps/megatron.yaml"}
    as_it_was = sweep_tool.plan("sweeps/easylm.yaml", ["+trainer.args.eval_steps=100"])
    assert list(as_it_was.run_id) == before["sweeps/easylm.yaml"][0]
    words = {word for _, commands in before.values() for command in commands for word in command}
    modules = {word for word in words if word.startswith("sweep_tool.")}
    assert modules == {"sweep_tool.trainers.torch_llama", "sweep_tool.trainers.hf_seq2seq"}
    for module in (*modules, "sweep_tool.trainers.jax_llama"):
        path = REPOSITORY / module.replace(".", os.sep)
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists()


@pytest.mark.parametrize("released", [SECOND_RELEASE, THIRD_RELEASE], indirect=True)
def test_a_half_finished_target_keeps_its_picks_and_its_budget(project, upgrade):
    project.toy(
        """
        grid: {n_params: [10M, 40M, 160M, 640M], tokens: [1B, 4B, 16B], bits: [4, 16]}
        derive: {x: 0.7 + 400 / (n_params * bits / 16) ** 0.34 + 1800 / tokens ** 0.36}
        target: {at: {n_params: 2B, tokens: 40B, bits: 4}, confirm: true}
        budget: {runs: 9}
        """
    )
    project.launch("--limit", "5")
    until(lambda: not project.worker_pids())
    before = {row["run_id"] for row in project.rows() if row["state"] == "done"}
    upgrade()
    project.launch()
    assert len(before) == 5 and before < {row["run_id"] for row in project.rows()}
    assert_nothing_repeated(project)
    (confirmed,) = project.json("fit")["confirmations"]
    assert len(project.events("start")) == 10 and confirmed["low"] < confirmed["observed"] < confirmed["high"]


FIT_EVERY_LAW = """
import itertools, math, pandas, sweep_tool
rows = []
for flops, n, bits, lr in itertools.product([1e17, 1e18, 1e19, 1e20], range(7), [2, 3, 4, 16], range(5)):
    n, lr = 3e6 * 3**n, 2.5e-4 * 2**lr
    d = flops / (6 * n)
    loss = 1.7 + 400 / (n * (1 - 0.6**bits)) ** 0.34 + 1800 / d**0.36 + 0.02 * math.log(lr * n**0.1 / 6e-3) ** 2
    rows.append(dict(n_params=n, tokens=d, bits=bits, lr=lr, loss=loss * (1 + 0.002 * math.sin(len(rows)))))
table = pandas.DataFrame(rows)
for law in ("chinchilla", "tied", "outer", "power", "isoflop", "hyperparameters", "auto"):
    sweep_tool.fit(table[table.bits == 16], law, draws=50).save(f"{law}.json")
for law in ("precision", "precision-smooth"):
    sweep_tool.fit(table, law, draws=50).save(f"{law}.json")
ranges = dict(E=[0, 3], A=[1, 1e5], B=[1, 1e5], a=[0, 1])
sweep_tool.fit(table[table.bits == 16], "E + A / N^a + B / D^a", params=ranges, draws=50).save("formula.json")
"""
FIT_THE_SECOND_RELEASES_LAWS = """
sweep_tool.fit(table, "auto", draws=50).save("auto-precision.json")
sweep_tool.fit(table[table.bits < 4].astype({"bits": str}), compare="bits", draws=50).save("recipes.json")
ranges |= dict(k=[0, 2])
sweep_tool.fit(table, "E + A / (N * bits^k)^a + B / D^a", params=ranges, draws=50).save("columns.json")
"""
FIT_THE_THIRD_RELEASES_LAWS = """
sweep_tool.fit(table, variables=["bits", "lr"], draws=20).save("variables.json")
sweep_tool.fit(table[table.bits == 16].eval("acc = 1 / (1 + loss / 4)"), score="acc", draws=20).save("scores.json")
"""
ASK_EVERY_LAW = """
import glob, json, sweep_tool
answers = {}
for file in sorted(glob.glob("*.json")):
    fit = sweep_tool.Fit.load(file)
    questions = {
        "predict": lambda: fit.predict(7e9, 1e12),
        "predict at 1 bit": lambda: fit.predict(7e9, 1e12, 1),
        "predict at 3 bits": lambda: fit.predict(7e9, 1e12, 3),
        "allocate each": lambda: fit.allocate(1e22, each=True),
        "allocate": lambda: fit.allocate(1e22),
        "best_bits": lambda: fit.best_bits("16G"),
    }
    for name, question in questions.items():
        try:
            answers[f"{file} {name}"] = question().to_dict("records")
        except (sweep_tool.SweepError, TypeError):  # the first release's `allocate` has no `each`
            pass
print(json.dumps(answers))
"""


@each_release
def test_a_saved_law_answers_as_it_did(project, released, upgrade):
    age = RELEASES.index(released.name)
    python("".join([FIT_EVERY_LAW, FIT_THE_SECOND_RELEASES_LAWS, FIT_THE_THIRD_RELEASES_LAWS][: age + 1]))
    before = json.loads(python(ASK_EVERY_LAW))
    assert len(before) >= 19
    upgrade()
    after = json.loads(python(ASK_EVERY_LAW))
    for question, rows in before.items():
        for old, new in zip(rows, after[question], strict=True):
            for name, value in old.items():
                assert new[name] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-9)), question
    for path in project.root.glob("*.json"):
        assert sweep_tool.plot(sweep_tool.Fit.load(path)).axes


@each_release
def test_one_accept_restores_a_releases_answer_and_its_store_stops_leading_in_circles(project, upgrade):
    project.toy(
        "grid: {n_params: [30M, 60M, 120M], tokens: [1B, 4B, 16B]}\n"
        "derive: {x: 400 / n_params**0.34 + 410 / tokens**0.28}"
    )
    project.launch("--where", "tokens < 2e9")
    project.write("toy.py", (project.root / "toy.py").read_text() + "edited = True")
    project.launch()
    project.await_workers()
    before = project.json("fit", "--law", "chinchilla")

    upgrade()
    assert "of another version" in project.sweep("fit", status=2).stderr
    assert "changed since 3 finished runs" in project.launch(status=2).stderr
    project.sweep("accept")
    assert project.json("fit", "--law", "chinchilla")["params"] == pytest.approx(before["params"], rel=1e-3)
    project.launch("n_params=30M,240M")
    assert not any(row["caveat"] for row in project.rows("n_params=30M,240M"))
    assert len(glob.glob("runs/**/store.json", recursive=True)) == 1
