"""A sweep's `where` rules, as they bear on its recipe.

Comparisons become formulas that the law's search keeps to. The rest, such as `width % 128 == 0`, are met in rounding.
"""

import ast
from collections.abc import Collection, Iterator
from functools import reduce

import numpy as np

from sweep_tool.errors import SweepError
from sweep_tool.laws.model.rules import Rule
from sweep_tool.planning.plan import Plan
from sweep_tool.roles import Role
from sweep_tool.spec.axes import Cell
from sweep_tool.spec.language.expressions import Expression
from sweep_tool.spec.language.values import is_number

_SYMBOLS = {Role.SIZE: "N", Role.TOKENS: "D", Role.FLOPS: "C"}
_GROWTH = {Role.WIDTH: 10, Role.DEPTH: 10, Role.SIZE: 1e3, Role.TOKENS: 1e3, Role.FLOPS: 1e6}  # of a run of one kind


def rules_for_law(plan: Plan) -> dict[str, str] | None:
    """Return the `Rule.excess` of each rule that can have one, unless it only keeps the small runs small."""
    found = {}
    for rule in plan.sweep.rules:
        try:
            for_law = Rule(rule.text, _Translator(plan).excess(rule.tree, is_negated=False))
            if not (plan.excluded[rule.text] and _caps_the_scale(for_law, plan)):
                found[rule.text] = for_law.excess
        except (SweepError, RecursionError):  # it is more than arithmetic
            continue
    return found or None


def _caps_the_scale(rule: Rule, plan: Plan) -> bool:
    """Say whether a rule reads only how large a run is, and is no mere ratio such as `tokens <= 200 * n_params`."""
    growth = {_SYMBOLS.get(role) or plan.roles.name(role): factor for role, factor in _GROWTH.items()}
    if not rule.names <= growth.keys():
        return False
    runs = {
        name: 10 ** np.random.default_rng(place).uniform(0, 12, 1000) for place, name in enumerate(sorted(rule.names))
    }
    grown = {name: values * growth[name] for name, values in runs.items()}
    return not np.allclose(rule.breach(runs), rule.breach(grown))


class _Translator:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.derived = {each.name: each.value for each in plan.sweep.fixed if isinstance(each.value, Expression)}

    def excess(self, node: ast.expr, *, is_negated: bool) -> str:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.excess(operand, is_negated=not is_negated)
            case ast.BoolOp(operator, operands):
                parts = [self.excess(each, is_negated=is_negated) for each in operands]
                return _joined(parts, needs_all=isinstance(operator, ast.And) != is_negated)
            case ast.Compare(left, operators, others):
                sides = list(map(self.amount, [left, *others]))
                pairs = zip(sides, operators, sides[1:], strict=False)
                return _joined([_compared(*pair, is_negated=is_negated) for pair in pairs], needs_all=not is_negated)
        raise SweepError("it is no comparison")

    def amount(self, node: ast.expr) -> str:
        match node:
            case ast.Name() | ast.Attribute():
                return self._value_of(ast.unparse(node))
            case ast.BinOp(left, operator, right):
                operator = ast.Div() if isinstance(operator, ast.FloorDiv) else operator
                return (
                    f"({ast.unparse(ast.BinOp(ast.Name(self.amount(left)), operator, ast.Name(self.amount(right))))})"
                )
            case ast.Call(ast.Name("int" | "float" | "round" | "ceil" | "floor"), [operand], []):
                return self.amount(operand)
            case ast.Call(ast.Name(function), operands, []):
                return f"{function}({', '.join(map(self.amount, operands))})"
        return f"({ast.unparse(node)})"

    def _value_of(self, name: str) -> str:
        plan = self.plan
        for role, symbol in _SYMBOLS.items():
            if name == plan.roles.name(role):
                return symbol
        if name in self.derived:
            return self.amount(self.derived[name].tree)
        first = plan.points[0].params.get(name)
        is_fixed = name not in plan.varied and all(point.params.get(name) == first for point in plan.points)
        return f"({first})" if is_fixed and is_number(first) else name


def _compared(left: str, operator: ast.cmpop, right: str, *, is_negated: bool) -> str:
    if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        raise SweepError("a search cannot keep to it")
    if isinstance(operator, ast.Gt | ast.GtE) != is_negated:
        left, right = right, left
    margin = 1e-3 if isinstance(operator, ast.Lt | ast.Gt) != is_negated else 0
    return f"({left} - {right}) / (abs({left}) + abs({right}) + 1e-300) + {margin}"


def _joined(parts: list[str], *, needs_all: bool) -> str:
    return reduce(lambda one, other: f"{'max' if needs_all else 'min'}({one}, {other})", parts)


def broken_rules(plan: Plan, cell: Cell) -> Iterator[tuple[str, Collection[str]]]:
    """Yield each rule that a point breaks, with the names that it reads there."""
    for rule in plan.sweep.rules:
        scope = plan.planner.scope(cell)
        scope.reads = set()
        if not rule.evaluate(scope):
            yield rule.text, {".".join(key) for key in scope.reads}
