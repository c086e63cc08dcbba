"""What is decided from a ledger in memory: states, budgets and superseding. No store and no process is involved."""

from dataclasses import replace

import pytest
from memory import Memory, drive, ended

from sweep_tool.choose.decide import Question, decide, status_of
from sweep_tool.choose.registry import make_plan
from sweep_tool.choose.superseding import stop_rules_of
from sweep_tool.costs import COSTS, Cost, Work
from sweep_tool.store.ledger import Charge, Ledger, OpenLaunch, Status
from sweep_tool.store.records import State
from sweep_tool.store.runs import RunRecord

ECHO = "trainer: {command: [echo]}\nmetric: loss\n"
GRID = "params: {n_params: 1}\ngrid: {tokens: [1, 2, 3, 4]}\n"  # for 6, 12, 18 and 24 FLOPs
TUNED = "params: {lr: 1}\ntune: {lr: {factor: 2, max_runs: 9}}\n"
AHEAD = Question(looks_ahead=True)


@pytest.fixture
def planned(project):
    return lambda text, *overrides: make_plan(project.write("sweep.yaml", ECHO + text), overrides)


def starts(plan, ledger, **question):
    return [member.params["tokens"] for member in decide(plan, ledger, replace(AHEAD, **question)).to_start]


def first_has(plan, status):
    return Ledger(statuses={plan.points[0].run.id: status})


@pytest.mark.parametrize(
    ("status", "at_first", "on_retry"),
    [
        (ended(loss=1), False, False),
        (ended(State.DIVERGED), False, False),
        (ended(State.INTERRUPTED), True, True),
        (ended(State.PRUNED), True, True),
        (ended(State.FAILED), False, True),
        (ended(State.CANCELLED), False, True),
        (Status(State.RUNNING, None, RunRecord(1, cancelled=True)), False, True),
        (Status(State.FAILED, None, RunRecord(is_unreadable=True)), False, False),
    ],
    ids=["done", "diverged", "interrupted", "pruned", "failed", "cancelled", "still saving", "unreadable"],
)
def test_which_states_a_launch_takes_up(planned, status, at_first, on_retry):
    plan = planned(GRID)
    ledger = first_has(plan, status)
    assert (1 in starts(plan, ledger), 1 in starts(plan, ledger, retries=True)) == (at_first, on_retry)
    assert status_of(plan, ledger, plan.points[0].run) is status


def test_a_pruned_run_stays_so_while_a_rule_prunes(planned):
    plan = planned(GRID + "stop: {behind: 1%}")
    assert starts(plan, first_has(plan, ended(State.PRUNED)), retries=True) == [2, 3, 4]


def test_a_mere_status_starts_nothing_and_a_limit_counts_what_the_launch_has_had(planned):
    plan = planned(GRID)
    assert starts(plan, Ledger(), looks_ahead=False) == []
    assert starts(plan, Ledger(), limit=3, has_wanted={plan.points[0].run.id}) == [2, 3]


def test_a_decision_names_the_runs_that_its_ledger_lacks(planned):
    plan = planned(TUNED)
    first = decide(plan, Ledger(), AHEAD)
    other_sweeps = {first.members[0].run.id, "f" * 16}
    assert not first.unread
    assert {run.id for run in decide(plan, Ledger(unread=other_sweeps), AHEAD).unread[0]} == other_sweeps - {"f" * 16}


@pytest.mark.parametrize(
    ("budget", "spent", "expected"),
    [
        ("flops: 40", [], [1, 2, 3]),
        ("flops: 40", [Work({}, 20.0)], [1, 2]),
        ("flops: 40", [Work({}, 40.0, share=0.1)], [1, 2, 3]),  # one that stopped early counts as far as it got
        ("runs: 3", [Work({}, None)] * 2, [1]),
        ("gpu_hours: 2", [Work({}, 1.0, gpu_hours=1.9)], [1]),
        ("gpu_hours: 2", [Work({}, 1.0, gpu_hours=2.0)], []),
        ("flops: 40, runs: 2", [], [1, 2]),
    ],
)
def test_a_budget_counts_earlier_launches(planned, budget, spent, expected):
    plan = planned(f"{GRID}budget: {{{budget}}}")
    ledger = Ledger(charges={str(number): Charge(work) for number, work in enumerate(spent)})
    assert starts(plan, ledger) == expected
    assert decide(plan, ledger, AHEAD).is_over_budget == (len(expected) < 4)


@pytest.mark.parametrize(
    ("resources", "done", "expected"),
    [
        ("{gpus: 1}", [], [1]),
        ("{gpus: 2, time: 2h}", [], [1, 2, 3]),
        ("{gpus: 1}", [Work({}, 6.0, gpu_hours=3)], [1, 2]),
    ],
    ids=["nothing is known", "by their time limits", "at the speed of a done run"],
)
def test_only_as_many_runs_start_as_the_gpu_hours_should_cover(planned, resources, done, expected):
    plan = planned(f"{GRID}resources: {resources}\nbudget: {{gpu_hours: 10}}")
    assert starts(plan, Ledger(charges={str(work): Charge(work, is_done=True) for work in done})) == expected


