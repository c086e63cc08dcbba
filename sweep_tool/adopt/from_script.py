"""A first sweep file, from the job script that a user submits today. None of the script is run."""

import os
import re
from pathlib import Path

from sweep_tool.adopt.branches import keep_only
from sweep_tool.adopt.draft import REFERENCE, Draft, reference
from sweep_tool.adopt.from_command import sweep_from
from sweep_tool.adopt.sbatch_lines import read_job
from sweep_tool.adopt.shell import TRAINS, Shell, Statement, shown
from sweep_tool.errors import Origin, SweepError
from sweep_tool.planning.files import MAX_READ
from sweep_tool.spec.project import script_texts
from sweep_tool.spec.secrets import redact
from sweep_tool.text import read_text

_SET_UP = ("module", "ml", "source", ".", "conda", "mamba", "micromamba", "spack", "ulimit", "umask", "export", "eval")
_HARMLESS = ("echo", "printf", "set", "mkdir", "tee", "date", "hostname", "pwd", "nvidia-smi", "which", "wait", "exit")
_LAUNCHERS = ("torchrun", "deepspeed", "accelerate")
_WRAPPERS = ("exec", "time", "nohup", "env")
_OF_A_LIBRARY = re.compile(r"(HF|WANDB|NCCL|TORCH|PYTORCH|CUDA|XLA|JAX|OMP|TRITON|TOKENIZERS|NANOCHAT|PYTHON)\w+")


def sweep_from_script(path: Path) -> Draft:
    text, draft = read_text(path, MAX_READ), Draft()
    job = read_job(str(path), text, draft)
    shell = Shell(str(path), draft, job.variables, job.tasks)
    try:
        shell.follow(text)
        statements = [inner for each in list(shell.statements) for inner in _unwrapped(each, shell)]
    except RecursionError:
        raise Origin(str(path)).error("is nested too deeply; give the command alone: sweep init -- COMMAND") from None
    training = _training(statements, draft)
    if training is None:
        raise Origin(str(path)).error("has no command that sweep takes for training; give it: sweep init -- COMMAND")
    skipped = [*shell.skipped, *_carry_over(statements, training, shell)]
    if axis := keep_only(training.points, draft):
        skipped.append((training.line, f"only some values of {axis} run this command, so the others were left out"))
    try:
        sweep_from(training.words, draft, _variables(training, shell))
    except SweepError as error:
        raise Origin(str(path), training.line).error(str(error)) from None
    if job.tasks_per_node > 1 and "launcher" not in draft.trainer and draft.trainer["command"][0] != "accelerate":
        draft.trainer = {"command": None, "launcher": "torchrun"} | draft.trainer
        draft.notes.append("torchrun now starts a rank for each GPU, in place of srun's tasks")
    draft.notes += [redact(f"line {line}: {what}") for line, what in sorted(set(skipped))]
    return draft


def _program(statement: Statement, draft: Draft) -> str:
    words = (word for word in statement.words if not re.match(r"[A-Za-z_]\w*=", word))
    return os.path.basename(draft.settled(next(words, "")))


def _unwrapped(statement: Statement, shell: Shell) -> list[Statement]:
    """Look inside `eval "$CMD"` and `srun bash -c "$CMD"`."""
    words = statement.words
    while words[1:] and words[0] in _WRAPPERS:
        words = words[1:]
    if words[0] == "eval" and TRAINS.search(" ".join(words)):
        before, text = [], " ".join(words[1:])
    elif len(words) > 2 and os.path.basename(words[-3]) in ("bash", "sh") and words[-2] in ("-c", "-lc"):
        before, text = words[:-3], words[-1]
    else:
        return [statement._replace(words=words)]
    shell.statements = []
    shell.follow(text, statement.line)
    return [
        inner._replace(
            words=before + inner.words, exported=statement.exported | inner.exported, points=statement.points
        )
        if TRAINS.fullmatch(_program(inner, shell.draft))
        else inner
        for inner in shell.statements
    ]


def _training(statements: list[Statement], draft: Draft) -> Statement | None:
    """Of several programs, the trainer is the one with a launcher, or else with the most flags."""

    def weight(statement: Statement) -> tuple[bool, int]:
        has_launcher = any(word in _LAUNCHERS or "torch.distributed" in word for word in statement.words[:9])
        return has_launcher, len(statement.words)

    return max((each for each in statements if TRAINS.fullmatch(_program(each, draft))), key=weight, default=None)


def _carry_over(statements: list[Statement], training: Statement, shell: Shell) -> list[tuple[int, str]]:
    """Keep the set-up lines. Return the other commands' lines, each with what became of it."""
    draft, skipped = shell.draft, []
    for statement in statements:
        program = _program(statement, draft)
        stays_here = program == "cd" and os.path.abspath(str(draft.example(statement.words[-1]))) == os.getcwd()
        if statement is training or program in _HARMLESS or stays_here:
            continue
        is_set_up = program in _SET_UP and statement.line <= training.line
        if is_set_up and draft.executor:
            draft.executor.setdefault("setup", []).append(_set_up_line(statement, shell))
        elif is_set_up:
            skipped.append((statement.line, f"run {shown(statement.source)} yourself, before you launch"))
        else:
            skipped.append((statement.line, f"{shown(statement.source)} was left out"))
    return skipped


def _set_up_line(statement: Statement, shell: Shell) -> str:
    """The script's own variables are written out. A job's folder is not the project, so a relative path needs that."""

    def written_out(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        value = shell.variables.get(name)
        if not isinstance(value, str) or name in os.environ or REFERENCE.search(str(shell.draft.example(value))):
            return f"${name}" + ('""' if re.match(r"\w", found.string[found.end() :]) else "")
        return reference("root") if value == "." else str(shell.draft.example(value))

    line = re.sub(r"\$\{(\w+)\}|\$(\w+)", written_out, statement.source)
    return re.sub(r"^(source|\.) +(?=[\w.])", rf'\1 "{reference("root")}"/', line)


def _variables(training: Statement, shell: Shell) -> dict[str, str]:
    """Many scripts export what only they use. Such a variable reaches the trainer by its flag."""
    code = "\n".join(script_texts(training.words, Path()))
    return {
        name: shell.draft.settled(value) if name not in shell.read else value
        for name, value in training.exported.items()
        if name not in shell.read or _OF_A_LIBRARY.fullmatch(name) or re.search(rf"['\"]{name}['\"]", code)
    }
