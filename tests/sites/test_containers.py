"""`executor.container`, with real Apptainer on an image that is a folder. It holds a shell, and no Python."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import lacking, until

from sweep_tool.run.attempt.container import contained
from sweep_tool.run.attempt.trainer_process import ProcessSpec
from sweep_tool.run.site import Grant
from sweep_tool.spec.schema.executor import Container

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
    project = on_slurm
    project.write("train.sh", TRAINER)
    project.write("data.txt", "rows")
    project.write("sweep.yaml", SWEEP % "pytorch:24.12")
    project.extra = [*pretend_pyxis(project, cluster), "trainer.env.HOLD=1"]
    assert "container" not in project.sweep("plan", "--script").stdout.replace(str(project.root), "")
    project.sweep("launch")
    until(lambda: list(project.store.glob("*/attempt-1/metrics.jsonl")))
    assert "--container-image=pytorch:24.12" in (project.root / "options").read_text()
    project.sweep("cancel")
    until(lambda: project.states() == ["cancelled"])
    assert len(list(project.store.glob("*/work/saved"))) == 1


@pytest.mark.container
@pytest.mark.parametrize("options", ["[]", "[--cleanenv]"])
def test_our_variables_win_over_the_images_and_its_search_paths_stay(project, image, options):
    (image / ".singularity.d/env").mkdir(parents=True)
    (image / ".singularity.d/env/90-environment.sh").write_text("export TEXT=image PYTHONPATH=/opt/library\n")
    project.write("train.sh", TRAINER.replace('"$name"', '"${PYTHONPATH##*:} ${PATH%%:*}"'))
    project.launch(f"+executor.container.options={options}", "+trainer.env.PATH=/opt/mine")
    (row,) = project.rows("+trainer.env.PATH=/opt/mine")
    assert (row["text"], row["image"]) == ("$(echo no) a,b", "/opt/library /opt/mine")


@pytest.mark.container
def test_where_a_link_leads_is_visible_too(project, image, tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "scratch/data.txt").write_text("linked\n")
    (project.root / "data").symlink_to(tmp_path / "scratch")
    project.write("train.sh", TRAINER.replace("data.txt", "data/data.txt"))
    project.launch("+executor.container.options=[--no-mount,tmp]")
    assert project.rows()[0]["data"] == "linked"


SAVES_SLOWLY = """
trap 'asked=1' TERM
: > "$SWEEP_RUN_DIR/started"
until [ -n "$asked" ]; do sleep 0.1; done
trap '' TERM; sleep 2 && : > "$SWEEP_RUN_DIR/saved"; exit 143
"""


def pretend_pyxis(project, cluster):
    """The cluster has no pyxis, so a wrapper notes its options and gives the rest to the real srun."""
    wrapper = f"""#!/bin/bash
        for word; do [[ $word == --container-* ]] && echo "$word" >> "{project.root}/options" || kept+=("$word"); done
        exec {shutil.which("srun")} "${{kept[@]}}"
        """
    (cluster.bin / "srun").write_text(wrapper)
    (cluster.bin / "srun").chmod(0o755)
    return ["executor.kind=slurm", "executor.container.runtime=pyxis"]


@pytest.mark.cluster
@pytest.mark.container
@pytest.mark.parametrize(("kind", "sent"), [("folder", "USR2"), ("sif", "TERM"), ("pyxis", "TERM")])
def test_a_signal_to_the_whole_job_lets_a_contained_trainer_save(project, cluster, image, kind, sent):
    """Slurm sends USR2 before the time limit, and TERM when it preempts."""
    project.write("train.sh", SAVES_SLOWLY)
    project.extra = pretend_pyxis(project, cluster) if kind == "pyxis" else ["executor.kind=slurm"]
    if kind == "sif":
        subprocess.run(["apptainer", "-q", "build", f"{image}.sif", image], check=True, capture_output=True)
        project.extra += [f"executor.container.image={image}.sif", "+executor.container.options=[--userns]"]
    project.sweep("launch")
    until(lambda: list(project.store.glob("*/work/started")))
    time.sleep(1)
    subprocess.run(["scancel", "--signal", sent, "--user", "root"], check=True)
    until(lambda: list(project.store.glob("*/work/saved")), 20)


def test_docker_gets_the_jobs_own_gpus_and_a_user_with_a_home(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("HF_HOME", "/usr")
    spec = ProcessSpec(["train"], {"PATH": "/mine", "PYTHONPATH": "/ours"}, "/", "", "", "", "TERM", 1)
    values = {"root": str(tmp_path), "store": "", "python": "/", "run.node": 0}
    inside = contained(spec, Container(image="mine", runtime="docker"), values, Grant(gpus=2), "")
    env = {"PATH": f"{tmp_path}:/bin", "SLURM_STEP_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "0,1"}
    words = set(subprocess.check_output(inside.words, env=env, text=True).split("\n"))
    assert {'--gpus="device=2,3"', "--env=CUDA_VISIBLE_DEVICES=0,1", "--env=HOME=/tmp", "--env=SWEEP_PATH"} <= words
    assert "type=bind,source=/usr,destination=/usr" in words
    pyxis = contained(spec, Container(image="mine", runtime="pyxis"), values, Grant(gpus=2), "")
    assert "NVIDIA_DRIVER_CAPABILITIES,NVIDIA_VISIBLE_DEVICES" in " ".join(pyxis.words)
