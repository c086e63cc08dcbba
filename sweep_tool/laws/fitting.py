"""From a table and options to a fit: checks the options and chooses the law."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import budget, catalogue, columns, uncertainty
from sweep_tool.laws.comparison.compare import compare
from sweep_tool.laws.design import unknown_law
from sweep_tool.laws.forms import formula
from sweep_tool.laws.forms.regularised_recipes import RegularisedRecipes
from sweep_tool.laws.groups import label
from sweep_tool.laws.law import Law
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.reading import SIZES, checked_table, find_columns
from sweep_tool.laws.result import Fit, Ranked, make_fit
from sweep_tool.laws.settings import Declaration, Settings
from sweep_tool.laws.solver import OBJECTIVES, Objective

_DEFAULT_DRAWS = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user asked of a fit. None stands for an option that was not given."""

    law: str | None = None  # a name or a formula
    n: str | None = None  # the column of model sizes
    d: str | None = None  # the column of tokens
    c: str | None = None  # the column of FLOPs
    loss: str | None = None  # a column, or an expression over columns
    by: str | None = None  # the column of precisions, or several with commas between them
    compare: str | None = None  # the same for recipes
    lr: str | None = None
    batch: str | None = None
    run: str | None = None  # the column that names the run, where rows are checkpoints
    reference: str | float | None = None  # the precision or recipe that the others are measured against
    params: Mapping[str, Declaration] | None = None  # of a formula
    objective: str | None = None
    delta: float | None = None  # Huber's threshold
    draws: int | None = None  # the size of the bootstrap

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        named = {
            "N": self.n,
            "D": self.d,
            "C": self.c,
            "loss": self.loss,
            "bits": self.by,
            "lr": self.lr,
            "batch": self.batch,
            "run": self.run,
        }
        return {role: name for role, name in named.items() if name}

    def over(self, defaults: "Options") -> "Options":
        """Return these options, with those that were not given taken from `defaults`."""
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


def fit(frame: pd.DataFrame, options: Options) -> Fit:
    """Fit a law to the finished runs of a table."""
    table = checked_table(frame)
    if options.compare:
        return _fit_and_compare(table, options)
    _, settings = chosen_law(table, options)
    found = _fit_law(table, settings)
    return _with_ranking(found, table, settings) if options.law == catalogue.AUTO else found


def chosen_law(table: pd.DataFrame, options: Options) -> tuple[type[Law], Settings]:
    """Return the law that is fitted to all of a table's rows under these options, with its settings."""
    if options.compare:
        options = replace(options, law=catalogue.AUTO_IF_RECIPES_ARE_COMPARED, by=options.compare, params=None)
    elif options.law == catalogue.AUTO:
        reference = options.reference if _precision_varies(table, options) else None
        options = replace(options, law=_auto_law(table, options), reference=reference)
    settings = _settle(table, options)
    return _law_class(settings.law), settings


def _law_class(law: str) -> type[Law]:
    return catalogue.LAWS[law].load() if law in catalogue.LAWS else formula.Formula


def _fit_law(table: pd.DataFrame, settings: Settings) -> Fit:
    if settings.law in catalogue.LAWS:
        name, estimate = settings.law, catalogue.LAWS[settings.law].load().fit(table, settings)
    else:
        name, estimate = formula.NAME, formula.Formula.fit(table, settings)
    if name != catalogue.TUNING:
        tuning = budget.tuning_laws(table, estimate, settings)
        estimate.details["tuning"] = {group: vars(make_fit(catalogue.TUNING, law)) for group, law in tuning.items()}
    estimate.details["flops_per_gpu_hour"] = budget.flops_per_gpu_hour(table, estimate)
    return make_fit(name, estimate)


