"""The settings of llama_eval. A default here is part of stored runs' meaning, so it never changes."""

from typing import Literal

from pydantic import model_validator

from sweep_tool.trainers.llama.formats import Format, FormatName, format_named
from sweep_tool.trainers.llama.settings import FULL_PRECISION, Data
from sweep_tool.trainers.protocol import Positive, Strict


class EvalSettings(Strict):
    run_folders = ("checkpoint",)

    checkpoint: str  # the folder of a finished run of a built-in Llama
    w_bits: Literal[2, 3, 4, 5, 6, 7, 8, 16] = 16  # short for the format int2 to int8
    w_format: FormatName = "none"
    group_size: Positive | None = None
    method: Literal["rtn", "gptq"] = "rtn"
    calibration_tokens: Positive = 16384  # of the training data, for GPTQ
    # Each of these is by default what the model was trained with.
    data: Data | None = None
    eval_tokens: Positive | None = None

    # These change how the result is reached, but not the result, beyond rounding.
    eval_batch_size: Positive | None = None
    device: Literal["auto", "cpu"] = "auto"

    @property
    def format(self) -> Format | None:
        return format_named(self.w_format if self.w_bits == FULL_PRECISION else f"int{self.w_bits}", self.group_size)

    def without_effect(self) -> list[str]:
        if self.format is None:
            return ["method", "group_size", "calibration_tokens"]
        return ["calibration_tokens"] if self.method == "rtn" else []

    @model_validator(mode="after")
    def _one_format(self) -> "EvalSettings":
        if self.w_bits < FULL_PRECISION and self.w_format != "none":
            raise ValueError("w_bits and w_format are both set, here or in the parent; keep one")
        return self
