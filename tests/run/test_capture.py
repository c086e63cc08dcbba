"""Metrics from programs that know nothing of sweep."""

import json
import os
import signal

import pytest
from conftest import until
from hypothesis import example, given
from hypothesis import strategies as st

import sweep_tool
from sweep_tool.run.metrics.output import Extractor, Lines
from sweep_tool.spec.schema.trainer import MetricSources
from sweep_tool.store.metrics import MAX_LINE


def program(project, code, trainer, rest="metric: loss"):
    project.write("train.py", code)
    project.write("sweep.yaml", f"trainer: {{command: ['${{python}}', train.py], {trainer}}}\n{rest}")


@pytest.mark.slow
def test_patterns_are_read_live_and_repeats_after_a_resume_are_superseded(project):
    program(
        project,
        """
        import os, sys, time
        again = "--again" in sys.argv
        open(os.environ["SWEEP_RUN_DIR"] + "/saved", "w")
        for step in (2, 3, 4) if again else (1, 2, 3):
            print(f"\\r 9%|#| [00:01]\\x1b[32mit {step} loss {step + again * 10}\\x1b[0m", file=sys.stderr)
        time.sleep(0 if again else 600)
        """,
        r"metrics: {patterns: ['it (?P<step>\d+) loss (?P<loss>\S+)']}, "
        "resume: {if_exists: '${run.dir}/saved', args: {again: true}}, "
        "flags: {booleans: switches}",
    )
    launch = project.background()
    until(lambda: project.rows()[0].get("loss") == 3)
    os.killpg(launch.pid, signal.SIGINT)
    launch.wait(60)
    project.launch()
    assert sweep_tool.curves(project.file)[["step", "loss"]].values.tolist() == [[1, 1], [2, 12], [3, 13], [4, 14]]


def test_a_sign_of_divergence(project):
    program(project, "print('loss exploded'); raise SystemExit(3)", "diverged: exploded", "")
    project.launch()
    assert project.states() == ["diverged"]


def test_a_wrong_pattern_is_mended_without_running_again(project):
    program(project, "print('step 7: loss=2.5')", r"metrics: {patterns: ['loss: (?P<loss>\S+)']}")
    project.launch(status=1)
    log = next(project.store.glob("*/*/stdout.log"))
    assert "loss, was not caught" in project.sweep("metrics", log).stderr
    program(project, "", r"metrics: {patterns: ['step (?P<step>\d+): loss=(?P<loss>\S+)']}")
    assert project.json("metrics", log)["rows"] == [{"step": 7, "loss": 2.5}]
    project.write("train.py", "print('step 7: loss=2.5')")
    project.launch("--retry")
    program(project, "", r"metrics: {patterns: ['wrong (?P<loss>\S+)']}")
    project.sweep("metrics", "--reread")
    assert [(row["state"], row["loss"], row["attempts"]) for row in project.rows()] == [("done", 2.5, 1)]
    assert list(sweep_tool.curves(project.file).loss) == [2.5]
    program(project, "", r"metrics: {patterns: ['step (?P<more>\d+): loss=(?P<loss>\S+)']}")
    project.sweep("metrics", "--reread")
    assert project.rows()[0]["more"] == 7
    assert "no done run has reported los; did you mean 'loss'?" in project.sweep("results", "metric=los").stderr


@pytest.mark.parametrize("mode", ["online", "disabled"])
@pytest.mark.slow
def test_wandb_log_needs_no_account_or_network(project, mode):
    program(
        project,
        f"""
        import numpy, wandb
        run = wandb.init(mode="{mode}")
        wandb.log({{"a": 1}}, commit=False)
        wandb.log({{"train/loss": numpy.float32(0.5), "table": wandb.Table(columns=["x"])}})
        run.log({{"train/loss": 0.25, "iter": 10}})
        print(run.id, run.name, run.group)
        """,
        "metrics: {wandb: true, rename: {train/loss: loss, iter: step}}",
    )
    project.launch(env={"WANDB_API_KEY": "", "NETRC": "/nowhere", "WANDB_BASE_URL": "http://127.0.0.1:9"})
    assert sweep_tool.curves(project.file)[["step", "a", "loss"]].fillna(0).values.tolist() == [
        [0, 1, 0.5],
        [10, 0, 0.25],
    ]
    id = project.status()[0]["id"]
    assert mode == "disabled" or project.run("logs", id).stdout.startswith(f"{id} sweep-{id[:8]} sweep")


