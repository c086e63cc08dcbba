"""Finding the cause of a crash in a trainer's output. With several ranks, the last error is often only an effect."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sweep_tool.run.metrics.output import without_colour
from sweep_tool.spec.secrets import redact
from sweep_tool.store.files import tail
from sweep_tool.store.runs import Attempt

SAYS_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|\bMemoryError|RESOURCE_EXHAUSTED|oom[-_]kill|STATUS_ALLOC_FAILED|std::bad_alloc|"
    r"can(no|')t allocate memory",
    re.I,
)
# What a rank says when another has died, or when its launcher ends it for that.
OF_ANOTHER_RANK = re.compile(
    r"Connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError|Broken ?pipe|"
    r"communicator was aborted|Watchdog caught collective operation timeout|SignalException|DistNetworkError",
    re.I,
)
_ERROR_LINE = re.compile(r"\b\w*(error|exception)\b:|Signal 9 \(SIGKILL\) received", re.I)
_NO_CAUSE = re.compile(r"ChildFailedError|^\s*(raise|except) |CUDA kernel errors might")
_RANK = re.compile(r"^\[(rank|default)(\d+)\]: ?")
_KILLED_RANK = re.compile(r".*(Signal 9 \(SIGKILL\) received)")
_TAIL = 1 << 18  # bytes; eight ranks and their launcher each print a traceback


def cause_of_crash(attempt: Attempt, first_node: int, nodes: int, survived: Mapping[Path, int]) -> str:
    """Return the line that most likely says what went wrong. `first_node` is the one that was first seen to fail.

    The trainer went on training after the first `survived` bytes of each log, so it had caught any error in those.
    """
    order = dict.fromkeys([first_node, *range(nodes)])
    outputs = [_lines(attempt, node, survived) for node in order]
    errors = [error for lines in outputs for error in _errors(lines)]
    causes = [error for error in errors if not OF_ANOTHER_RANK.search(error)]
    line = next(iter(causes or errors or outputs[0][-1:]), "")
    return redact(_RANK.sub("", line)).strip()[:300]


def _lines(attempt: Attempt, node: int, survived: Mapping[Path, int]) -> list[str]:
    logs = (attempt.file(name, node) for name in ("stdout.log", "stderr.log"))
    texts = (without_colour(tail(log, _TAIL, after=survived.get(log, 0))) for log in logs)
    return [line for text in texts for line in text.splitlines() if line.strip()]


def _errors(lines: list[str]) -> list[str]:
    """Return the last error of each rank, in the order in which they failed. That of lines with no rank comes last."""
    by_rank: dict[str | None, str] = {}
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        marked = _RANK.match(line)
        rank, text = marked and marked[2], _RANK.sub("", line)
        if not _ERROR_LINE.search(text) or _NO_CAUSE.search(text):
            continue
        if text.strip() == "Last error:":  # NCCL's detail is on the next line, which may be empty
            detail = _RANK.sub("", following)
            is_detail = not re.match(r"\s|Traceback|Exception raised|\[?[WE]\d{4} ", detail)
            text = f"{by_rank.get(rank, 'NCCL error:')[:150]} {detail if is_detail else ''}"
        elif killed := _KILLED_RANK.match(text):
            rank, text = "killed", f"a rank was killed: {killed[1]}, as when the host is short of memory"
        elif OF_ANOTHER_RANK.search(text) and rank in by_rank:  # which may follow its own error, as it cleans up
            continue
        by_rank.pop(rank, None)
        by_rank[rank] = text
    return [by_rank[rank] for rank in sorted(by_rank, key=lambda rank: (rank == "killed", rank is None))]


def memory_kills() -> int:
    """Count how often the kernel has killed a process for memory in the control groups around this one."""
    count = 0
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in ("", "memory"):
                name = "memory.oom_control" if controller else "memory.events"
                text = Path(f"/sys/fs/cgroup/{controller}{group}/{name}").read_text()
                count += sum(map(int, re.findall(r"^oom_kill (\d+)", text, re.M)))
    return count
