"""`sweep report`: one HTML file that needs no network."""

import base64
import html
import io
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from sweep_tool.attempt.outcome import LOSS_NAMES
from sweep_tool.errors import SweepError
from sweep_tool.frames.fitting import fit_sweep
from sweep_tool.language.secrets import redact
from sweep_tool.laws.fitting import Options
from sweep_tool.laws.result import summary
from sweep_tool.report.figures import draw
from sweep_tool.status.columns import objective_column, result_table, varying
from sweep_tool.status.durations import span
from sweep_tool.status.failures import failures, main_log
from sweep_tool.status.rows import one_per_run
from sweep_tool.status.view import View
from sweep_tool.store.files import tail
from sweep_tool.store.metrics import curve
from sweep_tool.store.records import State
from sweep_tool.text import strict_json, write_whole

MAX_POINTS = 120_000  # of all curves together, which keeps the page quick and under 10 MB
MAX_LOGS = 200
_ASSETS = Path(__file__).with_name("assets")


def _thinned(points: list[tuple[float, float]], most: int) -> list[list[float]]:
    """Keep at most so many evenly spaced points, with the first and the last. Return their steps and values."""
    count = min(most, len(points))
    kept = [points[round(index * (len(points) - 1) / max(1, count - 1))] for index in range(count)]
    return [[step for step, _ in kept], [float(f"{value:.5g}") for _, value in kept]]


def _curves(view: View) -> dict[str, dict[str, list[list[float]]]]:
    """Return each run's steps and values, for the training loss and for the sweep's metric."""
    names = list(dict.fromkeys([*LOSS_NAMES, view.metric.name if view.metric else "val_loss"]))
    records = {row.id: row.status.record for row in view.points if row.status.record.attempts}
    most = max(4, min(400, MAX_POINTS // max(1, 2 * len(records))))
    found: dict[str, dict[str, list[list[float]]]] = {}
    for id, record in records.items():
        rows = curve(view.store.last_attempt(id, record))
        for name in names:
            reports = [(step, values[name]) for step, values in rows if isinstance(values.get(name), int | float)]
            if points := [(count if step is None else step, value) for count, (step, value) in enumerate(reports, 1)]:
                found.setdefault(name, {})[id] = _thinned(points, most)
    return found


def _totals(view: View) -> dict[str, str]:
    runs = one_per_run(view.rows)
    endings = [row.status.record.ending for row in runs if row.status.record.ending]
    totals = {"Time in ended attempts": span(sum(ending.seconds for ending in endings))}
    if gpu_hours := sum(ending.gpu_seconds for ending in endings) / 3600:
        totals["GPU-hours"] = f"{gpu_hours:,.3g}" if gpu_hours < 100 else f"{gpu_hours:,.0f}"
    costs = [row.flops or 0 for row in runs]
    if any(costs):
        done = sum(cost for cost, row in zip(costs, runs, strict=True) if row.status.state == State.DONE)
        totals["FLOPs in done runs"] = f"{done:.3g} of {sum(costs):.3g}"
    return totals


def _law(view: View) -> dict[str, Any] | None:
    try:
        fit = fit_sweep(view, Options())
    except SweepError as error:
        return {"text": f"No law was fitted: {error}", "warnings": []} if view.sweep.spec.fit else None
    picture = io.BytesIO()
    draw(fit).savefig(picture, format="png", dpi=130)
    text = summary(fit)
    return {"text": text, "warnings": fit.warnings, "image": base64.b64encode(picture.getvalue()).decode()}


def _end_of(log: Path) -> str:
    last_lines = redact(tail(log)).splitlines()[-15:]
    return "\n".join(last_lines)[-2000:]


def _failures(view: View) -> list[dict[str, Any]]:
    """Describe each cause with its runs. Once MAX_LOGS logs are shown, as many more causes still get one each."""
    groups, shown = [], 0
    for rows in failures(view):
        runs = []
        for place, row in enumerate(rows):
            has_room = shown < (2 * MAX_LOGS if place == 0 else MAX_LOGS)
            log = main_log(view, row) if has_room else None
            if log:
                shown += 1
            runs.append({"id": row.id, "log": _end_of(log) if log else None})
        groups.append({"reason": rows[0].status.reason, "runs": runs})
    return groups


def page_data(view: View) -> dict[str, Any]:
    rows, columns = result_table(view)
    parameters = [name for name in varying(view) if name in columns]
    reported = [name for name in columns if f"{name}_step" in columns and any(name in row for row in rows)]
    metric = objective_column(view)
    losses = [name for name in LOSS_NAMES if name in reported and name != metric]
    metrics = [metric, *losses] if metric else losses or reported[:1]
    shown = ["run_id", "state", *parameters, *metrics, "attempts", "seconds", "reason"]
    if any(row["caveat"] for row in rows):
        shown.insert(shown.index("attempts"), "caveat")
    return {
        "name": view.name,
        "written": time.strftime("%Y-%m-%d %H:%M %Z"),
        "states": Counter({row.id: row.status.state.value for row in view.points}.values()),
        "totals": _totals(view),
        "notes": view.all_notes,
        "columns": shown,
        "rows": [[value[:300] if isinstance(value := row.get(name), str) else value for name in shown] for row in rows],
        "parameters": parameters,
        "swept": [name for name in view.varied if name in parameters],
        "metric": metrics[0] if metrics else None,
        "goal": view.metric.goal if view.metric else "min",
        "curves": _curves(view),
        "law": _law(view),
        "failures": _failures(view),
    }


def write_page(view: View, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SweepError(f"{path}: the name must end in .html")
    parts = {
        "title": html.escape(view.name),
        "style": (_ASSETS / "page.css").read_text(),
        "data": strict_json(page_data(view), compact=True).replace("<", "\\u003c"),  # no text can close its tag
        "plotly": get_plotlyjs(),
        "script": (_ASSETS / "page.js").read_text(encoding="utf-8"),
    }
    text = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (_ASSETS / "page.html").read_text(encoding="utf-8"))
    write_whole(path, lambda draft: draft.write_text(text, "utf-8", "replace"))
