"""pydantic's errors as messages with a file, a line and a suggestion."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sweep_tool.errors import Origin, SweepError, suggest
from sweep_tool.sweepfile.yaml_file import Location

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
