"""The questions that `sweep fit` puts to a fit, from its options to the rows of each answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.frames.results import records_of
from sweep_tool.laws.answers import wording
from sweep_tool.laws.result import Fit, restore
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.numbers import parse_bytes
from sweep_tool.sweepfile.overrides import parse_override

Rows = list[dict[str, Any]]


@dataclass
class Replies:
    rows: dict[str, Rows] = field(default_factory=dict)  # under each kind's name in the JSON
    verdicts: list[str] = field(default_factory=list)  # on the best bit width, for each budget

    def to_print(self) -> list[Rows]:
        """Where the bit widths are ranked, only the best one's recipe is printed in full."""
        shown = dict(self.rows)
        if self.verdicts and "allocations" in shown:
            firsts: dict[float | None, dict[str, Any]] = {}
            for row in shown["allocations"]:
                firsts.setdefault(row.get("gpu_hours") or row.get("flops"), row)
            shown["allocations"] = list(firsts.values())
        return list(shown.values())


@dataclass(frozen=True, kw_only=True)
class Questions:
    predict: Sequence[str]
    flops: Sequence[str]
    gpu_hours: Sequence[str]
    gpu_flops: str | None
    memory: str | None
    serve_tokens: str | None
    given: Sequence[str]

    def __post_init__(self) -> None:
        if self.gpu_flops and not self.gpu_hours:
            raise SweepError("--gpu-flops is for a budget in --gpu-hours")
        for name in self.fixed.keys() & {"flops", "C", "gpu_hours", "gpu_flops", "memory", "serve_tokens", "each"}:
            option = "flops" if name == "C" else name.replace("_", "-")
            raise SweepError(f"--given fixes a size or a variable, and {name} is neither; use --{option}")

    @property
    def fixed(self) -> dict[str, Any]:
        return {name: value for text in self.given for name, value in _settings(text).items()}

    def as_target(self) -> dict[str, Any]:
        """Write the question of a recipe as an entry of `target.at` would."""
        if len(self.flops) > 1 or self.gpu_hours:
            raise SweepError("a sweep file holds one recipe, so give its budget as a single --flops")
        limits = {"flops": next(iter(self.flops), None), "memory": self.memory, "serve_tokens": self.serve_tokens}
        given = {ARGUMENT_OF_ROLE.get(name, name): value for name, value in (limits | self.fixed).items()}
        return {
            name: parse_override(f"value={value}", list).values[0] for name, value in given.items() if value is not None
        }

    def about(self, fit: Fit) -> "Questions":
        """Drop the recipe's question if it gives a key that only the sweep knows, such as `model`."""
        known = {*ARGUMENT_OF_ROLE, *ARGUMENT_OF_ROLE.values(), "bits", *fit.columns.values()}
        if self.fixed.keys() <= known | set(restore(fit).names()):
            return self
        return replace(self, flops=(), memory=None, serve_tokens=None, given=())

    def put_to(self, fit: Fit) -> Replies:
        replies = Replies()
        if self.predict:
            asked = (self.fixed | _settings(text) for text in self.predict)
            replies.rows["predictions"] = [row for each in asked for row in records_of(fit.predict(**each))]
        answers = restore(fit)
        ranks_widths = bool(self.memory) and answers.has_open_width(self.fixed)
        allocations = self._allocations(fit, ranks_widths=ranks_widths)
        if allocations:
            replies.rows["allocations"] = allocations
        if self.memory and (ranks_widths or not allocations):
            replies.rows["best_bits"] = []
            budgets: Sequence[Any] = self.flops or [allocations[0].get("flops") if allocations else None]
            for flops in budgets:
                found = fit.best_bits(self.memory, flops=flops, serve_tokens=self.serve_tokens, **self.fixed)
                replies.rows["best_bits"] += records_of(found)
                memory = wording.in_bytes(parse_bytes(self.memory, "memory"))
                replies.verdicts.append(wording.of_widths(records_of(found), memory))
        return replies

    def _allocations(self, fit: Fit, *, ranks_widths: bool) -> Rows:
        """A fit with variables has one recipe for each budget. Any other has one for each precision or recipe."""
        budgets: list[dict[str, Any]] = []
        if self.flops:
            budgets.append({"flops": self.flops})
        if self.gpu_hours:
            budgets.append({"gpu_hours": self.gpu_hours, "gpu_flops": self.gpu_flops})
        is_implied = (self.given and not self.predict) or (self.memory and restore(fit).has_choices)
        if not budgets and (self.serve_tokens or (is_implied and not ranks_widths)):
            budgets.append({})
        rows = []
        for budget in budgets:
            limits: dict[str, Any] = {"memory": self.memory, "serve_tokens": self.serve_tokens}
            found = fit.allocate(**budget, **limits, each=not restore(fit).has_choices, **self.fixed)
            rows += records_of(found.sort_values([next(iter(budget)), "loss"]) if self.memory and budget else found)
        return rows


def _settings(text: str) -> dict[str, Any]:
    """Split `N=1B,recipe=muon,4` at each comma that is followed by a name and an `=`."""
    return dict(map(pair, re.split(r",(?=[^,=]*=)", text)))


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SweepError(f"'{text}' should be written NAME=VALUE")
    return name.strip(), value.strip()
