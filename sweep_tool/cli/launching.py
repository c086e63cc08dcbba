"""What `sweep launch` asks and prints."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from sweep_tool.cli import summaries
from sweep_tool.cli.planning import cost_text, in_all
from sweep_tool.cli.printing import INTERRUPTED, again, emit, notes, plural, printable
from sweep_tool.cli.summaries import print_prediction
from sweep_tool.errors import SweepError
from sweep_tool.launching.cost import LaunchCost, cost_of
from sweep_tool.launching.launch import LaunchResult, Listener
from sweep_tool.launching.starting import Launched
from sweep_tool.launching.versions import Outdated
from sweep_tool.status.columns import result_table
from sweep_tool.status.looking import refreshed
from sweep_tool.status.opening import Query
from sweep_tool.status.view import View
from sweep_tool.store.records import FINISHED, State


class Terminal(Listener):
    """With `as_json`, everything for people goes to standard error. With `yes`, it asks nothing."""

    def __init__(self, query: Query, *, as_json: bool, yes: bool) -> None:
        self.query = query
        self.as_json = as_json
        self.yes = yes

    def say(self, text: str) -> None:
        click.echo(text, err=self.as_json)

    def command(self, verb: str, *more: str) -> str:
        """Return a command on the same sweep and points, for the user to paste."""
        where = ("--where", self.query.where) if self.query.where else ()
        return again(verb, self.query.file, (*self.query.overrides, *where), *more)

    def warn(self, warnings: list[str]) -> None:
        notes(warnings, "warning")

    def retrains(self, outdated: Outdated, query: Query) -> bool:
        if not self._may_ask:
            return super().retrains(outdated, query)
        click.echo(f"{printable(outdated.what_changed)}.", err=True)
        question = "Accept them, as the change cannot alter their results, or train them again?"
        answer = click.prompt(question, type=click.Choice(["accept", "retrain", "stop"]), default="stop", err=True)
        return super().retrains(outdated, query) if answer == "stop" else answer == "retrain"

    @property
    def _may_ask(self) -> bool:
        return not self.yes and sys.stdin.isatty() and sys.stderr.isatty()

    def agrees_to(self, cost: LaunchCost) -> bool:
        if not self._may_ask:
            return True
        return click.confirm(f"Launch {cost_text(cost)}{in_all(cost)}?", err=True)

    def started(self, launched: Launched) -> None:
        view, executor = launched.view, launched.executor
        notes(launched.submitted.notes)
        cost = cost_of(view, executor, launched.rows)
        jobs = "" if executor.is_attached else f", {plural(launched.submitted.started, 'new job')}"
        self.say(f"{printable(view.name)}: {cost_text(cost)}, {executor.place}{jobs}")
        if view.traits.outlook:
            self.say(f"More follow as results come in{in_all(cost)}.")

    @contextmanager
    def watching(self, launched: Launched) -> Iterator[Callable[[View], None]]:
        from sweep_tool.cli.live import display  # which a launch that does not wait is quicker without

        view = launched.view

        def keep_and_show(latest: View) -> None:
            nonlocal view
            view = latest
            show(view)

        try:
            with display(view, launched.ids, launched.launch.is_stopped, quiet=self.as_json) as show:
                yield keep_and_show
        except KeyboardInterrupt:
            self.say(f"\n{summaries.counts(view.rows)}")
            if any(row.status.served for row in view.with_ancestors):
                self.say(f"Some runs go on in the background. To stop them: {self.command('cancel')}")
            else:
                self.say(f"To resume: {self.command('launch')}")
            self._print_json(view)
            raise click.exceptions.Exit(INTERRUPTED) from None

    def conclude(self, outcome: LaunchResult) -> None:
        """Print how the launch ended, and what the user might do next."""
        view = outcome.view
        if outcome.was_declined:
            self.say("Nothing was started.")
            return
        if outcome.launched and not outcome.has_waited:
            self.say(f"Follow it with: {self.command('status')}")
            notes(list(view.notes))  # its other notes are from before the launch
        else:
            if not outcome.launched:
                self.say("Nothing to launch.")
            if self.as_json:
                summaries.print_notes(view)
            else:
                self._print_results(outcome)
        self._print_json(view)

    def _print_json(self, view: View) -> None:
        if self.as_json:
            emit(summaries.status_json(refreshed(view)))

    def _print_results(self, outcome: LaunchResult) -> None:
        view = outcome.view
        if any(row.status.state in FINISHED for row in view.rows):
            click.echo()
            summaries.print_results(view, result_table(view))
        summaries.print_counts(view)
        summaries.print_misses(view)
        summaries.print_failures(view, lines=6)
        has_law = bool(view.sweep.spec.fit) and outcome.is_complete
        verdict = None
        if has_law and not view.prediction:
            try:
                verdict = _print_law(view)
            except SweepError as error:
                view, has_law = view.with_notes(f"no law was fitted: {error}"), False
        summaries.print_notes(view)
        _print_next_steps(self._next_steps(outcome.states, has_law=has_law))
        print_prediction(view.prediction)
        if verdict:
            click.echo(f"\n{printable(verdict)}")

    def _next_steps(self, states: set[State], *, has_law: bool) -> dict[str, str]:
        """Return commands, each with what it is for."""
        steps = {}
        if states & {State.FAILED, State.CANCELLED}:
            steps[self.command("launch", "--retry")] = "failed and cancelled runs"
        elif states & {State.NEW, State.INTERRUPTED, State.QUEUED}:
            steps[self.command("launch")] = "the remaining runs"
        if State.DONE in states:
            steps[self.command("results", "-o", "results.csv")] = "every column"
            if has_law:
                steps[self.command("fit", "--plot", "law.png")] = "the law in figures"
            steps[self.command("report")] = "curves, in a page"
        return steps


def _print_law(view: View) -> str | None:
    """Fit the sweep's law and print it. Return its verdict, if it compares arms."""
    from sweep_tool.cli.laws import print_fit
    from sweep_tool.frames.fitting import fit_sweep
    from sweep_tool.laws.options import Options

    found = fit_sweep(view, Options())
    click.echo()
    print_fit(found)
    return found.comparison["verdict"] if found.comparison else None


def _print_next_steps(steps: dict[str, str]) -> None:
    if not steps:
        return
    width = max(map(len, steps))
    lines = [f"  {command:{width}}  # {purpose}" for command, purpose in steps.items()]
    if max(map(len, lines)) > shutil.get_terminal_size((120, 0)).columns:
        lines = [f"  {command}" for command in steps]
    click.echo("\n".join(["\nNext:", *lines]))
