"""The points that might be run, as a law sees them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import catalogue, estimating, needs
from sweep_tool.laws.answers import questions
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.choosing.aim import Aim
from sweep_tool.laws.estimate import Array
from sweep_tool.laws.fitting import chosen_law
from sweep_tool.laws.model import formula
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.law import GROUP, Law
from sweep_tool.laws.options import Objective, Options, Settings
from sweep_tool.laws.result import class_of
from sweep_tool.laws.solver.optimum import fewest_points
from sweep_tool.laws.solver.problem import Problem
from sweep_tool.laws.table import columns, compute
from sweep_tool.laws.table.derived import with_derived_columns
from sweep_tool.laws.table.groups import in_order, joint_label
from sweep_tool.laws.uncertainty.error_model import Scales, coordinates_of

_DRAWS = 10  # a prediction's interval does not rest on them
_NO_LOSS_YET = "loss to come"
_USUAL_SCALES = Scales(misfit=0.005, noise=0.004, growth=3.0)  # about those of published tables


class Pool:
    """Rows of the table that agree in all that the law reads, such as seeds, make one point."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        """`table` has the parameters of each candidate. Raise SweepError if the law cannot read them."""
        self.settings = chosen_law(table, replace(options, draws=_DRAWS))
        law_class = class_of(self.settings.law if self.settings.law in catalogue.LAWS else formula.NAME)
        if not issubclass(law_class, Law):
            raise SweepError(f"the law {self.settings.law} does not predict a loss; use auto, or another loss law")
        self.law_class = law_class
        self.law, rows, self.columns = self._read(table, self.settings)
        self.keys = inputs = self.law.keys(rows)
        self.point_of_row: list[int] = rows.groupby(inputs, sort=False).ngroup().tolist()
        self.points = rows.drop_duplicates(inputs).reset_index(drop=True)

    def _read(self, table: pd.DataFrame, settings: Settings) -> tuple[Law, pd.DataFrame, dict[str, str]]:
        """Return the law, a row of its inputs for each row of parameters, and the table's name for each input."""
        settings = replace(settings, columns={**settings.columns, "loss": _NO_LOSS_YET})
        law, runs = self.law_class.read(table.assign(**{_NO_LOSS_YET: 1.0}), settings)
        if runs.left_out:
            raise SweepError(f"the law cannot place every point: some have {next(iter(runs.left_out))}")
        return law, runs.rows, runs.columns

    def aims_at(self, table: pd.DataFrame) -> list[Aim]:
        """Return the different aims that rows of parameters stand for."""
        _, rows, _ = self._read(table, replace(self.settings, reference=None))
        keys = [key for key in dict.fromkeys([*self.keys, "N", "D"]) if key != GROUP and key in rows]
        return [
            Aim({key: row[key] for key in keys}, row.get(GROUP))
            for row in rows.drop_duplicates(self.keys).to_dict("records")
        ]

    def aims(self, given: dict[str, Any], group: list[Any]) -> list[Aim]:
        """Return the aims with these values, by name. `group` has a value or None for each column that names one."""
        law = self.law
        names = [name for each in law.inputs if each is not law.group for name in each.keys]
        asked = {name: value for name, value in given.items() if name in (*compute.ARGUMENT_OF_ROLE.values(), *names)}
        rows = questions.as_rows(questions.tabulate(asked), law, self.settings.law)
        inputs = {str(key): values.item() for key, values in rows.items()}
        if law.cost.flops is None:
            inputs |= compute.third_size(inputs)
        lacking = [each for each in law.inputs if each is not law.group and each.lacks(inputs)]
        if not law.has_named_variables and {each.key for each in lacking} not in (set(), {"N", "D"}):
            raise SweepError(f"the law also needs {', '.join(sorted(self.columns[each.key] for each in lacking))}")
        if law.group is None:
            return [Aim(inputs, None)]
        return [Aim(inputs, name) for name in (in_order(self.groups) if None in group else [joint_label(group)])]

    def check_placeable(self, aim: Aim) -> None:
        """Raise SweepError if no fit to these points could predict the aim's precision or recipe."""
        known = in_order(self.groups)
        if aim.group is None or aim.group in known:
            return
        if not (self.law.interpolates_widths and all(name.isdigit() for name in (aim.group, *known))):
            raise SweepError(f"no candidate has {self.columns['group']} {aim.group}{suggest(aim.group, known)}")

    def loss_of(self, values: dict[str, Any]) -> float | None:
        """Return the loss of one run, given its parameters and metrics."""
        table = with_derived_columns(pd.DataFrame([values]), self.settings.columns)
        loss = table[columns.named(self.settings.columns["loss"], table.columns)].item()
        return float(loss) if pd.notna(loss) else None

    @cached_property
    def groups(self) -> Array:
        """The precision or recipe of each point."""
        return self.points.group.to_numpy(str) if self.law.group else np.full(len(self.points), "")

    @cached_property
    def coordinates(self) -> Array:
        return coordinates_of(self.law, self.points)

    @cached_property
    def fewest_to_fit(self) -> int:
        fewest = max(fewest_points(Problem(self.law, self.points)), len(set(self.groups)))
        if self.law.favours_low_losses:
            return max(fewest, 1 + self.coordinates.shape[1])
        return max(fewest, len(self.law.parameters(self.points)) + 1)

    @cached_property
    def fewest_to_identify(self) -> int:
        return max(self.fewest_to_fit, needs.FEWEST_WITH_PRIOR + len(set(self.groups)))

    def fault_of(self, chosen: list[int]) -> str | None:
        """Say why these points would not identify the law, if they would not."""
        if len(chosen) < self.fewest_to_identify:
            return f"the law needs {self.fewest_to_identify} points or more"
        rows = self.points.iloc[chosen]
        for name in self.keys:
            if rows[name].nunique() == 1 < self.points[name].nunique():
                return f"they would all have the same {self.name_of(name)}"
        return needs.confounding(rows.N.tolist(), rows.D.tolist()) if self._has_size_and_tokens else None

    @property
    def _has_size_and_tokens(self) -> bool:
        return {"N", "D"} <= set(self.law.sizes)

    def name_of(self, key: str) -> str:
        """Return the table's name for one of the law's keys."""
        names = {own: name for each in self.law.other_inputs for name, own in each.keys.items()}
        return self.columns.get(key) or names.get(key, key)

    def fit(self, results: pd.DataFrame) -> FittedLaw:
        """Fit the law to a table of finished runs. Raise SweepError if they cannot determine it."""
        return FittedLaw(self.settings.law, *estimating.estimate(self.law_class, results, self.settings))

    def stand_in(self, chosen: list[int]) -> FittedLaw | None:
        """Return the fit that these points would give if their losses were typical, to plan by before there are any."""
        if set(self.keys) - {GROUP} != {"N", "D"} or len(chosen) < needs.FEWEST_WITH_PRIOR:
            return None
        rows = self.points.iloc[chosen]
        size, tokens = (rows[name] / self.points[name].median() for name in ("N", "D"))
        table = pd.DataFrame({"N": rows.N, "D": rows.D, "loss": 2 + (size**-0.45 + tokens**-0.45) ** 0.6})
        objective = Objective(delta=GeneralLaw.default_delta)
        settings = Settings(law=catalogue.AUTO_OVER_SIZE_AND_TOKENS, objective=objective, draws=_DRAWS)
        if self.law.group:
            table = table.assign(bits=rows.group)
            settings = replace(settings, law=catalogue.AUTO_IF_PRECISION_VARIES, reference=rows.group.iloc[0])
        law, estimate = estimating.estimate(GeneralLaw, table, settings)
        estimate.details["scales"] = _USUAL_SCALES
        return FittedLaw(settings.law, law, estimate)
