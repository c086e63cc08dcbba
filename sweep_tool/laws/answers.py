"""Predictions from a fit, each with its interval."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.builtin import FORMULAS, BuiltIn
from sweep_tool.laws.data import label
from sweep_tool.laws.formula import Formula
from sweep_tool.laws.law import Law, Params
from sweep_tool.laws.numbers import parse_bytes, parse_one
from sweep_tool.laws.solver import Array
from sweep_tool.laws.uncertainty import distance

if TYPE_CHECKING:
    from sweep_tool.laws.result import Fit

PARTS = {"n_params": "N", "tokens": "D", "flops": "C"}
_ARGUMENTS = {part: name for name, part in PARTS.items()}


def flat(params: dict[str, Any]) -> dict[str, Any]:
    groups = params["eff"] if isinstance(params.get("eff"), dict) else {}
    others = {name: value for name, value in params.items() if value is not groups}
    return others | {f"eff.{group}": value for group, value in groups.items()}


def best_of(fit: "Fit") -> Params:
    return {name: np.array([value]) for name, value in flat(fit.params).items()}


def draws_of(fit: "Fit") -> Params:
    return {name: np.array(values) for name, values in fit._details["draws"].items()}


def law_of(fit: "Fit") -> Law:
    if fit.law == "formula":
        return Formula(fit.formula, fit._details["params"])
    if fit.law not in FORMULAS:
        raise SweepError(f"the law {fit.law} does not predict a loss; fit chinchilla or another loss law")
    return BuiltIn(fit.law, fit._details.get("reference"))


def _table(given: dict[str, Any]) -> pd.DataFrame:
    columns = {}
    for name, value in given.items():
        if value is not None:
            name = _ARGUMENTS.get(name, name)
            items = np.atleast_1d(np.asarray(value, object))
            columns[name] = items if name == "bits" else np.array([parse_one(item, name) for item in items])
            if name in PARTS and not (np.isfinite(columns[name]) & (columns[name] > 0)).all():
                raise SweepError(f"{name} must be above 0")
    try:
        return pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))).infer_objects()
    except ValueError:
        raise SweepError(f"{', '.join(columns)} must be numbers, or sequences of one length") from None


def _rows(fit: "Fit", asked: pd.DataFrame, inputs: tuple[str, ...]) -> pd.DataFrame:
    rows = asked.rename(columns=PARTS)
    known = {"bits", *_ARGUMENTS, *inputs} - {"group"}
    if unknown := [str(name) for name in rows if name not in known]:
        raise SweepError(f"this law does not depend on '{unknown[0]}'{suggest(unknown[0], {*known, *PARTS})}")
    if "N" in rows and ("C" in rows) != ("D" in rows):
        rows = rows.assign(**{"C": 6 * rows.N * rows.D} if "D" in rows else {"D": rows.C / (6 * rows.N)})
    if "group" in inputs:
        rows["group"] = rows.bits.map(label) if "bits" in rows else fit._details["reference"]
    elif "bits" in rows and "bits" not in inputs:
        raise SweepError(f"the law {fit.law} does not depend on bits; fit the law precision")
    if lacking := [_ARGUMENTS.get(name, name) for name in inputs if name not in rows]:
        raise SweepError(f"this law needs {' and '.join(lacking)} to predict")
    return rows


def _spread(samples: Array) -> Array:
    """Half the width of the middle 95% of logs."""
    with np.errstate(all="ignore"):
        low, high = np.nanquantile(np.log(samples), [0.025, 0.975], axis=0)
    return (high - low) / 2


def predict(fit: "Fit", given: dict[str, Any]) -> pd.DataFrame:
    asked = _table(given)
    if fit.law == "hyperparameters":
        return _predict_settings(fit, asked)
    law, details = law_of(fit), fit._details
    rows = _rows(fit, asked, law.inputs)
    loss = law.predict(best_of(fit), rows)[0]
    # Three errors, taken as independent: in the parameters, of a single run, and of the law's form beyond the data.
    drift = (details["drift"] or 0.0) * distance(law, details["ranges"], rows)
    width = np.sqrt(_spread(law.predict(draws_of(fit), rows)) ** 2 + details["noise"] ** 2 + drift**2)
    return asked.assign(loss=loss, low=loss * np.exp(-width), high=loss * np.exp(width))


def _power(params: Params, coefficient: str, exponents: dict[str, Any]) -> Array:
    logs = sum(np.outer(params[name], np.log(values)) for name, values in exponents.items())
    return params[coefficient][:, None] * np.exp(logs)


def _with_interval(
    name: str, fit: "Fit", noise: float, coefficient: str, exponents: dict[str, Any]
) -> dict[str, Array]:
    value = _power(best_of(fit), coefficient, exponents)[0]
    with np.errstate(all="ignore"):
        width = np.hypot(_spread(_power(draws_of(fit), coefficient, exponents)), noise)
        return {name: value, f"{name}_low": value * np.exp(-width), f"{name}_high": value * np.exp(width)}


def _predict_settings(fit: "Fit", asked: pd.DataFrame) -> pd.DataFrame:
    rows = _rows(fit, asked, tuple(part for part in "ND" if f"lr_{part}" in fit.params))
    for output, noise in fit._details["noise"].items():
        exponents = {f"{output}_{part}": rows[part] for part in "ND" if f"{output}_{part}" in fit.params}
        asked = asked.assign(
            **_with_interval(output.replace("batch", "batch_size"), fit, noise, f"{output}_0", exponents)
        )
    return asked


def allocate(fit: "Fit", flops: Any, bits: Any) -> pd.DataFrame:
    asked = _table({"flops": flops, "bits": bits})
    if fit.law == "isoflop":
        sizes = _with_interval("n_params", fit, fit._details["noise"], "N0", {"a": asked.flops})
        return asked.assign(**sizes, tokens=_power(best_of(fit), "D0", {"b": asked.flops})[0])
    law = law_of(fit)
    if not {"N", "D"} <= set(law.inputs):
        raise SweepError(
            f"the law {fit.law} has no separate N and D to share compute between; fit chinchilla or isoflop"
        )
    found = []
    for question in asked.to_dict("records"):
        sizes_tried = np.sqrt(question["flops"] / 6) * np.logspace(-5, 3, 401)
        best, sampled = (_lowest(fit, law, params, question, sizes_tried) for params in (best_of(fit), draws_of(fit)))
        if not sizes_tried[1] < best[0] < sizes_tried[-2]:
            raise SweepError("this fit has no best size at that budget: its loss keeps falling towards one extreme")
        found.append([best[0], *np.quantile(sampled, [0.025, 0.975])])
    size, low, high = np.array(found).T
    answer = predict(fit, {"n_params": size, "tokens": asked.flops / (6 * size), "bits": bits})
    return asked.assign(n_params=size, n_params_low=low, n_params_high=high).join(
        answer[["tokens", "loss", "low", "high"]]
    )


def _lowest(fit: "Fit", law: Law, params: Params, question: dict[Any, Any], sizes: Array) -> Array:
    """The best size on a grid, refined by a parabola through its neighbours."""
    losses = law.predict(params, _rows(fit, pd.DataFrame({"n_params": sizes, **question}), law.inputs))
    at = np.clip(np.argmin(np.nan_to_num(losses, nan=np.inf), 1), 1, len(sizes) - 2)
    left, middle, right = (losses[np.arange(len(losses)), at + offset] for offset in (-1, 0, 1))
    shift = np.clip((left - right) / (2 * np.maximum(left - 2 * middle + right, 1e-300)), -1, 1)
    return sizes[at] * (sizes[1] / sizes[0]) ** shift


def best_bits(fit: "Fit", memory: Any, tokens: Any) -> pd.DataFrame:
    widths = fit._details.get("bits")
    if not widths:
        raise SweepError("the best bit width needs the law precision or precision-smooth, fitted to known widths")
    if fit.law == "precision-smooth":
        whole = range(int(np.ceil(min(widths.values()))), int(max(widths.values())) + 1)
        widths = widths | {str(bits): float(bits) for bits in whole}
    sizes = 8 * parse_bytes(memory, "memory") / np.array(list(widths.values()))
    tokens = max(fit._details["rows"]["D"]) if tokens is None else tokens  # the order is the same for any
    return predict(fit, {"bits": list(widths), "n_params": sizes, "tokens": tokens}).sort_values(
        "loss", ignore_index=True
    )
