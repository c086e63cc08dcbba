"""From a table and options to a fit."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws import catalogue, estimating, scoring
from sweep_tool.laws.answers import budget, effects
from sweep_tool.laws.answers.comparison import compare
from sweep_tool.laws.answers.scores import TaskSummary
from sweep_tool.laws.catalogue import unknown_law
from sweep_tool.laws.method import method_for
from sweep_tool.laws.model import formula
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import DEFAULT_DRAWS, FEW_DRAWS, LawSpec, Options, joined_names, split_names
from sweep_tool.laws.result import Fit, Ranked, class_of, make_fit, with_verdict
from sweep_tool.laws.specifying import specify
from sweep_tool.laws.table.columns import checked_table, with_derived_columns
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.points import Pooled
from sweep_tool.laws.table.reading import rises_with_compute
from sweep_tool.laws.table.scores import Scored, read_scores
from sweep_tool.laws.uncertainty import checks
from sweep_tool.laws.uncertainty.intervals import Intervals
from sweep_tool.roles import Role
from sweep_tool.roles.hints import goal_of

_NOT_SET = "default"  # the value of a key in the runs that do not set it


def fit(frame: pd.DataFrame, options: Options) -> Fit:
    """Fit a law to the finished runs of a table."""
    table = checked_table(frame)
    if not options.score:
        if options.chance is not None:
            raise SweepError("chance is what guessing scores, so it needs a score")
        return _checked_direction(_fit_loss(table, options))
    scored = _scored(table, options)
    found = _fit_loss(scored.runs, scored.options)
    scores, warnings = scoring.summaries(scored, _fit_loss)
    return replace(found, scores=scores, warnings=[*found.warnings, *warnings])


def fit_scores(table: pd.DataFrame, options: Options) -> list[TaskSummary]:
    """Return what `fit` would say of the scores, for a caller that has the law of the loss already."""
    scores, _ = scoring.summaries(_scored(checked_table(table), options), _fit_loss)
    return scores


def _scored(table: pd.DataFrame, options: Options) -> Scored:
    return read_scores(table, replace(options, may_lack_sizes=True))


def _fit_loss(table: pd.DataFrame, options: Options) -> Fit:
    """Fit the law, with a variable for each further setting that tells the runs at one point apart."""
    if options.compare and (not catalogue.takes_variables(options.law) or options.by) and not options.has_variables:
        return _fit_to_reference(table, options)
    found: list[str] = []
    while True:
        try:
            return _fit_law(table, specify(table, options, found), options)
        except Pooled as pooled:
            if not (pooled.is_setting and catalogue.takes_variables(options.law)) or pooled.names[0] in found:
                raise
            found += pooled.names
            table, options = _as_variables(table, options, pooled.names)


def _as_variables(table: pd.DataFrame, options: Options, names: list[str]) -> tuple[pd.DataFrame, Options]:
    """Several columns are the shares of a mixture. A key that only some runs set is a category."""
    if len(names) > 1:
        return table, replace(options, mixture=joined_names(names))
    cells = table[names[0]]
    if cells.isna().any():
        table = table.assign(**{names[0]: cells.map(label).where(cells.notna(), _NOT_SET)})
        options = replace(options, roles={**(options.roles or {}), names[0]: Role.CATEGORY})
    return table, options


def _checked_direction(found: Fit) -> Fit:
    """Refuse a built-in law of what must be a score. Its recipes and comparisons would pick the worst runs."""
    rows, name = pd.DataFrame(found._details["all_rows"]), found.columns.get("loss", "")
    is_named_as_loss = goal_of(name, {}) == "min" or not rows.loss.between(0, 100).all()
    if found.law != formula.NAME and not is_named_as_loss and rises_with_compute(rows):
        raise SweepError(f"{name} rises with compute, so it is no loss; if higher is better, use --score {name}")
    return found


def _fit_law(table: pd.DataFrame, spec: LawSpec, options: Options) -> Fit:
    """Most laws are of the loss, and the default is a `GeneralLaw`. The others are lines through optima."""
    name = spec.law if spec.law in catalogue.LAWS else formula.NAME
    law_class = class_of(name)
    law, comparison = None, None
    if issubclass(law_class, Law):
        law, runs = estimating.prepare(law_class, table, spec)
        if options.compare:
            assert isinstance(law, GeneralLaw)
            comparison = compare(law, runs)
        estimate = estimating.estimate(law, runs, method_for(law, options))
    else:
        estimate = law_class.fit(table, spec, options.draws or DEFAULT_DRAWS)
    if name != catalogue.TUNING:
        tuning = budget.tuning_laws(table, estimate.all_rows, law, spec)
        estimate.details["tuning"] = {arm: vars(make_fit(catalogue.TUNING, each)) for arm, each in tuning.items()}
    if law is None:
        estimate.details["flops_per_gpu_hour"] = budget.flops_per_gpu_hour(table, estimate, spec)
    found = replace(make_fit(name, estimate), comparison=comparison)
    if comparison:
        found = with_verdict(found, found.difference().to_dict("records"), "the largest runs")
    if law and effects.has_effects(law):
        return replace(found, variables=effects.summaries(Intervals(law, estimate)))
    if options.law in (None, catalogue.AUTO) and not options.compare and not options.may_lack_sizes:
        return _with_ranking(found, table, spec, options)
    return found


def _fit_to_reference(table: pd.DataFrame, options: Options) -> Fit:
    """Compare the arms under the general law, and fit the law that the user named to the reference's runs alone."""
    if options.law and options.law not in catalogue.NAMES and not unknown_law(options.law):
        read = formula.Formula(options.law, options.params or {}).columns
        if both := [name for name in split_names(options.compare) if name in read]:
            raise SweepError(f"the formula already describes {both[0]}, so leave out --compare")
    compared = _fit_loss(table, replace(options, law=None, params=None, by=None, draws=FEW_DRAWS))
    assert compared.comparison
    column, reference = compared.comparison["column"], compared.comparison["reference"]
    is_reference = with_derived_columns(table, None, column)[column].map(label) == reference
    try:
        found = fit(table[is_reference], replace(options, compare=None, reference=None))
    except SweepError as error:
        raise SweepError(
            f"beside --compare, the law is fitted only to the runs with {column} {reference}, so "
            f"leave out one or the other: {error}"
        ) from None
    return replace(
        found,
        comparison=compared.comparison,
        left_out={f"only compared, as the law is of {reference}": int((~is_reference).sum()), **found.left_out},
    )


def _with_ranking(found: Fit, table: pd.DataFrame, spec: LawSpec, options: Options) -> Fit:
    """Add the back-test of the fit's own law, and then those of the laws that could be fitted to the same rows."""
    ranking: list[Ranked] = [{"law": found.law, **found.backtest}] if found.backtest else []
    has_arms = catalogue.LAWS[spec.law].has_arms
    for name, entry in catalogue.LAWS.items():
        is_rival = entry.has_arms == has_arms and name not in (found.law, catalogue.AUTO_IF_ARMS_ARE_COMPARED)
        if not is_rival or not issubclass(candidate := entry.load(), Law):
            continue
        with suppress(SweepError):
            law, runs = estimating.prepare(candidate, table, replace(spec, law=name))
            for backtest in checks.backtests(
                law, runs.rows, method_for(law, replace(options, delta=None)), (checks.REPORTED_SHARE,)
            ):
                ranking.append({"law": name, **backtest.summary()})
    return replace(found, ranking=sorted(ranking, key=lambda each: (each["law"] != found.law, each["mean_error"])))
