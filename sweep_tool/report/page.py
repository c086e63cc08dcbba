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
from sweep_tool.language.secrets import redact
from sweep_tool.language.values import map_text
from sweep_tool.report.content.curves import curves
from sweep_tool.report.content.effects import effects
from sweep_tool.report.content.failures import causes
from sweep_tool.report.content.law import law
from sweep_tool.report.content.settings import gather, means
from sweep_tool.report.content.spending import spending
from sweep_tool.report.content.table import run_table
from sweep_tool.report.content.target import target
from sweep_tool.status.columns import result_table
from sweep_tool.status.view import View
from sweep_tool.text import strict_json, write_whole

_ASSETS = Path(__file__).with_name("assets")
# They share one scope. Only the last does anything as it loads, apart from reading the data.
_BASICS = ("elements", "numbers", "rows", "filter", "address", "colours", "plots")
_SECTIONS = ("answers", "curves", "settings", "effects", "law", "predictor", "target", "failures", "spending", "table")
_SCRIPTS = (*_BASICS, *_SECTIONS, "main")


def page_data(view: View) -> dict[str, Any]:
    results = result_table(view)
    table = run_table(view, results)
    settings = gather(view, results, table)
    return {
        "name": view.name,
        "written": time.strftime("%Y-%m-%d %H:%M %Z"),
        "states": Counter({row.id: row.status.state.value for row in view.points}.values()),
        "notes": view.all_notes,
        "suffixes": suffixes.POWERS,
        "table": table,
        "sign": settings.sign,
        "keys": settings.keys,
        "means": means(settings),
        "effects": map_text(redact, effects(settings)),
        "curves": curves(view),
        "law": law(view),
        "target": target(view),
        "causes": map_text(redact, causes(view, settings.keys)),
        "spending": spending(view),
    }


def write_page(view: View, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SweepError(f"{path}: the name must end in .html")
    parts = {
        "title": html.escape(view.name),
        "style": _asset("page.css"),
        "data": strict_json(page_data(view), compact=True).replace("<", "\\u003c"),  # no text can close its tag
        "plotly": get_plotlyjs(),
        "script": "\n".join(['"use strict";', *(_asset(f"script/{name}.js") for name in _SCRIPTS)]),
    }
    text = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _asset("page.html"))
    write_whole(path, lambda draft: draft.write_text(text, "utf-8", "replace"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
