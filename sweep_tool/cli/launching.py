"""What `sweep launch` asks and prints."""

import shutil
import sys
from collections.abc import Container
from pathlib import Path

import click

from sweep_tool.cli import summaries
from sweep_tool.cli.live import display
from sweep_tool.cli.planning import cost
from sweep_tool.cli.printing import INTERRUPTED, again, emit, notes, plural, printable
from sweep_tool.errors import SweepError
from sweep_tool.launching import launch, preview, reading, watch
from sweep_tool.status.columns import result_rows
from sweep_tool.status.view import Row, open_view
from sweep_tool.store.records import FINISHED, State

_STRANDED = (State.QUEUED, State.INTERRUPTED)  # once a launch has stopped waiting


class Launching:
    def __init__(self, file: Path, overrides: tuple[str, ...], where: str | None, as_json: bool) -> None:
        self.file = file
        self.words = (*overrides, *(("--where", where) if where else ()))
        self.as_json = as_json
        self.view = open_view(file, overrides, where, preview=True)

    def say(self, text: str) -> None:
        click.echo(text, err=self.as_json)

    def command(self, verb: str, *more: str) -> str:
        return again(verb, self.file, self.words, *more)

    def run(self, retry: bool, limit: int | None, wait: bool | None, yes: bool) -> int:
        view = self.view
        reading.mend_failures(view)
        rows = launch.to_start(view, retry, limit)
        if not rows:
            self.say("Nothing to launch.")
            return self.finish()
        notes(preview.cautions(view, rows) + launch.check(view, rows), "warning")
        if not yes and not self.confirm(rows):
            self.say("Nothing was started.")
            return 0
        launched = launch.start(view, rows, limit)
        notes(launched.notes)
        where = "on this machine" if launched.executor.waits else f"on Slurm, {plural(launched.workers, 'new job')}"
        self.say(f"{printable(view.name)}: {cost(view, rows)}, {where}")
        if view.sweep.free:
            self.say("More follow as results come in.")
        if not (launched.executor.waits if wait is None else wait):
            self.say(f"Follow it with: {self.command('status')}")
            return self.leave(0)
        try:
            with display(view, launched.ids, launched.launch.is_stopped, self.as_json) as show:
                watch.wait(view, launched, show)
        except KeyboardInterrupt:
            self.say(f"\n{summaries.counts(view.rows)}")
            if any(row.status.served for row in view.rows):
                self.say(f"Some runs go on in the background. To stop them: {self.command('cancel')}")
            else:
                self.say(f"To resume: {self.command('launch')}")
            return self.leave(INTERRUPTED)
        view.notes += filter(None, [launched.launch.closing_reason()])
        return self.finish(launched.ids)

    def confirm(self, rows: list[Row]) -> bool:
        unstarted = [row for row in rows if not row.status.wanted]
        if not (sys.stdin.isatty() and sys.stderr.isatty() and preview.is_costly(unstarted)):
            return True
        return click.confirm(f"Launch {cost(self.view, unstarted)}?", err=True)

    def leave(self, status: int) -> int:
        if self.as_json:
            self.view.refresh()
            emit(summaries.status_json(self.view))
        return status

    def finish(self, launched: Container[str] = ()) -> int:
        view = self.view
        states = {row.status.state for row in view.rows}
        unwell = State.FAILED in states or any(
            row.id in launched and row.status.state in _STRANDED for row in view.rows
        )
        if not self.as_json:
            if states & {State.DONE, State.DIVERGED}:
                click.echo()
                summaries.print_results(view, *result_rows(view))
            click.echo(f"\n{printable(view.name)}: {summaries.counts(view.rows)}")
            summaries.print_failures(view, lines=6)
        complete = State.DONE in states and states <= FINISHED | {State.PRUNED}
        fitted = bool(view.sweep.spec.fit and complete and not self.as_json and self.print_law())
        summaries.print_notes(view)
        if not self.as_json:
            self.advise(states, fitted)
        return self.leave(int(unwell))

    def print_law(self) -> bool:
        from sweep_tool.results.fitting import fit_sweep

        try:
            click.echo(f"\n{fit_sweep(self.view, {})}")
        except SweepError as error:
            self.view.notes.append(f"no law was fitted: {error}")
            return False
        return True

    def advise(self, states: set[State], fitted: bool) -> None:
        steps = []
        if states & {State.FAILED, State.CANCELLED}:
            steps.append((self.command("launch", "--retry"), "failed and cancelled runs"))
        elif states & {State.NEW, State.INTERRUPTED, State.QUEUED}:
            steps.append((self.command("launch"), "the remaining runs"))
        if State.DONE in states:
            steps.append((self.command("results", "-o", "results.csv"), "every column"))
            if fitted:
                steps.append((self.command("fit", "--plot", "law.png"), "the law in figures"))
            steps.append((self.command("report"), "curves, in a page"))
        width = max((len(command) for command, _ in steps), default=0)
        fits = width + 6 + max((len(why) for _, why in steps), default=0) <= shutil.get_terminal_size((120, 0)).columns
        lines = (f"  {command:{width}}  # {why}\n" if fits else f"  {command}\n" for command, why in steps)
        click.echo("\nNext:\n" * bool(steps) + "".join(lines), nl=False)
