"""The setting that only the JAX trainer has. It does not change the result beyond rounding."""

from typing import Annotated

from pydantic import Field

from sweep_tool.trainers.llama.settings import Settings


class JaxSettings(Settings):
    # Devices along the axes data, fsdp and model; -1 takes the rest.
    mesh: Annotated[str, Field(pattern=r"^(-1|[1-9]\d*)(,(-1|[1-9]\d*)){2}$")] = "-1,1,1"
