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
from sweep_tool.frames.fitting import fit_sweep
from sweep_tool.laws.options import Options
from sweep_tool.laws.result import Fit
from sweep_tool.show.content.curves import FinishedCurves, curves
from sweep_tool.show.content.effects import effects, gather, means
from sweep_tool.show.content.law import LawContent, law
from sweep_tool.show.content.recipes import ladder
from sweep_tool.show.content.runs import causes, run_table, running
from sweep_tool.show.content.spending import spending, target
from sweep_tool.spec.language.values import map_text
from sweep_tool.spec.secrets import redact
from sweep_tool.status.columns import result_table
from sweep_tool.status.estimate import time_to_the_end
from sweep_tool.status.view import View
from sweep_tool.text import span, strict_json, write_whole
from sweep_tool.watch.outlooks import Outlooks

_ASSETS = Path(__file__).with_name("assets")
# They share one scope. Only the last does anything as it loads, apart from reading the data.
_BASICS = ("elements", "numbers", "rows", "filter", "address", "colours", "zoom", "plots", "place", "live")
_ABOUT_RUNS = ("answers", "running", "curves", "settings", "effects", "failures", "spending", "table")
_SCRIPTS = (*_BASICS, *_ABOUT_RUNS, "law", "recipes", "scores", "target", "main")


class PageData:
    """Keep one for repeated looks at a sweep. It does not read finished runs again, or fit the same runs twice."""

    def __init__(self, where: str | None = None) -> None:
        self.where = where
        self.outlooks = Outlooks()
        self.finished_curves: FinishedCurves = {}
        self.ended: object = None  # the runs from which `fit` and `about_law` were made
        self.fit: Fit | None = None
        self.refusal = ""  # why there is no fit
        self.about_law: dict[str, Any] = {}

    def _refit(self, view: View) -> None:
        try:
            self.fit = fit_sweep(view, Options())
            content: LawContent | None = law(view, self.fit)
        except SweepError as error:
            self.fit, self.refusal = None, str(error)
            content = LawContent(refusal=self.refusal) if view.sweep.spec.fit else None
        self.about_law = {"law": content, "target": target(view), "ladder": ladder(view, self.fit)}

    def of(self, view: View) -> dict[str, Any]:
        rows = [row for row in view.with_ancestors if row.status.record.ending]
        ended = view.sweep.file.text, [(row.id, row.status.record.ending, view.why_held(row)) for row in rows]
        if self.ended != ended:
            self._refit(view)
            self.ended = ended
        results = result_table(view)
        table = run_table(view, results, [task["task"] for task in self.fit.scores] if self.fit else [])
        settings = gather(view, results, table)
        left = time_to_the_end(view)
        return {
            "name": view.name,
            "written": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
            "states": Counter({row.id: row.status.state.value for row in view.points}.values()),
            "ends": _ending_in(left) if left else None,
            "chooses_runs": bool(view.sweep.spec.target or view.sweep.free),
            "where": self.where and redact(self.where),
            "left_out": len(view.unselected),
            "notes": [*self.outlooks.misses(view), *view.all_notes],
            "suffixes": suffixes.POWERS,
            "table": table,
            "sign": settings.sign,
            "keys": settings.keys,
            "means": means(settings),
            "effects": map_text(redact, effects(settings)),
            "curves": curves(view, self.finished_curves),
            "running": running(view, self.outlooks),
            "spending": spending(view),
            "causes": map_text(redact, causes(view, settings.keys)),
            **self.about_law,
        }


def _ending_in(seconds: float) -> str:
    return (
        f"in about {span(max(1, seconds))}, on {time.strftime('%a at %H:%M %Z', time.localtime(time.time() + seconds))}"
    )


def data_text(data: dict[str, Any]) -> str:
    return strict_json(data, compact=True).replace("<", "\\u003c")  # no text can close its tag


def page_text(data: dict[str, Any], *, is_live: bool = False) -> str:
    scripts = [
        '"use strict";',
        f"const IS_LIVE = {str(is_live).lower()};",
        *(_asset(f"script/{name}.js") for name in _SCRIPTS),
    ]
    parts = {
        "title": html.escape(data["name"]),
        "connect": "'self'" if is_live else "'none'",
        "style": _asset("page.css"),
        "data": data_text(data),
        "plotly": get_plotlyjs(),
        "script": "\n".join(scripts),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _asset("page.html"))


def write_page(view: View, path: Path, where: str | None = None) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SweepError(f"{path}: the name must end in .html")
    text = page_text(PageData(where).of(view))
    write_whole(path, lambda draft: draft.write_text(text, "utf-8", "replace"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
