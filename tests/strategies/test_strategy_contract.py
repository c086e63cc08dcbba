"""What holds for every strategy, alone and nested. The history is in memory, so no strategy can lean on a store."""

import itertools
import math

import pytest

from sweep_tool.errors import Problems
from sweep_tool.store.records import State
from sweep_tool.strategies.history import Outcome
from sweep_tool.strategies.registry import STRATEGIES, design_of
from sweep_tool.sweepfile.strategy_sections import STRATEGY_SECTIONS
from sweep_tool.sweepfile.sweep import load_sweep

BASE = """
trainer:
  command: [train]
  args: {lr: "${lr}", decay: "${decay}", steps: "${steps}", size: "${n_params}", seed: "${seed}"}
  branch: {step: steps - 2, trunk: {steps: "${run.step}"}, args: {parent: "${run.parent}"}}
params: {lr: 0.001, decay: 0.5}
grid: {n_params: [1k, 4k], tokens: [10, 20], seed: [0, 1]}
derive: {steps: tokens}
metric: loss
"""
SECTIONS = {
    "tune": "tune: {lr: {factor: 2}}",
    "search": "search: {space: {decay: {linear: [0, 1]}}, trials: 3, parallel: 2, sampler: random}",
    "branch": "branch: tokens",
}
NESTINGS = [used for size in range(len(SECTIONS) + 1) for used in itertools.combinations(SECTIONS, size)]
BEST_RATE = {1000: 0.004, 4000: 0.002}


def loss(args):
    return math.log2(args["lr"] / BEST_RATE[args["size"]]) ** 2 + args["decay"] + 1 / args["steps"] + args["seed"]


class Memory:
    def __init__(self):
        self.losses = {}
        self.choices = {}

    def outcome(self, run):
        return Outcome(State.DONE, self.losses[run.id]) if run.id in self.losses else Outcome(State.NEW)

    def curve(self, run):
        return []

    def has_checkpoint(self, run):
        return run.id in self.losses

    def choice(self, name):
        return self.choices.get(name)

    def place_of(self, name):
        return name


@pytest.fixture(params=NESTINGS, ids=lambda used: "+".join(used) or "grid")
def design(request, project):
    file = project.write("sweep.yaml", BASE + "\n".join(SECTIONS[section] for section in request.param))
    sweep = load_sweep(file, [], Problems())  # which leaves aside that a sweep file may not combine them yet
    return design_of(sweep, Problems())


def summary(expansion):
    members = [(each.run.id, each.run.parent, each.params, each.group, each.is_ready) for each in expansion.members]
    return members, expansion.notes, expansion.choices


def drive(design, history, groups=None):
    """Do a worker's part until nothing more is wanted, checking each answer. Return the last one."""
    request = design.request(groups, looks_ahead=True)
    for _ in range(200):
        expansion = design.strategy.expand(request, history)
        assert summary(expansion) == summary(design.strategy.expand(request, history))
        assert history.losses.keys() <= {member.run.id for member in expansion.members} or groups
        assert not history.choices.keys() & {choice.name for choice in expansion.choices}
        history.choices.update(expansion.choices)
        ready = [each.run for each in expansion.members if each.is_ready and each.run.id not in history.losses]
        assert all(run.parent is None or run.parent in history.losses for run in ready)
        history.losses.update({run.id: loss(run.trainer.args) for run in ready})
        if not (ready or expansion.choices):
            return request, expansion
    pytest.fail("it never ended")


def test_every_strategy_is_tested():
    assert set(SECTIONS) == set(STRATEGIES) == set(STRATEGY_SECTIONS)


def test_it_is_pure_forgets_no_run_and_ends_with_the_best_run_of_each_cell(design, project):
    files = set(project.root.rglob("*"))
    history = Memory()
    request, expansion = drive(design, history)
    assert set(project.root.rglob("*")) == files
    assert {member.run.id for member in expansion.members} == history.losses.keys()
    assert (expansion.notes, expansion.undecided) == ([], {})
    assert expansion.best.keys() == set(request.cells)
    for run in expansion.best.values():
        args = run.trainer.args
        rivals = [
            history.losses[each.run.id]
            for each in expansion.members
            if not each.is_trunk
            and all(each.run.trainer.args[name] == args[name] for name in ("size", "steps", "seed"))
        ]
        assert history.losses[run.id] == min(rivals)
        assert args["lr"] == (BEST_RATE[args["size"]] if "tune" in design.plan.sweep.strategies else 0.001)


def test_a_mere_look_shows_the_same_runs(design):
    history = Memory()
    _, last = drive(design, history)
    assert summary(design.strategy.expand(design.request(), history)) == summary(last)


def test_no_run_is_ready_before_the_choices_that_it_rests_on_are_recorded(design):
    first = design.strategy.expand(design.request(looks_ahead=True), Memory())
    assert first.members
    assert bool(first.choices) == bool(design.plan.sweep.free) != any(member.is_ready for member in first.members)


@pytest.mark.parametrize("design", NESTINGS[1:], ids="+".join, indirect=True)  # a plain grid is never asked by group
def test_a_request_for_one_group_trains_no_other(design):
    group = design.strategy.expand(design.request(looks_ahead=True), Memory()).members[-1].group
    history = Memory()
    _, expansion = drive(design, history, [group])
    assert {member.group for member in expansion.members} == {group}
    assert history.losses and {member.run.id for member in expansion.members} == history.losses.keys()
