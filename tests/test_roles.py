"""A key means the same under any ordinary name, and one that sweep does not know is safe."""

import json

import numpy as np
import pandas as pd
import pytest
from check_names import faults
from memory import Memory, drive
from pytest import approx
from synthetic import EFF, runs, true_loss, with_rates

import sweep_tool
from sweep_tool import Fit, SweepError
from sweep_tool.choose.registry import make_plan
from sweep_tool.roles.guessing import resolve
from sweep_tool.roles.hints import goal_of

ECHO = "trainer: {command: [echo]}\n"


def fit(*args, **options):
    return sweep_tool.fit(*args, draws=10, **options)


def plan_of_text(project, text, *overrides):
    return make_plan(project.write("sweep.yaml", ECHO + text), overrides)


@pytest.mark.parametrize(
    ("role", "values", "names"),
    [
        (
            "lr",
            [1e-3],
            "lr base_lr learning_rate optim.peak_lr optimizer/lr muon_lr LearningRate lr_peak lr_actor stage1_lr",
        ),
        ("seed", [0, 1], "seed random_seed data_seed training.seed rng_seed replicate"),
        ("steps", [1000], "steps max_steps num_train_steps trainer.max_steps max_iters train-iters total_steps"),
        ("size", [1e8], "n_params model.n_params N num_parameters active_params"),
        ("tokens", [1e9], "tokens toks D train_tokens token_budget num_training_tokens"),
        ("loss", [2.5], "loss train/loss val_loss eval/c4/loss"),
        ("score", [0.5], "accuracy eval/acc bleu top1"),
        ("precision", ["none", "int2"], "bits w_format weight_dtype quant"),
        ("precision", [4, 8], "bits w_bits wbits"),
        ("batch", [64], "batch_size per_device_train_batch_size bs global_batch"),
        ("width", [512], "n_embd d_model hidden_size model.dim"),
        ("depth", [12], "n_layer num_hidden_layers model.n_layers"),
        ("schedule", [0.1], "min_lr cooldown_fraction lr_decay_iters lr_end last_lr lr_drop_at lr_gamma phase2_lr"),
        ("weight_decay", [0.1], "weight_decay wd optim.weight_decay"),
        ("unique_tokens", ["250M"], "unique_tokens n_unique_toks"),
        ("state", ["finished", "crashed"], "state status run_state outcome job.exit"),
        ("state", [True, False], "crashed diverged is_finished"),
        (None, ["v1", "v2", "v3"], "prompt_format format precision"),
        (None, [4, 512], "n d size c"),
        (None, [100], "eval.steps warm log_every tokens_per_step"),
        (None, [0.5], "lr_cycles lr_knee"),
        (None, [-1], "max_steps"),
        (None, [True], "use_lr"),
    ],
)
def test_a_guess_fits_the_name_and_the_values(role, values, names):
    for name in names.split():
        assert resolve({name: values}, {}).of(name) in ((role,) if role else (None, "metric")), name


@pytest.mark.parametrize(
    ("goal", "names"),
    [("min", "loss val_loss eval/ppl bpb test_error"), ("max", "accuracy bleu eval/f1 reward"), (None, "result x")],
)
def test_a_metrics_goal_follows_from_its_role(goal, names):
    assert {goal_of(name, {}) for name in names.split()} == {goal}


@pytest.mark.parametrize(
    "code",
    [
        'params.get("n_params")',
        'row.params["tokens"]',
        'name.endswith("seed")',
        '"loss" in name.lower()',
        'key[-1] == "lr"',
    ],
)
def test_the_lint_finds_a_name_that_is_read(code):
    assert faults(code) and not faults("roles.amount(Role.SIZE, params)")


@pytest.mark.parametrize(("name", "roles"), [("base_lr", {}), ("optim/peakLR", {}), ("eta", {"eta": "lr"})])
def test_the_best_rate_is_fitted_whatever_its_name(name, roles):
    table = with_rates(runs())
    found = fit(table.rename(columns={"lr": name}), roles=roles)
    assert found.params == approx(fit(table).params)
    assert found.roles[name] == {"role": "lr", "declared": bool(roles)}


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("run_state", "finished", "crashed"), ("result", "ok", "oom"), ("failed", False, True)]
)
def test_runs_that_crashed_are_left_out_whatever_says_so(name, good, bad):
    crashed = runs().tail(3).assign(loss=5.0, **{name: bad})
    found = fit(pd.concat([runs().head(-3).assign(**{name: good}), crashed]))
    assert (found.n_runs, found.params) == (22, fit(runs().head(-3)).params)


def test_what_a_trainer_reports_is_no_setting_to_take_the_best_of():
    seeds = pd.concat([runs().assign(seed=0), runs().assign(seed=1, loss=lambda rows: 1.01 * rows.loss)])
    reported = {"grad_norm": 1 + seeds.seed, "learning_rate": 1e-5 + seeds.seed, "learning_rate_step": 1000}
    assert fit(seeds.assign(**reported)).params == fit(seeds).params


