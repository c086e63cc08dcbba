"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sweep_tool.status.opening import Query
    from sweep_tool.status.run_details import NamedRun

Command = Callable[..., Any]

PATH = click.Path(path_type=Path, dir_okay=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
everything = click.option("--all", "everything", is_flag=True, help="Include other runs once launched under this name.")
run = click.argument("words", nargs=-1, required=True, metavar="[FILE] RUN")

_where = click.option("--where", metavar="EXPR", help="Only points for which this holds: 'bits < 16'.")
_overrides = click.argument("overrides", nargs=-1)


def sweep_file(*, required: bool = True) -> Callable[[Command], Command]:
    """Give a command FILE, OVERRIDES and --where."""
    file = click.argument("file", type=PATH, required=required)
    return lambda command: file(_overrides(_where(command)))


def query(file: Path, overrides: tuple[str, ...], where: str | None, *, everything: bool = False) -> "Query":
    from sweep_tool.status.opening import Others, Query

    return Query(file, overrides, where, Others.ALL if everything else Others.NONE)


def find_named_run(words: tuple[str, ...]) -> "NamedRun":
    """Find the run of `[FILE] RUN`."""
    from sweep_tool.status.run_details import find_run

    *files, prefix = words
    return find_run(prefix, Path(files[0]) if files else None)
