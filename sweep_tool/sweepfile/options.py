"""Overrides of the file's own options, such as `metric.goal=max`, as opposed to overrides of parameters."""

from collections.abc import Container
from typing import Any

from sweep_tool.costs import COSTS
from sweep_tool.errors import Origin, Problems, SweepError
from sweep_tool.language.values import Key
from sweep_tool.sweepfile.axes import parse_key
from sweep_tool.sweepfile.notify_address import is_only_a_variable
from sweep_tool.sweepfile.overrides import Change
from sweep_tool.sweepfile.schema.sections import FitSection, Metric, MixtureAxis, Notify, StopSection, SweepFile
from sweep_tool.sweepfile.schema.strategies import Search, Target
from sweep_tool.sweepfile.strategy_sections import STRATEGY_SECTIONS
from sweep_tool.sweepfile.tree import find, merge, nest
from sweep_tool.sweepfile.validation import validate
from sweep_tool.sweepfile.yaml_file import YamlFile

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
