"""Fitting a law to a sweep's results, table files or DataFrames. `sweep fit` and Python's `fit` both call this."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from sweep_tool.choose.versions import Versions, shown
from sweep_tool.errors import Origin, SweepError, first_few
from sweep_tool.frames.results import records_of, results_frame
from sweep_tool.laws.catalogue import AUTO, takes_variables
from sweep_tool.laws.fitting import fit
from sweep_tool.laws.options import Options
from sweep_tool.laws.result import Fit, can_compare, is_saved_fit, with_targets, with_verdict
from sweep_tool.laws.table.evaluations import MODEL, by_model, with_evaluations
from sweep_tool.laws.table.files import read_table
from sweep_tool.laws.table.joining import Part, join, with_known
from sweep_tool.laws.table.reading import VERSIONS
from sweep_tool.planning.key_roles import declared_in, swept_keys
from sweep_tool.roles import Role
from sweep_tool.spec.language.expressions import select
from sweep_tool.spec.project import is_sweep_file
from sweep_tool.status.columns import objective_column
from sweep_tool.status.opening import Query, open_results
from sweep_tool.status.view import View
from sweep_tool.store.ledger import Evidence
from sweep_tool.store.records import State
from sweep_tool.target.measured import time_columns, with_time_roles
from sweep_tool.target.rules import rules_for_law

Source: TypeAlias = Query | pd.DataFrame  # a query names a sweep file, a table or a saved fit


def fit_sources(
    sources: Sequence[Source], where: str | None, given: Options, on_opening: Callable[[View], None]
) -> Fit:
    """Fit the runs of one or more sources, or load a saved fit. A sweep's view goes to `on_opening`, for its notes."""
    if not sources:
        raise SweepError("there is nothing to fit; give a sweep file, a table or a DataFrame")
    if len(sources) > 1:
        return _fit_several(sources, where, given, on_opening)
    (source,) = sources
    if isinstance(source, pd.DataFrame):
        return _fit_frame(source, where, given)
    if is_sweep_file(source.file):
        view = open_results(replace(source, where=where))
        on_opening(view)
        return fit_sweep(view, given)
    _refuse_overrides(source)
    if not is_saved_fit(source.file):
        return _fit_table(source.file, where, given)
    if given != Options() or where:
        raise SweepError(
            f"{source.file} is a saved fit, which cannot be fitted again; give the sweep file or table instead"
        )
    return Fit.load(source.file)


def _refuse_overrides(query: Query) -> None:
    if query.overrides:
        raise SweepError(f"{query.overrides[0]}: overrides are for sweep files; select a table's rows with --where")


def _fit_several(
    sources: Sequence[Source], where: str | None, given: Options, on_opening: Callable[[View], None]
) -> Fit:
    """Join the sources, and fit them. The first sweep file's `fit` section supplies the defaults of the law."""
    queries = [source for source in sources if isinstance(source, Query)]
    if queries and not any(is_sweep_file(query.file) for query in queries):
        _refuse_overrides(queries[0])
    tables: dict[str, Part] = {}
    evaluations, views = {}, []
    left_out: Counter[str] = Counter()
    options, has_defaults = given, False
    for number, source in enumerate(sources, 1):
        name = f"table {number}" if isinstance(source, pd.DataFrame) else str(source.file)
        if name in tables:
            raise SweepError(f"{name} is given twice, so its runs would count twice")
        if isinstance(source, pd.DataFrame):
            tables[name] = Part(source, given)
        elif is_sweep_file(source.file):
            view = open_results(source)
            on_opening(view)
            views.append(view)
            frame, counts = _sweep_frame(view)
            left_out.update(counts)
            own = sweep_options(view, given, frame.columns)
            if "state" in frame and (frame.state == State.DONE).any():
                tables[name] = Part(frame, own)
            else:
                left_out[f"not done yet, in {name}"] += len(frame)
            if not has_defaults:
                options, has_defaults = own, True
        elif is_saved_fit(source.file):
            raise SweepError(f"{name} is a saved fit, which cannot be fitted again; give the sweep file or table")
        elif MODEL in (table := read_table(source.file)):
            evaluations[name] = table
        else:
            tables[name] = Part(table, given)
    _check_one_version(views)
    if evaluations and not tables:
        return _fit_frame(by_model(evaluations, given.score), where, given)
    if evaluations:
        scored = with_evaluations(
            {name: part.table for name, part in tables.items()}, by_model(evaluations, options.score)
        )
        tables = {name: part._replace(table=scored[name]) for name, part in tables.items()}
    if not tables:
        raise SweepError("no run of these sweeps is done, so there is nothing to fit yet")
    joined, options = join(tables, options)
    return _also_left_out(_fit_frame(joined, where, options), left_out)


def _check_one_version(views: list[View]) -> None:
    """Refuse to join sweeps of one project between which something that both use has changed."""
    if len(views) < 2 or len({view.sweep.root for view in views}) > 1:
        return
    parts = [view.examiner().evidence for view in views]
    evidence = Evidence(
        receipts={name: receipt for each in parts for name, receipt in each.receipts.items()},
        settings={file: digest for each in parts for file, digest in each.settings.items()},
        accepted=[acceptance for each in parts for acceptance in each.accepted],
    )
    versions = Versions(evidence, (row for view in views for row in view.points if not view.why_held(row)))
    if changed := sorted({shown(part) for row in versions.rows for part in versions.unlike_the_standard(row)}):
        raise SweepError(
            f"{first_few(changed, limit=10)} changed between these sweeps; if that cannot change the results, run "
            "`sweep accept` on each, and otherwise launch the older with --retrain"
        )


