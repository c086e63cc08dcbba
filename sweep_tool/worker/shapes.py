"""A run's resources as the text by which launches group runs."""

from functools import cache

from sweep_tool.sweepfile.schema import Resources


@cache
def shape_of(resources: Resources) -> str:
    return resources.model_dump_json(exclude_defaults=True)


@cache
def resources_of(shape: str) -> Resources:
    return Resources.model_validate_json(shape)
