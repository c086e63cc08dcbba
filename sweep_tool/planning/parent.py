"""A point of the parent sweep, and what its children inherit from it."""

from dataclasses import dataclass
from typing import Any

from sweep_tool.planning.run import STORE
from sweep_tool.roles import Role, Roles
from sweep_tool.spec.axes import Cell, Setting
from sweep_tool.spec.language.values import Key, mark, to_template
from sweep_tool.spec.schema.trainer import Trainer
from sweep_tool.spec.strategy_sections import PARENT

RUN_ID = f"{PARENT}.run_id"  # the column
_COSTS = (Role.TOKENS, Role.FLOPS, Role.STEPS)  # which a child has not spent, although it has them as columns


def folder_of(run_id: str) -> str:
    """Return what `${parent.dir}` stands for. A run's hash then has the id, but not the store's path."""
    return f"{mark(STORE)}/{run_id}/work"


@dataclass(frozen=True, eq=False)
class Parent(Setting):
    """The setting of `parent.run_id`, which each cell of a child sweep has."""

    cell: Cell  # of the parent sweep, as it was planned
    params: dict[str, Any]  # its columns
    values: dict[str, Any]  # the parameters that its children inherit, as an evaluated tree
    on_request: dict[str, Any]  # what only `${parent.NAME}` gives, such as its trainer's defaults
    choices: dict[Key, str]  # the files that it took from conf/
    unsettled: frozenset[str]  # the names whose values a strategy has yet to choose, or that follow from those
    line: tuple[str, ...]  # its id, and those of the runs that it came from
    planned: "Parent | None" = None  # its stand-in in the plan, if this has the values that were then chosen

    @property
    def as_reference(self) -> dict[str, Any]:
        """What `${parent.NAME}` can name."""
        return {**self.on_request, **self.values, "dir": folder_of(self.value), "run_id": self.value}

    def folders_read_by(self, trainer: Trainer) -> list[str]:
        """List the runs of its line whose folders a child's trainer is given."""
        received = repr((trainer.command, trainer.args, trainer.env))
        return [id for id in self.line if to_template(folder_of(id)) in received]

    def columns(self, inherited: frozenset[str]) -> dict[str, Any]:
        """Return the columns that say where a child came from: the id, and the values that it sets for itself."""
        replaced = {
            f"{PARENT}.{name}": value
            for name, value in self.params.items()
            if name.partition(".")[0] in self.values.keys() - inherited
        }
        return {RUN_ID: self.value, **replaced}


def parent_in(cell: Cell) -> Parent | None:
    return cell[0] if cell and isinstance(cell[0], Parent) else None


def without_inherited_cost(params: dict[str, Any], inherited: frozenset[str], roles: Roles) -> dict[str, Any]:
    theirs = [name for name in roles.names(*_COSTS) if name.partition(".")[0] in inherited]
    return {name: value for name, value in params.items() if name not in theirs}
