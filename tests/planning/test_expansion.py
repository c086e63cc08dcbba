"""From a sweep file to points."""

import pytest

from sweep_tool import SweepError
from sweep_tool.choose.registry import make_plan

HEAD = "trainer: {command: [train]}\n"


@pytest.fixture
def points(project):
    def expand(text, *overrides):
        path = project.write("sweep.yaml", text if "trainer:" in text else HEAD + text)
        return [point.params for point in make_plan(path, overrides).points]

    return expand


@pytest.fixture
def refusal(points):
    def refused(text, *overrides):
        with pytest.raises(SweepError) as caught:
            points(text, *overrides)
        return str(caught.value)

    return refused


def test_zip_is_one_axis(points):
    found = points("zip: {width: [64, 128, 256], depth: [2, 4, 8]}\ngrid: {lr: [0.1, 0.2]}")
    assert [tuple(p.values()) for p in found] == [(w, w // 32, lr) for w in (64, 128, 256) for lr in (0.1, 0.2)]


def test_unequal_zip_names_both_keys_and_lengths(refusal):
    assert "width has 3, depth has 2" in refusal("zip: {width: [1, 2, 3], depth: [2, 4]}")


def test_cases_hold_their_own_grids(points):
    found = points("cases: [{bits: 16}, {grid: {bits: [4, 8], group_size: [64, 128]}}]")
    assert found == [{"bits": 16}] + [{"bits": b, "group_size": g} for b in (4, 8) for g in (64, 128)]


def test_where_counts_what_each_rule_excludes(project):
    project.write(
        "sweep.yaml",
        HEAD + "grid: {n_params: [1M, 2M, 4M], tokens: [1B, 2B, 5B]}\nwhere: [6 * n_params * tokens <= 5e16]",
    )
    plan = project.json("plan")
    assert (len(plan["runs"]), plan["excluded"], plan["flops"]) == (7, 2, 6e15 * (8 + 6 + 12))
    assert "2 excluded by: 6 * n_params * tokens <= 5e16" in project.sweep("plan").stdout
    assert not project.store.exists()


def test_a_rule_that_excludes_everything_is_an_error(refusal):
    assert "'x > 5' excludes 2" in refusal("grid: {x: [1, 2]}\nwhere: [x > 5]")


def test_a_size_can_be_compared_with_a_suffix(points):
    assert points("grid: {tokens: [1B, 2B]}\nwhere: tokens > 1.5B") == [{"tokens": 2 * 10**9}]


def test_an_excluded_point_is_not_evaluated(points):
    assert points("grid: {x: [0, 2]}\nderive: {y: 1 / x}\nwhere: x > 0") == [{"x": 2, "y": 0.5}]


def test_derived_values_are_typed_and_in_any_order(points):
    (found,) = points("params: {n_params: 30M, batch: 512}\nderive: {steps: tokens // batch, tokens: 20 * n_params}")
    assert found == {"n_params": 30_000_000, "batch": 512, "tokens": 600_000_000, "steps": 1_171_875}
    assert {type(value) for value in found.values()} == {int}


def test_references_and_expressions_are_one_graph(points):
    (found,) = points('params: {a: 2, c: "${b}", name: "run-${c}", m: {x: 1, y: "${.x}"}}\nderive: {b: a * 3 + m.y}')
    assert (found["c"], found["name"]) == (7, "run-7")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-5", 1e-5), ("2e9", 2_000_000_000), ("1.5e3", 1500), ("1e23", 10**23), ("1.0", 1.0), ("1_000", 1000)],
        *[("no", "no"), ("on", "on"), ("7b", "7b"), ("30M", "30M"), ("007", "007"), ("1:30:00", "1:30:00")],
        *[("'1e-5'", "1e-5"), ("true", True), ("2026-01-02", "2026-01-02"), (r"\${x}", "${x}")],
    ],
)
def test_scalars(points, text, value):
    found = points(f"params:\n  x: {text}")[0]["x"]
    assert (found, type(found)) == (value, type(value))


def test_generated_values_survive_a_wider_range(points):
    narrow = [p["lr"] for p in points("grid: {lr: {log: [1e-4, 1e-2], n: 5}}")]
    assert narrow == [0.0001, 0.000316, 0.001, 0.00316, 0.01]
    assert set(narrow) < {p["lr"] for p in points("grid: {lr: {log: [1e-5, 1e-1], n: 9}}")}
    assert [p["x"] for p in points("grid: {x: {linear: [-0.1, 0.2], n: 4}}")] == [-0.1, 0, 0.1, 0.2]


def test_precedence(project, points):
    project.write("conf/optim/adam.yaml", "lr: 1\nbeta1: 0.9\neps: 1\ndecay: 1")
    text = (
        "params: {optim: adam, optim.eps: 2, optim.lr: 2, optim.decay: 2}\ngrid: {optim.lr: [3, 4], optim.decay: [3]}"
    )
    found = points(text, "optim.decay=5")
    expected = {"optim": "adam", "optim.beta1": 0.9, "optim.eps": 2, "optim.decay": 5}
    assert found == [expected | {"optim.lr": 3}, expected | {"optim.lr": 4}]


