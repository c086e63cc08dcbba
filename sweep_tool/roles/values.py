"""Which values a role can have."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sweep_tool.names import last_part, plain, words
from sweep_tool.roles import COUNTS, ENDED_WELL, HYPERPARAMETERS, ONLY_ONE, Role

_POSITIVE = (*COUNTS, Role.LR, Role.BATCH, Role.WIDTH, Role.DEPTH, Role.EPOCHS, Role.SEQ_LEN, Role.GPUS)
_NUMERIC = (*_POSITIVE, *HYPERPARAMETERS, Role.SHARE, Role.NUMBER, Role.LOSS, Role.SCORE, Role.GPU_HOURS)
_WIDTH = re.compile(
    r"\b(u?int|[bnt]?f|(mx|nv)?(fp|int)|b?float|w|q)_?\d{1,2}|^\d{1,2}(\.\d+)?(\b|-?bit)|\be\dm\d", re.I
)
_GOOD_ENDS = ("done", "finished", "completed", "complete", "success", "succeeded", "successful", "ok", "converged")
OTHER_STATES = ("crashed", "failed", "diverged", "killed", "running", "cancelled", "preempted", "timeout", "oom")


def fault_of(name: str, declared: Mapping[str, Role], values: Sequence[Any]) -> str | None:
    """Say why a name with these values cannot have the role that was declared for it."""
    role = declared[name]
    first = next(other for other, its_role in declared.items() if its_role is role)
    if role in ONLY_ONE and first != name:
        return f"{first} has the role {role} too, and a run has only one; keep one of them"
    if role is Role.PRECISION:  # beside widths, it may have a value such as `none`
        wrong = [] if any(map(is_width, values)) else list(values)
    else:
        wrong = [value for value in values if not suits(role, name, value)]
    if not wrong:
        return None
    return f"its value {wrong[0]!r} cannot have the role {role}, which takes {_takes(role)}; correct one or the other"


def is_number(value: Any) -> bool:
    """Text counts if it starts as a number does. Reading it is left to whoever needs its value."""
    if isinstance(value, str):
        return bool(re.match(r"\s*['+−-]?([.,]?\d|inf|nan)", value, re.I))
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_width(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_WIDTH.search(value))
    return is_number(value) and 1 <= value <= 64


def suits(role: Role, name: str, value: Any) -> bool:
    if role is Role.SEED:
        return not isinstance(value, float) or value.is_integer()
    if role is Role.STATE:
        return isinstance(value, str) or state_word(name, value) in (ENDED_WELL, *OTHER_STATES)
    if role not in _NUMERIC:
        return True
    return is_number(value) and (isinstance(value, str) or role not in _POSITIVE or value > 0)


def _takes(role: Role) -> str:
    if role in _NUMERIC:
        return "numbers above 0" if role in _POSITIVE else "numbers"
    takes = {Role.SEED: "whole numbers", Role.PRECISION: "widths such as 4 or fp8", Role.STATE: "words such as done"}
    return takes[role]


def state_word(name: str, value: Any) -> str:
    """Return `ENDED_WELL`, or what else became of a run. A column such as `crashed` says it with true or false."""
    text = str(value).strip().lower()
    is_yes = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(
        text.removesuffix(".0")
    )
    said = next((word for word in words(name) if word in (*_GOOD_ENDS, *OTHER_STATES)), None)
    if plain(last_part(name)) in ("exitcode", "returncode"):
        return ENDED_WELL if is_yes is False else "failed"
    if said and is_yes is not None and len(words(name)) <= 2:
        if said in _GOOD_ENDS:
            return ENDED_WELL if is_yes else "failed"
        return said if is_yes else ENDED_WELL
    return ENDED_WELL if text in _GOOD_ENDS else text
