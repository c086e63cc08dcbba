"""What a release promises: it installs, and what it stored keeps opening."""

import json
import os
import shutil
import site
import subprocess
import sys

import pytest
from conftest import REPOSITORY

import sweep_tool

RELEASES = sorted((REPOSITORY / "tests/releases").iterdir())
# Release 0.1 named the last step of a run that diverged. Its metrics show that it was NaN from the first.
CORRECTED_REASONS = {"loss is nan at step 3": "loss is nan at step 1"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_store_and_sweep_files_open_whole(release, tmp_path, monkeypatch):
    shutil.copytree(release, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("SWEEP_STORE", "store")
    expected = json.loads((release / "expected.json").read_text())
    for name, rows in expected["results"].items():
        for row in rows:
            row["reason"] = CORRECTED_REASONS.get(row["reason"], row["reason"])
        found = json.loads(sweep_tool.results(name).to_json(orient="records"))
        assert [{column: row[column] for column in old} for row, old in zip(found, rows, strict=True)] == rows
    assert sweep_tool.curves("grid.yaml").step.tolist() == expected["steps"]
    for name, ids in expected["ids"].items():
        assert sweep_tool.plan(name).run_id.tolist() == ids
    assert sweep_tool.Fit.load("fit.json").predict(1e9, 1e10, 4).iloc[0].tolist() == pytest.approx(
        expected["prediction"]
    )
    assert set(expected["names"]) <= set(sweep_tool.__all__)


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.download
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_main_sweep(source, tmp_path):
    copy, venv, empty = tmp_path / "copy", tmp_path / "venv", tmp_path / "empty"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "runs", "__pycache__", "tests"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", copy)
        (target,) = tmp_path.glob("dist/*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
        ):
            run("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-deps", target, env=env)
    shutil.rmtree(copy)
    # The dependencies are borrowed, to save installing torch again. They come after the package itself.
    next(venv.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])
    empty.mkdir()
    run(venv / "bin/sweep", "init", cwd=empty, env=env)
    if source == "git":  # which pip builds into the same wheel
        assert "new" in run(venv / "bin/sweep", "plan", "sweeps/quant_scaling.yaml", cwd=empty, env=env)
        return
    shown = run(venv / "bin/sweep", "launch", "sweeps/quant_scaling.yaml", "--limit", "2", cwd=empty, env=env)
    assert "new, 2 done" in shown
    assert str(venv / "bin/python") in next(empty.glob("runs/*/*/command.sh")).read_text()
    run(venv / "bin/sweep", "report", "sweeps/quant_scaling.yaml", cwd=empty, env=env)
    assert (empty / "analysis/quantization.ipynb").exists()
