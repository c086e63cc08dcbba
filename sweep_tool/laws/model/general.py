"""The one law for every variable. `auto` chooses it, and the names `regularised...` are cases of it.

    ln loss = ln(E + (A / (N e^f)^alpha + B / (D e^g)^beta)^gamma) + h

Each variable adds to f, g and h in the shape that its kind has. Every parameter has a weak prior, so the law can be
fitted to fewer runs than it has parameters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
import pandas as pd

from sweep_tool.errors import Problems, SweepError
from sweep_tool.laws import constants
from sweep_tool.laws.estimate import Array, Details, Estimate, Params, Rows
from sweep_tool.laws.model.classical import COMPUTE_TERM, SIZE_TERM, TOKENS_TERM
from sweep_tool.laws.model.cost import Cost
from sweep_tool.laws.model.inputs import Input, Labelled, precision_arms
from sweep_tool.laws.model.kinds import registry
from sweep_tool.laws.model.kinds.category import Category, LabelledVariable
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.offset import Offset
from sweep_tool.laws.model.kinds.precision import Precision
from sweep_tool.laws.model.kinds.shape import Shape
from sweep_tool.laws.model.kinds.variable import SIZE_UNIT, Effect, Variable
from sweep_tool.laws.model.law import USUAL_BITS, Anchors, Law, Parameter, Starts, size_inputs, stretch_of
from sweep_tool.laws.options import ARMS, KNOWN, LawSpec
from sweep_tool.laws.table import groups, variables
from sweep_tool.laws.table.columns import missing
from sweep_tool.laws.table.reading import read_runs
from sweep_tool.laws.table.runs import Runs
from sweep_tool.roles import Role

# Whether the runs can tell each variable's effect from the others'. If not, the priors alone would decide it.

_OWN_SHARE = 0.01  # of a column's spread, which the columns before it must leave unexplained


def check(law: Law, variables: Sequence[Input], runs: Runs) -> None:
    """Refuse each of these variables that is constant, or that follows from the inputs before it."""
    rows = runs.rows.drop_duplicates(law.keys(runs.rows))
    earlier = [each for each in law.inputs if each not in variables and not isinstance(each, Shape | Offset)]
    problems = Problems()
    for variable in variables:
        with problems.collect():
            _check_it_varies(variable, rows)
            _check_it_varies_on_its_own(variable, earlier, rows)
            earlier.append(variable)
    problems.check()


def _check_it_varies(variable: Input, rows: pd.DataFrame) -> None:
    columns, names = _columns(variable, rows), _names(variable, rows)
    if len(names) == 1 and any(map(np.ptp, columns)):
        return
    for name in names:
        values = rows[variable.keys[name]]
        if values.nunique() == 1:
            value = f"{values.iloc[0]:g}" if values.dtype.kind == "f" else values.iloc[0]
            raise SweepError(
                f"{name} is {value} in every run, so its effect cannot be fitted; vary it, or leave it out"
            )
    if len(names) == 1:
        raise SweepError(f"{variable.name} has the same effect on every run, so it cannot be fitted; leave it out")


def _names(variable: Input, rows: pd.DataFrame) -> list[str]:
    return [name for name, key in variable.keys.items() if key in rows]


def _check_it_varies_on_its_own(variable: Input, earlier: list[Input], rows: pd.DataFrame) -> None:
    own = _columns(variable, rows)
    if len(own) > 1 and np.allclose(sum(own), 1):  # the last share, or the last level, follows from the others
        own = own[:-1]
    known = [np.ones(len(rows)), *(column for each in earlier for column in _columns(each, rows))]
    names = _names(variable, rows)
    for place, column in enumerate(own):
        if _follows_from(column, known):
            name = names[place] if len(names) > 1 else variable.name
            if np.linalg.matrix_rank(np.array(known)) >= len(rows):
                raise SweepError(
                    f"{len(rows)} distinct points are too few to identify {name} too; add runs, or name fewer variables"
                )
            others = [each.name for each in earlier if _follows_from(column, [known[0], *_columns(each, rows)])]
            raise SweepError(
                f"{name} moves in step with {others[0] if others else 'the other columns of the law'}, so their "
                "effects cannot be told apart; vary it on its own, or leave it out"
            )
        known.append(column)


def _columns(variable: Input, rows: pd.DataFrame) -> list[Array]:
    if (labels := variable.labels(rows)) is not None:
        return [1.0 * (labels == level) for level in np.unique(labels)]
    keys = [key for key in variable.keys.values() if key in rows]
    coordinates = variable.coordinates(rows)
    return coordinates if len(coordinates) == 1 else [rows[key].to_numpy(float) for key in keys]


def _follows_from(column: Array, others: list[Array]) -> bool:
    design = np.column_stack(others)
    solution, *_ = np.linalg.lstsq(design, column, rcond=None)
    return bool(np.std(column - design @ solution) <= _OWN_SHARE * np.std(column))


# The law itself.

# A term at the middle of the data, in logs. It is measured against the lowest loss, so the loss may have any unit.
_TERM = (np.log(0.2), 5.0)
_USUAL_SLOPE = 0.05  # of the log loss in the log of N or D. It carries an effect on one that the table lacks.


class GeneralLaw(Law):
    is_regularised = True
    interpolates_widths = True

    def __init__(self, middles: dict[str, float], own: Sequence[Variable]) -> None:
        """`middles` has those of N, D and C that the law reads, each with the mean of its log."""
        self.middles = middles
        self.variables = sorted(own, key=lambda variable: variable.order)
        self.terms = [term for term in (SIZE_TERM, TOKENS_TERM, COMPUTE_TERM) if term.input in middles]
        super().__init__([*size_inputs(list(middles)), *own])
        self.formula = self._written()

    @classmethod
    def read(cls, frame: pd.DataFrame, spec: LawSpec) -> tuple[Self, Runs]:
        runs = read_runs(frame, spec, needed=[] if spec.may_lack_sizes else ["N", "D"], any_sizes=True)
        if not spec.variables and not _middles(runs.rows):
            raise missing(Role.SIZE, spec.roles, frame)
        columns = variables.add_variables(runs, spec.variables)
        variables.assume_size(runs, columns)
        own = [_arms_of(column, runs, spec) for column in columns if column.name == spec.arms]
        for variable in registry.recognise([column for column in columns if column.name != spec.arms], runs):
            is_held = isinstance(variable, LabelledVariable) and variable.name in spec.held
            own.append(replace(cast(LabelledVariable, variable), is_held=True) if is_held else variable)
        own += _offset_of(runs)
        runs.all_rows = runs.rows
        law = cls(_middles(runs.rows), own)
        law.cost = Cost(spec.cost, spec.weight_bytes)
        law.weight_bits = groups.single_width(runs) or USUAL_BITS
        law.cost.check({*law.numbers(runs.rows)} - {"C"})
        if law.cost.flops:
            runs.recompute_size(lambda rows: law.cost.third_size(law.numbers(rows)))
        return law, runs

    @property
    def has_choices(self) -> bool:
        return any(each.is_chosen and not (isinstance(each, Labelled) and each.is_held) for each in self.variables)

    @property
    def rate(self) -> Hyperparameter | None:
        return next(
            (each for each in self.variables if isinstance(each, Hyperparameter) and each.family == "rate"), None
        )

    def _with(self, own: Sequence[Variable]) -> Self:
        law = type(self)(self.middles, own)
        law.cost, law.weight_bits = self.cost, self.weight_bits
        return law

    def settled(self, runs: Runs) -> Self:
        held_arms = [each.key for each in self.labelled if each.is_arms and each.is_held]
        checked = [each for each in self.variables if each.is_chosen and each.key not in held_arms]
        checked = [each for each in checked if not isinstance(each, Shape)]  # which is tied to the size on purpose
        check(self, checked, runs)
        own = [each for each in self.other_inputs if isinstance(each, Variable)]
        point = self.keys(runs.rows)
        return self._with([each.with_inversions(runs, point) if isinstance(each, Precision) else each for each in own])

    @classmethod
    def restore(cls, estimate: Estimate) -> Self:
        return cls(estimate.details["sizes"], [registry.restored(record) for record in estimate.details["variables"]])

    def details(self) -> Details:
        return {
            "sizes": self.middles,
            "variables": [registry.saved(each) for each in self.inputs if isinstance(each, Variable)],
        }

    def parameters(self, rows: pd.DataFrame) -> list[Parameter]:
        if self.terms:
            mean, deviation = constants.PRIORS["floor"]
            stretch = stretch_of(rows.loss.to_numpy())  # less is known of the floor of a metric that is no loss
            found = [Parameter.near("E", mean * stretch, deviation * stretch**2)]
            found += [Parameter.near(term.coefficient, *_TERM) for term in self.terms]
            mean, deviation = constants.PRIORS["exponent"]
            # The best size and tokens each take about half of a rise in compute.
            found.append(Parameter.near("exponent", mean - np.log(2) if "C" in self.middles else mean, deviation))
            if len(self.terms) > 1:
                found.append(Parameter.near("exponent ratio", *constants.PRIORS["exponent ratio"]))
            found.append(Parameter.near("gamma", *constants.PRIORS["gamma"]))
        else:
            found = [Parameter.near("E", 0, 1)]
        influences = dict.fromkeys(self.middles, 0.0)
        for variable in self.variables:
            found += variable.parameters(influences)
            influences = {**influences, **variable.influences}
        return found

    def starts(self, rows: pd.DataFrame) -> list[Starts]:
        """Start from the prior's middle, and from each term being smaller by far."""
        count = 1 + len(self.terms)
        values = {each.name: np.full(count, each.prior.mean) for each in self.parameters(rows) if each.prior}
        for number, term in enumerate(self.terms, 1):
            values[term.coefficient][number] -= 2
        return [Starts(values, keep=count)]

    def natural(self, solved: Params, anchors: Anchors) -> Params:
        own = {"E": anchors.lowest_loss * np.exp(solved["E"])}
        if self.terms:
            half_ratio, gamma = solved.get("exponent ratio", 0.0) / 2, np.exp(solved["gamma"])
            exponents = {
                term.exponent: np.exp(solved["exponent"] + sign * half_ratio)
                for term, sign in zip(self.terms, (1, -1), strict=False)
            }
            for term in self.terms:
                at_middle = solved[term.coefficient] + np.log(anchors.lowest_loss) / gamma
                own[term.coefficient] = np.exp(at_middle + exponents[term.exponent] * anchors.middles[term.input])
            own |= {**exponents, "gamma": gamma}
        params = own | {
            name: value for name, value in solved.items() if name not in (*own, "exponent", "exponent ratio")
        }
        for variable in self.variables:
            params = variable.natural(params)
        return params

    def _effects(self, params: Params, rows: Rows) -> Iterator[Effect]:
        features = {
            role: (np.log(np.asarray(rows[role], float)) - middle) / SIZE_UNIT for role, middle in self.middles.items()
        }
        for variable in self.variables:
            effect = variable.effect(params, rows, features)
            features = {**features, **effect.features}
            yield effect

    def roughness(self, params: Params, rows: pd.DataFrame) -> Array:
        first = {name: values[:1] for name, values in params.items()}
        with np.errstate(all="ignore"):
            return np.zeros(len(rows)) + sum(effect.roughness for effect in self._effects(first, rows))

    def function(self, params: Params, rows: Rows) -> Array:
        size: Array | float = 0.0
        tokens, level, floor = size, size, size
        for effect in self._effects(params, rows):
            size, tokens, level = size + effect.size, tokens + effect.tokens, level + effect.level
            floor = floor + effect.floor
        gains = {"C": size + tokens} if "C" in self.middles else {"N": size, "D": tokens}
        for role, gain in gains.items():
            if role not in self.middles:
                level = level - _USUAL_SLOPE * gain
        if not self.terms:
            return params["E"] * np.exp(floor + level)
        first, *rest = (term.value(params, rows, gains[term.input]) for term in self.terms)
        return (params["E"] * np.exp(floor) + sum(rest, start=first) ** params["gamma"]) * np.exp(level)

    def _written(self) -> str:
        """Write the formula. With a single precision or category, its efficiencies are named."""
        factors, has_level = {"N": "exp(f)", "D": "exp(g)", "C": "exp(f + g)"}, True
        match [each for each in self.variables if each.key != KNOWN]:
            case []:
                factors, has_level = {}, False
            case [Precision()]:
                factors = {"N": "eff", "C": "eff"}
            case [Category()]:
                factors = {"N": "eff", "D": "token_eff * exp(g)", "C": "eff * token_eff"}
        terms = []
        for coefficient, role, exponent in self.terms:
            scaled = f"({role} * {factors[role]})" if role in factors else role
            terms.append(f"{coefficient} / {scaled}^{exponent}")
        if not terms:
            return "E * exp(h)"
        has_floors = any(isinstance(each, Category) and each.floor_spread for each in self.variables)
        core = f"{'E * exp(floor)' if has_floors else 'E'} + ({' + '.join(terms)})^gamma"
        return f"({core}) * exp(h)" if has_level else core


