"""From a table and options to a fit: checks the options and chooses the law."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import catalogue, estimating, scoring
from sweep_tool.laws.answers import budget, effects
from sweep_tool.laws.answers.comparison.compare import compare
from sweep_tool.laws.answers.scores import TaskSummary
from sweep_tool.laws.design import unknown_law
from sweep_tool.laws.model import formula
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import DEFAULT_DRAWS, OBJECTIVES, CheckedOptions, Objective, Options, split_names
from sweep_tool.laws.result import Fit, Ranked, class_of, make_fit
from sweep_tool.laws.table import columns, variables
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.plausibility import rises_with_compute
from sweep_tool.laws.table.reading import checked_table, find_columns
from sweep_tool.laws.table.scores import Scored, read_scores
from sweep_tool.laws.uncertainty import backtests
from sweep_tool.laws.uncertainty.intervals import Intervals


def fit(frame: pd.DataFrame, options: Options) -> Fit:
    """Fit a law to the finished runs of a table."""
    table = checked_table(frame)
    if not options.score:
        if options.chance is not None:
            raise SweepError("chance is what guessing scores, so it needs a score")
        return _checked_direction(_fit_loss(table, options))
    scored = _scored(table, options)
    found = _fit_loss(scored.runs, scored.options)
    scores, warnings = scoring.summaries(scored, _fit_plainly)
    return replace(found, scores=scores, warnings=[*found.warnings, *warnings])


def fit_scores(table: pd.DataFrame, options: Options) -> list[TaskSummary]:
    """Return what `fit` would say of the scores, for a caller that has the law of the loss already."""
    scores, _ = scoring.summaries(_scored(checked_table(table), options), _fit_plainly)
    return scores


def _scored(table: pd.DataFrame, options: Options) -> Scored:
    return read_scores(table, replace(options, law=options.law or catalogue.AUTO, may_lack_sizes=True))


def _fit_plainly(table: pd.DataFrame, options: Options) -> Fit:
    return _fit_law(table, chosen_law(table, options))


def _fit_loss(table: pd.DataFrame, options: Options) -> Fit:
    if options.compare:
        return _fit_and_compare(table, options)
    settings = chosen_law(table, options)
    found = _fit_law(table, settings)
    if options.law == catalogue.AUTO and not options.has_variables:
        return _with_ranking(found, table, settings)
    return found


def _checked_direction(found: Fit) -> Fit:
    """Refuse a built-in law of what must be a score. Its recipes and comparisons would pick the worst runs."""
    rows, name = pd.DataFrame(found._details["all_rows"]), found.columns.get("loss", "")
    is_named_as_loss = "loss" in name.lower() or not rows.loss.between(0, 100).all()
    if found.law != formula.NAME and not is_named_as_loss and rises_with_compute(rows):
        raise SweepError(f"{name} rises with compute, so it is no loss; if higher is better, use --score {name}")
    return found


def chosen_law(table: pd.DataFrame, options: Options) -> CheckedOptions:
    """Return the law that is fitted to all of a table's rows under these options, with its settings."""
    if message := unknown_law(options.law or ""):
        raise SweepError(message)
    options = _with_variables_found(table, options)
    is_about_variables = options.has_variables or options.cost or options.weight_bytes
    if is_about_variables and not catalogue.takes_variables(options.law):
        raise SweepError(
            f"variables, mixture, cost and weight_bytes are for the law auto, and not for {options.law}; leave it out"
        )
    if options.compare:
        options = replace(options, law=catalogue.AUTO_IF_RECIPES_ARE_COMPARED, by=options.compare, params=None)
    elif options.law == catalogue.AUTO or (is_about_variables and not options.law):
        reference = options.reference if _precision_varies(table, options) else None
        options = replace(options, law=_auto_law(table, options), reference=reference)
    return _settle(table, options)


def _with_variables_found(table: pd.DataFrame, options: Options) -> Options:
    """Expand the patterns in `variables` and `mixture`. Size and tokens may be named, but are in the law already."""
    if not options.has_variables:
        return options
    names = list(table.columns)
    shares = variables.resolve(options.mixture, names, "mixture")
    named = variables.resolve(options.variables, names, "variables")
    if both := [name for name in named if name in shares]:
        raise SweepError(f"{both[0]} is named under both variables and mixture; keep one")
    chosen = {role: name for role, name in options.columns.items() if name in names}
    roles = find_columns([name for name in names if name not in shares], chosen)
    if roles.get("loss") in named or chosen.get("loss") in shares:
        raise SweepError(f"{roles['loss']} is the loss, so it cannot also be a variable")
    if roles.get("seed") in named:
        raise SweepError(f"{roles['seed']} is no variable, since seeds are averaged; leave it out")
    # Only a usual name makes a size of a column that is named as a variable. `embedding_params` is no such name.
    sizes = [name for role, name in roles.items() if role in SIZES and (role in chosen or columns.find(role, [name]))]
    named = [name for name in named if name not in sizes]
    return replace(options, variables=",".join(named) or None, mixture=",".join(shares) or None)


def _fit_law(table: pd.DataFrame, settings: CheckedOptions) -> Fit:
    name, law = settings.law if settings.law in catalogue.LAWS else formula.NAME, None
    if issubclass(law_class := class_of(name), Law):
        law, estimate = estimating.estimate(law_class, table, settings)
    else:
        estimate = law_class.fit(table, settings)
    if name != catalogue.TUNING:
        tuning = budget.tuning_laws(table, estimate, settings)
        estimate.details["tuning"] = {group: vars(make_fit(catalogue.TUNING, each)) for group, each in tuning.items()}
    estimate.details["flops_per_gpu_hour"] = budget.flops_per_gpu_hour(table, estimate, law)
    if law and law.has_named_variables:
        return replace(make_fit(name, estimate), variables=effects.summaries(Intervals(law, estimate)))
    return make_fit(name, estimate)


