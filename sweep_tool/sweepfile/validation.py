"""pydantic's errors as messages with a file, a line and a suggestion."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from sweep_tool.errors import Origin, SweepError, suggest

M = TypeVar("M", bound=BaseModel)
_PLAIN_WORDS = {"dict_type": "must be a mapping", "model_type": "must be a mapping", "list_type": "must be a list"}


def validate(model: type[M], data: Any, origin: Callable[..., Origin]) -> M:
    """`origin(*location)` names the place of a key under `data`."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        found: dict[tuple[Any, ...], str] = {}
        for error in failure.errors():
            location, owner = _locate(model, data, error["loc"], error["type"] == "missing")
            if error["type"] == "extra_forbidden":
                known = (field.alias or name for name, field in owner.model_fields.items())
                message = f"unknown key{suggest(str(location[-1]), known)}"
            elif error["type"] == "missing":
                message = "is required"
            elif error["type"] == "value_error":
                message = error["msg"].removeprefix("Value error, ")
            else:
                wanted = _PLAIN_WORDS.get(error["type"]) or re.sub(r"^\w+ should", "must", error["msg"])
                message = f"{wanted}, not {error['input']!r:.60}"
            if not any(other[: len(location)] == location for other in found):  # one message for a union's branches
                found[location] = message
        raise SweepError(*(f"{origin(*location)}: {message}" for location, message in found.items())) from None


def _locate(model: type[BaseModel], data: Any, parts: tuple[Any, ...], missing: bool) -> tuple[tuple[Any, ...], Any]:
    """The keys that the user wrote, without pydantic's names for a union's branches, and the last one's model."""
    location = []
    owner = model
    for index, part in enumerate(parts):
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]
        elif not (missing and index == len(parts) - 1):
            continue
        location.append(part)
        owner = model
        if part in model.model_fields:
            model = _inner_model(model.model_fields[part].annotation) or model
    return tuple(location), owner


def _inner_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)
