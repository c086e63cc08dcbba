"""The questions that `sweep fit` and the report put to a fit, and the rows of each answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.frames.results import records_of
from sweep_tool.laws.answers import wording
from sweep_tool.laws.answers.loss import FittedLaw
from sweep_tool.laws.answers.wording import readable
from sweep_tool.laws.model.kinds.hyperparameter import Hyperparameter
from sweep_tool.laws.model.kinds.shape import Shape
from sweep_tool.laws.model.timing import GPU_KIND
from sweep_tool.laws.options import split_names
from sweep_tool.laws.result import Fit, can_compare, restore
from sweep_tool.laws.speed import GPUS
from sweep_tool.laws.table.compute import ARGUMENT_OF_ROLE
from sweep_tool.laws.table.numbers import parse_bytes, parse_one
from sweep_tool.spec.overrides import parse_override

Rows = list[dict[str, Any]]


@dataclass
class Replies:
    rows: dict[str, Rows] = field(default_factory=dict)  # under each kind's name in the JSON
    verdicts: list[str] = field(default_factory=list)  # on the best bit width, for each budget
    differences: list[Rows] = field(default_factory=list)  # between the arms, for each question

    def to_print(self) -> list[Rows]:
        """Where the bit widths are ranked, only the best one's recipe is printed in full."""
        shown = dict(self.rows)
        if self.verdicts and "allocations" in shown:
            firsts: dict[str, dict[str, Any]] = {}
            for row in shown["allocations"]:
                firsts.setdefault(row["budget"], row)
            shown["allocations"] = list(firsts.values())
        return [shown[kind] for kind in ("allocations", "predictions", "best_bits") if kind in shown]


