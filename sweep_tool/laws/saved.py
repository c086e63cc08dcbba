"""Fits that earlier releases saved, brought up to date as they are loaded. Each then answers as it did.

Releases 0.1 and 0.2 wrote format 1. Release 0.3 did too, and wrote format 2 for a fit with variables or scores.
"""

from typing import Any

import numpy as np

from sweep_tool.laws.model.law import USUAL_BITS
from sweep_tool.laws.table.groups import in_order
from sweep_tool.laws.uncertainty.error_model import rows_to_see

FORMAT = 3

_ARMS_KEY = "group"  # in the rows of formats 1 and 2
_ROWS_SEEN = rows_to_see(parameters=0)
# The drift of fits that were saved without theirs.
_REGULARISED_DRIFT, _CLASSICAL_DRIFT = [0.008, 0.0, 0.0], [0.012, 0.6, 0.0]


def upgraded(stored: dict[str, Any], format: int) -> dict[str, Any]:
    """Return the fields of a `Fit`."""
    if format == FORMAT:
        return stored
    fit: dict[str, Any] = {"comparison": None, "confirmations": [], "variables": [], "scores": [], "roles": {}} | stored
    fit.pop("sweep_fit", None)
    is_regularised = fit["law"].startswith("regularised")
    details: dict[str, Any] = {
        "cost": {},
        "weight_bits": USUAL_BITS,
        "input_scales": {},  # a formula took the log of every column
        "rows_seen": _ROWS_SEEN,
        "drift_rates": _REGULARISED_DRIFT if is_regularised else _CLASSICAL_DRIFT,
    } | fit["_details"]
    fit["_details"] = details
    if is_regularised:
        _describe_variables(fit)
    elif _ARMS_KEY in details["rows"]:
        details["arms"] = _arms(details, "bits") | {"widths": details["bits"] or {}, "is_arms": True, "is_held": True}
    details["tuning"] = {arm: upgraded(law, format) for arm, law in details.get("tuning", {}).items()}
    fit["scores"] = [{"_zero": 0.0} | task for task in fit["scores"]]
    for route in (route for task in fit["scores"] for route in task["_routes"] if route["law"]):
        route["law"] = upgraded(route["law"], format)
    return fit


def _arms(details: dict[str, Any], name: str) -> dict[str, Any]:
    levels = in_order(details["rows"][_ARMS_KEY])
    return {"name": name, "key": _ARMS_KEY, "levels": levels, "reference": details["reference"]}


def _describe_variables(fit: dict[str, Any]) -> None:
    details = fit["_details"]
    if "variables" not in details:  # release 0.2 had one at most
        details["sizes"] = {role: float(np.log(details["rows"][role]).mean()) for role in ("N", "D")}
        details["variables"] = []
        if fit["law"] == "regularised-precision":
            details["variables"] = [_arms(details, "bits") | {"kind": "precision", "widths": details["bits"] or {}}]
        elif fit["law"] == "regularised-recipes":
            details["variables"] = [_arms(details, "recipe") | {"kind": "category"}]
            _add_zeros(fit, [f"{part}.{level}" for part in "gh" for level in details["variables"][0]["levels"]])
    for variable in details["variables"]:
        if variable["key"] == _ARMS_KEY:
            variable |= {"is_arms": True, "is_held": not details.get("has_named_variables")}


def _add_zeros(fit: dict[str, Any], names: list[str]) -> None:
    """Add parameters that the law did not have yet."""
    details = fit["_details"]
    for name in names:
        fit["params"][name], fit["intervals"][name], fit["standard_errors"][name] = 0.0, [0.0, 0.0], 0.0
        for sets in (details["draws"], details["nudged"]):
            sets[name] = [0.0] * len(sets["E"])