def _middles(rows: pd.DataFrame) -> dict[str, float]:
    roles = [role for role in ("N", "D") if role in rows] or [role for role in ("C",) if role in rows]
    return {role: float(np.log(rows[role]).mean()) for role in roles}


def _arms_of(column: variables.Column, runs: Runs, spec: LawSpec) -> Variable:
    """Make the variable of the precisions, or of what is compared. Where it is held, answers give it a fixed name."""
    is_held = column.name in spec.held
    runs.columns[ARMS] = column.name
    if column.role is Role.PRECISION:
        widths = precision_arms(column, runs, spec.reference)
        return Precision(**vars(replace(widths, name="bits" if is_held else column.name, is_held=is_held)))
    reference = groups.first_or_named(runs, column.name, runs.rows[column.key], spec.reference)
    found = Category.from_columns([column], runs)
    return replace(found, name="recipe" if is_held else column.name, reference=reference, is_arms=True, is_held=is_held)


def _offset_of(runs: Runs) -> list[Variable]:
    """Give known runs an offset from the sweep's own, once there are both."""
    if KNOWN not in runs.table:
        return []
    sources = set(runs.source(KNOWN))
    if "" not in sources or len(sources) == 1:
        return []
    runs.rows = runs.rows.assign(**{KNOWN: runs.source(KNOWN)})
    return [Offset(name=KNOWN, key=KNOWN, sources=sorted(sources - {""}))]
