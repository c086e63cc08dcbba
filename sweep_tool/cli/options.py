"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sweep_tool.store.store import Store

Command = Callable[..., Any]

PATH = click.Path(path_type=Path, dir_okay=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
everything = click.option("--all", "everything", is_flag=True, help="Include other runs once launched under this name.")


def sweep_file(required: bool = True) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        command = click.option("--where", metavar="EXPR", help="Only points for which this holds: 'bits < 16'.")(
            command
        )
        command = click.argument("overrides", nargs=-1)(command)
        return click.argument("file", type=PATH, required=required)(command)

    return decorate


run = click.argument("words", nargs=-1, required=True, metavar="[FILE] RUN")


def open_run(words: tuple[str, ...]) -> tuple["Store", str]:
    """The store is that of the sweep file, if one is given, or else of the current folder's project."""
    from sweep_tool.status.logs import find_run
    from sweep_tool.store.store import Store
    from sweep_tool.sweepfile.project import find_root, store_path

    store = Store(store_path(find_root(Path(words[0]).absolute().parent if words[1:] else Path.cwd())))
    return store, find_run(store, words[-1])