def _fit_and_compare(table: pd.DataFrame, options: Options) -> Fit:
    """Compare recipes. They share one law, unless the user names another; that is fitted to the reference's runs."""
    if options.law and options.law not in catalogue.NAMES and not unknown_law(options.law):
        read = formula.Formula(options.law, options.params or {}).columns
        if both := [name for name in split_names(options.compare) if name in read]:
            raise SweepError(f"the formula already describes {both[0]}, so leave out --compare")
    settings = chosen_law(table, options)
    law, runs = estimating.prepare(GeneralLaw, table, settings)
    assert isinstance(law, GeneralLaw)
    comparison = compare(law, runs)
    reference = comparison["reference"]
    if options.has_variables or (options.law in (None, catalogue.AUTO, settings.law) and not options.by):
        return replace(_fit_law(table, settings), comparison=comparison)
    is_reference = runs.table[comparison["column"]].map(label) == reference
    try:
        found = fit(table[is_reference], replace(options, compare=None, reference=None))
    except SweepError as error:
        raise SweepError(
            f"beside --compare, the law is fitted only to the runs with {comparison['column']} {reference}, so "
            f"leave out one or the other: {error}"
        ) from None
    return replace(
        found,
        comparison=comparison,
        left_out={f"only compared, as the law is of {reference}": int((~is_reference).sum()), **found.left_out},
        warnings=list(dict.fromkeys([*runs.warnings, *found.warnings])),
    )


def _settle(frame: pd.DataFrame, options: Options) -> CheckedOptions:
    """Check the options, and fill in those that were not given."""
    kind = Objective.kind if options.objective is None else options.objective
    law = options.law or _default_law(frame, options)
    law_class = class_of(law if law in catalogue.LAWS else formula.NAME)
    usual_delta = law_class.default_delta if issubclass(law_class, Law) else Objective.delta
    delta = usual_delta if options.delta is None else options.delta
    draws = DEFAULT_DRAWS if options.draws is None else options.draws
    has_groups = law in catalogue.LAWS and catalogue.LAWS[law].has_groups
    if kind not in OBJECTIVES:
        raise SweepError(f"there is no objective '{kind}'{suggest(kind, OBJECTIVES)}")
    if not (delta > 0 and 10 <= draws <= 100_000):
        raise SweepError("delta must be above 0, and draws between 10 and 100,000")
    if (options.by or options.reference is not None) and options.law and not has_groups:
        raise SweepError(
            "by and reference are for the precision laws; to fit one group of rows, select it with --where, "
            "and to compare groups, use --compare"
        )
    if options.params and (not options.law or options.law in catalogue.NAMES):
        raise SweepError("params are for a law given as a formula")
    named, chosen = split_names(options.variables), options.columns
    if has_groups and not options.by and (precision := _precision_column(frame)) in named:
        chosen["bits"] = precision
    return CheckedOptions(
        law=law,
        columns=chosen,
        variables=named,
        mixture=split_names(options.mixture),
        may_lack_sizes=bool(options.may_lack_sizes),
        cost=options.cost,
        weight_bytes=options.weight_bytes,
        reference=options.reference,
        params=options.params or {},
        objective=Objective(kind, delta),
        draws=draws,
    )


def _default_law(frame: pd.DataFrame, options: Options) -> str:
    return catalogue.DEFAULT_IF_PRECISION_VARIES if _precision_varies(frame, options) else catalogue.DEFAULT


def _precision_column(frame: pd.DataFrame) -> str | None:
    return columns.find("bits", list(map(str, frame.columns)))


def _precision_varies(frame: pd.DataFrame, options: Options) -> bool:
    name = _precision_column(frame)
    return bool(options.by or (name and frame[name].nunique() > 1))


def _auto_law(table: pd.DataFrame, options: Options) -> str:
    """Choose by what the table holds. A choice by a back-test on a few runs predicts worse than one good form."""
    if _precision_varies(table, options):
        return catalogue.AUTO_IF_PRECISION_VARIES
    named_sizes = {role: name for role, name in options.columns.items() if role in SIZES}
    if not options.has_variables and set(find_columns(list(table.columns), named_sizes)) & set(SIZES) == {"C"}:
        return catalogue.AUTO_OVER_COMPUTE_ALONE
    return catalogue.AUTO_OVER_SIZE_AND_TOKENS


def _with_ranking(found: Fit, table: pd.DataFrame, settings: CheckedOptions) -> Fit:
    """Add the back-test of the fit's own law, and then those of the laws that could be fitted to the same rows."""
    ranking: list[Ranked] = [{"law": found.law, **found.backtest}] if found.backtest else []
    has_groups = catalogue.LAWS[settings.law].has_groups
    for name, entry in catalogue.LAWS.items():
        is_rival = entry.has_groups == has_groups and name not in (found.law, catalogue.AUTO_IF_RECIPES_ARE_COMPARED)
        if not is_rival or not issubclass(candidate := entry.load(), Law):
            continue
        objective = replace(settings.objective, delta=candidate.default_delta)
        with suppress(SweepError):
            law, runs = estimating.prepare(candidate, table, replace(settings, law=name))
            for backtest in backtests.backtests(law, runs.rows, objective, (backtests.REPORTED_SHARE,)):
                ranking.append({"law": name, **backtest.summary()})
    return replace(found, ranking=sorted(ranking, key=lambda each: (each["law"] != found.law, each["mean_error"])))
