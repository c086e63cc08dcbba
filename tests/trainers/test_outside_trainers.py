"""The packaged descriptions of other people's trainers, against their launch scripts and their output."""

import json
import shutil
from contextlib import suppress
from typing import NamedTuple

import pytest
from conftest import REPOSITORY, outside

import sweep_tool
from sweep_tool import SweepError
from sweep_tool.choose.registry import make_plan
from sweep_tool.run.metrics.capture import try_on

pytestmark = pytest.mark.filterwarnings("ignore:this trainer cannot resume", "ignore:the sweep cannot identify")


def sweep(name):
    return REPOSITORY / "sweeps" / f"{name}.yaml"


def flags(words):
    """Return each flag's values, whether they follow a space or an equals sign."""
    found, values = {}, []
    for word in words:
        if word.startswith("--") and word != "--":
            name, equals, word = word[2:].partition("=")
            values = found[name] = []
            if not equals:
                continue
        with suppress(ValueError):
            word = float(word)
        values.append(word)
    return found


class Script(NamedTuple):
    """A launch script, and how our description of its trainer differs from it."""

    file: str
    overrides: list[str]  # select the point that reproduces it
    located: str  # its flags that hold a path, a port or a name, and so differ from ours
    faults: str = ""  # its flags that were mistakes, and that we leave out


SCRIPTS = {
    "easylm": Script(
        "000_70f32de94b98a208",
        overrides=["lr=3e-5"],
        located="tokenizer.pretrained_model_name_or_path train_dataset.huggingface_dataset.path "
        "eval_dataset.huggingface_dataset.path logger.project logger.output_dir logger.wandb_dir",
    ),
    "flax_translation": Script(
        "001_3a501fa109d37c75",
        overrides=["lr=9e-4"],
        located="output_dir dataset_name_list wandb_project",
        faults="max_eval_samples",
    ),
    "deepspeed_t5": Script(
        "002_3a38b20e1c1b29c0",
        overrides=["lr=1e-4"],
        located="node_rank master_addr master_port test_dataset_path train_dataset_path deepspeed_config",
        faults="distributed-backend epochs",
    ),
    "megatron": Script(
        "003_95228dc3295ae8e5",
        overrides=["lr=3e-5"],
        located="node_rank master_addr master_port load save tensorboard_dir vocab_file data_path",
        faults="min_lr sliding_window_size sequence_parallel",
    ),
    "quest": Script(
        "004_9655173928d5f295", overrides=["model=30M", "bits=4"], located="wandb-run-prefix nproc_per_node"
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_one_point_gives_the_scripts_flags(name):
    script, overrides, located, faults = SCRIPTS[name]
    theirs = flags(json.loads(outside(f"seeds/{script}.argv.json").read_text()))
    ours = flags(sweep_tool.plan(sweep(name), overrides).command.item())
    assert set(theirs) - set(ours) == set(faults.split())
    different = {flag for flag in set(theirs) & set(ours) if ours[flag] != theirs[flag]}
    assert different == set(located.split())
    if name == "quest":  # the script's file name follows that flag
        assert ours["nproc_per_node"] == theirs["nproc_per_node"][:1]
    assert len(sweep(name).read_text()) < 0.65 * len(outside(f"seeds/{script}.txt").read_text())


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.slow
def test_every_run_has_its_own_folder_and_launching_names_what_is_missing(project, name):
    shutil.copytree(REPOSITORY / "sweeps", project.root / "sweeps")
    runs = json.loads(project.run("plan", f"sweeps/{name}.yaml", "--json").stdout)["runs"]
    assert len({run["id"] for run in runs}) == len(runs) >= 3
    if name != "deepspeed_t5":  # which has fixed paths
        assert all(run["id"] in " ".join(run["command"]) for run in runs)
    assert "does not exist; set paths." in project.run("launch", f"sweeps/{name}.yaml", status=2).stderr


def test_quests_sizes_and_full_precision():
    plan = sweep_tool.plan(sweep("quest"), where="bits == 16")
    assert list(plan.steps) == [11444, 19073, 38146, 76293, 164031, 305175, 41007, 76293]
    assert list(plan.n_params) == [
        30482560,
        49556736,
        102777856,
        203188480,
        443068288,
        822151168,
        1734192768,
        3171068928,
    ]
    words = flags(plan.command[0])
    assert (words["w-quant"], words["a-quant-kwargs"], words["sequence-length"]) == (["NoQuantizer"], ["{}"], [512])


def test_megatrons_mix_and_batch(tmp_path):
    names = [f"part{number}" for number in range(57)]
    for name in names:
        (tmp_path / f"{name}.txt").write_text(f"1 DATA/{name}\n")
    overrides = [f"paths.mix={tmp_path}", f"mix=[{','.join(names)}]", "lr=3e-5", "resources.gpus=8", "tp=2"]
    words = flags(sweep_tool.plan(sweep("megatron"), overrides).command.item())
    assert words["data_path"] == [word for name in names for word in (1, f"DATA/{name}")]
    assert (words["global_batch_size"], words["sequence_parallel"]) == ([24 * 4 * 4], [])
    (tmp_path / "part7.txt").unlink()
    with pytest.raises(SweepError, match=r"part7\.txt: cannot be read"):
        sweep_tool.plan(sweep("megatron"), overrides)


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("megatron", "train_only=not_embedings", "which it lacks"),
        ("megatron", "window=4096,8192", "changes no run"),
        ("megatron", "tp=2", "no point is left"),
        ("deepspeed_t5", "+epochs=1,2", "changes no run"),
    ],
)
def test_settings_without_effect_are_caught(name, override, message):
    with pytest.raises(SweepError, match=message):
        sweep_tool.plan(sweep(name), [override])


