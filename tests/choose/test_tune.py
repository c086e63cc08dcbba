import math
import os
import random
import signal

import pandas as pd
import pytest
from conftest import until
from hypothesis import given
from hypothesis import strategies as st
from memory import Memory, drive

from sweep_tool.choose.registry import make_plan
from sweep_tool.choose.tune.guessing import Features, TunedOptimum, predict_best
from sweep_tool.choose.tune.walk import Start, Untried, walk


def over(losses, start, max_runs=99):
    return walk(
        [max_runs], lambda _: Start(start), lambda at: losses[at[0]] if 0 <= at[0] < len(losses) else Untried.EXCLUDED
    )


@given(st.lists(st.integers(0, 5).map(float) | st.just(math.inf), min_size=2, max_size=12), st.data())
def test_a_walk_ends_at_a_local_minimum_and_says_if_that_is_an_end(losses, data):
    found = over(losses, data.draw(st.integers(0, len(losses) - 1)))
    (best,) = found.best
    assert all(losses[best] <= losses[index] for (index,) in found.trials)
    assert {(index,) for index in (best - 1, best + 1) if 0 <= index < len(losses)} <= set(found.trials)
    assert bool(found.open_ends) == (best in (0, len(losses) - 1))


def test_diverged_is_worse_failed_blocks_and_max_runs_ends():
    assert over([3, 1, 2, *[math.inf] * 4], start=5).best == (1,)
    blocked = over([3, Untried.FAILED, 2, 3, 4], start=3)
    assert (blocked.outcome, blocked.best, len(blocked.trials)) == (Untried.FAILED, (), 4)
    assert over(list(range(9)), start=7, max_runs=4).open_ends == [(0, "max_runs")]


def test_a_rate_that_diverges_is_left_without_walking_the_inner_keys():
    def loss(at):
        return math.inf if at[0] > 0 else (at[0] + 1) ** 2 + (at[1] - 2) ** 2

    found = walk([12, 12], lambda _: Start(0), loss)
    assert found.best == (-1, 2) and sum(at[0] == 1 for at in found.trials) == 3


def test_whole_values_are_never_rounded(project):
    project.write(
        "sweep.yaml", "trainer: {command: [train]}\ntune: {batch_size: {start: 4096, factor: 2}}\nmetric: loss"
    )
    _, last = drive(make_plan(project.file), Memory(lambda args: 3 + math.log(args["batch_size"] / 33000) ** 2))
    assert [each.run.trainer.args["batch_size"] for each in last.members if each.params["best"]] == [32768]


def test_the_start_follows_the_law_of_earlier_winners():
    examples = [
        TunedOptimum(Features((math.log(size), 0), ()), index) for size, index in [(1e6, 4), (4e6, 3), (16e6, 2)]
    ]
    assert predict_best(examples, [Features((math.log(256e6), 0), ())], math.log(2))[0].at == 0


@given(st.floats(1, 5))
def test_a_winner_says_where_the_best_lies_between_the_steps(lowest):
    (winner,) = over([(index - lowest) ** 2 for index in range(7)], start=3).winners
    assert winner.position[0] + winner.offset == pytest.approx(lowest)


@pytest.mark.parametrize("losses", [[2, 1, math.inf], [1, 1, 1], [2, 1]])
def test_a_winner_without_a_valley_has_no_offset(losses):
    assert [winner.offset for winner in over(losses, start=1).winners] == [0]


def test_near_ties_do_not_tilt_the_predicted_rate():
    """Both bests lie halfway between the same two steps, and fell to different sides."""
    small, large, huge = (Features((math.log(size), 0), ()) for size in (1e6, 4e6, 256e6))
    (guess,) = predict_best([TunedOptimum(small, 2, 0.49), TunedOptimum(large, 3, -0.49)], [huge], math.log(2))
    assert guess.at == 3


RATES = """
params: {lr: 0.001, tokens: 1000}
grid: {n_params: [1k, 4k, 16k, 64k]}
tune: {lr: {factor: 2}}
derive: {x: log2(lr / (16 / sqrt(n_params * 1000))) ** 2}
resources: {time: 1m}
"""


def winners(project, *names):
    return [tuple(row[name] for name in names) for row in project.rows() if row["best"]]


@pytest.mark.slow
@pytest.mark.usefixtures("anywhere")
def test_dear_points_start_from_the_cheap_ones(project):
    project.toy(RATES)
    project.extra += ["executor.time=20m"] * bool(project.extra)
    project.sweep("launch", "--detach")
    until(lambda: len(winners(project, "lr")) == 4, 180)
    assert winners(project, "n_params", "lr") == [(1000, 0.016), (4000, 0.008), (16000, 0.004), (64000, 0.002)]
    sizes = [event["config"]["n_params"] for event in project.events("start")]
    assert sizes == sorted(sizes)
    assert [sizes.count(size) for size in (1000, 16000, 64000)] == [7, 3, 3]
    assert "Nothing to launch" in project.launch().stdout
    assert len(project.rows("n_params=16k")) == 3


@pytest.mark.cluster
def test_a_walk_goes_on_where_compute_nodes_cannot_submit(on_slurm, cluster):
    cluster.wrap("sbatch", '[ -z "$ON_NODE" ] || exit 1\nexec $REAL "$@"')
    on_slurm.toy(RATES + "executor: {kind: slurm, setup: export ON_NODE=1}")
    on_slurm.extra += ["n_params=16k"]
    on_slurm.sweep("launch")
    until(lambda: winners(on_slurm, "lr") == [(0.004,)], 180)


