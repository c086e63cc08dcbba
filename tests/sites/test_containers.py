"""`executor.container`, with real Apptainer on an image that is a folder. It holds a shell, and no Python."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import lacking, until

TRAINER = """
trap 'echo saved > "$SWEEP_RUN_DIR/saved"; exit 143' TERM
read -r name < /image-name || name=host
read -r data < data.txt
report='{"step": 1, "loss": 2, "image": "%s", "data": "%s", "text": "%s"}\\n'
printf "$report" "$name" "$data" "$TEXT" >> "$SWEEP_METRICS"
while [ -n "$HOLD" ] && [ ! -e "$SWEEP_RUN_DIR/saved" ]; do sleep 0.1; done
"""
SWEEP = """
trainer: {command: [sh, train.sh], flags: none, env: {TEXT: "$(echo no) a,b"}}
executor: {container: {image: "%s"}}
metric: loss
"""


def build_image(folder):
    for program in map(shutil.which, ("sh", "sleep")):
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        for source, target in [(program, f"/bin/{Path(program).name}"), *((each, each) for each in libraries)]:
            (folder / target[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / target[1:])
    for name in ("etc", "tmp", "proc", "sys", "dev"):
        (folder / name).mkdir()
    (folder / "image-name").write_text("first\n")
    return folder


@pytest.fixture
def image(project, tmp_path):
    if not shutil.which("apptainer"):
        lacking("apptainer is not on PATH")
    made = build_image(tmp_path / "images" / "small")
    project.write("train.sh", TRAINER)
    project.write("data.txt", "rows")
    project.write("sweep.yaml", SWEEP % made)
    return made


@pytest.mark.container
def test_a_trainer_runs_inside_and_a_changed_image_gives_a_caveat(anywhere, image):
    anywhere.extra = ["executor.kind=slurm"] if anywhere.extra else []
    anywhere.launch()
    (row,) = anywhere.rows()
    assert (row["image"], row["data"], row["text"], row["caveat"]) == ("first", "rows", "$(echo no) a,b", "")
    (image / "image-name").write_text("the second\n")
    assert anywhere.rows()[0]["caveat"] == f"the image {image} has changed since it trained"


@pytest.mark.container
def test_a_signal_reaches_the_trainer_inside(project, image):
    launch = project.background("trainer.env.HOLD=1")
    until(lambda: list(project.store.glob("*/attempt-1/metrics.jsonl")))
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(50) == 130 and len(list(project.store.glob("*/work/saved"))) == 1


@pytest.mark.container
def test_an_absent_image_is_refused(project, image):
    assert "there is no image absent.sif" in project.launch("executor.container.image=absent.sif", status=2).stderr


@pytest.mark.cluster
def test_under_pyxis_the_image_is_on_the_trainers_step_which_can_still_save(on_slurm, cluster):
    """The cluster has no pyxis, so a wrapper notes its options and gives the rest to the real srun."""
    project = on_slurm
    wrapper = f"""#!/bin/bash
        for word; do [[ $word == --container-* ]] && echo "$word" >> "{project.root}/options" || kept+=("$word"); done
        exec {shutil.which("srun")} "${{kept[@]}}"
        """
    (cluster.bin / "srun").write_text(wrapper)
    (cluster.bin / "srun").chmod(0o755)
    project.write("train.sh", TRAINER)
    project.write("data.txt", "rows")
    project.write("sweep.yaml", SWEEP % "pytorch:24.12")
    project.extra = ["executor.kind=slurm", "executor.container.runtime=pyxis", "trainer.env.HOLD=1"]
    assert "container" not in project.sweep("plan", "--script").stdout.replace(str(project.root), "")
    project.sweep("launch")
    until(lambda: list(project.store.glob("*/attempt-1/metrics.jsonl")))
    assert "--container-image=pytorch:24.12" in (project.root / "options").read_text()
    project.sweep("cancel")
    until(lambda: project.states() == ["cancelled"])
    assert len(list(project.store.glob("*/work/saved"))) == 1
