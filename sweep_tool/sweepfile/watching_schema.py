"""The sections stop and notify."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from sweep_tool.sweepfile.fields import Model, Share, Words, listed

Event = Literal["finished", "failed", "off_track"]


class StopSection(Model):
    behind: Share | None = Field(
        default=None, description="Stop a run that will end this far above the best at its size and tokens, as in 1%."
    )
    nan: bool = Field(default=True, description="Stop a run whose loss stays NaN.")


class Notify(Model):
    events: Annotated[list[Event], BeforeValidator(listed)] = ["finished", "failed", "off_track"]  # noqa: RUF012
    command: Words | None = Field(default=None, description="Gets one JSON object on standard input.")
    url: str | None = Field(default=None, description="An address that Apprise knows, or ${oc.env:NAME}.")

    @model_validator(mode="after")
    def _has_a_channel(self) -> "Notify":
        if not (self.command or self.url):
            raise ValueError("give a command or a url")
        return self
