"""Files as people save them, and files past the limits."""

import json
import resource
import subprocess

import pytest
from conftest import SWEEP
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sweep_tool import SweepError
from sweep_tool.choose.registry import make_plan

SWEEP_FILE = "trainer:\n  command: [train]\nparams:\n  net: big\n  note: größer ☃\ngrid:\n  lr: [1e-3, 1e-2]\n"
CONF = "# @package _global_\nwidth: 8\nlabel: é\n"
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "tabs after colons": lambda text: text.replace(": ", ":\t").encode(),
    "document marks": lambda text: (text.replace("trainer:", "---\ntrainer:") + "...\n").encode(),
    "anchors": lambda text: (
        text.replace("  net: big", "  <<: [&a {net: big}, *a]").replace("width: 8", "<<: {width: 8}").encode()
    ),
}


def ids(project, save):
    (project.root / "conf/net").mkdir(exist_ok=True)
    (project.root / "conf/net/big.yaml").write_bytes(save(CONF))
    project.file.write_bytes(save(SWEEP_FILE))
    return [point.run.id for point in make_plan(project.file).points]


@pytest.mark.parametrize("form", SAVED)
def test_the_same_runs(project, form):
    assert ids(project, SAVED[form]) == ids(project, str.encode)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda text: text.replace("  lr", "\tlr").encode(), "sweep.yaml:7: .*indent with spaces"),
        (lambda text: text.encode("cp1252", "replace"), "sweep.yaml:5: is not UTF-8"),
        (lambda text: text.replace("  lr", "\u00a0\u00a0lr").encode(), "sweep.yaml:7: .*no-break space"),
        (lambda text: b"grid: {x: [1]}\nmetric:\xc2\xa0loss\nname: a\n", "sweep.yaml:2: .*no-break space"),
        (lambda text: text.replace("1e-3", "1e−3").encode(), "sweep.yaml:7: .*typographic"),
    ],
)
def test_or_a_message_that_names_the_cause(project, save, message):
    with pytest.raises(SweepError, match=message):
        ids(project, save)


def doubling(first, line):
    return "\n".join([first, *(line.format(n=n, before=n - 1) for n in range(1, 40))])


PAST_THE_LIMITS = {
    "size": "# " + "x" * (2 << 20),
    "nesting": "params: {a: " + "[" * 100_000 + "]" * 100_000 + "}",
    "aliases": doubling("params:\n  a0: &a0 [1, 1]", "  a{n}: &a{n} [*a{before}, *a{before}]"),
    "references": doubling("params:\n  a0: [1, 1]", "  a{n}: ['${{a{before}}}', '${{a{before}}}']"),
    "text": doubling("params:\n  a0: xx", "  a{n}: ${{a{before}}}${{a{before}}}"),
    "points": "grid: {" + ", ".join(f"k{n}: [1, 2, 3]" for n in range(30)) + "}",
    "range": "grid: {a: {linear: [0, 1], n: 1000000000}}",
    "power": "derive: {a: 9**9**9}",
    "loops at every point": "grid: {b: {linear: [1, 500], n: 500}}\n"
    "derive: {a: 'len([0 for i in range(9999) for j in range(9999)])'}",
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
@pytest.mark.slow
def test_past_a_limit_is_refused_in_little_memory(project, name):
    project.write("sweep.yaml", "trainer: {command: [x]}\n" + PAST_THE_LIMITS[name])
    process = subprocess.Popen([*SWEEP, "plan", "sweep.yaml"], stderr=subprocess.PIPE, text=True)
    resource.prlimit(process.pid, resource.RLIMIT_AS, (300 << 20, 300 << 20))
    assert "limit" in process.communicate(timeout=60)[1]
    assert process.returncode == 2


KEYS = st.sampled_from(
    [
        "params",
        "grid",
        "zip",
        "cases",
        "derive",
        "where",
        "resources",
        "paths",
        "executor",
        "metric",
        "tune",
        "search",
        "branch",
        "fit",
        "budget",
        "trainer.args",
        "trainer.env",
        "a",
        "b",
        "a.b",
        "lr",
        "model",
        "seed",
        "space",
        "trials",
        "values",
        "start",
        "factor",
        "log",
        "n",
        "choice",
        "kind",
        "gpus",
        "time",
        "method",
        "parameters",
        "value",
        "program",
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2, -1.5, "", "a", "${a}", "${b.0}", "???", "7k", "a + 1", "slurm", "1m", "grid"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=600)
@given(
    st.dictionaries(KEYS, VALUES, max_size=2),
    st.dictionaries(KEYS, VALUES, max_size=2),
    st.sampled_from(["params", "grid", "derive"]),
)
def test_any_sweep_file_gives_a_plan_or_a_message(project, top, inner, section):
    start = {"program": "x"} if "parameters" in top else {"trainer": {"command": ["x"]}, section: inner}
    project.file.write_text(json.dumps(start | top))
    try:
        assert make_plan(project.file).points
    except SweepError as error:
        assert error.problems
