"""What holds for every strategy, alone and nested. The history is in memory, so no strategy can lean on a store."""

import itertools
import math

import memory
import pytest
from memory import Memory

from sweep_tool.choose.decide import decide, request_for
from sweep_tool.choose.registry import STRATEGIES, make_plan
from sweep_tool.spec.strategy_sections import STRATEGY_SECTIONS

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
    "target": "target: {at: {n_params: 1M, tokens: 1k}, parallel: 2}\nbudget: {flops: 1e9}",  # enough for all
    "branch": "branch: tokens",
}
NESTINGS = [used for size in range(len(SECTIONS) + 1) for used in itertools.combinations(SECTIONS, size)]
BEST_RATE = {1000: 0.004, 4000: 0.002}


def loss(args):
    return math.log2(args["lr"] / BEST_RATE[args["size"]]) ** 2 + args["decay"] + 1 / args["steps"] + args["seed"]


@pytest.fixture(params=NESTINGS, ids=lambda used: "+".join(used) or "grid")
def plan(request, project):
    file = project.write("sweep.yaml", BASE + "\n".join(SECTIONS[section] for section in request.param))
    return make_plan(file)


def summary(expansion):
    members = [(each.run.id, each.run.parent, each.params, each.group, each.is_ready) for each in expansion.members]
    return members, expansion.notes, expansion.choices


def drive(plan, history, groups=None):
    """Do a worker's part, checking each answer. Return the last one."""

    def check(request, expansion):
        assert summary(expansion) == summary(decide(plan, history.ledger(plan), request))
        assert history.losses.keys() <= {member.run.id for member in expansion.members} or groups

    return memory.drive(plan, history, groups, check=check)


def test_every_strategy_is_tested():
    assert set(SECTIONS) == set(STRATEGIES) == set(STRATEGY_SECTIONS)


def test_it_is_pure_forgets_no_run_and_ends_with_the_best_run_of_each_cell(plan, project):
    files = set(project.root.rglob("*"))
    history = Memory(loss)
    request, expansion = drive(plan, history)
    assert set(project.root.rglob("*")) == files
    assert {member.run.id for member in expansion.members} == history.losses.keys()
    assert (expansion.notes, expansion.undecided) == ([], {})
    assert expansion.best.keys() == set(request_for(plan, request).cells)
    for run in expansion.best.values():
        args = run.trainer.args
        rivals = [
            history.losses[each.run.id]
            for each in expansion.members
            if not each.is_trunk
            and all(each.run.trainer.args[name] == args[name] for name in ("size", "steps", "seed"))
        ]
        assert history.losses[run.id] == min(rivals)
        assert args["lr"] == (BEST_RATE[args["size"]] if "tune" in plan.sweep.strategies else 0.001)


def test_a_mere_look_shows_the_same_runs(plan):
    history = Memory(loss)
    _, last = drive(plan, history)
    assert summary(history.decide(plan)) == summary(last)


def test_no_run_is_ready_before_the_choices_that_it_rests_on_are_recorded(plan):
    first = Memory(loss).decide(plan, looks_ahead=True)
    assert first.members
    assert (
        bool(first.choices)
        == bool(set(plan.sweep.strategies) - {"branch"})
        != any(member.is_ready for member in first.members)
    )


@pytest.mark.parametrize("plan", NESTINGS[1:], ids="+".join, indirect=True)  # a plain grid is never asked by group
def test_a_request_for_one_group_trains_no_other(plan):
    group = Memory(loss).decide(plan, looks_ahead=True).members[-1].group
    history = Memory(loss)
    _, expansion = drive(plan, history, [group])
    assert {member.group for member in expansion.members} == {group}
    assert history.losses and {member.run.id for member in expansion.members} == history.losses.keys()