def _fit_and_compare(table: pd.DataFrame, options: Options) -> Fit:
    """Compare recipes. They share one law, unless the user names another; that is fitted to the reference's runs."""
    _, settings = chosen_law(table, options)
    law, runs = RegularisedRecipes.prepare(table, settings)
    comparison = compare(runs, law.reference)
    if options.law in (None, catalogue.AUTO, settings.law) and not options.by and not options.params:
        return replace(_fit_law(table, settings), comparison=comparison)
    is_reference = runs.table[comparison["column"]].map(label) == law.reference
    found = fit(table[is_reference], replace(options, compare=None, reference=None))
    return replace(
        found,
        comparison=comparison,
        left_out={f"only compared, as the law is of {law.reference}": int((~is_reference).sum()), **found.left_out},
        warnings=list(dict.fromkeys([*runs.warnings, *found.warnings])),
    )


def _settle(frame: pd.DataFrame, options: Options) -> Settings:
    """Check the options, and fill in those that were not given."""
    if message := unknown_law(options.law or ""):
        raise SweepError(message)
    kind = Objective.kind if options.objective is None else options.objective
    law = options.law or _default_law(frame, options)
    law_class = _law_class(law)
    delta = law_class.default_delta if options.delta is None else options.delta
    draws = _DEFAULT_DRAWS if options.draws is None else options.draws
    if kind not in OBJECTIVES:
        raise SweepError(f"there is no objective '{kind}'{suggest(kind, OBJECTIVES)}")
    if not (delta > 0 and 10 <= draws <= 100_000):
        raise SweepError("delta must be above 0, and draws between 10 and 100,000")
    if (options.by or options.reference is not None) and options.law and not law_class.compares_precisions:
        raise SweepError(
            "by and reference are for the precision laws; to fit one group of rows, select it with --where, "
            "and to compare groups, use --compare"
        )
    if options.params and (not options.law or options.law in catalogue.NAMES):
        raise SweepError("params are for a law given as a formula")
    return Settings(
        law=law,
        columns=options.columns,
        reference=options.reference,
        params=options.params or {},
        objective=Objective(kind, delta),
        draws=draws,
    )


def _default_law(frame: pd.DataFrame, options: Options) -> str:
    return catalogue.DEFAULT_IF_PRECISION_VARIES if _precision_varies(frame, options) else catalogue.DEFAULT


def _precision_varies(frame: pd.DataFrame, options: Options) -> bool:
    name = columns.find("bits", list(map(str, frame.columns)))
    return bool(options.by or (name and frame[name].nunique() > 1))


def _auto_law(table: pd.DataFrame, options: Options) -> str:
    """Choose by what the table holds. A choice by a back-test on a few runs predicts worse than one good form."""
    if _precision_varies(table, options):
        return catalogue.AUTO_IF_PRECISION_VARIES
    named_sizes = {role: name for role, name in options.columns.items() if role in SIZES}
    if set(find_columns(list(table.columns), named_sizes)) & set(SIZES) == {"C"}:
        return catalogue.AUTO_OVER_COMPUTE_ALONE
    return catalogue.AUTO_OVER_SIZE_AND_TOKENS


def _with_ranking(found: Fit, table: pd.DataFrame, settings: Settings) -> Fit:
    """Add the back-test of the fit's own law, and then those of the laws that could be fitted to the same rows."""
    by_precision = catalogue.LAWS[settings.law].load().compares_precisions
    ranking: list[Ranked] = []
    for name, entry in catalogue.LAWS.items():
        candidate = entry.load()
        is_rival = candidate.compares_precisions == by_precision and name != catalogue.AUTO_IF_RECIPES_ARE_COMPARED
        if not issubclass(candidate, LossLaw) or not is_rival:
            continue
        objective = replace(settings.objective, delta=candidate.default_delta)
        if name == settings.law:
            objective = settings.objective
        with suppress(SweepError):
            law, runs = candidate.prepare(table, replace(settings, law=name))
            for backtest in uncertainty.backtests(law, runs.rows, objective, (uncertainty.REPORTED_SHARE,)):
                ranking.append({"law": name, **backtest.summary()})
    return replace(found, ranking=sorted(ranking, key=lambda each: (each["law"] != found.law, each["mean_error"])))
