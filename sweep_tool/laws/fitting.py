"""From a table and options to a fit: checks the options and chooses the law."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import catalogue, columns, uncertainty
from sweep_tool.laws.design import unknown_law
from sweep_tool.laws.forms import formula
from sweep_tool.laws.loss_law import LossLaw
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
    loss: str | None = None
    by: str | None = None  # the column of precisions
    lr: str | None = None
    batch: str | None = None
    run: str | None = None  # the column that names the run, where rows are checkpoints
    reference: str | float | None = None  # the precision whose efficiency is 1
    params: Mapping[str, Declaration] | None = None  # of a formula
    objective: str | None = None
    delta: float | None = None  # Huber's threshold
    draws: int | None = None  # the size of the bootstrap

    def over(self, defaults: "Options") -> "Options":
        """Return these options, with those that were not given taken from `defaults`."""
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


def fit(frame: pd.DataFrame, options: Options) -> Fit:
    """Fit a law to the finished runs of a table."""
    settings = _settle(frame, options)
    if settings.law == catalogue.AUTO:
        ranking = _rank_loss_laws(frame, settings, by_precision=_precision_varies(frame, options))
        return replace(fit(frame, replace(options, law=ranking[0]["law"])), ranking=ranking)
    if settings.law in catalogue.LAWS:
        return make_fit(settings.law, catalogue.LAWS[settings.law].load().fit(frame, settings))
    return make_fit(formula.NAME, formula.Formula.fit(frame, settings))


def _settle(frame: pd.DataFrame, options: Options) -> Settings:
    """Check the options, and fill in those that were not given."""
    if message := unknown_law(options.law or ""):
        raise SweepError(message)
    kind = Objective.kind if options.objective is None else options.objective
    delta = Objective.delta if options.delta is None else options.delta
    draws = _DEFAULT_DRAWS if options.draws is None else options.draws
    if kind not in OBJECTIVES:
        raise SweepError(f"there is no objective '{kind}'{suggest(kind, OBJECTIVES)}")
    if not (delta > 0 and 10 <= draws <= 100_000):
        raise SweepError("delta must be above 0, and draws between 10 and 100,000")
    if (options.by or options.reference is not None) and not _may_compare_precisions(options.law):
        raise SweepError(
            "by and reference are for the precision laws; to fit one group of rows, select it with --where"
        )
    if options.params and (not options.law or options.law in catalogue.NAMES):
        raise SweepError("params are for a law given as a formula")
    named = {
        "N": options.n,
        "D": options.d,
        "loss": options.loss,
        "bits": options.by,
        "lr": options.lr,
        "batch": options.batch,
        "run": options.run,
    }
    return Settings(
        law=options.law or _default_law(frame, options),
        columns={role: name for role, name in named.items() if name},
        reference=options.reference,
        params=options.params or {},
        objective=Objective(kind, delta),
        draws=draws,
    )


def _may_compare_precisions(law: str | None) -> bool:
    if not law or law == catalogue.AUTO:  # the law is yet to be chosen
        return True
    return law in catalogue.LAWS and catalogue.LAWS[law].load().compares_precisions


def _default_law(frame: pd.DataFrame, options: Options) -> str:
    return catalogue.DEFAULT_IF_PRECISION_VARIES if _precision_varies(frame, options) else catalogue.DEFAULT


def _precision_varies(frame: pd.DataFrame, options: Options) -> bool:
    name = columns.find("bits", list(map(str, frame.columns)))
    return bool(options.by or (name and frame[name].nunique() > 1))


def _rank_loss_laws(frame: pd.DataFrame, settings: Settings, *, by_precision: bool) -> list[Ranked]:
    """Rank the loss laws by the mean error of their back-tests, best first.

    All must see the same rows. So either every candidate tells precisions apart, or none does.
    """
    ranking: list[Ranked] = []
    refusals = []
    for name, entry in catalogue.LAWS.items():
        candidate = entry.load()
        if not issubclass(candidate, LossLaw) or candidate.compares_precisions != by_precision:
            continue
        try:
            law, runs = candidate.prepare(frame, replace(settings, law=name))
        except SweepError as error:
            refusals.append(error)
            continue
        for backtest in uncertainty.backtests(law, runs.rows, settings.objective, (uncertainty.REPORTED_SHARE,)):
            ranking.append({"law": name, **backtest.summary()})
    if ranking:
        return sorted(ranking, key=lambda ranked: ranked["mean_error"])
    if refusals:
        raise refusals[0]
    raise SweepError("there are too few runs to compare laws by a back-test; name one")
