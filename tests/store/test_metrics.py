import json
import math

from hypothesis import given
from hypothesis import strategies as st

from sweep_tool.store.metrics import MAX_LINE, curve, last_values, parse_lines
from sweep_tool.store.runs import Attempt
from sweep_tool.store.state import divergence


def attempts(folder, *texts):
    for number, text in enumerate(texts, 1):
        attempt = Attempt(folder, number)
        attempt.path.mkdir()
        attempt.file("metrics.jsonl").write_text(text)
    return attempt


def lines(steps, **values):
    return "".join(json.dumps({"step": step, **values}) + "\n" for step in steps)


def test_a_resumed_attempt_supersedes_from_its_first_step(tmp_path):
    last = attempts(tmp_path, lines([1, 2, 3], loss=1) + lines([4], loss=math.nan, lost=1), "", lines([3], loss=2))
    assert curve(last) == [(1, {"loss": 1}), (2, {"loss": 1}), (3, {"loss": 2})]
    assert last_values(last)[:2] == ({"loss": [2, 3]}, 3)


def test_torn_and_overlong_lines_are_skipped(tmp_path):
    overlong = " " * MAX_LINE + lines([9], loss=9)
    assert curve(attempts(tmp_path, lines([1], loss=1) + overlong + '{"step": 2, "loss": 0.')) == [(1, {"loss": 1})]


def test_a_line_without_a_step_belongs_to_the_step_before(tmp_path):
    last = attempts(tmp_path, lines([5], loss=1) + '{"eval": {"loss": "NaN", "list": [1]}}\n')
    ((step, values),) = curve(last)
    assert (step, list(values), math.isnan(values["eval.loss"])) == (5, ["loss", "eval.loss"], True)


def test_the_last_value_is_the_last_reported_even_if_steps_restart_with_each_epoch(tmp_path):
    last = attempts(tmp_path, lines([100], loss=2, other=2) + lines([40], loss=1, other=1))
    last.file("metrics.jsonl", node=1).write_text(lines([30], loss=8) + lines([50], other=9))
    assert last_values(last)[:2] == ({"loss": [1, 40], "other": [9, 50]}, 100)


def test_nan_and_inf_as_a_format_string_writes_them():
    ((_, values),) = parse_lines([b'{"step": 2, "a": nan, "b":-inf, "c": -nan , "d": 1}'])
    assert repr(values) == "{'a': nan, 'b': -inf, 'c': nan, 'd': 1}"


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_subnormal=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["step", "a", ""]), inner),
)


@given(st.lists(anything.map(json.dumps) | st.binary(max_size=20), max_size=5))
def test_any_lines_give_plain_rows(given_lines):
    for step, values in parse_lines(given_lines):
        assert step is None or math.isfinite(step)
        assert values and all(isinstance(value, int | float | str) for value in values.values())


def test_a_breakdown_is_the_first_step_from_which_a_metric_never_recovered(tmp_path):
    first = lines([1], loss=math.inf) + lines([2], loss=1) + lines([3], loss=math.inf) + lines([4], loss=math.nan)
    last = attempts(tmp_path, first, lines([5, 6], loss=math.nan) + lines([6], val_loss=math.nan, lr=1))
    breakdowns = last_values(last).breakdowns
    assert repr(breakdowns) == "{'loss': [inf, 3], 'val_loss': [nan, 6]}"
    assert divergence(breakdowns, "val_loss") == "loss is inf at step 3"


def test_half_a_character_is_mended():
    (report,) = parse_lines([r'{"step": 1, "sample": "cut \ud83d", "caf\udce9": 3}'])
    assert report.values == {"sample": "cut ?", "caf?": 3}