def test_the_command_line_replaces_a_definition(points):
    text = "grid: {lr: [1, 2, 3]}\nderive: {tokens: lr * 10}"
    assert points(text, "lr=1e-3,3e-3", "tokens=2e9") == [{"lr": lr, "tokens": 2 * 10**9} for lr in (0.001, 0.003)]
    assert [p["seed"] for p in points(text, "lr=1", "+seed=range(3)")] == [0, 1, 2]
    assert points(text, "lr=1", "~tokens") == [{"lr": 1}]
    assert points(text, "lr=1", "tokens=3B")[0]["tokens"] == 3 * 10**9


def test_a_picked_file_compares_equal_to_its_name(points):
    found = points("grid: {model: [7k, 28k]}\nderive: {tag: 'f\"m{model}\"'}\nwhere: model != '7k'")
    assert [(p["model"], p["tag"], p["model.width"]) for p in found] == [("28k", "m28k", 48)]


def test_a_derived_value_can_pick_a_file(points):
    found = points('grid: {big: [false, true]}\nderive: {model: \'"28k" if big else "7k"\', n: model.width}')
    assert [p["n"] for p in found] == [24, 48]


def test_packaged_groups_leave_a_users_own_text_alone(points):
    assert points("params: {model: gpt2, data: /some/where}") == [{"model": "gpt2", "data": "/some/where"}]


def test_resources_can_be_derived(project):
    path = project.write(
        "sweep.yaml",
        HEAD
        + "grid: {n_params: [1e8, 1e9]}\nresources: {time: 90m}\nderive: {resources.gpus: 8 if n_params > 2e8 else 1}",
    )
    assert [(p.run.resources.gpus, p.run.resources.time) for p in make_plan(path).points] == [(1, "90m"), (8, "90m")]


def test_read_and_glob(project, points):
    project.write("mix/b.txt", "2 beta\n")
    project.write("mix/a.txt", "1 alpha\n")
    text = """paths: {mix: mix}
derive:
  files: glob(f"{paths.mix}/*.txt")
  words: "[word for file in files for word in split(read(file))]"
"""
    assert points(text) == [
        {"files": ["${paths.mix}/a.txt", "${paths.mix}/b.txt"], "words": ["1", "alpha", "2", "beta"]}
    ]


EXPLICIT = 'trainer: {command: [train], args: {lr: "${lr}"}}\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grids: {x: [1]}", "sweep.yaml:2: grids: unknown key; did you mean 'grid'?"),
        ("params:\n  x: 1\n  x: 2", "sweep.yaml:4: 'x' is repeated (first on line 3)"),
        ("grid: {x: [1]}\nderive: {x: 2}", "sweep.yaml:3: derive.x: is also set by grid (line 2)"),
        ("grid: {x: [1e-3, 0.001]}", "listed twice"),
        ("grid: {x: 3}", "must be a list"),
        ("derive: {a: b + 1, b: a + 1}", "a cycle: derive.a and derive.b need each other"),
        (
            "params: {batch: 1}\nderive: {a: btach + 1}",
            "sweep.yaml:3: derive.a: 'btach' has no value; did you mean 'batch'?",
        ),
        ('params: {x: -2}\nderive: {a: "${x} ** 2"}', "cannot be used inside an expression"),
        ("params: {x: '???'}", "pass x=..."),
        ("params: {a: ${b}}", "put a reference in quotes"),
        ("resources: {time: 90}", "sweep.yaml:2: resources.time: 90 is not a duration"),
        ("resources: {gpu: 1}", "resources.gpu: unknown key; did you mean 'gpus'?"),
        ("executor: slrum", "did you mean 'slurm'?"),
        ("executor: {kind: local, slot: 2}", "sweep.yaml:2: executor.slot: unknown key; did you mean 'slots'?"),
        ("params: {optim: {lr: 1, beta1: 2}}\ngrid: {optim.lrr: [1, 2]}", "did you mean 'optim.lr'?"),
        ("params: {model: 7k, model.dropout: 0.1}", "+model.dropout adds a new key"),
        ('params: {a: "${paths.dat}"}\npaths: {data: x}', "did you mean 'paths.data'?"),
        ("derive: {a: read('absent')}", "absent: cannot be read"),
        ("derive: {a: glob('*.absent')}", "no file matches"),
        ("format: 2", "upgrade"),
        ("grid: {n_params: [10M 30M, 100M]}", "'10M 30M' is not one number; is a comma missing?"),
        ("fit: {law: chinchila}", "sweep.yaml:2: fit.law: there is no law 'chinchila'; did you mean 'chinchilla'?"),
        ("params: {lr: 1}\nwhere: lr=1", "== compares"),
        ("trainer: {command: python train.py}", "must be a list of words"),
        ("trainer: {command: [a], stop: {grase: 1s}}", "trainer.stop.grase: unknown key; did you mean 'grace'?"),
        ("trainer: {command: [a], env: {WANDB_API_KEY: abc}}", "a secret would be stored"),
        ("trainer: {command: [a], inputs: [absent.json]}", "trainer.inputs: cannot read"),
        ("trainer: torch_lama", "did you mean 'torch_llama'?"),
        ("trainer: torch_llama\nparams: {model: 8k, lr: 1, steps: 1}", "picks no file of conf/"),
        (
            EXPLICIT + "params: {lr: 1}\ngrid: {lrr: [1, 2]}",
            "grid.lrr: is swept but changes no run; did you mean 'lr'?",
        ),
        (EXPLICIT + "params: {lr: 1}\ngrid: {resources.cpus: [1, 2]}", "changes no run"),
        (EXPLICIT + "grid: {a: [1, 2]}\nderive: {lr: 0 * a + 1}", "grid.a: is swept but changes no run"),
    ],
)
def test_refusals(refusal, text, expected):
    assert expected in refusal(text)


