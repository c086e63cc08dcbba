import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sweep_tool.errors import Origin, SweepError
from sweep_tool.spec.language.expressions import Expression, UnknownName
from sweep_tool.spec.language.functions import FUNCTIONS
from sweep_tool.spec.language.references import Template
from sweep_tool.spec.language.values import parse_counts, parse_duration, parse_number

VALUES = {"x": -2, "name": "llama", "sizes": [1, 2, 3], "table": {"4": 0.5}}


class Names:
    def lookup(self, key):
        if len(key) > 1 or key[0] not in VALUES:
            raise UnknownName(key[0])
        return VALUES[key[0]]


def evaluate(text):
    return Expression(text, Origin("test")).evaluate(Names())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x ** 2", 4),
        ("0.1 * 3", 0.3),
        ("2e9 // 7", 285714285),
        ("1e21 == 10 ** 21", True),
        ("2.5 * 4", 10),
        ("1 if x < 0 < 1 else 2", 1),
        ("f'{name}-{0.1 * 3}-{x:03d}'", "llama-0.3--02"),
        ("json({'bits': 4, 'on': true})", '{"bits": 4, "on": true}'),
        ("[s * 2 for s in sizes if s > 1]", [4, 6]),
        ("{k: v for k, v in zip(['a', 'b', 'c'], sizes)}", {"a": 1, "b": 2, "c": 3}),
        ("table[4] or 1", 0.5),
        ("join(sizes[1:], ',')", "2,3"),
        ("max(s for s in sizes) + ceil(log2(5))", 6),
        ("None if x in (1, 2) else name", "llama"),
    ],
)
def test_values(text, value):
    found = evaluate(text)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "text",
    [
        *["__import__('os')", "open('f')", "name.upper()", "().__class__", "'a'.__len__", "(lambda: 1)()", "(y := 1)"],
        *["2 ^ 3", "1 / 0", "name * 2", "'%s' % x", "x ** 0.5", "sizes[9]", "float('nan')", "1j", "max(*sizes)", "2B"],
    ],
)
def test_no_other_code_runs(text):
    with pytest.raises(SweepError):
        evaluate(text)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "9**9**9",
            "[0] * 10**9",
            "range(10**12)",
            "f'{1:999999999}'",
            "round(1, -10**9)",
            "[[[0] * 999] * 999] * 999",
        ],
        *["[0 for a in range(9999) for b in range(9999) for c in range(9999)]", "-" * 5000 + "1", "1+" * 4000 + "1"],
    ],
)
def test_costly_expressions_are_refused(text):
    with pytest.raises(SweepError, match=r"limit|too deeply"):
        evaluate(text)


arithmetic = st.recursive(
    st.integers(-50, 50).map(lambda n: f"({n})") | st.just("x"),
    lambda inner: st.tuples(inner, st.sampled_from(["+", "-", "*", "//", "%", "<", "==", "and", "or"]), inner).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=12,
)


@given(arithmetic)
def test_arithmetic_is_pythons(text):
    try:
        expected = eval(text, dict(VALUES))
    except ZeroDivisionError:
        with pytest.raises(SweepError):
            evaluate(text)
    else:
        assert evaluate(text) == expected


TOKENS = [
    *VALUES,
    *FUNCTIONS,
    *"()[]{}:,.+-*/%<",
    "**",
    " for ",
    " in ",
    " if ",
    " else ",
    "1",
    "0.5",
    "'a'",
    "f'{",
    "}'",
]


@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text(max_size=30))
def test_any_text_gives_a_value_or_a_message(text):
    for parse in (lambda: evaluate(text), lambda: Template("${" + text, ("a",), Origin("test")).evaluate(Names())):
        try:
            assert isinstance(parse(), int | float | str | list | dict | None)
        except SweepError as error:
            assert str(error).startswith("test: ")


@given(st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False) | st.integers())
@example(5e-324)  # not generated, since an older JAX switches subnormals off for the whole process
def test_numbers_read_back(number):
    assert float(parse_number(repr(number))) == float(number)


def test_counts_and_durations():
    assert parse_counts(["82k", "3B", "1.5M", "10.75B", "x"]) == [82_000, 3 * 10**9, 1_500_000, 10_750_000_000, "x"]
    assert list(map(parse_duration, ["90m", "2d", "1:30:00", "1-00:00:01", "1h30m"])) == [
        5400,
        172800,
        5400,
        86401,
        5400,
    ]