@pytest.mark.slow
def test_any_hugging_face_trainer_script_resumes_from_its_last_complete_checkpoint(project):
    project.write(
        "run.py",
        """
        import os, signal, torch, transformers as t
        (args,) = t.HfArgumentParser(t.TrainingArguments).parse_args_into_dataclasses()
        model = t.GPT2LMHeadModel(t.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=9))
        data = [{"input_ids": torch.arange(9), "labels": torch.arange(9)}] * 8

        class Crash(t.TrainerCallback):
            def on_step_end(self, args, state, control, **_):
                if state.global_step == 5 and not args.resume_from_checkpoint:
                    os.mkdir(args.output_dir + "/checkpoint-10")
                    os.kill(os.getpid(), signal.SIGKILL)

        print("from", args.resume_from_checkpoint)
        t.Trainer(model, args, None, data, data, callbacks=[Crash()]).train(args.resume_from_checkpoint)
        """,
    )
    project.write(
        "sweep.yaml",
        """
        trainer: hf_trainer
        params:
          script: run.py
          lr: 0.01
          trainer.args: {max_steps: 8, save_steps: 2, logging_steps: 1, eval_strategy: steps, eval_steps: 4}
        metric: eval_loss
        """,
    )
    project.launch()
    (row,) = project.rows()
    assert (row["attempts"], row["eval_loss_step"], row["loss_step"]) == (2, 8, 8)
    assert "work/checkpoint-4\n" in project.run("logs", row["run_id"]).stdout


def test_an_overlong_line_is_skipped(tmp_path):
    (tmp_path / "log").write_text("a\n" + "x" * (3 * MAX_LINE) + "\nb")
    lines, found = Lines(tmp_path / "log"), []
    while (chunk := lines.read(final=True)) is not None:
        found += filter(None, chunk)
    assert found == ["a", "b"]


PIECES = ["{", "}", "'a'", "'step'", ":", ",", " ", "1", "-", "nan", "f(", ")", "\n", '"', "[", "]", "\0", "1e999"]


@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.floats(allow_nan=False, allow_subnormal=False),
    st.integers(0, 10**9),
)
@example("", 5e-324, 0)  # not generated, since an older JAX switches subnormals off for the whole process
def test_a_dict_is_found_after_any_noise(noise, loss, step):
    extractor = Extractor(MetricSources(dicts=True))
    rows = [row for line in [*noise.split("\n"), repr({"step": step, "loss": loss})] for row in extractor.rows(line)]
    assert rows[-1] == {"step": step, "loss": loss}
    assert json.dumps(rows)


def test_init_writes_a_working_sweep_from_a_command(project):
    project.write("train.py", "import sys\nprint(sys.argv[1:])\nprint('step 3 | train loss 2.5, val loss 2.75')")
    flags = ["--lr", "3e-4", "--bf16", "--sizes", "1", "2", "--tag", "${x} 3.10", "--v", "3.10", "-n", "-1"]
    command = ["A=1", "HF_TOKEN=abc", "torchrun", "--standalone", "train.py", *flags, "--output_dir", "out"]
    assert "HF_TOKEN was left out" in project.run("init", "-o", "sweep.yaml", "--", *command).stderr
    project.launch()
    (row,) = project.rows()
    assert (row["lr"], row["loss"], row["val_loss"], row["loss_step"]) == (3e-4, 2.5, 2.75, 3)
    expected = ["--lr", "0.0003", *flags[2:], "--output_dir", str(project.store / row["run_id"] / "work")]
    assert project.run("logs", row["run_id"]).stdout.splitlines()[0] == repr(expected)


def test_counted_steps_go_on_after_a_resume(project):
    program(
        project,
        """
        import os, signal
        number = len(os.listdir(os.environ["SWEEP_RUN_DIR"]))
        open(f"{os.environ['SWEEP_RUN_DIR']}/{number}.pt", "w")
        print({"loss": number})
        number == 4 or os.kill(os.getpid(), signal.SIGKILL)
        """,
        "metrics: {dicts: true, every: {loss: 40}}, resume: {if_exists: '${run.dir}/*.pt'}",
    )
    project.launch()
    assert sweep_tool.curves(project.file).step.tolist() == [40, 80, 120, 160, 200]


def test_cleaning_and_reading_again_leaves_a_diverged_run_diverged(project):
    code = "import os; open(os.environ['SWEEP_RUN_DIR'] + '/bad', 'w'); print({'loss': 1})"
    program(project, code, "metrics: {dicts: true}, diverged: {file: '${run.dir}/bad'}")
    project.launch()
    project.sweep("clean", "--yes")
    project.sweep("metrics", "--reread")
    assert project.states() == ["diverged"]


@pytest.mark.parametrize(
    ("text", "value"),
    [("49,152,000", 49152000), ("1,024.5,", 1024.5), ("30.48M", 30480000), ("tensor(2.5,", 2.5), ("2.5.", 2.5)],
)
def test_numbers_as_they_are_printed(text, value):
    assert list(Extractor(MetricSources(patterns=[r"(?P<n>\S+)"])).rows(text)) == [{"step": None, "n": value}]


def test_a_value_that_is_no_number_is_reported(project):
    program(project, "print('loss 2 size 0,5')", r"metrics: {patterns: ['loss (?P<loss>\S+) size (?P<size>\S+)']}")
    assert "the pattern for size caught '0,5', which is no number" in project.launch().stderr
