"""`sweep init --try`: start a sweep's first run here, stop it, start it again, and see what happened."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep_tool.choose.registry import make_plan
from sweep_tool.errors import SweepError
from sweep_tool.launching.launch import Listener, launch
from sweep_tool.names import flatten
from sweep_tool.planning.plan import Plan
from sweep_tool.run.attempt.invocation import placeholder_values
from sweep_tool.run.attempt.progress import has_checkpoint, saved_files
from sweep_tool.run.metrics.output import notes_on_unreadable
from sweep_tool.sites.local.gpus import find_gpus
from sweep_tool.status.opening import Query
from sweep_tool.store.files import modified
from sweep_tool.store.metrics import UNREADABLE, last_reported, last_values
from sweep_tool.store.records import FINISHED, Ending, State
from sweep_tool.store.runs import Attempt
from sweep_tool.text import span

_HOW_OFTEN = re.compile(r"(.*[.-])?(save|logging|log|checkpoint|ckpt)[-_.]?(steps|interval|every|freq)(_n_steps)?")
_EVERY = 2  # steps between saves and reports, where a setting says that
_PAUSE = 0.1
_LAST_WORDS = 120  # seconds for which to wait beyond the trainer's grace time


@dataclass
class Findings:
    metrics: dict[str, Any] = field(default_factory=dict)  # the last value of each
    lines: list[str] = field(default_factory=list)
    is_ready: bool = False  # it reports, and it either resumes or is too short to need to


def try_out(file: Path, seconds: float, say: Callable[[str], None]) -> Findings:
    """Each of the two starts gets at most so many seconds. Nothing is kept."""
    plan = make_plan(file, ())
    query = Query(file, tuple(_overrides(plan)))
    with _scratch_store(plan.sweep.root):
        say(f"Starting the first run here, until it has saved a checkpoint (at most {span(seconds)})")
        first = _Start(query)
        first.stop_when(first.has_saved_since_a_report, seconds)
        findings = _read(first.attempt)
        if first.ending.state != State.INTERRUPTED:
            return _ended_by_itself(first, findings)
        if not first.has_checkpoint():
            findings.lines.append(_no_checkpoint(first, seconds))
            return findings
        say("Stopped it. Starting it again")
        second = _Start(query)
        second.stop_when(second.has_reported, seconds)
        findings = _read(second.attempt)
        resumed, line = _resumption(first, second)
        findings.lines.append(line)
        findings.is_ready = resumed and bool(findings.metrics)
        return findings


def _overrides(plan: Plan) -> Iterator[str]:
    """Make the first run fit this machine, tell nobody of it, and have it save soon."""
    run, spec = plan.points[0].run, plan.sweep.spec
    if plan.sweep.strategies or plan.parent:
        raise SweepError(f"--try takes a plain grid, and {plan.sweep.path.name} has a strategy or a parent")
    if plan.planner.executor.kind != "local":
        yield "executor=local"
    gpus = min(run.resources.gpus or 0, len(find_gpus()))
    cpus = min(run.resources.cpus, len(os.sched_getaffinity(0)))
    yield from ("+resources.nodes=1", f"+resources.cpus={cpus}", "+resources.mem=null")
    if run.resources.gpus:
        yield f"+resources.gpus={gpus:g}"
    yield from (f"~{name}" for name in ("notify", "wandb", "budget") if getattr(spec, name))
    for name, value in flatten(run.trainer.args or {}).items():
        if _HOW_OFTEN.fullmatch(name) and type(value) is int and value > _EVERY:
            yield f"trainer.args.{name}={_EVERY}"


@contextmanager
def _scratch_store(root: Path) -> Iterator[None]:
    """It lies in the project, as /tmp may be too small for a checkpoint."""
    with tempfile.TemporaryDirectory(dir=root, prefix=".sweep-try-", ignore_cleanup_errors=True) as folder:
        before = dict(os.environ)
        os.environ.update(SWEEP_STORE=folder, WANDB_MODE="offline")
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


class _Start:
    ending: Ending

    def __init__(self, query: Query) -> None:
        launched = launch(query, Listener(), limit=1, wait=False).launched
        if launched is None:
            raise SweepError(f"{query.file} has no run to try")
        (row,) = launched.rows
        self.first_report: float | None = None  # when it was read
        self.launch, self.run, self.store = launched.launch, row.run, launched.view.store
        self.attempt = self.store.attempt(row.id, row.status.record.attempts + 1)
        self.values = placeholder_values(row.run, launched.view.name, self.launch.manifest.locations, self.attempt)

    def has_reported(self) -> bool:
        """A first report may be of the model's size, or of step 0 on any start."""
        last = last_values(self.attempt)
        steps = [step for _, step in last.reports.values() if step is not None]
        return bool(last.reached) or (self.attempt.number in last.attempts and not steps and self.has_checkpoint())

    def has_saved_since_a_report(self) -> bool:
        """From an earlier checkpoint, its first report would be the same whether it resumed or not."""
        if self.first_report is None:
            self.first_report = last_reported(self.attempt) if self.has_reported() else None
            return False
        saves = (modified(path) or 0 for path in saved_files(self.attempt))
        return max(saves, default=0) > self.first_report and self.has_checkpoint()

    def has_checkpoint(self) -> bool:
        return has_checkpoint(self.run, self.attempt, self.values)

    def stop_when(self, is_enough: Callable[[], bool], seconds: float) -> None:
        try:
            _wait(lambda: bool(self.attempt.read_ending()) or is_enough(), seconds)
        finally:
            self.launch.stop()
            _wait(lambda: not self.store.workers.registered(self.launch.manifest.sweep), _LAST_WORDS)
        self.ending = self.attempt.read_ending() or Ending(State.FAILED, 1, "it did not start, or did not stop")


