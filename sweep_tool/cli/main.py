"""The `sweep` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import itertools
import os
import sys

import click

from sweep_tool.cli import exporting, fitting, inspecting, packing, running, setting_up
from sweep_tool.cli.printing import INTERRUPTED, emit
from sweep_tool.errors import SweepError
from sweep_tool.version import __version__


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="sweep", message="%(prog)s %(version)s")
def sweep() -> None:
    """Scaling-law sweeps from one YAML file, on Slurm or local GPUs.

    \b
    Example:
      sweep init
      sweep launch sweeps/quant_scaling.yaml
    """


for command in (
    setting_up.init,
    running.plan,
    running.launch,
    inspecting.status,
    inspecting.show,
    inspecting.logs,
    running.cancel,
    exporting.results,
    inspecting.accept,
    fitting.fit,
    exporting.report,
    exporting.sync,
    exporting.export,
    packing.pack,
    packing.unpack,
    running.clean,
    setting_up.metrics,
    setting_up.data,
    setting_up.schema,
):
    sweep.add_command(command)


def _answer_with(error: str) -> None:
    """Under --json, print the error as the command's one object. Words after `--` are a trainer's."""
    if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv[1:]):
        emit({"error": error})


def main() -> None:
    gc.set_threshold(200_000, 50)  # a large sweep is many objects and no garbage; collecting would take half the time
    atexit.register(gc.freeze)  # which spares the collection at exit
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = sweep.main(prog_name="sweep", standalone_mode=False)
        sys.stdout.flush()
    except SweepError as error:
        click.echo(f"error: {error}", err=True)
        _answer_with(str(error))
        status = 2
    except click.ClickException as error:
        error.show()
        _answer_with(error.format_message())
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        if sys.stderr.isatty():  # to end the line on which the terminal has shown ^C
            click.echo(err=True)
        status = INTERRUPTED
    except BrokenPipeError:  # as in `sweep results | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except OSError as error:  # a full disk, or a store that is someone else's
        click.echo(f"error: {error}", err=True)
        _answer_with(str(error))
        status = 2
    sys.exit(status or 0)