def test_megatron_has_a_batch_without_a_gpu():
    words = flags(sweep_tool.plan(sweep("megatron"), ["lr=3e-5", "resources.gpus=0"]).command.item())
    assert words["global_batch_size"] == [96]


def test_plan_says_that_deepspeed_cannot_resume(project):
    assert "cannot resume" in project.run("plan", sweep("deepspeed_t5")).stderr


LOGS = {
    "quest": (
        " 25%|##| 10/40 [00:01<00:04,  6.64it/s]Train: Iter=10 (0.004 epochs) train_loss=7.123 iter_dt=4.21e-01s lr=1e-05\r\n"
        ">Eval: Iter=20 (0.015 epochs) val_loss=nan val_pp=nan val_acc=0.171234",
        [{"step": 10, "loss": 7.123}, {"step": 20, "val_loss": float("nan"), "val_acc": 0.171234}],
    ),
    "easylm": (
        " 30% 9/30 [00:22<00:12]\r\n{'eval_loss': array(3.4012345, dtype=float32),\n 'learning_rate': array(3.e-05),\n"
        " 'loss': array(nan, dtype=float32),\n 'norm': array(0., dtype=float32),\n 'step': 50}\n\n",
        [{"step": 50, "eval_loss": 3.4012345, "learning_rate": 3e-05, "loss": float("nan"), "norm": 0.0}],
    ),
    "megatron": (
        " iteration      635/   11430 | consumed samples: 60960 | learning rate: 3.000E-05 | lm loss: 2.123456E+00 | loss scale: 1.0 |\n"
        " validation loss at iteration 635 | lm loss value: 2.101234E+00 | lm loss PPL: 8.176253E+00 | \n"
        " iteration    11430/   11430 | consumed samples: 60960 | loss scale: 1.0 | number of nan iterations:   1 |\n"
        " validation loss at the end of training for val data | lm loss value: 1.981234E+00 | lm loss PPL: 7.2E+00 | \n"
        " validation loss at the end of training for test data | lm loss value: 1.500000E+00 | lm loss PPL: 7.2E+00 | \n",
        [
            {"step": 635, "loss": 2.123456},
            {"step": 635, "val_loss": 2.101234},
            {"step": 11430, "val_loss": 1.981234},
            {"step": 11430, "test_loss": 1.5},
        ],
    ),
    "deepspeed_t5": (
        "{'loss': 1.25, 'epoch': 0.02}\n" * 2 + "{'eval_loss': 1.125, 'epoch': 0.03}\n{'loss': 1.0, 'epoch': 0.04}\n",
        [
            {"step": 40, "loss": 1.25, "epoch": 0.02},
            {"step": 60, "eval_loss": 1.125, "epoch": 0.03},
            {"step": 80, "loss": 1.0, "epoch": 0.04},
        ],
    ),
    "nanogpt": (
        "step 20: train loss 3.1000, val loss 3.2500\niter 20: loss 3.0000, time 9.10ms, mfu 0.01%\n",
        [{"step": 20, "val_loss": 3.25}, {"step": 20, "loss": 3.0}],
    ),
    "megatron_lm": (
        " [2026-01-01 00:00:00.000000] iteration       10/    5000 | consumed samples: 2560 | lm loss: 9.500000E+00 | loss scale: 1.0 |\n"
        " validation loss at iteration 5000 on validation set | lm loss value: 3.250000E+00 | lm loss PPL: 2.5E+01 | \n"
        " validation loss at iteration 5000 on test set | lm loss value: 3.500000E+00 | lm loss PPL: 2.5E+01 | \n",
        [{"step": 10, "loss": 9.5}, {"step": 5000, "val_loss": 3.25}],
    ),
    "torchtitan": (
        "[titan] - INFO - \x1b[31mstep:  5  \x1b[32mloss:  8.10000  \x1b[38;2;180;60;0mgrad_norm:  1.0000\n"
        "[titan] - INFO - \x1b[33mvalidate step:  5  \x1b[32mloss:  7.5000  \x1b[34mtps: 0\n",
        [{"step": 5, "loss": 8.1}, {"step": 5, "val_loss": 7.5}],
    ),
    "flax_translation": (
        "Step... (805 | Loss: 2.3125, Learning Rate: 0.00087)\nEpoch... (1/2 | Eval Loss: 2.1015625 | Eval bleu: 31.2 |)\n",
        [{"step": 805, "loss": 2.3125}, {"step": 805, "eval_loss": 2.1015625}, {"step": 805, "bleu": 31.2}],
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_patterns_read_the_trainers_layout(name, tmp_path):
    text, expected = LOGS[name]
    (tmp_path / "log").write_text(text)
    assert repr(try_on(make_plan(sweep(name)).points[0].run.trainer, tmp_path / "log").rows) == repr(expected)


@pytest.mark.slow
def test_megatrons_exit_0_is_not_done_and_it_resumes_from_its_own_folder(project):
    shutil.copytree(REPOSITORY / "sweeps", project.root / "sweeps")
    shutil.copy(sweep("megatron"), project.file)
    project.write(
        "finetune.py",
        """
        import pathlib, sys
        save, load = (sys.argv[sys.argv.index(flag) + 1] for flag in ("--save", "--load"))
        print(" validation loss at iteration 635 | lm loss value: 2.101234E+00 | ")
        pathlib.Path(save, "latest_checkpointed_iteration.txt").write_text("635")
        print("Done 2026-01-01 00:00:00" if load == save else "[exiting program after receiving SIGTERM.]")
        """,
    )
    project.extra = ["paths.megatron=.", "lr=3e-5", "trainer.launcher=none", "resources.gpus=0"]
    project.launch()
    assert project.status()[0]["attempts"] == 2
    assert project.rows()[0]["val_loss"] == 2.101234