@pytest.mark.slow
def test_nested_axes_and_seeds(project):
    project.toy(
        """
        grid: {seed: [0, 1]}
        tune:
          model: {values: [1k, 3k, 7k, 13k, 28k], start: 3k}
          lr: {start: 1 / model.width, factor: 2}
        derive:
          noise: (3 if model == "1k" else 0) * (1 - 2 * seed)
          x: abs(model.width - 24) + log2(lr * model.width / 2) ** 2 + noise
        """
    )
    project.launch()
    assert winners(project, "model", "lr", "seed") == [("7k", 0.0833, 0), ("7k", 0.0833, 1)]
    assert {row["model"] for row in project.rows()} == {"1k", "3k", "7k", "13k"}


def test_a_where_rule_ends_a_walk_as_unbracketed_and_a_failure_blocks_it(project):
    project.toy("tune: {x: {start: 8, factor: 2}}\nwhere: [x >= 2]\nderive: {fail_at: 1 if x == 2 else None}")
    assert "is blocked by a run that failed" in project.launch(status=1).stderr
    (project.root / "events.fixed").touch()
    assert "the best x of the sweep is not bracketed" in project.launch("--retry").stderr
    assert winners(project, "x") == [(2,)]


@pytest.mark.slow
def test_a_walk_survives_a_killed_worker_and_cancel_ends_it(project):
    project.toy(
        "params: {steps: 1, hold_at: 1}\ntune: {x: {values: [1, 2, 3, 4, 5, 6], start: 5}}\nexecutor: {slots: 1}"
    )
    project.sweep("launch", "--detach")
    project.await_starts(1)
    os.kill(project.worker_pids()[0], signal.SIGKILL)
    project.sweep("launch", "--detach")
    project.await_starts(2)
    project.sweep("cancel")
    assert project.states() == ["cancelled"] * 3
    project.release()
    project.launch("--retry")
    assert sorted(row["x"] for row in project.rows() if row["state"] == "done") == [1, 2, 3, 4, 5, 6]


def test_a_budget_stops_a_walk(project):
    project.toy(RATES + "budget: {flops: 25M}")
    assert "the budget is reached" in project.launch().stderr
    assert len(project.events("start")) == 4


def test_a_run_that_diverged_before_the_metric_was_named_counts_as_diverged(project):
    project.write("report.sh", 'echo "{\\"score\\": $([ $1 = 4 ] && echo nan || echo -$1)}" > "$SWEEP_METRICS"')
    trainer = "trainer: {command: [sh, report.sh, '${x}'], args: {}}\n"
    project.write("sweep.yaml", trainer + "grid: {x: [1, 2, 4]}")
    project.launch()
    assert project.states() == ["done"] * 3
    project.write("sweep.yaml", trainer + "tune: {x: {start: 2, factor: 2}}\nmetric: {name: score, goal: min}")
    assert [(row["state"], row["best"]) for row in project.rows()] == [
        ("done", False),
        ("done", True),
        ("diverged", False),
    ]


PREDICTING = """
trainer: {command: [train]}
params: {lr: 0.004}
grid: {n_params: [1M, 2M, 4M, 8M, 16M, 32M], tokens: [20M, 80M, 320M]}
tune: {lr: {factor: 2, predict: true}}
metric: loss
"""


def steps_off(args):
    return math.log2(args["lr"] / (4 / args["n_params"] ** 0.5) / (8 if args.get("optimizer") == "muon" else 1))


def tuned_in_memory(project, *overrides, loss=lambda args: steps_off(args) ** 2, history=None):
    history = history or Memory(loss)
    _, last = drive(make_plan(project.write("sweep.yaml", PREDICTING), overrides), history)
    return history, pd.DataFrame(member.params for member in last.members)


def test_dear_points_train_only_the_rate_that_the_cheap_ones_predict(project):
    history, rows = tuned_in_memory(project)
    cost = rows.n_params * rows.tokens
    assert cost[rows.predicted].min() >= cost[~rows.predicted].max() and rows.best[rows.predicted].all()
    assert cost.sum() < 1.3 * cost[rows.best].sum()
    assert max(abs(steps_off(row)) for row in rows[rows.best].to_dict("records")) <= 1
    _, walked = tuned_in_memory(project, "tune.lr.predict=false", history=history)
    assert walked.groupby(["n_params", "tokens"]).size().min() == 3 and len(walked) == len(history.losses)


def test_nothing_is_predicted_while_the_best_rates_scatter(project):
    def loss(args):
        return (steps_off(args) - random.Random(args["n_params"] + args["tokens"]).choice([-3, 3])) ** 2

    assert not tuned_in_memory(project, loss=loss)[1].predicted.any()


def test_one_optimizers_rates_do_not_stand_for_anothers(project):
    history, _ = tuned_in_memory(project, "+optimizer=adamw")
    _, rows = tuned_in_memory(project, "+optimizer=adamw,muon", history=history)
    assert rows[rows.optimizer == "muon"].predicted.any()
    assert max(abs(steps_off(row)) for row in rows[rows.best].to_dict("records")) <= 1


def test_a_predicted_rate_that_diverges_is_tuned_after_all(project):
    def loss(args):
        return math.nan if args["n_params"] == 32e6 and steps_off(args) > -1.2 else steps_off(args) ** 2

    rows = tuned_in_memory(project, loss=loss)[1].query("n_params == 32e6 and tokens == 320e6")
    assert len(rows) > 2 and not rows.predicted.any() and steps_off(rows[rows.best].iloc[0].to_dict()) < -1.2
