"""The sequence-to-sequence trainer, on a real T5."""

import os
import shutil
import signal

import pytest
from conftest import REPOSITORY, until

pytestmark = pytest.mark.download


def test_t5_is_fine_tuned_through_an_interruption(project):
    shutil.copytree(REPOSITORY / "sweeps", project.root / "sweeps")
    shutil.copy(project.root / "sweeps/t5_translation.yaml", project.file)
    project.extra = ["lr=1e-3", "steps=10", "+trainer.env.CUDA_VISIBLE_DEVICES=-1"]  # which names no GPU
    launch = project.background()
    until(lambda: launch.poll() is not None or any(project.store.glob("*/*/metrics.jsonl")), 600)
    assert launch.poll() is None, launch.stdout.read()
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(120) == 130
    stopped = project.rows()[0]["loss_step"]
    assert stopped < 10
    project.launch()
    (row,) = project.rows()
    assert (row["attempts"], row["bleu_step"]) == (2, 10)
    assert row["bleu"] > 20
    assert next(project.store.glob("*/attempt-2/metrics.jsonl")).read_text().startswith(f'{{"step": {stopped + 1},')
    shutil.rmtree(project.store)  # 1.5 GB
