"""The kinds of field that the models of a sweep file are made of."""

import re
import signal
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sweep_tool.language.values import is_number, parse_duration
from sweep_tool.names import flatten
from sweep_tool.roles import Role, role_named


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