def test_a_run_that_has_begun_may_finish_and_no_cheaper_one_passes_a_dear_one(planned):
    plan = planned("params: {n_params: 1}\ngrid: {tokens: [9, 1, 2]}\nbudget: {flops: 30}")
    assert starts(plan, Ledger(charges={plan.points[2].run.id: Charge(Work({}, 12.0))})) == [2]


class Tokens(Cost):
    def of(self, work):
        return work.share * work.params["tokens"]


@pytest.mark.parametrize("strategy", ["", "target: {at: {n_params: 1B, tokens: 1T}}"], ids=["grid", "target"])
def test_a_new_unit_of_cost_is_one_class_and_one_line(planned, monkeypatch, strategy):
    monkeypatch.setitem(COSTS, "tokens", Tokens())
    plan = planned(f"grid: {{n_params: [10M, 20M, 40M], tokens: [1B, 2B, 4B]}}\nbudget: {{tokens: 12B}}\n{strategy}")
    memory = Memory(lambda args: 2 + 400 / args["n_params"] ** 0.34 + 400 / args["tokens"] ** 0.28)
    drive(plan, memory)
    assert 8e9 <= sum(member.params["tokens"] for member in memory.queued.values()) <= 12e9


def launch_of(plan, **fields):
    sweep = plan.sweep
    return OpenLaunch(
        id="earlier",
        file=sweep.relative_path,
        overrides=sweep.overrides,
        texts={each.relative_path: each.file.text for each in (sweep, *sweep.ancestors)},
        stop_rules=stop_rules_of(sweep),
        is_steered=sweep.is_steered,
        **fields,
    )


def amended(plan, launch, charges=(), **question):
    """Name what is done to an earlier launch's runs."""
    ledger = Ledger(launches=[launch], charges=dict(charges))
    found = decide(plan, ledger, replace(AHEAD, **question)).amendments
    return {name for each in found for name in ("stops_choosing", "withdraws_all", "hands_over") if vars(each)[name]}


REPLACED = {"stops_choosing", "withdraws_all"}


@pytest.mark.parametrize(
    ("earlier", "text", "latest", "expected"),
    [
        ([], TUNED.replace("9", "4"), [], REPLACED),
        ([], TUNED, ["tune.lr.max_runs=4"], REPLACED),
        ([], TUNED, ["budget.runs=2"], REPLACED),
        ([], TUNED, [], REPLACED),
        (["+width=1"], TUNED, ["+width=2"], set()),
        (["+width=1"], TUNED.replace("9", "4"), ["+width=2"], {"stops_choosing", "hands_over"}),
    ],
    ids=["an edit", "an override", "a budget", "the same", "other points", "other points and an edit"],
)
def test_the_latest_launch_takes_over_a_strategy_within_its_scope(planned, earlier, text, latest, expected):
    launch = launch_of(planned(TUNED, *earlier))
    assert amended(planned(text, *latest), launch) == expected


def test_a_narrowed_launch_takes_only_its_own_runs_unless_the_budget_is_now_too_small(planned):
    launch, queued = launch_of(planned(GRID)), {id: Charge(Work({}, 6.0)) for id in "abc"}
    assert amended(planned(GRID), launch, queued) == {"withdraws_all"}
    assert amended(planned(GRID + "budget: {runs: 3}"), launch, queued, is_narrowed=True) == {"hands_over"}
    assert amended(planned(GRID + "budget: {runs: 2}"), launch, queued, is_narrowed=True) == {"withdraws_all"}


def test_runs_under_way_go_on_under_the_latest_cap_and_rules(planned):
    launch = launch_of(planned(GRID))
    plan = planned(GRID + "budget: {gpu_hours: 3}\nstop: {nan: false}")
    (amendment,) = decide(plan, Ledger(launches=[launch]), AHEAD).amendments
    assert (amendment.gpu_hours, amendment.stop_rules) == (3, stop_rules_of(plan.sweep))


def test_a_parents_new_budget_stops_its_childs_launch(planned, project):
    planned(TUNED)
    child = make_plan(project.write("child.yaml", 'from: sweep.yaml\ntrainer: {command: [echo, "${parent.dir}"]}'))
    launch = launch_of(child, is_a_descendants=True)
    assert amended(planned(TUNED), launch) == set()
    assert amended(planned(TUNED + "budget: {runs: 2}"), launch) == REPLACED


@pytest.mark.parametrize(
    ("status", "has_folder", "reason"),
    [
        (ended(loss=1), True, None),
        (ended(loss=1), False, "is gone"),
        (ended(State.INTERRUPTED), True, "waits for its parent"),
        (ended(State.FAILED), True, "failed"),
        (ended(State.DIVERGED), True, "diverged"),
        (ended(loss=1, receipts=["lost"]), True, "is held"),
    ],
)
def test_a_child_needs_its_parents_folder(planned, project, status, has_folder, reason):
    (parent,) = planned("").points
    plan = make_plan(project.write("child.yaml", 'from: sweep.yaml\ntrainer: {command: [echo, "${parent.dir}"]}'))
    above = Ledger(statuses={parent.run.id: status}, saved={parent.run.id: True} if has_folder else {})
    decision = decide(plan, Ledger(parent=above), replace(AHEAD, has_wanted=()))
    child = decision.members[-1]
    assert child.run.needs == [parent.run.id]
    assert (child in decision.to_start) == (reason is None)
    assert reason is None or reason in child.hold.reason