def test_a_foreign_column_is_refused_only_if_it_explains_the_losses():
    def with_column(gain):
        other = runs().assign(
            loss=lambda rows: gain * rows.loss * np.exp(np.random.default_rng(1).normal(0, 0.003, 25))
        )
        return pd.concat([runs(noise=0.003).assign(zone="a"), other.assign(zone="b")])

    assert fit(with_column(1)).n_runs == 50
    with pytest.raises(SweepError, match=r"differ in zone, .* as in --role zone=category"):
        fit(with_column(1.01))
    assert fit(with_column(1.01), roles={"zone": "ignore"}).variables == []
    one, other = fit(with_column(1.01), roles={"zone": "category"}).predict(1e8, 1e10).loss
    assert other / one == approx(1.01, abs=0.003)


@pytest.mark.parametrize("total", ["num_params", "total_params", "N"])
def test_the_size_of_a_mixture_of_experts_is_its_active_parameters(total):
    table = runs().rename(columns={"N": "active_params"}).merge(pd.DataFrame({"experts": [1, 8, 32]}), how="cross")
    table[total] = table.active_params * (1 + 2 * table.experts) / 3
    table["loss"] = true_loss(table.active_params * table.experts**0.35, table.D)
    found = fit(table, variables="experts")
    assert found.columns["N"] == "active_params" and found.allocate(1e21).experts.item() > 8
    within = found.allocate(1e21, memory="16G").iloc[0]
    assert 2 * within.n_params * (1 + 2 * within.experts) / 3 == approx(16e9, rel=1e-3)
    table[total] *= 1 + table.active_params.rank(method="dense")  # which no variable explains
    with pytest.raises(SweepError, match=f"all of {total} take memory"):
        fit(table, variables="experts").allocate(1e21, memory="16G")


@pytest.mark.parametrize(
    "ways",
    [
        [
            {},
            {"law": "auto"},
            {"variables": "bits"},
            {"by": "bits"},
            {"law": "regularised"},
            {"law": "regularised-precision"},
        ],
        [{}, {"compare": "optimizer"}, {"variables": "optimizer"}, {"law": "regularised-recipes", "by": "optimizer"}],
    ],
    ids=["bits", "optimizer"],
)
def test_one_table_has_one_answer_however_it_is_asked_for(ways, request):
    name = request.node.callspec.id
    table = runs(noise=0.004, bits=EFF)
    if name == "optimizer":
        table = table.assign(optimizer=table.pop("bits").map({2: "sgd", 4: "lion", 16: "adamw"}))
    level = table[name].iloc[0]
    answers = [fit(table, **way).predict(7e9, 1.4e11, **{name: level})[["loss", "low", "high"]] for way in ways]
    for answer in answers:
        np.testing.assert_allclose(answer, answers[0], rtol=1e-6)


def test_roles_are_printed_and_saved(project):
    project.write("runs.csv", with_rates(runs()).rename(columns={"lr": "eta"}).to_csv(index=False))
    assert "eta: lr (declared)" in project.run("fit", "runs.csv", "--role", "eta=lr", "-o", "law.json").stdout
    saved = json.loads(project.run("fit", "law.json", "--json").stdout)["roles"]
    assert saved == Fit.load("law.json").roles and saved["N"] == {"role": "size", "declared": False}
    for role, message in {
        "eta=rate": "eta: there is no role 'rate'",
        "etta=lr": "there is no column 'etta'; did you mean 'eta'",
        "eta=precision": "cannot have the role precision",
    }.items():
        assert message in project.run("fit", "runs.csv", "--role", role, status=2).stderr

    project.write("sweep.yaml", ECHO + "grid: {eta: [0.1, 0.2], max_steps: [10], mode: [a, b]}\nroles: {eta: lr}")
    assert "Roles: eta: lr (declared), max_steps: steps, mode: category" in project.sweep("plan").stdout
    assert project.json("plan")["roles"]["eta"] == {"role": "lr", "declared": True}


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ("{eta: rate}", r"roles.eta: there is no role 'rate'"),
        ("{etta: lr}", r"roles.etta: the sweep has no such key; did you mean 'eta'"),
        ("{form: precision}", r"roles.form: its value 'v1' cannot have the role precision"),
        ("{form: tokens}", r"its value 'v1' cannot have the role tokens, which takes numbers above 0"),
        ("{eta: seed}", r"its value 0.1 cannot have the role seed"),
        ("{eta: loss}", r"is a parameter, and the role loss is for a result"),
        ("{a: size, b: size}", r"roles.b: a has the role size too"),
    ],
)
def test_a_wrong_role_is_one_clear_error(project, roles, message):
    with pytest.raises(SweepError, match=f"^sweep.yaml:3: .*{message}"):
        plan_of_text(project, f"grid: {{eta: [0.1, 0.2], form: [v1, v2], a: [1], b: [2]}}\nroles: {roles}")


