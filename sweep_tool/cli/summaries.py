"""Sweeps, runs and predictions, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sweep_tool.choose.prediction import Prediction
from sweep_tool.choose.rows import Row, one_per_run
from sweep_tool.cli.printing import COLOURS, emit, near, notes, plural, printable, styled, table
from sweep_tool.run.metrics.output import without_colour
from sweep_tool.spec.project import find_root
from sweep_tool.status.columns import Table, objective_column, varying
from sweep_tool.status.overview import list_sweeps
from sweep_tool.status.view import View, failures, main_log
from sweep_tool.store.files import tail
from sweep_tool.store.records import State
from sweep_tool.watch.outlooks import Outlook, Outlooks

# What a sweep with a target predicts, as text and as JSON.


def prediction_json(prediction: Prediction | None) -> dict[str, Any]:
    if prediction is None:
        return {}
    differences = [row for rows in prediction.differences() for row in rows]
    targets = [forecast.as_json() for forecast in prediction.forecasts()]
    return {"targets": targets} | ({"differences": differences} if differences else {})


def budget_forecast_json(prediction: Prediction) -> dict[str, Any]:
    return {name: value for name, value in vars(prediction.budget_forecast()).items() if name != "warnings"}


def print_budget_forecast(prediction: Prediction | None) -> None:
    if prediction is None:
        return
    budget_forecast = prediction.budget_forecast()
    text = f"That should come to about {budget_forecast.points} of the {plural(prediction.candidates, 'candidate')}"
    if budget_forecast.gpu_hours:
        text += f", for {budget_forecast.gpu_hours:.3g} more GPU-hours"
    elif prediction.grid_flops and prediction.gpu_hours is None:
        text += f", for {budget_forecast.flops:.2g} more FLOPs"
    if budget_forecast.half_width:
        text += f", and a 95% interval of about ±{budget_forecast.half_width:.1%}"
    click.echo(f"{text}.")
    if budget_forecast.flops_to_confirm:
        click.echo(
            f"Confirming the prediction then takes {budget_forecast.flops_to_confirm:.2g} FLOPs, beyond the budget."
        )
    if prediction.forecasts():
        print_prediction(prediction)


def print_prediction(prediction: Prediction | None) -> None:
    if prediction:
        click.echo(f"\n{prediction_text(prediction)}")


def prediction_text(prediction: Prediction, *, has_verdict: bool = True) -> str:
    lines = [line for forecast in prediction.forecasts() for line in forecast.lines()]
    lines = lines or [("Predicted", "nothing yet; the law needs more points")]
    if verdict := prediction.best_bits():
        lines.append(("Best bits", verdict))
    spent = f"{prediction.points} of {plural(prediction.candidates, 'point')}"
    if prediction.gpu_hours is not None:
        spent += f" for {prediction.gpu_hours:.3g} GPU-hours"
    elif prediction.flops is not None and prediction.grid_flops:
        spent += f" for {prediction.flops:.2g} FLOPs, {prediction.flops / prediction.grid_flops:.1%} of the full grid's"
    lines.append(("Trained", spent))
    lines += [("Verdict", verdict) for verdict in (prediction.verdicts() if has_verdict else ())]
    return "\n".join(f"{title:10} {printable(text)}" for title, text in lines)


# A sweep's state and results, as text and as JSON.

ID_LENGTH = 8
_URGENCY = {State.RUNNING: 0, State.FAILED: 1, State.INTERRUPTED: 2, State.QUEUED: 3}


def counts(rows: Sequence[Row]) -> str:
    found = Counter(row.status.state for row in one_per_run(rows))
    parts = [styled(f"{found[state]:,} {state}", COLOURS.get(state)) for state in State if found[state]]
    return ", ".join(parts) or "no runs"


def print_notes(view: View) -> None:
    notes(view.all_notes)


def print_counts(view: View) -> None:
    click.echo()
    print_ancestors(view)
    click.echo(f"{printable(view.name)}: {counts(view.rows)}")
    blocked = [row for row in one_per_run(view.rows) if row.is_blocked]
    if blocked:
        click.echo(f"{plural(len(blocked), 'run')} cannot start, such as {_why_blocked(blocked[0])}")


def _why_blocked(row: Row) -> str:
    return f"{row.id[:ID_LENGTH]}: {printable(row.status.reason or '')}"


def print_ancestors(view: View) -> None:
    """Print a line for each earlier sweep of a chain, first to last."""
    for sweep in reversed(view.sweep.ancestors):
        rows: list[Row] = [row for row in view.ancestors.values() if row.run.sweep == sweep.name]
        click.echo(f"{printable(sweep.name)}: {counts(rows)}")


def status_json(view: View) -> dict[str, Any]:
    of_running = {row.id: outlook.as_json() for row, outlook in Outlooks().of(view)}
    runs = [_run_json(view, row) | of_running.get(row.id, {}) for row in one_per_run(view.rows)]
    fields = {"name": view.name, "runs": runs, "notes": view.all_notes, **prediction_json(view.prediction)}
    if view.sweep.spec.expect:
        fields["outside"] = Outlooks().misses(view)
    if view.sweep.parent:
        fields["parents"] = [
            _run_json(view, row) | of_running.get(row.id, {}) | {"sweep": row.run.sweep}
            for row in view.ancestors.values()
        ]
    return fields


def _run_json(view: View, row: Row) -> dict[str, Any]:
    return {
        "id": row.id,
        "state": row.status.state,
        "attempts": row.status.record.attempts,
        "reason": row.status.reason,
        "caveat": view.caveat_text(row),
        "held": bool(view.why_held(row)),
    }


def _detail(view: View, row: Row, outlook: Outlook | None) -> str:
    """Say why a run is in its state. For a running one, say how far it has got."""
    status = row.status
    if outlook is None:
        caveat = view.caveat_text(row)
        return "; ".join(
            filter(None, [status.reason, f"{'held' if view.why_held(row) else 'caveat'}: {caveat}" if caveat else None])
        )
    reached = outlook.reached
    forecast = outlook.forecast_text if outlook.forecast else ""
    track = "OFF TRACK" if outlook.why_off else outlook.track_text
    detail = ", ".join(filter(None, [reached.how_far, track, reached.loss, forecast, outlook.time_text, status.reason]))
    if status.reason and (log := main_log(view, row)):
        detail += f" ({near(log)})"
    return detail


def print_status(view: View) -> None:
    is_all_current = all(row.is_current for row in view.rows)
    names = [*view.varied, *view.traits.columns] if is_all_current else varying(view)
    outlooks = {row.id: outlook for row, outlook in Outlooks().of(view)}
    cells = [
        [
            row.id[:ID_LENGTH],
            row.status.state,
            *map(row.params.get, names),
            row.status.record.attempts,
            _detail(view, row, outlooks.get(row.id)),
        ]
        for row in sorted(view.rows, key=lambda row: _URGENCY.get(row.status.state, len(_URGENCY)))
    ]
    table(["run", "state", *names, "attempts", "detail"], cells, keep_last=1)
    print_counts(view)
    _print_outlooks(outlooks)
    print_misses(view)
    print_failures(view, lines=3)
    print_prediction(view.prediction)


def print_misses(view: View) -> None:
    for line in Outlooks().misses(view):
        click.echo(styled(line, "red"))


def _print_outlooks(outlooks: dict[str, Outlook]) -> None:
    """Say why runs are off track or have no forecast, which a table has no room for."""
    for id, outlook in outlooks.items():
        if outlook.why_off:
            click.echo(f"{id[:ID_LENGTH]} is {styled('off track', 'red')}: {outlook.why_off}")
    for reason, count in Counter(each.why_no_forecast for each in outlooks.values() if each.why_no_forecast).items():
        click.echo(f"No forecast for {plural(count, 'running run')}: {reason}")


def print_failures(view: View, lines: int) -> None:
    """Print each common cause once, with a count, and with the last `lines` and the path of one run's log."""
    for rows in failures(view)[:5]:
        example = rows[0]
        reason = example.status.reason or ""
        click.echo(f"\n{styled(plural(len(rows), 'run') + ' failed', 'red')}: {printable(reason)}")
        if log := main_log(view, example):
            last_lines = without_colour(tail(log)).splitlines()
            new_lines = [line for line in last_lines if line.strip() and line.strip() not in reason]
            for line in new_lines[-lines:]:
                click.echo(f"  | {printable(line)[:200]}")
            click.echo(f"  {near(log)}  (sweep logs {example.id[:ID_LENGTH]})")