def test_an_unknown_override_is_refused(refusal):
    assert "did you mean 'lr'?" in refusal("params: {lr: 1}", "lrr=2")


def test_a_parameter_that_reaches_no_argument_is_not_launched(project):
    project.write("sweep.yaml", EXPLICIT + "params: {lr: 1, lrr: 2}")
    fault = "sweep.yaml:2: params.lrr: reaches no argument of the trainer; did you mean 'lr'?"
    assert fault in project.sweep("plan").stderr and fault in project.launch(status=2).stderr
    assert not project.store.exists()
    assert not make_plan(project.write("sweep.yaml", project.file.read_text() + "\nlabels: [lrr]")).unpassed


@pytest.mark.parametrize(
    ("trainer", "is_refused"),
    [
        ("", True),
        (", args: {max_norm: '${clip}'}", True),
        (", flags: {nulls: true}", False),
        (", flags: {nulls: false}", False),
        (", flags: none", False),
        (", args: {clipped: '${is_clipped}'}", False),
    ],
)
def test_a_swept_null_is_passed_or_said_to_be_the_default(project, trainer, is_refused):
    text = (
        f"trainer: {{command: [echo]{trainer}}}\ngrid: {{clip: [1.0, null]}}\nderive: {{is_clipped: clip is not None}}"
    )
    assert [each.name for each in make_plan(project.write("sweep.yaml", text)).unpassed] == ["clip"] * is_refused


def test_all_problems_come_together_and_nothing_is_written(project):
    project.write(
        "sweep.yaml",
        """
        trainer: {command: [train], args: {lr: "${lr}", wd: "${decay}", a: "${a}"}}
        params: {decay: 0}
        grid: {a: {linear: [1, 16], n: 16}}
        cases:
          - {lr: 1}
          - {lr: "???"}
          - {lr: 3, decai: 1}
        """,
    )
    message = project.launch(status=2).stderr
    assert "sweep.yaml:6: cases[1].lr: has no value" in message
    assert "sweep.yaml:7: cases[2].decai: is swept but changes no run; did you mean 'decay'?" in message
    assert not project.store.exists()


def test_plan_shows_only_what_varies(project):
    project.write("sweep.yaml", HEAD + "params: {constant: 1}\ngrid: {model: [7k, 28k]}\nderive: {w: model.width}")
    assert project.sweep("plan").stdout.splitlines()[0].split() == ["run", "state", "model", "w"]


@pytest.mark.parametrize("names", [["net", "net.width"], ["net.width", "net"], ["a.net.width", "a.net"]])
def test_an_arg_under_a_plain_one_is_passed_beside_it(project, names):
    args = ", ".join(f"{name}: {len(name)}" for name in names)
    project.write("sweep.yaml", f"trainer: {{command: [train], flags: key=value, args: {{{args}}}}}")
    (run,) = project.json("plan")["runs"]
    assert run["command"] == ["train", *(f"{name}={len(name)}" for name in sorted(names))]


def test_a_key_never_replaces_the_plain_value_above_it(points, refusal):
    assert "+net.width adds a separate key" in refusal("params: {net: small, net.width: 32}")
    assert points("params: {+net.width: 32}\ngrid: {net: [small]}") == [{"net": "small", "net.width": 32}]
    launcher = "trainer: {command: [train], launcher: torchrun}"
    assert "trainer.launcher is not written as a mapping" in refusal(launcher, "trainer.launcher.processes=2")


def test_an_axis_picks_files_or_holds_text_but_not_both(refusal):
    assert "'30M' picks a file of the packaged conf/model/, but '125M'" in refusal("grid: {model: [30M, 125M]}")


def test_an_override_that_would_do_nothing_is_refused(refusal):
    assert "model.width=null leaves a value out" in refusal("params: {model: 7k}", "~model.width")
    assert "did you mean 'lr', without its section?" in refusal("grid: {lr: [1, 2]}", "grid.lr=3")