@pytest.mark.parametrize(
    "how",
    [
        "roles: {big: size, long: tokens}",
        "fit: {n: big, d: long}",
        "params: {trainer.roles: {big: size, long: tokens}}",
    ],
)
def test_the_planner_counts_flops_by_the_roles(project, how):
    plan = plan_of_text(project, f"grid: {{big: [1M], long: [1B, 2B]}}\nbudget: {{flops: 1e16}}\n{how}")
    assert [point.run.flops for point in plan.points] == [6e15, 12e15]
    assert len(Memory(None).decide(plan, looks_ahead=True).to_start) == 1


def test_a_count_is_passed_as_a_number_and_keeps_the_id_of_its_text(project):
    (point,) = plan_of_text(project, "grid: {unique_tokens: [250M], model_size: [1B]}").points
    assert sweep_tool.plan(project.file).command.item() == ["echo", "--unique_tokens=250000000", "--model_size=1B"]
    assert point.run.trainer.args["unique_tokens"] == "250M" and point.params["unique_tokens"] == 250_000_000


def test_a_plus_sets_an_option_of_a_section_that_the_file_lacks(project):
    plan = plan_of_text(project, "grid: {x: [1, 2, 3]}", "+budget.runs=2", "+roles.x=seed", "+search.x=1")
    assert plan.sweep.spec.budget == {"runs": 2} and plan.roles.of("x") == "seed"
    assert plan.points[0].params == {"x": 1, "search.x": 1}


def test_a_comment_about_hydra_changes_no_argument(project):
    project.write("sweep.yaml", "trainer: {command: [python, t.py], flags: key=value}\nparams: {note: 'a,b'}")
    words = []
    for text in ("print(1)", '"""Not for Hydra."""\nprint(1)  # we do not use hydra', "import hydra"):
        project.write("t.py", text)
        words.append(sweep_tool.plan(project.file).command.item()[-1])
    assert words == ["note=a,b", "note=a,b", "note='a,b'"]


TUNED = "params: {eta: 0.004}\ntune: {eta: {values: [0.001, 0.002, 0.004, 0.008, 0.016]}}\n"


@pytest.mark.parametrize("metric", ["metric: accuracy", "metric: eval/bleu", "metric: mine\nroles: {mine: score}"])
def test_a_score_is_maximised(project, metric):
    plan = plan_of_text(project, TUNED + metric)
    _, last = drive(plan, Memory(lambda args: 0.8 - 0.02 * np.log(args["eta"] / 0.008) ** 2))
    assert [each.params["eta"] for each in last.members if each.params["best"]] == [0.008]


def test_a_metric_that_may_go_either_way_needs_a_goal_but_its_runs_still_open(project):
    project.write("sweep.yaml", ECHO + TUNED + "metric: mine")
    for verb in ("plan", "launch"):
        assert "write metric: {name: mine, goal: min}, or max" in project.sweep(verb, status=2).stderr
    assert project.states() == ["new"] * 3
    project.sweep("plan", "+metric.goal=max")


def test_declared_seeds_share_a_walk_and_guessed_ones_keep_their_own(project):
    def walks(text):
        return len({each.group for each in Memory(None).decide(plan_of_text(project, TUNED + text)).members})

    assert walks("metric: loss\ngrid: {rs: [0, 1]}\nroles: {rs: seed}") == 1
    assert walks("metric: loss\ngrid: {random_seed: [0, 1]}") == 2  # as the releases named them


def test_a_sweep_under_other_names_pools_nothing_and_fits_no_early_result(project):
    script = (
        'BEGIN {s = (N > 2e8 && D > 1e10 && V == "b") ? 300 : 1000; '
        'print "step", s, "loss", 1.7 + 400 / N^0.34 + 410 / (D * s / 1000)^0.28 + 0.5 * (V == "b")}'
    )
    trainer = {
        "command": ["awk", "-v", "N=${big}", "-v", "D=${toks}", "-v", "V=${flavour}", script],
        "args": {},
        "metrics": {"patterns": [r"step (?P<step>\d+) loss (?P<loss>\S+)"]},
    }
    grid = {"big": ["30M", "100M", "300M"], "toks": ["1B", "4B", "16B"], "flavour": ["a", "b"]}
    sweep = {
        "trainer": trainer,
        "params": {"max_iters": 1000},
        "grid": grid,
        "roles": {"big": "size", "toks": "tokens"},
    }
    project.write("sweep.yaml", json.dumps(sweep | {"metric": "loss"}))
    project.launch()
    found = project.look("fit", "--predict", "N=1B,D=20B")
    truth = 1.7 + 400 / 1e9**0.34 + 410 / 2e10**0.28
    assert {row["flavour"]: row["loss"] for row in found["predictions"]} == approx(
        {"a": truth, "b": truth + 0.5}, rel=0.02
    )
    assert found["left_out"] == {"its result is from an early step": 1}
    assert "differ in flavour" in project.sweep("fit", "--law", "chinchilla", status=2).stderr
    project.sweep("accept")
    assert "its result is from an early step" not in project.look("fit")["left_out"]
