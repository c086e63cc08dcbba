"""Reading a sweep's `Ledger` from the store, and deciding by it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep_tool.choose.decide import Decision, Question, decide
from sweep_tool.choose.history import OF_PARENT, History
from sweep_tool.choose.registry import make_plan, strategy_of
from sweep_tool.choose.rows import sources_of
from sweep_tool.choose.strategy import Choice
from sweep_tool.planning.plan import Plan
from sweep_tool.planning.run import Run
from sweep_tool.run.evidence import read_evidence
from sweep_tool.run.readings import Readings
from sweep_tool.run.spending import Spending
from sweep_tool.spec.project import AsLaunched, is_sweep_file
from sweep_tool.spec.sweep import Sweep
from sweep_tool.store.files import names_in
from sweep_tool.store.ledger import Curve, Ledger, OpenLaunch, Status
from sweep_tool.store.metrics import curve
from sweep_tool.store.ownership import Owner
from sweep_tool.store.records import FINISHED, State
from sweep_tool.store.runs import RunRecord
from sweep_tool.store.state import state_of

Judge = Callable[[str, RunRecord], Status]  # adds to a run's record what heartbeats and schedulers say
_MANY = 200  # runs, past which one listing of the store is quicker than looking for each


class LedgerReader:
    """Keep one for repeated looks at a sweep. It remembers what cannot change, such as a finished run's record."""

    def __init__(self, sweep: Sweep, owner: Owner, get_plan: Callable[[], Plan], *, is_strict: bool = False) -> None:
        """`get_plan` is called only if needed. If `is_strict`, a run that cannot be read is an error."""
        self.sweep, self.owner, self.store = sweep, owner, owner.project.store
        self.get_plan, self.is_strict = get_plan, is_strict
        self.metric = sweep.spec.metric.name if sweep.spec.metric else None
        self.readings = Readings(self.store, owner.name, self.metric, lambda: self.plan.planner.locations)
        self.spending = Spending(owner)
        self.parent = None
        if sweep.parent:
            its_owner = Owner(owner.project, sweep.parent.name, sweep.parent.relative_path)
            self.parent = LedgerReader(sweep.parent, its_owner, lambda: self.plan.ancestors[0], is_strict=is_strict)
        self._asked: dict[str, Run] = {}  # the runs that decisions have asked about, beyond the plan's points
        self._finished: dict[str, RunRecord] = {}
        self._curves: dict[tuple[str, int], Curve] = {}  # by the run's id and its attempts
        self._choices = self.store.choices(owner.name)
        self._known: dict[Path, LedgerReader] = {}

    @property
    def plan(self) -> Plan:
        return self.get_plan()

    @property
    def chain(self) -> list["LedgerReader"]:
        return [self, *(self.parent.chain if self.parent else ())]

    def of(self, name: str | None) -> "LedgerReader":
        """Return the reader of the ancestor with this name, or this one for None."""
        return next((each for each in self.chain if each.owner.name == name), self)

    def decide(self, question: Question, judge: Judge | None = None, **more: Any) -> tuple[Ledger, Decision]:
        """Read and decide, in turns if the decision asks about runs that other sweeps have trained."""
        while True:
            ledger = self.read(question, judge, **more)
            decision = decide(self.plan, ledger, question)
            if not decision.unread:
                return ledger, decision
            for reader, runs in zip(self.chain, decision.unread, strict=True):
                reader._asked.update({run.id: run for run in runs})

    def record(self, choices: Iterable[Choice]) -> None:
        """Write choices in order, each under the sweep that it belongs to."""
        own, inherited = [], []
        for name, text in choices:
            if name.startswith(OF_PARENT):
                inherited.append(Choice(name.removeprefix(OF_PARENT), text))
            else:
                own.append(Choice(name, text))
        if self.parent:
            self.parent.record(inherited)
        self._choices.record_in_order(own)

    def forget(self) -> None:
        """Read every record again, because some have been amended."""
        self._finished.clear()

    def read(
        self,
        question: Question,
        judge: Judge | None = None,
        *,
        wanted: Collection[str] = (),
        launches: Sequence[OpenLaunch] = (),
        with_every_curve: bool = False,
        is_a_parent: bool = False,
    ) -> Ledger:
        """`wanted` are runs to judge even if they have not started, since they may be queued."""
        judge, spec, traits = judge or self._judge_by_record, self.sweep.spec, strategy_of(self.plan).traits
        choices = self._choices.read() if self.sweep.strategies else {}  # first, as they rest on results
        records, unread = self._records()
        statuses = {id: judge(id, record) for id, record in records.items()}
        statuses |= {id: judge(id, RunRecord()) for id in wanted if id not in statuses and id not in unread}

        charges = {}
        if traits.keeps_budget or (spec.budget and question.looks_ahead):
            charges = self.spending.charges(self._read_or_explain, only_chosen=traits.keeps_budget)
        curves = {}
        if spec.search:
            needed = (id for id, status in statuses.items() if with_every_curve or status.state == State.PRUNED)
            curves = {id: self._curve(id, statuses[id].record) for id in needed}
        needs_folders = is_a_parent or traits.shares_training
        above = None
        if self.parent:
            above = self.parent.read(
                question, judge, wanted=wanted, with_every_curve=with_every_curve, is_a_parent=True
            )
        return Ledger(
            statuses=statuses,
            unread=unread,
            evidence=read_evidence(self.owner, (record.ending for record in records.values())),
            choices=choices,
            choices_folder=str(self._choices.folder),
            charges=charges,
            saved=self._saved(records) if needs_folders else {},
            unpacked=set(filter(self.store.is_unpacked, records)) if needs_folders else set(),
            curves=curves,
            known={} if question.wants_only_runs else self._known_runs(),
            launches=launches,
            parent=above,
        )

    def _judge_by_record(self, run_id: str, record: RunRecord) -> Status:
        return Status(*state_of(record, self.metric), record)

    def _records(self) -> tuple[dict[str, RunRecord], set[str]]:
        """Return the records of the sweep's runs that have started, and the ids of the store's other runs."""
        runs = self._planned_runs | self._asked
        if not self.sweep.is_steered and len(runs) <= _MANY:
            return {id: self._as_seen(run) for id, run in runs.items()}, set()
        started = self.store.run_ids()
        records = {id: self._as_seen(run) for id, run in runs.items() if id in started}
        if not self.sweep.is_steered:
            return records, set()
        # What its strategies have launched is read ahead, unless another reading of the logs may be needed.
        for id in (self.spending.launched() & started) - records.keys():
            record = self._read_or_explain(id)
            is_plain = not record.ending or record.ending.sources in (None, self._common_sources)
            if is_plain and not record.is_unreadable:
                records[id] = record
        return records, started - records.keys()

    @cached_property
    def _planned_runs(self) -> dict[str, Run]:
        return {point.run.id: point.run for point in self.plan.points}

    @cached_property
    def _common_sources(self) -> str | None:
        """How the metrics of every run are read, if that is the same for all."""
        first, *others = (run.trainer for run in self._planned_runs.values())
        is_common = all(
            (each.metrics, each.finished, each.diverged) == (first.metrics, first.finished, first.diverged)
            for each in others
        )
        return sources_of(first) if is_common else None

    def _as_seen(self, run: Run) -> RunRecord:
        record = self._read_or_explain(run.id)
        if record.is_unreadable and self.is_strict:
            record = self.store.read(run.id)
        return self.readings.of_run(run, record)

    def _read_or_explain(self, run_id: str) -> RunRecord:
        if run_id in self._finished:
            return self._finished[run_id]
        record = self.store.read_or_explain(run_id)
        if record.ending and record.ending.state in FINISHED and not record.damaged:
            self._finished[run_id] = record
        return record

    def _saved(self, records: Mapping[str, RunRecord]) -> dict[str, bool]:
        done = (id for id, each in records.items() if state_of(each).state == State.DONE)
        folders = {id: self.store.work_folder(id) for id in done if not self.store.is_cleaned(id)}
        return {id: bool(names) for id, folder in folders.items() if (names := names_in(folder)) or folder.is_dir()}

    def _curve(self, run_id: str, record: RunRecord) -> Curve:
        if (run_id, record.attempts) in self._curves:
            return self._curves[run_id, record.attempts]
        reports = (
            (step, values.get(self.metric or "")) for step, values in curve(self.store.last_attempt(run_id, record))
        )
        found = [(step, value) for step, value in reports if isinstance(value, int | float)]
        if record.ending:
            self._curves[run_id, record.attempts] = found
        return found

    def _known_runs(self) -> dict[Path, list[dict[str, Any]]]:
        """Return the parameters and the metrics of each done run of the sweep files that `target.known` names."""
        return {path: self._reader_of(path)._done_runs() for path in filter(is_sweep_file, self.sweep.known_paths)}

    def _reader_of(self, file: Path) -> "LedgerReader":
        if file not in self._known:
            plan = make_plan(file, snapshot=AsLaunched(self.sweep.root, {}))
            owner = Owner(self.owner.project, plan.sweep.name, plan.sweep.relative_path)
            self._known[file] = LedgerReader(plan.sweep, owner, lambda: plan, is_strict=self.is_strict)
        return self._known[file]

    def _done_runs(self) -> list[dict[str, Any]]:
        ledger, decision = self.decide(Question(wants_only_runs=True))
        history = History(ledger, decision.outdated)
        own = {each.run.id: each for each in decision.members if not each.is_trunk and not each.run.sweep}
        return [
            history.metrics(each.run) | each.params | {"run_id": id}
            for id, each in own.items()
            if history.outcome(each.run).state == State.DONE and not history.outcome(each.run).is_held
        ]
