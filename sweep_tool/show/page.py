"""`sweep report`: one HTML file that needs no network."""

import html
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from sweep_tool import suffixes
from sweep_tool.errors import SweepError
from sweep_tool.show.content.curves import FinishedCurves, curves
from sweep_tool.show.content.effects import effects, gather, means
from sweep_tool.show.content.law import law
from sweep_tool.show.content.runs import causes, run_table, running
from sweep_tool.show.content.spending import spending, target
from sweep_tool.spec.language.values import map_text
from sweep_tool.spec.secrets import redact
from sweep_tool.status.columns import result_table
from sweep_tool.status.view import View
from sweep_tool.text import strict_json, write_whole
from sweep_tool.watch.outlooks import Outlooks

_ASSETS = Path(__file__).with_name("assets")
# They share one scope. Only the last does anything as it loads, apart from reading the data.
_BASICS = ("elements", "numbers", "rows", "filter", "address", "colours", "zoom", "plots", "live")
_ABOUT_RUNS = ("answers", "running", "curves", "settings", "effects", "failures", "spending", "table")
_SCRIPTS = (*_BASICS, *_ABOUT_RUNS, "law", "predictor", "scores", "target", "main")


class PageData:
    """Keep one for repeated looks at a sweep. It does not read finished runs again, or fit the same runs twice."""

    def __init__(self) -> None:
        self.outlooks = Outlooks()
        self.finished_curves: FinishedCurves = {}
        self.ended: object = None  # the runs from which `about_ended` was made
        self.about_ended: dict[str, Any] = {}

    def of(self, view: View) -> dict[str, Any]:
        results = result_table(view)
        table = run_table(view, results)
        settings = gather(view, results, table)
        ended = [(row.id, row.status.record.ending) for row in view.with_ancestors if row.status.record.ending]
        if self.ended != (view.sweep.file.text, ended):
            self.about_ended = {
                "law": law(view),
                "target": target(view),
                "causes": map_text(redact, causes(view, settings.keys)),
            }
            self.ended = view.sweep.file.text, ended
        return {
            "name": view.name,
            "written": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
            "states": Counter({row.id: row.status.state.value for row in view.points}.values()),
            "notes": view.all_notes,
            "suffixes": suffixes.POWERS,
            "table": table,
            "sign": settings.sign,
            "keys": settings.keys,
            "means": means(settings),
            "effects": map_text(redact, effects(settings)),
            "curves": curves(view, self.finished_curves),
            "running": running(view, self.outlooks),
            "spending": spending(view),
            **self.about_ended,
        }


def data_text(data: dict[str, Any]) -> str:
    return strict_json(data, compact=True).replace("<", "\\u003c")  # no text can close its tag


def page_text(data: dict[str, Any], *, is_live: bool = False) -> str:
    scripts = ['"use strict";', *(_asset(f"script/{name}.js") for name in _SCRIPTS)]
    if is_live:
        scripts.append("setTimeout(askForNews, ASK_EVERY);")
    parts = {
        "title": html.escape(data["name"]),
        "connect": "'self'" if is_live else "'none'",
        "style": _asset("page.css"),
        "data": data_text(data),
        "plotly": get_plotlyjs(),
        "script": "\n".join(scripts),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _asset("page.html"))


def write_page(view: View, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SweepError(f"{path}: the name must end in .html")
    text = page_text(PageData().of(view))
    write_whole(path, lambda draft: draft.write_text(text, "utf-8", "replace"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
