"""init."""

from pathlib import Path

import click

from sweep_tool.errors import SweepError


@click.command()
def init() -> None:
    """Write a starter project into this folder. Files that exist are kept.

    \b
    Example:
      sweep init
    """
    from sweep_tool.planning.starter import starter_files

    for target, source in starter_files().items():
        _write_new(target, source.read_text())
    click.echo("\nNext: sweep launch sweeps/quant_scaling.yaml")


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        click.echo(f"kept  {path}" if path.exists() else f"wrote {path}")
        if not path.exists():
            path.write_text(text)
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror}") from None
