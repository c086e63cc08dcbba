"""A fitted law of the loss. Predictions, recipes and the chooser's questions all go to this one object."""

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.answers import recipes, wording
from sweep_tool.laws.answers.answers import Answers, Limits, as_rows, with_numbers
from sweep_tool.laws.answers.choices import ChosenValue, as_given, choices_of, level_among
from sweep_tool.laws.answers.differences import MARGIN, Differences
from sweep_tool.laws.answers.effects import largest_run
from sweep_tool.laws.answers.figure import panels_for
from sweep_tool.laws.answers.panels import Panel
from sweep_tool.laws.answers.regret import regret_of
from sweep_tool.laws.answers.spending import best_for_budget
from sweep_tool.laws.estimate import Array, Estimate
from sweep_tool.laws.model.classical import PrecisionSmooth
from sweep_tool.laws.model.edge import MOST_RISK
from sweep_tool.laws.model.kinds.shape import shape_of
from sweep_tool.laws.model.kinds.variable import Variable
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.model.timing import Setup
from sweep_tool.laws.options import ARMS
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE, SIZES
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.uncertainty.intervals import Intervals


class FittedLaw(Answers):
    def __init__(self, name: str, law: Law, estimate: Estimate) -> None:
        super().__init__(name, estimate)
        self.law, self.intervals = law, Intervals(law, estimate)
        self.arms, self.has_choices, self.timing = law.arms, law.has_choices, law.timing

    def for_each_held(self, asked: pd.DataFrame) -> pd.DataFrame:
        for each in self.law.held(has_memory=False):
            if not each.is_arms and each.name not in asked:
                asked = asked.merge(pd.DataFrame({each.name: each.levels}), how="cross")
        return asked

    def names(self) -> list[str]:
        return [name for each in self.law.other_inputs for name in each.keys]

    def panels(self) -> list[Panel]:
        return panels_for(self.intervals)

    def _of_setup(self, asked: pd.DataFrame) -> list[str]:
        """List the names in a question that bear on the speed alone."""
        return [str(name) for name in asked if name in self.timing.names and name not in self.names()]

    def _times(self, asked: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the time of each of the rows, which the question asked for."""
        names, rows = self._of_setup(asked), rows.set_axis(asked.index)
        alike = asked.groupby(names, sort=False) if names else [((), asked)]
        parts = (
            pd.DataFrame(self.times(rows.loc[own.index], dict(zip(names, values, strict=True))), own.index)
            for values, own in alike
        )
        return pd.concat(parts)

    def times(self, rows: pd.DataFrame, setup: Setup) -> dict[str, Array]:
        flops = self.law.flops(rows) if self.timing.speeds and "N" in rows else None
        return {} if flops is None else self.timing.columns(rows, flops, setup)

    def _given(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Return a question's values by key. A size that all runs share may be left out, in a study of variables."""
        rows = as_rows(asked.drop(columns=self._of_setup(asked)), self.law, self.name)
        if self.law.has_choices and "C" not in rows:
            tried = self.estimate.rows
            shared = [role for role in self.law.sizes if role not in rows and tried[role].nunique() == 1]
            rows = rows.assign(**{role: tried[role].iloc[0] for role in shared})
        return rows

    def predict(self, asked: pd.DataFrame) -> pd.DataFrame:
        law, asked = self.law, with_numbers(asked, self.law)
        if law.arms and law.arms.name not in asked:
            rows = self._given(asked.assign(**{law.arms.name: law.arms.reference}))
        else:
            rows = self._given(asked)
        recipes.check_size_is_known(law, rows, Limits())
        implied = law.implied(rows)
        rows = rows.assign(**implied)
        unset = [each for each in law.other_inputs if each.lacks(rows)]
        at_best = [each for each in unset if isinstance(each, Variable) and each.has_default]
        lacking = [name for each in unset if each not in at_best for name in each.lacks(rows)]
        if not unset:
            rows = rows.assign(**law.cost.third_size(law.numbers(rows)))
        known = {*rows, *law.cost.sizes_that_follow(rows.columns)}
        if lacking := [ARGUMENT_OF_ROLE[role] for role in law.sizes if role not in known] + lacking:
            raise SweepError(f"this law needs {' and '.join(lacking)} to predict")
        if at_best:
            given = {str(key): np.array(values.tolist())[:, None] for key, values in rows.items()}
            rows = pd.DataFrame(recipes.Space(law, self.estimate.rows, given, Limits()).best(self.estimate.best))
        chosen = {
            name: rows[key].to_numpy() for each in at_best for name, key in each.keys.items() if name not in asked
        }
        chosen |= {ARGUMENT_OF_ROLE[role]: rows[role].to_numpy() for role in implied if role in self.known_sizes}
        return asked.assign(**chosen, **self.outlook(rows), **self._times(asked, rows))

    @property
    def known_sizes(self) -> list[str]:
        shape = shape_of(self.law)
        return [role for role in self.law.sizes if not (role == "N" and shape and shape.is_size_assumed)]

    def outlook(self, rows: pd.DataFrame) -> dict[str, Array]:
        """Return the loss of these runs with its bounds, and their `risk` if the law has a rate."""
        risk = {"risk": self.law.edge.risk(rows)} if self.law.edge else {}
        bounds = self.intervals.with_bounds(rows)
        if self.is_comparison:  # so that no answer goes against the verdict
            factors = np.exp(self.differences.corrections(rows))
            bounds |= {name: bounds[name] * factors for name in ("loss", "low", "high")}
        return bounds | risk

    @property
    def is_comparison(self) -> bool:
        return self.estimate.details.get("is_comparison", False)

    @cached_property
    def differences(self) -> Differences:
        return Differences(self.intervals)

    def run_of_each_arm(self, given: Mapping[str, Any], limits: Limits) -> dict[str, dict[str, Any]]:
        """Return each arm's best run for a question. One that gives nothing is about the largest run."""
        if self.arms is None or not self.intervals.has_error_model:
            raise SweepError("this fit has no arms to tell apart; fit the law auto with compare")
        tried = self.estimate.rows
        shared = {role for role in self.law.sizes if (tried[role] == given.get(role)).all()}  # every run has that size
        if not ((given.keys() - shared) & set(SIZES) or limits.sets_the_budget or self.law.implied(given)):
            given = {**largest_run(self.intervals), **given}
        held = {each.key: each.reference for each in self.law.held(has_memory=bool(limits.memory))}
        arms = [self.arms.reference, *self.differences.contrasts]
        return {arm: self.options({**held, **given, self.arms.key: arm}, limits)[0].run for arm in arms}

    def compared(
        self, given: Mapping[str, Any], limits: Limits, *, margin: float = MARGIN, confidence: float = 0.95
    ) -> list[dict[str, Any]]:
        """Return the rows of `difference` for these values, which are given by key."""
        (_, reference), *others = self.run_of_each_arm(given, limits).items()
        sizes = {ARGUMENT_OF_ROLE[role]: reference[role] for role in (*self.known_sizes, "C") if role in reference}
        held = [each for each in self.law.held(has_memory=bool(limits.memory)) if not each.is_arms]
        where = {each.name: as_given(each, reference[each.key]) for each in held}  # such as the dataset
        found = []
        for arm, run in others:
            doubt = self.timing.doubt_of_ratio(run, reference, limits.setup) if limits.gpu_hours else 0.0
            difference = self.differences.between(run, reference, margin=margin, confidence=confidence, doubt=doubt)
            found.append({self.estimate.columns[ARMS]: arm, **where, **difference, **sizes})
        return found

    def difference(self, asked: pd.DataFrame, limits: Limits, margin: float) -> pd.DataFrame:
        asked = with_numbers(asked, self.law)
        rows, found = self._given(asked), []
        for place in range(len(asked)):
            setup = {name: asked[name].iloc[place] for name in self._of_setup(asked)}
            given = {str(key): rows[key].iloc[place] for key in rows}
            found += self.compared(given, replace(limits, setup=setup), margin=margin)
        return pd.DataFrame(found)

    def options(self, given: Mapping[str, Any], limits: Limits) -> list[recipes.Option]:
        """Return the best runs that have these values, which are given by key."""
        recipes.check_size_is_known(self.law, given, limits)
        search = partial(recipes.ranked_options, self.law, self.estimate.rows, self.estimate.best)
        if limits.sets_the_budget:
            found = best_for_budget(search, self.law, self.estimate.rows, given, limits)
        else:
            found = search(given, limits)
        if self.is_comparison and len(found) > 1:
            losses = self.outlook(pd.DataFrame([each.run for each in found]))["loss"]
            found = [found[place] for place in np.argsort(losses, kind="stable")]
        return found

    def allocate(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        law, asked = self.law, with_numbers(asked, self.law)
        if not law.has_choices and not {"N", "D"} <= set(law.sizes):
            raise SweepError(
                f"the law {self.name} has no separate N and D to share compute between; fit chinchilla or isoflop"
            )
        rows = self._given(asked)
        held = law.held(has_memory=bool(limits.memory))
        rows = rows.assign(**{each.key: each.reference for each in held if each.key not in rows})
        found = []
        for row in range(len(asked)):
            setup = {name: asked[name].iloc[row] for name in self._of_setup(asked)}
            found.append(self.recipe({key: rows[key].iloc[row] for key in rows}, replace(limits, setup=setup)))
        return asked.assign(**pd.DataFrame(found, asked.index))

    def recipe(self, given: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
        """Return a row of `allocate` for these values, which are given by key."""
        options = self.options(given, limits)
        assumed = set(self.law.sizes) - set(self.known_sizes)
        best, choices = options[0], choices_of(options, [*given, *assumed], self.intervals)
        if self.is_comparison and (arm := self._arm_by_the_verdict(options)):
            choices = [arm if choice.name == arm.name else choice for choice in choices]
        answer = {name: value for choice in choices for name, value in choice.columns.items()}
        answer |= {name: values.item() for name, values in self.outlook(pd.DataFrame([best.run])).items()}
        answer |= {name: values.item() for name, values in self.times(pd.DataFrame([best.run]), limits.setup).items()}
        if limits.sets_the_budget:
            answer["flops"] = best.run["C"]
        answer["regret"] = regret_of(options, self.intervals)
        for role in set(self.law.sizes) & set(given):  # a size that was left out because all runs share it
            answer.setdefault(ARGUMENT_OF_ROLE[role], given[role])
        bounds = [rule.text for rule in best.limited_by] + ["risk"] * best.space.is_at_edge(best.run)
        notes = [wording.of_limit(each, self.law.rate.name if self.law.rate else "") for each in bounds]
        notes += [choice.note for choice in choices if choice.note]
        if answer.get("risk", 0) > MOST_RISK + 1e-3:
            notes.insert(0, f"at the rate that was given, the chance that the run diverges is {answer['risk']:.0%}")
        if limits.memory and not self.law.precision and not self.law.cost.weight_bytes:
            notes.append(f"each weight is taken to have {self.law.weight_bits:g} bits")
        if notes or self.law.has_choices or limits.memory:
            answer["notes"] = "; ".join(notes)
            answer["limited_by"] = bounds
            answer |= {kind: [each.name for each in choices if each.doubt == kind] for kind in ("undecided", "at_edge")}
        return answer

    def _arm_by_the_verdict(self, options: list[recipes.Option]) -> ChosenValue | None:
        """Pairs of runs tell arms apart better than the law does. Return None unless the options compare them."""
        assert self.arms
        runs = {str(each.run[self.arms.key]): each.run for each in reversed(options)}  # the best of each
        chosen, reference = str(options[0].run[self.arms.key]), runs.pop(self.arms.reference, None)
        if reference is None or not runs or not runs.keys() <= self.differences.contrasts.keys():
            return None
        found = {arm: self.differences.between(run, reference, margin=MARGIN) for arm, run in runs.items()}
        bounds = {self.arms.reference: (0.0, 0.0)} | {arm: (each["low"], each["high"]) for arm, each in found.items()}
        _, highest = bounds.pop(chosen)
        return level_among(self.arms, chosen, [arm for arm, (low, _) in bounds.items() if low <= highest])

    def held_at(self, wanted: Mapping[str, Any]) -> dict[str, str]:
        found = {}
        for each in (each for each in self.law.labelled if not each.is_arms):
            if each.name in wanted and label(wanted[each.name]) in each.levels:
                found[each.name] = label(wanted[each.name])
            elif each.is_held:
                found[each.name] = each.levels[0]
        return found

    def frontier(self, budgets: Iterable[float], group: str | None, held: Mapping[str, str]) -> pd.DataFrame:
        flops, given = list(budgets), {self.arms.key: group} if self.arms and group else {}
        given |= {each.key: held[each.name] for each in self.law.labelled if each.name in held}
        runs = pd.DataFrame([self.options({**given, "C": budget}, Limits())[0].run for budget in flops])
        return pd.DataFrame({"flops": flops, **self.intervals.with_bounds(runs)})

    def has_open_width(self, given: Collection[str]) -> bool:
        precision = self.law.precision
        if precision is None or not precision.widths:
            return False
        return not {precision.name, self.estimate.columns[ARMS] if precision.is_arms else None} & set(given)

    def best_bits(self, asked: pd.DataFrame, limits: Limits) -> pd.DataFrame:
        precision = self.law.precision
        if precision is None or not precision.widths:
            return super().best_bits(asked, limits)  # which refuses
        given = {str(key): values.item() for key, values in as_rows(asked, self.law, self.name).items()}
        if "D" in self.law.sizes and not given.keys() & SIZES and not limits.sets_the_budget:
            given["D"] = float(self.estimate.rows.D.max())
        return self.ranked_widths(given, limits)

    def ranked_widths(self, given: Mapping[str, Any], limits: Limits) -> pd.DataFrame:
        """Return the rows of `best_bits` for these values, which are given by key."""
        precision = self.law.precision
        assert precision
        levels = list(precision.widths)
        if isinstance(self.law, PrecisionSmooth):  # add every whole number of bits between those that were run
            narrowest, widest = min(precision.widths.values()), max(precision.widths.values())
            levels = list(dict.fromkeys([*levels, *map(str, range(math.ceil(narrowest), int(widest) + 1))]))
        found = []
        for level in levels:
            with suppress(SweepError):  # such as a width at which a given size does not fit
                found.append(self.options({**given, precision.key: level}, limits)[0].run)
        runs = pd.DataFrame(found or [self.options(given, limits)[0].run])  # the latter says why none fits
        runs = runs.sort_values("loss", kind="stable", ignore_index=True)
        answer = {
            precision.name: runs[precision.key],
            **{ARGUMENT_OF_ROLE[role]: runs[role] for role in self.law.sizes},
        }
        answer |= {"flops": given["C"]} if "C" in given else {}
        least, most = self.intervals.margins(runs)
        behind = {"behind": runs.loss / runs.loss[0] - 1, "behind_low": np.expm1(least), "behind_high": np.expm1(most)}
        return pd.DataFrame({**answer, **self.intervals.with_bounds(runs), **behind})
