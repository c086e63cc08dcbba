"""The points that might be run, as a law sees them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws import columns, needs
from sweep_tool.laws.choosing.aim import Aim, Fitted
from sweep_tool.laws.derived import with_derived_columns
from sweep_tool.laws.error_model import Scales
from sweep_tool.laws.fitting import Options, chosen_law
from sweep_tool.laws.forms.regularised import Regularised
from sweep_tool.laws.forms.regularised_precision import RegularisedPrecision
from sweep_tool.laws.groups import in_order, joint_label
from sweep_tool.laws.loss_law import LossLaw
from sweep_tool.laws.numbers import parse_one
from sweep_tool.laws.settings import Settings
from sweep_tool.laws.solver import Array, Objective

_DRAWS = 10  # a prediction's interval does not rest on them
_NO_LOSS_YET = "loss to come"
_USUAL_SCALES = Scales(misfit=0.005, noise=0.004, growth=3.0)  # about those of published tables


class Pool:
    """Rows of the table that agree in all that the law reads, such as seeds, make one point."""

    def __init__(self, table: pd.DataFrame, options: Options) -> None:
        """`table` has the parameters of each candidate. Raise SweepError if the law cannot read them."""
        law_class, self.settings = chosen_law(table, replace(options, draws=_DRAWS))
        if not issubclass(law_class, LossLaw):
            raise SweepError(f"the law {self.settings.law} does not predict a loss; use auto, or another loss law")
        self.law_class = law_class
        self.law, rows, self.columns = self._read(table, self.settings)
        inputs = list(self.law.inputs)
        self.point_of_row: list[int] = rows.groupby(inputs, sort=False).ngroup().tolist()
        self.points = rows.drop_duplicates(inputs).reset_index(drop=True)

    def _read(self, table: pd.DataFrame, settings: Settings) -> tuple[LossLaw, pd.DataFrame, dict[str, str]]:
        """Return the law, a row of its inputs for each row of parameters, and the table's name for each input."""
        settings = replace(settings, columns={**settings.columns, "loss": _NO_LOSS_YET})
        law, runs = self.law_class.read(table.assign(**{_NO_LOSS_YET: 1.0}), settings)
        if runs.left_out:
            raise SweepError(f"the law cannot place every point: some have {next(iter(runs.left_out))}")
        return law, runs.rows, runs.columns

    def aims_at(self, table: pd.DataFrame) -> list[Aim]:
        """Return the different aims that rows of parameters stand for."""
        _, rows, _ = self._read(table, replace(self.settings, reference=None))
        numeric = [name for name in dict.fromkeys([*self.law.inputs, "N", "D"]) if name != "group" and name in rows]
        distinct = rows.drop_duplicates(list(self.law.inputs)).to_dict("records")
        return [Aim({name: float(row[name]) for name in numeric}, row.get("group")) for row in distinct]

    def aims(self, given: dict[str, Any], group: list[Any]) -> list[Aim]:
        """Return the aims with these inputs, by role. `group` has a value or None for each column that names one."""
        wanted = {"N", "D", "C", *self.law.inputs} - {"group"}
        inputs = {name: parse_one(value, name) for name, value in given.items() if name in wanted}
        for one, other in (("N", "D"), ("D", "N")):
            if one in inputs and "C" in inputs:
                inputs.setdefault(other, inputs["C"] / (6 * inputs[one]))
        if "N" in inputs and "D" in inputs:
            inputs.setdefault("C", 6 * inputs["N"] * inputs["D"])
        lacking = set(self.law.inputs) - {"group", *inputs}
        if lacking and (lacking != {"N", "D"} or set(self.law.inputs) - {"N", "D", "group"}):
            raise SweepError(f"the law also needs {', '.join(sorted(self.columns[name] for name in lacking))}")
        if "group" not in self.law.inputs:
            return [Aim(inputs, None)]
        names = in_order(self.groups) if None in group else [joint_label(group)]
        return [Aim(inputs, name) for name in names]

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
        return self.points.group.to_numpy(str) if "group" in self.law.inputs else np.full(len(self.points), "")

    @cached_property
    def coordinates(self) -> Array:
        numeric = self.points[[name for name in self.law.inputs if name != "group"]].to_numpy(float)
        return np.arcsinh(numeric * 1e6)  # a logarithm that also takes zero and negative values

    @cached_property
    def fewest_to_fit(self) -> int:
        model = self.law.on(self.points)
        if model.prior is None:
            return len(model.names) + 1
        return max(needs.FEWEST_WITH_PRIOR, len(set(self.groups)))

    @cached_property
    def fewest_to_identify(self) -> int:
        return max(self.fewest_to_fit, needs.FEWEST_WITH_PRIOR + len(set(self.groups)))

    def fault_of(self, chosen: list[int]) -> str | None:
        """Say why these points would not identify the law, if they would not."""
        if len(chosen) < self.fewest_to_identify:
            return f"the law needs {self.fewest_to_identify} points or more"
        rows = self.points.iloc[chosen]
        for name in self.law.inputs:
            if rows[name].nunique() == 1 < self.points[name].nunique():
                return f"they would all have the same {self.columns.get(name, name)}"
        return needs.confounding(rows.N.tolist(), rows.D.tolist()) if self._has_size_and_tokens else None

    @property
    def _has_size_and_tokens(self) -> bool:
        return {"N", "D"} <= set(self.law.inputs)

    def fit(self, results: pd.DataFrame) -> Fitted:
        """Fit the law to a table of finished runs. Raise SweepError if they cannot determine it."""
        estimate = self.law_class.fit(results, self.settings)
        return Fitted(self.law_class.restore(self.settings.law, estimate), estimate)

    def stand_in(self, chosen: list[int]) -> Fitted | None:
        """Return the fit that these points would give if their losses were typical, to plan by before there are any."""
        is_grouped = "group" in self.law.inputs
        if set(self.law.inputs) - {"group"} != {"N", "D"} or len(chosen) < needs.FEWEST_WITH_PRIOR:
            return None
        rows = self.points.iloc[chosen]
        size, tokens = (rows[name] / self.points[name].median() for name in ("N", "D"))
        table = pd.DataFrame({"N": rows.N, "D": rows.D, "loss": 2 + (size**-0.45 + tokens**-0.45) ** 0.6})
        settings = replace(self.settings, columns={}, params={}, objective=Objective(delta=Regularised.default_delta))
        law_class: type[LossLaw] = Regularised
        if is_grouped:
            law_class, table = RegularisedPrecision, table.assign(bits=rows.group)
            settings = replace(settings, reference=rows.group.iloc[0])
        estimate = law_class.fit(table, settings)
        estimate.details["scales"] = _USUAL_SCALES
        return Fitted(law_class.restore(settings.law, estimate), estimate)
