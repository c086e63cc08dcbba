"""Command-line overrides, in Hydra's grammar. Each changes a parameter, or one of the file's own options."""

import itertools
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sweep_tool.costs import COSTS
from sweep_tool.errors import Origin, Problems, SweepError
from sweep_tool.names import flatten
from sweep_tool.spec.axes import parse_key
from sweep_tool.spec.language.values import Key, merge_values, rounded
from sweep_tool.spec.schema.fields import validate
from sweep_tool.spec.schema.sections import (
    FitSection,
    Metric,
    MixtureAxis,
    Notify,
    Search,
    StopSection,
    SweepFile,
    Target,
)
from sweep_tool.spec.secrets import is_only_a_variable
from sweep_tool.spec.strategy_sections import STRATEGY_SECTIONS
from sweep_tool.spec.tree import find, merge, nest
from sweep_tool.spec.yaml_file import YamlFile

if TYPE_CHECKING:  # a launch without overrides may not need Hydra, which is slow to import
    from hydra.core.override_parser.types import Override

# Command-line overrides, in Hydra's grammar.

MAX_VALUES = 100_000


@dataclass(frozen=True)
class Change:
    """One override: `key=value`, `key=a,b`, `+key=value` for a new key, or `~key` to remove one."""

    name: str  # with the + that marks a new key
    values: list[Any]  # none for ~key
    origin: Origin


def parse_override(text: str, options: Callable[[str], list[str]]) -> Change:
    """`options` lists the files of a folder of conf/, for `glob()`."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    origin = Origin("command line", key=text if len(text) < 80 else f"{text[:77]}...")
    if "=" not in text and not text.startswith("~"):
        raise origin.error("an override is written key=value")
    try:
        (override,) = OverridesParser.create().parse_overrides([text])
        values = list(itertools.islice(_values(override, options), MAX_VALUES + 1))
    except (HydraException, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise origin.error(f"cannot be parsed ({reason}); quote text for Hydra too, as in \"key='a b'\"") from None
    if len(values) > MAX_VALUES or not (values or override.is_delete()):
        raise origin.error(f"must give between 1 and {MAX_VALUES:,} values")
    _, _, written = text.partition("=")
    has_exponent = re.search(r"\d\.?[eE][-+]?\d", written) is not None
    plus = "+" if override.is_add() or override.is_force_add() else ""
    package = f"@{override.package}" if override.package else ""
    name = f"{plus}{override.key_or_group}{package}"
    return Change(name, [_plain(value, has_exponent=has_exponent) for value in values], origin)


def merged(earlier: Change, later: Change) -> Change | None:
    """Return every combination of two overrides that set different keys of one mapping, or None if they do not."""
    values = [*earlier.values, *later.values]
    if not (earlier.values and later.values and all(isinstance(value, dict) for value in values)):
        return None
    first, second = ({key for value in change.values for key in flatten(value)} for change in (earlier, later))
    if first & second:
        return None
    if len(earlier.values) * len(later.values) > MAX_VALUES:
        raise later.origin.error(f"must give between 1 and {MAX_VALUES:,} values")
    pairs = itertools.product(earlier.values, later.values)
    return replace(later, values=[merge_values(merge_values({}, one), other) for one, other in pairs])


def _values(override: "Override", options: Callable[[str], list[str]]) -> Iterable[Any]:
    """Return the values that an override gives, still in Hydra's types."""
    from hydra.core.override_parser.types import Glob, Transformer

    if override.is_delete():
        return []
    if not override.is_sweep_override():
        return [override._value]
    if isinstance(override._value, Glob):
        return override._value.filter(options(override.key_or_group))
    if override.is_range_sweep():
        return (rounded(x, 12) if isinstance(x, float) else x for x in override.sweep_iterator())
    return override.sweep_iterator(Transformer.identity)


def _plain(value: Any, *, has_exponent: bool) -> Any:
    """Convert one of Hydra's values to a plain one.

    `2e9` is an integer, as in a sweep file. Hydra has already made it a float, so only the override's text can tell.
    """
    from hydra.core.override_parser.types import QuotedString

    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item, has_exponent=has_exponent) for item in value]
    if isinstance(value, dict):
        return {
            str(_plain(key, has_exponent=False)): _plain(item, has_exponent=has_exponent) for key, item in value.items()
        }
    if has_exponent and isinstance(value, float) and value.is_integer():
        return rounded(value, 15)
    return value


