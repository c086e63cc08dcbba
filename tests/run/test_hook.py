"""What the hook in a trainer's Python finds out from W&B and Hydra, and which files it sees opened."""

from types import SimpleNamespace

import pytest

from sweep_tool.run.attempt.settings_files import digest_settings
from sweep_tool.run.metrics.hook import _sweep_wandb

PRINTS_LOSS = r"metrics: {patterns: ['loss (?P<loss>\S+)']}"
APP = """
import hydra

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    print("loss", config.width)
    return 9 if config.clip is None else config.clip

main()
"""


@pytest.mark.slow
def test_a_hydra_app_trains_once_gets_its_null_and_returns_its_objective(project):
    project.write("app.py", APP)
    project.write("conf/config.yaml", "clip: 1\nwidth: 1\nhydra: {mode: MULTIRUN, sweeper: {params: {width: '2,3'}}}")
    project.run("init", "--", "python", "app.py", "clip=0.5")
    project.file.write_text((project.root / "sweeps/app.yaml").read_text())
    project.extra = ["clip=null,0.5"]
    project.launch()
    assert [(row["objective"], row["loss"]) for row in project.rows()] == [(9, 1), (0.5, 1)]
    assert "clip=null" in project.look("plan")["runs"][0]["command"]
    assert "clip" not in project.look("plan", "trainer.flags.nulls=false")["runs"][0]["command"]


@pytest.mark.slow
def test_wandb_follows_tensorboard_and_stays_offline_when_told(project):
    project.write(
        "train.py",
        """
        import wandb
        run = wandb.init(sync_tensorboard=True, mode="online")
        assert run.offline
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter("events") as writer:
            writer.add_scalar("rollout/reward", 60, 30)
        run.finish()
        """,
    )
    project.write("sweep.yaml", "trainer: {command: ['${python}', train.py], metrics: {wandb: true}}")
    project.launch(env={"WANDB_BASE_URL": "http://127.0.0.1:9", "WANDB_API_KEY": "x" * 40})
    assert project.rows()[0]["rollout/reward"] == 60


@pytest.mark.parametrize(
    ("machine", "server", "has_account"),
    [
        ("ml.example.org", "https://ml.example.org", True),
        ("localhost:8080", "http://localhost:8080", True),
        ("api.wandb.ai", "https://ml.example.org", False),
    ],
)
def test_an_account_is_that_of_the_clients_own_server(tmp_path, monkeypatch, machine, server, has_account):
    (tmp_path / "netrc").write_text(f"machine {machine}\n  login user\n  password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    client = SimpleNamespace(setup=lambda: SimpleNamespace(settings=SimpleNamespace(base_url=server)))
    assert _sweep_wandb._has_account(client) == has_account


def test_only_the_files_that_were_opened_count(project):
    project.write("run.sh", "# See notes.json\ncat shell.json\npython train.py")
    project.write("train.py", "import model\nif False: open('unused.json')\nprint('loss 1')")
    project.write("model.py", "import pathlib\npathlib.Path('configs', 'base' + '.json').read_text()")
    project.write("sweep.yaml", f"trainer: {{command: [sh, run.sh], {PRINTS_LOSS}}}")
    names = ["configs/base.json", "notes.json", "shell.json", "unused.json"]
    for name in names:
        project.write(name, "1")
    project.launch()
    for name in names:
        project.write(name, "2")
    changed = project.rows()[0]["caveat"].replace(" has changed since it trained", "")
    assert changed == "configs/base.json; shell.json"


@pytest.mark.slow
def test_only_the_code_that_ran_makes_a_new_version(project):
    project.write("train.py", "import model\nprint('loss 1')")
    project.write("sweep.yaml", f"trainer: {{command: [python, train.py], {PRINTS_LOSS}}}")
    edits = [("model.py", ""), ("plot.py", ""), ("plot.py", "# edited"), ("tool.sh", ""), ("model.py", "WIDTH = 2")]
    for x, (name, text) in enumerate(edits):
        project.write(name, text)
        project.launch(f"+x={x}")
    versions = [row["code_version"] for row in project.rows("+x=0,1,2,3,4")]
    assert [version == versions[0] for version in versions] == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("name", "text", "same", "other"),
    [
        ("a.yaml", "a: 1\nb: {c: [1, 2], d: x}", "b:\n  d: 'x'\n  c: [1, 2]\na: 1", "a: 1\nb: {c: [2, 1], d: x}"),
        ("a.yaml", "a: &x [1]\nb: *x\nc: 1e-3", "c: 1e-3\nb: [1]\na: [1]", "a: [1]\nb: [1]\nc: '1e-3'"),
        ("a.ini", "[s]\na = 1\nb = 2", "# note\n[s]\nb=2\na=1", "[s]\na = 2\nb = 1"),
    ],
)
def test_the_order_of_keys_is_no_change(tmp_path, name, text, same, other):
    def digest(text):
        (tmp_path / name).write_text(text)
        return digest_settings(tmp_path / name)

    assert digest(text) == digest(same) != digest(other)


HUGGING_FACE = """
import torch, transformers
config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=9)
rows = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 8
(args,) = transformers.HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses()
transformers.Trainer(transformers.GPT2LMHeadModel(config), args, train_dataset=rows, eval_dataset=rows).train()
"""


@pytest.mark.slow
def test_hugging_faces_trainer_reports_with_its_steps_and_unrounded(project):
    project.write("t.py", HUGGING_FACE)
    flags = "--max_steps 4 --logging_steps 2 --eval_strategy steps --report_to none --use_cpu"
    project.run("init", "-o", "sweep.yaml", "--", "python", "t.py", *flags.split())
    project.launch()
    (row,) = project.rows()
    assert (row["loss_step"], row["val_loss_step"]) == (4, 4) and row["val_loss"] != round(row["val_loss"], 6)
