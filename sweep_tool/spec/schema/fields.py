"""The kinds of field that the models of a sweep file are made of, and validating by them."""

import re
import signal
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.names import flatten
from sweep_tool.roles import Role, role_named
from sweep_tool.spec.language.values import is_number, parse_duration
from sweep_tool.spec.yaml_file import Location

# The kinds of field that the models of a sweep file are made of.


def _word(value: Any) -> Any:
    """Turn a number into text, since a number among the words of a command is a word too."""
    return str(value) if is_number(value) else value


def _one_line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def checked(parse: Callable[[Any], Any]) -> BeforeValidator:
    """Accept a value only if `parse` does, but keep it as it was written."""

    def check(value: Any) -> Any:
        parse(value)
        return value

    return BeforeValidator(check)


def signal_name(name: str) -> str:
    """Return a signal's name in capitals and without its SIG."""
    name = name.upper().removeprefix("SIG")
    if f"SIG{name}" not in signal.Signals.__members__:
        raise ValueError(f"'{name}' is not a signal; choose from TERM, INT, HUP, USR1, USR2")
    return name


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


def _share(value: Any) -> Any:
    """Read `1%` as 0.01."""
    if isinstance(value, str) and (match := re.fullmatch(r"(?P<number>\d*\.?\d+) ?%", value)):
        return float(match["number"]) / 100
    if not is_number(value) or value >= 1:
        raise ValueError("must be a share, as in 2% or 0.02")
    return value


def _not_a_shell_line(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("must be a list of words, as in [python, train.py]; no shell reads it")
    return value


def listed(value: Any) -> Any:
    """Let one text stand for a list of one, and drop a list's null items."""
    if isinstance(value, list):
        return [item for item in value if item is not None]
    return [value] if isinstance(value, str) else value


def shorthand(field: str) -> BeforeValidator:
    """Let text stand for a mapping with that one field."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


Word = Annotated[str, BeforeValidator(_word)]
Words = Annotated[list[Word], Field(min_length=1), BeforeValidator(_not_a_shell_line)]
Line = Annotated[Word, AfterValidator(_one_line)]
Texts = Annotated[list[str], BeforeValidator(listed)]
Duration = Annotated[str, checked(parse_duration)]
Regex = Annotated[str, AfterValidator(_regex)]
Share = Annotated[float, Field(gt=0), BeforeValidator(_share)]
Count = Annotated[int, Field(ge=1, le=10**9)]

DeclaredRoles = Annotated[
    dict[str, Annotated[Role, BeforeValidator(role_named)]],
    BeforeValidator(lambda value: flatten(value) if isinstance(value, dict) else value),  # `roles.optim.eta=lr` nests
]


class Model(BaseModel):
    """An immutable model that refuses unknown keys and converts no types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


# pydantic's errors as messages with a file, a line and a suggestion.

M = TypeVar("M", bound=BaseModel)
_PLAIN_WORDS = {"dict_type": "must be a mapping", "model_type": "must be a mapping", "list_type": "must be a list"}


class _Place(NamedTuple):
    """Where an error lies."""

    location: Location  # the keys that the user wrote
    owner: type[BaseModel]  # the model that the last of them belongs to


def validate(model: type[M], data: Any, origin: Callable[..., Origin]) -> M:
    """Check data against a model, and raise all its faults. `origin(*location)` names the place of a key in it."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        messages: dict[Location, str] = {}
        for error in failure.errors():
            place = _locate(model, data, error)
            # Each branch of a union gives an error of its own, and the first is enough.
            is_reported = any(other[: len(place.location)] == place.location for other in messages)
            if not is_reported:
                messages[place.location] = _message(error, place)
        raise SweepError(*(f"{origin(*location)}: {message}" for location, message in messages.items())) from None


def _message(error: ErrorDetails, place: _Place) -> str:
    if error["type"] == "extra_forbidden":
        known = (field.alias or name for name, field in place.owner.model_fields.items())
        return f"unknown key{suggest(str(place.location[-1]), known)}"
    if error["type"] == "missing":
        return "is required"
    if error["type"] == "value_error":
        return error["msg"].removeprefix("Value error, ")
    wanted = _PLAIN_WORDS.get(error["type"]) or re.sub(r"^\w+ should", "must", error["msg"])
    return f"{wanted}, not {error['input']!r:.60}"


def _locate(model: type[BaseModel], data: Any, error: ErrorDetails) -> _Place:
    """Follow an error's path through the data, skipping the parts that are pydantic's names for a union's branches."""
    location = []
    owner = model
    for index, part in enumerate(error["loc"]):
        is_written = (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int))
        is_the_missing_key = error["type"] == "missing" and index == len(error["loc"]) - 1
        if is_written:
            data = data[part]
        elif not is_the_missing_key:
            continue
        location.append(part)
        owner = model
        if isinstance(part, str) and part in model.model_fields:
            model = _inner_model(model.model_fields[part].annotation) or model
    return _Place(tuple(location), owner)


def _inner_model(annotation: Any) -> type[BaseModel] | None:
    """Return the first model within a type such as `list[Model] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)