# Overrides of the file's own options, such as `metric.goal=max`, as opposed to overrides of parameters.

PARAMETER_SECTIONS = ("params", "grid", "zip", "derive")  # those whose keys are parameters
_OPTIONS = ("name", "metric", "where", "fit", "budget", "wandb", "roles", *STRATEGY_SECTIONS)
_FIELDS: dict[str, Container[str]] = {
    "target": Target.model_fields,
    "budget": COSTS,
    "fit": FitSection.model_fields,
    "search": Search.model_fields,
    "mixture": MixtureAxis.model_fields,
    "stop": StopSection.model_fields,
    "notify": Notify.model_fields,
    "metric": Metric.model_fields,
}
_WHOLE_WITH_ONE_FIELD = ("budget", "fit", "stop", "notify", "roles")  # so an override may add them to a file
# Options that may be written as text, each with the field that the text stands for.
_SHORTHANDS: dict[Key, str] = {
    ("metric",): "name",
    ("fit",): "law",
    ("from",): "sweep",
    ("wandb",): "project",
    ("search", "pruner"): "kind",
}


def option_changes(file: YamlFile, changes: dict[Key, Change]) -> dict[Key, Change]:
    """Return the overrides that change an option. A parameter that has an option's name comes before the option."""
    parameters = set()
    for section in PARAMETER_SECTIONS:
        if isinstance(file.data.get(section), dict):
            parameters |= {parse_key(name)[0] for name in file.data[section]}
    options = set(_OPTIONS) - parameters
    if "target" not in file.data and ("target", "at") not in changes:  # many trainers have an argument of that name
        options.discard("target")
    options |= {"from", "mixture"} & file.data.keys()
    for name in {"stop", "notify"} - parameters:  # a trainer may have such an argument too
        if name in file.data or any(key[0] == name and _is_field(key) for key in changes):
            options.add(name)

    def is_option(key: Key, change: Change) -> bool:
        """A + marks a new parameter, but Hydra's users also write it before an option that the file lacks."""
        if key[0] not in options:
            return False
        return not change.name.startswith("+") or (key[0] in (*file.data, *_WHOLE_WITH_ONE_FIELD) and _is_field(key))

    return {key: change for key, change in changes.items() if is_option(key, change)}


def _is_field(key: Key) -> bool:
    """Say whether a key lies in one of the sections that have fields, as `target.confirm` does."""
    return len(key) > 1 and (key[0] in ("tune", "roles") or key[1] in _FIELDS.get(key[0], ()))


def validate_with(file: YamlFile, options: dict[Key, Change], problems: Problems) -> SweepFile:
    """Apply overrides of options and validate the result. If it is invalid, raise that with the earlier `problems`."""
    data = _without_nulls(file.data)
    for key, change in options.items():
        if len(change.values) > 1:
            problems.add(change.origin.error("takes one value"))
        value = change.values[0] if change.values else None
        url = find(nest(key, value), ("notify", "url")).value
        if isinstance(url, str) and not is_only_a_variable(url):
            remedy = "put it in a variable, and write ${oc.env:NAME}"
            raise Origin("command line").error(f"notify.url is a secret, and overrides are kept in the store; {remedy}")
        data = merge(_spelt_out(data, key), nest(key, value))

    def origin(*location: str | int) -> Origin:
        for key, change in options.items():
            if location[: len(key)] == key:
                return change.origin
        return file.origin(*location)

    try:
        return validate(SweepFile, _without_nulls(data), origin)
    except SweepError as error:
        raise SweepError(*problems.found, *error.problems) from None


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    """Leave out the sections that have nothing under them."""
    return {name: value for name, value in data.items() if value is not None}


def _spelt_out(data: dict[str, Any], key: Key) -> dict[str, Any]:
    """Expand a shorthand that a key reaches into, so that `metric.goal=max` keeps the name in `metric: bleu`."""
    for option, field in _SHORTHANDS.items():
        if len(key) > len(option) and key[: len(option)] == option:
            written = find(data, option).value
            if isinstance(written, str):
                return merge(data, nest(option, {field: written}))
    return data