def _wait(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_PAUSE)


def _read(attempt: Attempt) -> Findings:
    values = {name: value for name, (value, _) in last_values(attempt).reports.items()}
    metrics = {name: value for name, value in values.items() if not name.endswith(UNREADABLE)}
    lines = notes_on_unreadable(values.items())
    if not metrics:
        lines.append("No metric was read. Mend trainer.metrics, and try it on a log with `sweep metrics`.")
    return Findings(metrics, lines)


def _ended_by_itself(start: _Start, findings: Findings) -> Findings:
    if start.ending.state in FINISHED:
        findings.lines.append("It ended before it could be stopped, so give it more steps to see whether it resumes.")
        findings.is_ready = bool(findings.metrics)
    else:
        findings.lines.append(f"It failed: {start.ending.reason}")
    return findings


def _no_checkpoint(start: _Start, seconds: float) -> str:
    saved = next(saved_files(start.attempt), None)
    if saved and start.run.trainer.resume:
        name = saved.relative_to(start.attempt.run)
        return f"It cannot resume: it saved {name}, but nothing matches trainer.resume.if_exists."
    return f"It saved no checkpoint within {span(seconds)}, or when stopped. Make it save sooner, or raise --seconds."


def _resumption(first: _Start, second: _Start) -> tuple[bool, str]:
    before, after = last_values(first.attempt), last_values(second.attempt)
    if second.ending.state == State.FAILED or second.attempt.could_not_resume():
        return False, f"It did not resume: {second.ending.reason}"
    if before.began is None or after.began is None:
        return False, "Whether it resumed cannot be told, as no step was read. Catch one as (?P<step>\\d+)."
    if after.began > before.began:
        return True, f"It resumed: it was stopped at step {before.reached:g}, and went on at step {after.began:g}."
    remedy = "check trainer.resume.args" if first.run.trainer.resume else "give its flag for that under trainer.resume"
    return False, f"It did not resume: it started again, and reported step {after.began:g} once more; {remedy}."
