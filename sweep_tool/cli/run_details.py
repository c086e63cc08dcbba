"""What `sweep show` prints."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from sweep_tool.cli.printing import near, printable, shown, table
from sweep_tool.status.run_details import AttemptStory, RunDetails


def print_details(run: RunDetails) -> None:
    title = f"{run.id} of {', '.join(run.sweeps)}: {run.state}"
    click.echo(printable(f"{title} ({run.reason})" if run.reason else title))
    if run.caveat:
        click.echo(f"caveat: {printable(run.caveat)}")
    _print_values("Parameters", {name: printable(str(value)) for name, value in run.params.items()})
    _print_values("Metrics", {name: shown(value) for name, value in run.metrics.items()})
    if not run.attempts:
        return
    click.echo()
    _print_attempts(run.attempts)
    folder = near(Path(run.folder))
    click.echo(f"\nCommand  {printable(run.command or '')}\nFolder   {folder}")
    if run.relative_files:
        click.echo(f"Ran in   {near(Path(run.relative_files))}")
    click.echo(f"By hand  {folder}/attempt-{len(run.attempts)}/command.sh")


def _print_values(title: str, values: dict[str, str]) -> None:
    if values:
        click.echo(f"\n{title}")
        width = max(map(len, values))
        for name, value in values.items():
            click.echo(f"  {printable(name):{width}}  {value}")


def _print_attempts(attempts: list[AttemptStory]) -> None:
    """Print a row for each attempt, without the columns that are empty in all."""
    rows = []
    for attempt in attempts:
        started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(attempt.started))
        rows.append(asdict(attempt) | {"started": started, "commit": (attempt.commit or "")[:8]})
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table(names, [[row[name] for name in names] for row in rows], keep_last=1)