def fit_sweep(view: View, given: Options) -> Fit:
    frame, left_out = _sweep_frame(view)
    known = view.prediction.known() if view.prediction else pd.DataFrame()
    has_results = "state" in frame and (frame.state == State.DONE).any()
    if not has_results and known.empty:
        raise SweepError(f"no run of {view.name} is done, so there is nothing to fit yet")
    options = sweep_options(view, given, frame.columns)
    if not known.empty:
        metric = options.loss or objective_column(view)
        assert metric
        frame = with_known(frame if has_results else frame.head(0), known, metric)
    found = _also_left_out(fit(frame, options), left_out)
    forecasts = view.prediction.forecasts() if view.prediction else []
    if view.prediction and can_compare(found) and (at_target := view.prediction.differences()):
        section = view.sweep.spec.fit
        is_own_fit = section and options.compare == section.options().compare and given.reference is None
        found = with_verdict(found, at_target[0], "the target") if is_own_fit else found
    if forecasts and given == Options() and not view.unselected:  # otherwise they come from another fit than this
        found = with_targets(found, [asdict(each) for each in forecasts])
    return replace(found, confirmations=[each.as_json() for each in forecasts if each.is_confirmation])


def _sweep_frame(view: View) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return a row for each run that the sweep's law is about, and a count of the other points by reason."""
    section = view.sweep.spec.fit
    rows = view.points
    if section and section.where:
        rows = view.points_meeting(section.where, view.sweep.file.origin("fit", "where"))
    left_out = {"excluded by fit.where": len(view.points) - len(rows)}
    view = view.with_rows(rows)
    view.check_one_version()
    held = {id(row): kind for row in rows if (kind := view.why_held(row))}
    if held and not any(row.status.state == State.DONE and id(row) not in held for row in rows):
        raise SweepError(f"every result of {view.name} is held: {view.caveat_notes[0]}")
    left_out |= Counter(kind.value for kind in held.values())
    rows = [row for row in rows if id(row) not in held]
    if not rows:
        return pd.DataFrame(), left_out
    times = pd.DataFrame(time_columns(row.status.record.ending, row.steps, view.roles) for row in rows)
    frame = results_frame(view.with_rows(rows))
    frame = frame.drop(columns="gpu_hours").assign(**times.dropna(axis=1, how="all")).drop_duplicates("run_id")
    frame = frame.drop(columns=[*VERSIONS, "caveat"], errors="ignore")  # the view has judged those
    frame.index = frame.run_id.str[:8].rename(None)  # so that messages name runs
    frame.attrs["swept"] = swept_keys(view.sweep, view.varied)
    return frame, left_out | {"the same run as another point": len(rows) - len(frame)}


def sweep_options(view: View, given: Options, columns: Collection[str]) -> Options:
    """Fill in the options that were not given from the sweep file's `fit` section and its metric."""
    section = view.sweep.spec.fit
    defaults = section.options() if section else Options()
    defaults = replace(defaults, roles=declared_in(view.sweep, view.roles)).for_columns(columns)
    defaults = replace(defaults, rules=rules_for_law(view.plan) if view.sweep.rules else None)
    if view.sweep.spec.target and defaults.compare:  # the law that target chooses by, so that both give one answer
        defaults = replace(defaults, law=AUTO, params=None, by=None)
    if view.prediction:
        defaults = replace(defaults, variables=view.prediction.variables)
        defaults = replace(defaults, reference=view.prediction.reference) if defaults.compare else defaults
    if given.law not in (None, defaults.law):  # these belong to the section's own law
        defaults = replace(defaults, params=None, by=None, reference=None)
        if not takes_variables(given.law):
            defaults = replace(defaults, variables=None, mixture=None, cost=None, weight_bytes=None)
    if given.has_variables and not takes_variables(defaults.law):
        defaults = replace(defaults, law=None, params=None)
    if given.compare and given.compare != defaults.compare:  # arms have a law and a reference of their own
        defaults = replace(defaults, law=None, params=None, by=None, reference=None)
    options = with_time_roles(given.over(defaults), columns)
    losses = [name for name, role in options.declared.items() if role is Role.LOSS]
    if view.metric and not options.loss and view.metric.name in losses and len(losses) > 1:
        others = set(losses) - {view.metric.name}  # such as the training loss
        return replace(options, roles={name: role for name, role in options.declared.items() if name not in others})
    if losses or not view.metric:
        return options
    if view.metric.goal == "max":
        return replace(options, score=options.score or objective_column(view))
    return replace(options, loss=objective_column(view))


def _fit_frame(frame: pd.DataFrame, where: str | None, given: Options) -> Fit:
    if not where:
        return fit(frame, given)
    kept = frame[select(records_of(frame.rename(columns=str)), [where], Origin("--where"))]
    return _also_left_out(fit(kept, given), {"excluded by --where": len(frame) - len(kept)})


def _fit_table(path: Path, where: str | None, given: Options) -> Fit:
    frame = read_table(path)
    try:
        return _fit_frame(frame, where, given)
    except SweepError as error:
        raise Origin(str(path)).error(str(error)) from None


def _also_left_out(result: Fit, counts: Mapping[str, int]) -> Fit:
    return replace(result, left_out={reason: count for reason, count in counts.items() if count} | result.left_out)