def print_columns(results: Table) -> None:
    table(results.columns, [list(map(row.get, results.columns)) for row in results.rows])


def print_results(view: View, results: Table) -> None:
    """Print what varies and the sweep's metric, or the first few metrics if it names none."""
    columns = results.columns
    if objective := objective_column(view):
        metrics = [objective]
    else:
        metrics = [name for name in columns if f"{name}_step" in columns or f"{name}_std" in columns][:4]
    is_averaged = "seeds" in columns and "run_id" not in columns
    if metrics and is_averaged:
        metrics += [f"{metrics[0]}_std", "seeds"]
    if "seeds_diverged" in columns:
        metrics.append("seeds_diverged")
    if any(row.get("caveat") for row in results.rows):
        metrics += ["held", "caveat"]
    _print_beside_parameters(view, results, metrics)


def print_curves(view: View, curves: Table) -> None:
    _print_beside_parameters(view, curves, curves.columns[curves.columns.index("step") :])


def _print_beside_parameters(view: View, results: Table, metrics: list[str]) -> None:
    started = [row for row in results.rows if row.get("attempts") != 0]
    rows = started or results.rows
    names = [name for name in ("state", *varying(view)) if name in results.columns] + metrics
    if "run_id" in results.columns:
        cells = [[row["run_id"][:ID_LENGTH], *map(row.get, names)] for row in rows]
        table(["run", *names], cells, keep_last=min(2, len(metrics)))
    else:
        table(names, [list(map(row.get, names)) for row in rows], keep_last=len(metrics))


def print_sweeps(*, as_json: bool) -> None:
    root = find_root(Path.cwd())
    sweeps = list_sweeps(root)
    if as_json:
        emit({"sweeps": [vars(sweep) for sweep in sweeps]})
    elif sweeps:
        cells = [[sweep.name, near(root / sweep.file), sweep.launched, _counts_of(sweep.states)] for sweep in sweeps]
        table(["sweep", "file", "last launched", "runs"], cells, keep_last=1)
    else:
        click.echo(f"No sweeps in {root}; `sweep init` starts a project.")


def _counts_of(states: Counter[str]) -> str:
    return ", ".join(f"{states[state]:,} {state}" for state in State if states[state])


# What `sweep show` prints.
