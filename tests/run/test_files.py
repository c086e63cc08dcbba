"""Metrics in loggers' files and folders, as loggers really write them."""

import json

import pytest

from sweep_tool.adopt.from_command import _PATTERNS
from sweep_tool.run.metrics.logger_files import csv_rows
from sweep_tool.run.metrics.output import Extractor
from sweep_tool.spec.schema.trainer import MetricSources


def copied(project, files, metrics, more="metric: loss"):
    """Return the row of a run that writes these files."""
    for name, text in files.items():
        project.write(f"logs/{name}", text)
    command = "[sh, -c, 'cp -rL logs \"$SWEEP_RUN_DIR\"']"
    project.write("sweep.yaml", f"trainer: {{command: {command}, metrics: {metrics}}}\n{more}")
    project.launch()
    return project.rows()[0]


CSV = "{csv: '${run.dir}/**/*.csv'}"


@pytest.mark.parametrize(
    ("first", "second"),
    [("eval.csv", "train.csv"), ("eval/metrics.csv", "train/metrics.csv"), ("fold0.csv", "fold1.csv")],
)
def test_two_files_with_one_name_keep_both_series(project, first, second):
    row = copied(project, {first: "step,loss,acc\n1,5,0.1\n2,4,0.2\n", second: "step,loss\n1,3\n2,2\n3,1\n"}, CSV)
    one, other = (name.removesuffix(".csv").removesuffix("/metrics") for name in (first, second))
    assert (row[f"{one}/loss"], row[f"{other}/loss"], row["loss"], row["acc"]) == (4, 1, 1, 0.2)
    assert row["caveat"] == f"each of {one}, {other} reports its own loss"
    assert "reports its own" not in project.rows(f"metric='{one}/loss'")[0]["caveat"]


def test_files_that_continue_each_other_make_one_series(project):
    files = {"v_9/m.csv": "step,loss\n1,5\n", "v_10/m.csv": "step,loss\n2,4\n"}
    row = copied(project, files, CSV)
    assert (row["loss"], row["caveat"]) == (4, "") and "loss.sources" not in row


@pytest.mark.slow
def test_two_folders_of_events_keep_both_series(project):
    project.write(
        "train.py",
        """
        import os
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter(os.environ["SWEEP_RUN_DIR"]) as writer:
            writer.add_scalars("loss", {"fit": 1.5, "held": 2.5}, 1)
        """,
    )
    project.write("sweep.yaml", "trainer: {command: ['${python}', train.py], metrics: {tensorboard: '${run.dir}'}}")
    project.launch()
    (row,) = project.rows()
    assert (row["loss_fit/loss"], row["loss_held/loss"]) == (1.5, 2.5)


def test_a_second_header_and_a_row_that_outgrows_its_header():
    text = b"step,val_loss\n10,4\n\n15,0.9,3.5\nsaved,ok\nstep,acc,val_loss\n20,0.9,nan\n30,0.9,1,\n"
    rows = [row for row in csv_rows(text, True) if row]
    assert [row["step"] for row in rows] == [10, 20, 30] and rows[-1] == {"step": 30, "acc": 0.9, "val_loss": 1}


def test_hugging_faces_states_of_several_checkpoints(project):
    history = [{"step": 100, "loss": 3.5}, {"step": 100, "eval_loss": 3.1}, {"step": 200, "loss": 2.5}]
    files = {
        f"{folder}trainer_state.json": json.dumps({"max_steps": 200, "log_history": history[:count]}, indent=2)
        for folder, count in {"checkpoint-100/": 2, "checkpoint-200/": 3, "": 3}.items()
    }
    row = copied(project, files, "{history: '${run.dir}/**/trainer_state.json'}")
    assert (row["loss"], row["eval_loss"], row["caveat"]) == (2.5, 3.1, "") and "max_steps" not in row


def test_a_metric_that_cannot_come_later_is_not_stale(project):
    files = {"m.csv": "step,loss,train\n60,2,\n80,,1\n"}
    assert copied(project, files, CSV)["caveat"] == "loss is from step 60 of 80"
    assert project.rows("+trainer.metrics.last_step={loss: 60}")[0]["caveat"] == ""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("| epoch 003 | valid on 'valid' subset | loss 5.75 | nll_loss 4 | best_loss 5", {"val_loss": 5.75}),
        ("| epoch 003 | loss 4.25 | ppl 19.0", {"loss": 4.25}),
        ("[Eval] epoch 2 loss=1.5", {"val_loss": 1.5}),
        ("train loss 2.5, val loss 2.75", {"loss": 2.5, "val_loss": 2.75}),
        ("val_loss: 2.75 loss: 2.5", {"loss": 2.5, "val_loss": 2.75}),
        ("val loss 2.75, train loss 2.5", {"loss": 2.5, "val_loss": 2.75}),
        ("test set | loss 3", {}),
    ],
)
def test_the_first_guesses_tell_validation_from_training(line, expected):
    rows = Extractor(MetricSources(patterns=list(_PATTERNS))).rows(line)
    assert {name: value for row in rows for name, value in row.items() if name != "step"} == expected