@dataclass(frozen=True, kw_only=True)
class Questions:
    predict: Sequence[str] = ()
    flops: Sequence[str] = ()
    gpu_hours: Sequence[str] = ()
    days: Sequence[str] = ()
    gpus: str | None = None
    reach: str | None = None
    gpu_flops: str | None = None
    memory: str | None = None
    serve_tokens: str | None = None
    given: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.gpu_flops and not (self.gpu_hours or self.days):
            raise SweepError("--gpu-flops is for a budget in --gpu-hours")
        options = {
            name: name.replace("_", "-")
            for name in ("flops", "gpu_hours", "days", "gpu_flops", "memory", "serve_tokens", "each")
        }
        for name, option in (options | {"C": "flops", "loss": "reach"}).items():
            if name in self.fixed:
                raise SweepError(f"--given fixes a size or a variable, and {name} is neither; use --{option}")

    @property
    def fixed(self) -> dict[str, Any]:
        given = {name: value for text in self.given for name, value in _settings(text).items()}
        return given | ({"gpus": self.gpus} if self.gpus else {})

    @property
    def budgets(self) -> list[tuple[str, str]]:
        asked = {"flops": self.flops, "gpu_hours": self.gpu_hours, "days": self.days, "loss": [self.reach]}
        return [(unit, amount) for unit, amounts in asked.items() for amount in amounts if amount]

    def like_the_target(self, targets: Sequence[Mapping[str, Any]], fit: Fit) -> tuple["Questions", str]:
        """Ask for another budget under the limits and settings that all the targets share. Also say which those are.

        A hyperparameter or a shape is chosen anew, since its best value moves with the budget.
        """
        if not (self.budgets and targets):
            return self, ""
        answers = restore(fit)
        inputs = answers.law.other_inputs if isinstance(answers, FittedLaw) and fit.variables else []
        settings: set[str] = set()
        chosen_anew: list[str] = []
        for each in (each for each in inputs if self.fixed.keys().isdisjoint(each.keys)):
            if isinstance(each, Hyperparameter | Shape):
                chosen_anew += [name for name in each.keys if name in targets[0]]
            else:
                settings.update(each.keys)
        settings -= set(split_names(fit.comparison["column"])) if fit.comparison else set()
        if not self.flops and not self.gpu_flops:
            settings |= answers.timing.names & {GPUS, GPU_KIND}
        limits = [name for name in ("memory", "serve_tokens") if getattr(self, name) is None]
        kept = {
            name: str(value)
            for name, value in targets[0].items()
            if name in (*limits, *(settings - self.fixed.keys())) and all(each.get(name) == value for each in targets)
        }
        given = [f"{name}={value}" for name, value in kept.items() if name not in limits]
        own: dict[str, Any] = {name: kept[name] for name in limits if name in kept}
        said = ["keeps the target's " + ", ".join(f"{name}={value}" for name, value in kept.items())] if kept else []
        said += [f"chooses {', '.join(chosen_anew)} anew, although the target fixes that"] if chosen_anew else []
        return replace(self, given=[*self.given, *given], **own), ", and ".join(said)

    def as_target(self) -> dict[str, Any]:
        """Write the question of a recipe as an entry of `target.at` would."""
        if len(self.budgets) > 1 or self.gpu_flops:
            raise SweepError("a sweep file holds one recipe, so give a single budget, and no --gpu-flops")
        limits = {**dict(self.budgets), "memory": self.memory, "serve_tokens": self.serve_tokens}
        given = {ARGUMENT_OF_ROLE.get(name, name): value for name, value in (limits | self.fixed).items()}
        return {
            name: parse_override(f"value={value}", list).values[0] for name, value in given.items() if value is not None
        }

    def about(self, fit: Fit) -> "Questions":
        """Drop the recipe's question if it gives a key that only the sweep knows, such as `model`."""
        known = {*ARGUMENT_OF_ROLE, *ARGUMENT_OF_ROLE.values(), "bits", *fit.columns.values()}
        if self.fixed.keys() <= known | {*restore(fit).names(), *restore(fit).timing.names}:
            return self
        return replace(self, flops=(), gpu_hours=(), days=(), reach=None, memory=None, serve_tokens=None, given=())

    def put_to(self, fit: Fit) -> Replies:
        replies = Replies()
        if self.predict:
            asked = (self.fixed | _settings(text) for text in self.predict)
            replies.rows["predictions"] = [row for each in asked for row in records_of(fit.predict(**each))]
        answers = restore(fit)
        if can_compare(fit):
            limits = {"memory": self.memory, "serve_tokens": self.serve_tokens}
            at_budgets = [{unit: amount} | limits | self.fixed for unit, amount in self.budgets if not self.gpu_flops]
            questions: list[dict[str, Any]] = [*(self.fixed | _settings(text) for text in self.predict), *at_budgets]
            replies.differences = [records_of(fit.difference(**each)) for each in questions]
        ranks_widths = bool(self.memory) and answers.has_open_width(self.fixed)
        allocations = self._allocations(fit, ranks_widths=ranks_widths)
        if allocations:
            replies.rows["allocations"] = allocations
        if self.memory and (ranks_widths or not allocations):
            replies.rows["best_bits"] = []
            hours = dict.fromkeys(round(row["gpu_hours"], 6) for row in allocations if "gpu_hours_low" in row)
            budgets: list[dict[str, Any]] = [{"flops": each} for each in self.flops]
            budgets = budgets or [{"gpu_hours": each} for each in hours if self.gpu_hours or self.days]
            fixed = {
                name: value
                for name, value in self.fixed.items()
                if name not in answers.timing.names - {*answers.names()}
            }
            for budget in budgets or [{"flops": allocations[0].get("flops") if allocations else None}]:
                found = fit.best_bits(self.memory, **budget, serve_tokens=self.serve_tokens, **fixed)
                replies.rows["best_bits"] += records_of(found)
                memory = wording.in_bytes(parse_bytes(self.memory, "memory"))
                replies.verdicts.append(wording.of_widths(records_of(found), memory))
        return replies

    def _allocations(self, fit: Fit, *, ranks_widths: bool) -> Rows:
        """A fit with variables has one recipe for each budget. Any other has one for each precision or arm."""
        budgets: list[dict[str, Any]] = [{unit: amount} for unit, amount in self.budgets]
        is_implied = (self.given and not self.predict) or (self.memory and restore(fit).has_choices)
        if not budgets and (self.serve_tokens or (is_implied and not ranks_widths)):
            budgets.append({})
        rows = []
        for budget in budgets:
            limits: dict[str, Any] = {"memory": self.memory, "serve_tokens": self.serve_tokens}
            limits |= {"gpu_flops": self.gpu_flops} if {"gpu_hours", "days"} & budget.keys() else {}
            found = fit.allocate(**budget, **limits, each=not restore(fit).has_choices, **self.fixed)
            found = found.sort_values("loss") if self.memory and budget else found
            rows += [{"budget": self._in_words(budget)} | row for row in records_of(found)]
        return rows

    def _in_words(self, budget: Mapping[str, str]) -> str:
        words = {
            "flops": "flops {}",
            "gpu_hours": "{} GPU-hours",
            "days": f"{{}} days on {self.gpus} GPUs",
            "loss": "the cheapest run that reaches a loss of {}",
        }
        return "".join(words[unit].format(readable(parse_one(amount, unit))) for unit, amount in budget.items())


def _settings(text: str) -> dict[str, Any]:
    """Split `N=1B,arm=muon,4` at each comma that is followed by a name and an `=`."""
    return dict(map(pair, re.split(r",(?=[^,=]*=)", text)))


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SweepError(f"'{text}' should be written NAME=VALUE")
    return name.strip(), value.strip()
