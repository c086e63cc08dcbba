"""A job script's #SBATCH lines, as a sweep file's `resources` and `executor`."""

import re
import shlex
from typing import NamedTuple

from sweep_tool.adopt.draft import Draft, reference, typed
from sweep_tool.errors import Origin
from sweep_tool.sites.slurm.batch import MANAGED

_SHORT = dict(
    zip(
        "ACDGJNacenopqtwx",
        "account constraint chdir gpus job-name nodes array cpus-per-task error ntasks output partition qos time "  # noqa: SIM905
        "nodelist exclude".split(),
        strict=True,
    )
)
_OWN_KEYS = ("partition", "account", "qos", "constraint")
_COUNTS = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task", "cpus-per-gpu")
_MOST_TASKS = 1000


class Job(NamedTuple):
    variables: dict[str, str]  # that Slurm would set for the script
    tasks: list[int]  # of its array
    tasks_per_node: int


def read_job(file: str, text: str, draft: Draft) -> Job:
    options = _options(file, text)
    if options:
        draft.executor["kind"] = "slurm"
    counts = {name: int(re.split(r"\D", options.pop(name))[0] or 1) for name in _COUNTS if name in options}
    nodes = counts.get("nodes", 1)
    per_node = counts.get("ntasks-per-node") or max(1, counts.get("ntasks", 1) // nodes)
    gpus = _take_gpus(options, nodes, per_node, draft)
    cpus = counts.get("cpus-per-gpu", 0) * gpus or counts.get("cpus-per-task", 0) * per_node
    draft.resources |= {key: n for key, n in {"nodes": counts.get("nodes"), "gpus": gpus, "cpus": cpus}.items() if n}
    if re.fullmatch(r"[1-9]\d*([MGT]B?)?", options.get("mem", "").upper()):
        memory = options.pop("mem").upper()
        draft.resources["mem"] = f"{memory}M" if memory.isdecimal() else memory
    if limit := _duration(options.get("time", "")):
        draft.resources["time"] = limit
        del options["time"]
    tasks = _take_array(options, draft, Origin(file))
    _keep_the_rest(options, draft)
    ours = {"JOB_ID": "id", "JOBID": "id", "ARRAY_JOB_ID": "id", "CPUS_PER_TASK": "cpus", "NODEID": "node"}
    variables = {f"SLURM_{name}": reference(f"run.{placeholder}") for name, placeholder in ours.items()}
    numbers = {"NNODES": nodes, "JOB_NUM_NODES": nodes, "NTASKS": nodes * per_node, "GPUS_ON_NODE": gpus}
    variables |= {f"SLURM_{name}": str(number) for name, number in numbers.items() if number and draft.executor}
    here = {"SLURM_SUBMIT_DIR": ".", "PWD": ".", "SLURM_JOB_NAME": reference("run.sweep")}
    return Job(variables | here, tasks, per_node)


def _options(file: str, text: str) -> dict[str, str]:
    """As sbatch does, it stops at the first command. A switch has an empty value."""
    options, name = {}, None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        try:
            words = shlex.split(line.removeprefix("#SBATCH"), comments=True) if line.startswith("#SBATCH") else []
        except ValueError:
            raise Origin(file, number).error("a quotation mark is not closed") from None
        for word in words:
            if word.startswith("--"):
                name, _, value = word[2:].partition("=")
                options[name] = value
            elif word.startswith("-") and word[1:2] in _SHORT:
                name = _SHORT[word[1]]
                options[name] = word[2:]
            elif name and not word.startswith("-"):
                options[name] = word
            else:
                raise Origin(file, number).error(f"write the option '{word}' by its long name")
    return options


def _take_gpus(options: dict[str, str], nodes: int, tasks_per_node: int, draft: Draft) -> int:
    """Return how many there are on each node."""
    factors = {"gres": 1, "gpus-per-node": 1, "gpus-per-task": tasks_per_node, "gpus": 1 / nodes}
    for name, factor in factors.items():
        start = "gpu:" if name == "gres" else ""
        if found := re.fullmatch(rf"{start}(?:([\w.-]+):)?(\d+)", options.get(name, "")):
            del options[name]
            if found[1]:
                draft.executor["gpu_type"] = found[1]
            return max(1, round(int(found[2]) * factor))
    return 0


def _duration(text: str) -> str | None:
    """Slurm reads 30 and 30:00 as minutes, but 2-12 as days and hours."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not found:
        return None
    numbers = list(map(int, found[2].split(":")))
    units = "hms" if found[1] or len(numbers) == 3 else "ms"
    parts = [(int(found[1] or 0), "d"), *zip(numbers, units, strict=False)]
    return "".join(f"{number}{unit}" for number, unit in parts if number) or None


def _take_array(options: dict[str, str], draft: Draft, origin: Origin) -> list[int]:
    ranges, _, at_once = options.pop("array", "").partition("%")
    if at_once.isdecimal():
        draft.executor["max_running"] = int(at_once)
    tasks: list[int] = []
    for first, last, step in re.findall(r"(\d+)(?:-(\d+))?(?::([1-9]\d*))?", ranges):
        tasks += range(int(first), int(last or first) + 1, int(step or 1))[: _MOST_TASKS + 1]
    if len(tasks) > _MOST_TASKS:
        raise origin.error(f"its array has more than {_MOST_TASKS:,} tasks; give the command alone, and add a grid")
    return tasks


def _keep_the_rest(options: dict[str, str], draft: Draft) -> None:
    draft.executor |= {name: options.pop(name) for name in _OWN_KEYS if name in options}
    if "exclude" in options:
        draft.executor["exclude"] = [options.pop("exclude")]
    if dropped := [name for name in options if name in (*MANAGED, "requeue", "open-mode")]:
        draft.notes.append(f"sweep sets #SBATCH {', '.join(f'--{name}' for name in dropped)} itself")
    if others := {name: typed(value) if value else True for name, value in options.items() if name not in dropped}:
        draft.executor["options"] = others
