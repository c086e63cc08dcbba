"""Where a typed command saves and loads. Each run must save in its own folder, and load only what it saved there."""

import os
import re
from pathlib import Path
from typing import Any

from sweep_tool.adopt.draft import Draft, reference
from sweep_tool.adopt.frameworks import Framework
from sweep_tool.adopt.typed_command import TypedCommand
from sweep_tool.spec.project import script_texts

RUN_DIR = reference("run.dir")

_OUTPUT = re.compile(
    r"(out|output|save|ckpt|checkpoint|run|work|results?|dump|default[-_]root)([-_]?(dir|folder|path))?"
)
_OUTPUT_VARIABLE = re.compile(r"(OUT|OUTPUT|SAVE)_?(DIR|FOLDER)")
_ALSO_NAMES = ("run", "work")  # these flags hold a run's name as often as its folder
_LOGS = re.compile(r"(tensorboard|tb|log|logs|logging|wandb)[-_]?(save[-_])?(dir|folder)")
_LOADS = re.compile(r"load|resume|restore|continue|ckpt[-_]path", re.I)
_DECLARED_FOR_RESUMING = re.compile(r"""add_argument\(\s*["']--((?:resume|ckpt[-_]path)[\w-]*)["']([^)]*)""")
_STARTS_AFRESH = ("finetune", "no-load-optim", "no-load-rng")  # Megatron's, for its first load alone


def give_own_folders(command: TypedCommand, framework: Framework | None, draft: Draft) -> None:
    moved = _move_outputs(command, framework, draft)
    moved += _move_variables(command, moved, draft)
    resume = _follow_loads(command, moved, draft)
    loads_its_own = any(value == RUN_DIR and _LOADS.search(name) for name, value in command.settings.items())
    if framework and "resume" not in framework.described():  # it needs no help
        return
    if framework and (moved or framework.outputs):
        resume = _described_resume(command, framework) or resume
    if resume:
        draft.trainer["resume"] = resume
    elif not loads_its_own:
        draft.notes.append(
            "unless the trainer finds its checkpoint by itself, an interrupted run starts again; if a flag makes it "
            "resume, give that under trainer.resume. `sweep init --try` shows which it does"
        )


def _last_part(name: str) -> str:
    return name.lstrip("-+").rpartition(".")[2]


def _is_output_folder(name: str, value: Any) -> bool:
    name = _last_part(name)
    if not (_OUTPUT.fullmatch(name) and isinstance(value, str) and value):
        return False
    if name in _ALSO_NAMES and "/" not in value and not os.path.isdir(value):
        return False
    _, extension = os.path.splitext(value)
    return not extension.removeprefix(".").isalpha()  # model.pt is a file, but run-0.1 is a folder


def _move_outputs(command: TypedCommand, framework: Framework | None, draft: Draft) -> list[str]:
    """Return the folders that the command used to save in."""
    settings = {name: draft.example(value) for name, value in command.settings.items()}
    if framework and framework.outputs:
        outputs = [command.find(*framework.outputs) or framework.outputs[0]]
    else:
        outputs = [name for name, value in settings.items() if _is_output_folder(name, value)]
    logs = [name for name, value in settings.items() if _LOGS.fullmatch(_last_part(name)) and isinstance(value, str)]
    for name in [*outputs, *logs]:
        is_apart = name in logs and (outputs or len(logs) > 1)
        folder = f"{RUN_DIR}/{_last_part(name)}" if is_apart else RUN_DIR
        command.set(name, folder)
        before = f", in place of '{settings[name]}'" if settings.get(name) else ""
        draft.notes.append(f"{name} now gets {folder}, {'in ' if is_apart else ''}each run's own folder{before}")
    return [os.path.normpath(str(settings[name])) for name in outputs or logs if settings.get(name)]


def _move_variables(command: TypedCommand, moved: list[str], draft: Draft) -> list[str]:
    """A trainer may save to a variable such as OUTPUT_DIR, and load by another. Return the folders that it saved in."""
    folders = {name: os.path.normpath(str(draft.example(value))) for name, value in command.env.items()}
    outputs = [folder for name, folder in folders.items() if _OUTPUT_VARIABLE.fullmatch(name)]
    for name, folder in folders.items():
        if _OUTPUT_VARIABLE.fullmatch(name) or (folder in (*moved, *outputs) and _LOADS.search(name)):
            command.env[name] = RUN_DIR
            draft.notes.append(f"{name} is now {RUN_DIR}, each run's own folder, in place of '{folder}'")
    return outputs


def _follow_loads(command: TypedCommand, moved: list[str], draft: Draft) -> dict[str, Any] | None:
    """Move what is loaded from those folders too. Return how to resume, if a setting names a checkpoint in one."""
    resume = None
    for name, written in command.settings.items():
        value = draft.example(written)
        if not (_LOADS.search(_last_part(name)) and isinstance(value, str) and value):
            continue
        folder = next((each for each in moved if Path(value).is_relative_to(each) and each != "."), None)
        if folder is None:
            continue
        inside = os.path.relpath(value, folder)
        if inside == ".":
            command.set(name, RUN_DIR)
            draft.notes.append(f"{name} named that folder too, so it now gets {RUN_DIR} as well")
        else:
            pattern = re.sub(r"\d+", "*", inside)
            resume = {"if_exists": f"{RUN_DIR}/{pattern}", "args": {command.as_arg(name): reference("run.match")}}
            command.remove(name)
            draft.notes.append(f"{name} is now given only to a run that has its own checkpoint, in place of '{value}'")
    return resume


def _described_resume(command: TypedCommand, framework: Framework) -> dict[str, Any] | None:
    resume = framework.described()["resume"]
    args = resume.get("args", {})
    scripts = "\n".join(script_texts(command.program, Path()))
    own_flags = [name for name, rest in _DECLARED_FOR_RESUMING.findall(scripts) if "store_true" not in rest]
    if not framework.has_fixed_flags:
        if not own_flags:
            return None
        return resume | {"args": {command.as_arg(own_flags[0], is_flag=True): reference("run.match")}}
    args = {command.as_arg(command.find(name) or name): value for name, value in args.items()}
    for name in filter(None, map(command.find, _STARTS_AFRESH)):
        args[command.as_arg(name)] = False
    for name in filter(None, map(command.find, resume.get("args", {}))):
        if command.settings[name] in (True, "True", "true", "resume", "last"):  # a new run has nothing to resume from
            command.remove(name)
    return resume | ({"args": args} if args else {})
