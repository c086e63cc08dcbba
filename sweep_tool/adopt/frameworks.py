"""Recognising what a trainer is built on, and taking over the parts of its packaged description."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sweep_tool.adopt.draft import Draft, reference, with_references
from sweep_tool.adopt.typed_command import TypedCommand
from sweep_tool.spec.project import PACKAGED, script_texts

_NOTHING = "(?!)"  # a pattern that never matches
_BROUGHT = ("metrics", "diverged", "stop", "roles")


@dataclass(frozen=True, kw_only=True)
class Framework:
    title: str
    description: str  # its file in conf/trainer/
    outputs: tuple[str, ...]  # the spellings of the setting for its folder. The first is added if none is given.
    in_command: str = _NOTHING  # this pattern among the program's words shows it,
    in_script: str = _NOTHING  # or this one in the script,
    in_flags: str = _NOTHING  # or this one among the names of its flags,
    telling: tuple[str, ...] = ()  # or two of these settings, beside the one for its folder
    rate: tuple[str, ...] = ()  # the setting, if it has no usual name
    steps: tuple[str, ...] = ()  # likewise
    needs: dict[str, Any] = field(default_factory=dict)  # settings without which it could not resume
    prints_as_described: bool = True  # otherwise it has many forks, and the usual guesses are tried too
    has_fixed_flags: bool = True  # otherwise each script names its own
    metric: str = "val_loss"

    def is_used_by(self, command: TypedCommand) -> bool:
        code = "\n".join(script_texts(command.program, Path()))
        places = [(self.in_command, " ".join(command.program)), (self.in_flags, " ".join(command.args))]
        if any(re.search(pattern, text, re.M) for pattern, text in [*places, (self.in_script, code)]):
            return True
        found = [name for name in self.telling if command.find(name) or f'"--{name}"' in code]
        return len(found) >= 2 and any(map(command.find, self.outputs))

    def described(self) -> dict[str, Any]:
        text = (PACKAGED / "conf" / "trainer" / f"{self.description}.yaml").read_text(encoding="utf-8")
        return with_references(yaml.safe_load(text))


_MEGATRON = ("tensor-model-parallel-size", "pipeline-model-parallel-size", "train-iters", "lr-decay-style")
_TRAINING_ARGUMENTS = ("per_device_train_batch_size", "save_steps", "logging_steps")
FRAMEWORKS = (  # the first that fits
    Framework(
        title="nanochat",
        description="nanochat",
        outputs=("model-tag",),
        in_command=r"scripts[./]base_train",
        rate=("matrix-lr",),
        needs={"save-every": 500},
        metric="val_bpb",
    ),
    Framework(
        title="OLMo-core",
        description="olmo_core",
        outputs=("save-folder", "trainer.save_folder"),
        in_script=r"^\s*(from|import) olmo_core\b",
        steps=("trainer.max_duration.value",),
    ),
    Framework(
        title="torchtitan",
        description="torchtitan",
        outputs=("dump-folder", "job.dump_folder"),
        in_command=r"torchtitan[./]train",
        in_script=r"^\s*(from|import) torchtitan\b",
        metric="loss",
    ),
    Framework(
        title="nanoGPT",
        description="nanogpt",
        outputs=("out_dir",),
        in_script=r"configurator\.py",
        prints_as_described=False,
    ),
    Framework(
        title="EasyLM",
        description="easylm",
        outputs=("logger.output_dir",),
        in_command=r"\bEasyLM\.models\.",
        needs={"logger.experiment_id": reference("run.id")},
        metric="eval_loss",
    ),
    Framework(
        title="QuEST",
        description="quest",
        outputs=("results-base-folder",),
        in_flags=r"\bw-quant\b",
        needs={"experiment-name": reference("run.id")},
    ),
    Framework(
        title="Megatron-LLM",
        description="megatron",
        outputs=("save",),
        in_flags=r"\b(tensor_model_parallel_size|train_iters)\b.*\bmodel_name\b|\bmodel_name\b.*\btrain_iters\b",
        needs={"save_interval": 1000},
    ),
    Framework(
        title="Megatron",
        description="megatron_lm",
        outputs=("save",),
        in_command=r"pretrain_(gpt|bert|t5|mamba)\.py",
        in_script=r"^\s*from megatron(\.training)? import",
        telling=(*_MEGATRON, "save-interval", "exit-duration-in-mins", "no-load-optim"),
        needs={"save-interval": 1000},
        prints_as_described=False,
    ),
    Framework(
        title="Lightning's command line",
        description="lightning",
        outputs=("trainer.default_root_dir",),
        in_script=r"\bLightningCLI\b",
        prints_as_described=False,
    ),
    Framework(
        title="Lightning",
        description="lightning",
        outputs=(),
        in_script=r"^\s*(from|import) (pytorch_)?lightning\b(?s:.*)\bTrainer\(",
        prints_as_described=False,
        has_fixed_flags=False,
    ),
    Framework(
        title="one of Hugging Face's Flax examples",
        description="flax_translation",
        outputs=("output_dir",),
        in_command=r"\brun_\w*flax\w*\.py",
        metric="eval_loss",
    ),
    Framework(
        title="Hugging Face's Trainer",
        description="trl",
        outputs=("output_dir",),
        in_command=r"(^|/)trl (sft|dpo|grpo|kto|rloo|reward)\b",
        in_script=r"\b(HfArgumentParser|TrlParser)\((?s:.*)Trainer\(",
        telling=(*_TRAINING_ARGUMENTS, "eval_strategy", "save_strategy", "resume_from_checkpoint"),
        prints_as_described=False,
    ),
)


def recognise(command: TypedCommand) -> Framework | None:
    return None if command.hydra else next((each for each in FRAMEWORKS if each.is_used_by(command)), None)


def bring_description(framework: Framework, command: TypedCommand, draft: Draft) -> None:
    described = framework.described()
    own = {key: described[key] for key in _BROUGHT if key in described}
    if not framework.prints_as_described:
        guesses, metrics = draft.trainer["metrics"], own["metrics"]
        own["metrics"] = guesses | metrics | {"patterns": [*guesses["patterns"], *metrics.get("patterns", [])]}
    draft.trainer |= own
    draft.metric = framework.metric
    for name, value in framework.needs.items():
        if not command.find(name):
            command.set(name, value)
            draft.notes.append(f"{name} is now {value}, so that an interrupted run can resume")
    if volatile := [name for name in map(command.find, described.get("volatile", [])) if name]:
        draft.trainer["volatile"] = volatile
    draft.notes.insert(0, f"this is {framework.title}, so the file starts from sweep's {framework.description}.yaml")
