"""Printing one run, for `sweep show`."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from sweep_tool.cli.printing import near, printable, shown, table
from sweep_tool.status.run_details import AttemptStory, RunDetails

_FEW = 12  # packages, up to which all are printed
_MOST_TELLING = (
    *("python", "torch", "jax", "jaxlib", "triton", "flash_attn", "transformer_engine", "deepspeed"),
    *("transformers", "trl", "accelerate", "lightning", "pytorch_lightning", "numpy"),
)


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
    _print_values("Packages", _packages(run.attempts))
    folder = near(Path(run.folder))
    click.echo(f"\nCommand  {printable(run.command or '')}\nFolder   {folder}")
    if run.relative_files:
        click.echo(f"Ran in   {near(Path(run.relative_files))}")
    if run.is_unpacked:
        click.echo("It came in a pack, and its checkpoint stayed behind.")
    else:
        click.echo(f"By hand  {folder}/attempt-{len(run.attempts)}/command.sh")


def _packages(attempts: list[AttemptStory]) -> dict[str, str]:
    """Describe the packages that bear most on a result, and any whose version changed between attempts."""
    versions: dict[str, list[str]] = {}
    for attempt in attempts:
        for name, version in attempt.packages.items():
            if versions.setdefault(name, [version])[-1] != version:
                versions[name].append(version)
    described = {
        name: printable(", then ".join(each))
        for name, each in versions.items()
        if name in _MOST_TELLING or len(each) > 1 or len(versions) <= _FEW
    }
    others = len(versions) - len(described)
    return described | ({"...": f"{others} more, which --json lists"} if others else {})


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
    names = [name for name in rows[0] if name != "packages" and any(row[name] for row in rows)]
    table(names, [[row[name] for name in names] for row in rows], keep_last=1)
