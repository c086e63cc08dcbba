"""What a pack holds for a reader who does not have sweep: a table, the fit, the report, and a guide to them."""

import re
import shlex
import signal
from collections.abc import Iterator
from pathlib import Path

from sweep_tool.packs.format import OUTSIDE, PROJECT, STORE, Header, PackedFile
from sweep_tool.packs.scrubbing import Scrubber
from sweep_tool.status.view import View

_DATA = re.compile(rb'<script id="data"[^<]*')
_README = """\
# {sweep}

This is a study of training runs, packed by sweep {version}. It has no checkpoints.

| Path | Holds |
|---|---|
| `results.csv` | A row for each point, with its settings and its last metrics |
| `report.html` | The curves, the law and every run. It opens offline in a browser |
| `fit.txt` | The fitted law, or why there is none |
| `fit.json` | That law in full, if there is one |
| `{project}/` | The sweep file `{file}`, the files that it reads, and the project's programs |
| `{store}/ID/attempt-N/` | A run's command, metrics, logs, GPU and package versions. ID is the column `run_id` |
| `{store}/code/` | The code as it was at each launch. The launch's `manifest.json` names its folder |
| `{store}/sweeps/` | The launches, and the points that sweep chose |

To work on it with sweep, run these in an empty folder:

    sweep unpack {archive}
    {command}

The data is not here. Before you train more runs, check `paths` in the sweep file.
Any that was outside the project now leads into `{outside}/`.
"""


def readme(header: Header, archive: Path) -> str:
    command = shlex.join(["sweep", "results", header.file, *header.overrides])
    folders = {"project": PROJECT, "store": STORE, "outside": OUTSIDE}
    return _README.format(**vars(header), **folders, archive=shlex.quote(archive.name), command=command)


def write_documents(view: View, folder: Path) -> None:
    """This takes a process of its own, which is also why its slow imports are here."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C prints no traceback
    from sweep_tool.frames.export import export
    from sweep_tool.frames.results import results_frame
    from sweep_tool.show.page import PageData, page_text

    page = PageData()
    (folder / "report.html").write_text(page_text(page.of(view)), "utf-8", "replace")
    export(results_frame(view), folder / "results.csv")
    lines = [f"There is no fit: {page.refusal}"]
    if page.fit:
        page.fit.save(folder / "fit.json")
        forecasts = view.prediction.forecasts() if view.prediction else []
        lines = [f"{title:10} {text}" for forecast in forecasts for title, text in [*forecast.lines(), ("", "")]]
        lines.append(str(page.fit))
    (folder / "fit.txt").write_text("".join(f"{line.rstrip()}\n" for line in lines), "utf-8", "replace")


def read_documents(folder: Path, scrubber: Scrubber) -> Iterator[PackedFile]:
    for path in sorted(folder.iterdir()):
        if path.name == "report.html":  # the rest of which is code, and must not change
            yield PackedFile(path.name, _DATA.sub(lambda data: scrubber.scrub(data[0]), path.read_bytes(), count=1))
        else:
            yield PackedFile(path.name, scrubber.scrub(path.read_bytes()))
