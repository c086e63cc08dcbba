"""The store gives away no secret, and leads nowhere that it need not."""

import glob
import os
import stat

import pytest


def test_no_secret_is_readable_by_others(project):
    secrets = {name: f"s3cr3t-{name}" for name in ("HF_TOKEN_WRITE", "WANDB_KEY", "HF_AUTH", "PYTHON_PASS", "NCCL_X")}
    project.write("credentials.json", '"s3cr3t"').chmod(0o600)
    project.write("private/keys.yaml", "s3cr3t").parent.chmod(0o700)
    project.toy("")
    project.launch(env=secrets | {"NCCL_DEBUG": "WARN"})
    project.await_workers()
    files = [path for path in project.store.rglob("*") if path.is_file() and not path.is_symlink()]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in files if b"s3cr3t" in path.read_bytes()}
    assert modes == {"credentials.json": 0o600, "keys.yaml": 0o600}
    assert next(project.store.rglob("toy.py")).stat().st_mode & stat.S_IROTH
    assert "NCCL_DEBUG=WARN" in next(project.store.glob("*/*/command.sh")).read_text()


@pytest.mark.parametrize("store", ["runs", "scratch/deep/store", "../beside"])
def test_a_recursive_search_ends_and_meets_only_the_neighbours_that_are_named(project, monkeypatch, store):
    monkeypatch.setenv("SWEEP_STORE", store := os.path.abspath(store))
    for name in ("../data/a.txt", "../by_file/b.txt", "../diary/secret.txt", "scratch/c.txt"):
        project.write(name, "1")
    project.write(
        "train.py",
        """
        import os, pathlib, sys
        paths = [sys.argv[1], pathlib.Path(__file__).resolve().parent.parent / "by_file/b.txt", "scratch/c.txt"]
        open(os.environ["SWEEP_RUN_DIR"] + "/weights.txt", "w").write("".join(open(path).read() for path in paths))
        """,
    )
    project.write("sweep.yaml", "trainer: {command: [python, -S, train.py, ../data/a.txt]}")
    project.launch()
    (found,) = glob.glob(f"{glob.escape(store)}/**/weights.txt", recursive=True)
    assert os.path.getsize(found) == 3 and not glob.glob(f"{glob.escape(store)}/**/secret.txt", recursive=True)


def test_a_finished_runs_folder_can_be_named_by_a_relative_path(project):
    project.toy("params: {save_each: true, steps: 3}")
    project.launch()
    project.launch(f"+parent=runs/{project.status()[0]['id']}/work", "steps=5")
    assert [event["step"] for event in project.events("start")] == [0, 3]
