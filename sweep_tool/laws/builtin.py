"""The built-in loss laws, which are all cases of E + (A / (N eff)^alpha + B / D^beta)^gamma."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep_tool.errors import SweepError, suggest
from sweep_tool.laws.law import Params
from sweep_tool.laws.solver import Array, Objective

FORMULAS = {
    "chinchilla": "E + A / N^alpha + B / D^beta",
    "tied": "E + A / N^alpha + B / D^alpha",
    "outer": "E + (A / N^alpha + B / D^beta)^gamma",
    "power": "E + A / C^alpha",
    "precision": "E + A / (N * eff)^alpha + B / D^beta",
    "precision-smooth": "E + A / (N * eff)^alpha + B / D^beta, eff ~ (1 - exp(-bits / bit_scale))^bit_power",
}
_LIMITS = {
    "E": (0.0, np.inf),
    **dict.fromkeys(["A", "B"], (-60.0, 60.0)),  # the log of the term at the middle of the data
    **dict.fromkeys(["alpha", "beta"], (0.002, 3.0)),
    "gamma": (0.05, 3.0),
    "eff": (-14.0, 7.0),  # logs from here on
    "bit_scale": (-3.0, 4.0),
    "bit_power": (-4.0, 4.5),
}
_EXPONENTS = np.geomspace(0.04, 1.2, 10)


def _saturation(bits: Any, scale: Array) -> Array:
    return np.log(-np.expm1(-bits / scale))


@dataclass(frozen=True)
class BuiltIn:
    name: str
    reference: str | None = None  # the group whose eff is 1

    @property
    def formula(self) -> str:
        return FORMULAS[self.name]

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("C",) if self.name == "power" else ("N", "D", "group") if "precision" in self.name else ("N", "D")

    def on(self, rows: pd.DataFrame) -> "_Terms":
        return _Terms(self, rows)

    def predict(self, params: Params, rows: Mapping[str, Any] | pd.DataFrame) -> Array:
        p = {name: np.asarray(values, float)[:, None] for name, values in params.items()}
        size = np.asarray(rows[self.inputs[0]], float)
        if "group" in self.inputs:
            size = size * self.efficiency(params, list(rows["group"]))
        total = p["A"] / size ** p["alpha"]
        if self.name != "power":
            total = total + p["B"] / np.asarray(rows["D"], float) ** p.get("beta", p["alpha"])
        return p["E"] + total ** p.get("gamma", 1.0)

    def efficiency(self, params: Params, groups: list[str]) -> Array:
        if self.name == "precision-smooth":
            scale, power = (np.asarray(params[name])[:, None] for name in ("bit_scale", "bit_power"))
            return np.exp(power * (_saturation(widths(groups), scale) - _saturation(float(self.reference or 0), scale)))
        known = [name.removeprefix("eff.") for name in params if name.startswith("eff.")]
        for group in set(groups) - set(known):
            raise SweepError(
                f"no run has the precision {group}{suggest(group, known)}; the law precision-smooth predicts others"
            )
        return np.stack([params[f"eff.{group}"] for group in groups], 1)


def widths(groups: Any) -> Array:
    try:
        return np.array([float(group) for group in groups])
    except ValueError:
        raise SweepError("precision-smooth needs a number of bits in each row; name that column with --by") from None


class _Terms:
    """Solved with each term's log at the middle of the data in place of A and B, which undoes most of their
    correlation with the exponents."""

    def __init__(self, law: BuiltIn, rows: pd.DataFrame) -> None:
        self.law = law
        logs = [np.log(rows[name].to_numpy(float)) for name in law.inputs[:2]]
        self.middles = [log.mean() for log in logs]
        self.logs = [log - log.mean() for log in logs]
        self.terms = [("A", "alpha"), ("B", "alpha" if law.name == "tied" else "beta")][: len(logs)]
        self.names = list(dict.fromkeys(["E", *(c for c, _ in self.terms), *(e for _, e in self.terms)]))
        self.names += {"outer": ["gamma"], "precision-smooth": ["bit_scale", "bit_power"]}.get(law.name, [])
        if law.name == "precision":
            self.groups = [group for group in in_order(rows.group) if group != law.reference]
            self.members = np.array([rows.group == group for group in self.groups], float).reshape(-1, len(rows))
            self.names += [f"eff.{group}" for group in self.groups]
        elif law.name == "precision-smooth":
            self.bits = np.append(widths(rows.group), float(law.reference or 0))
        self.low, self.high = np.array([_LIMITS[name.partition(".")[0]] for name in self.names]).T
        self.at = {name: index for index, name in enumerate(self.names)}

    def _log_eff(self, theta: Array) -> Array | float:
        if self.law.name == "precision":
            return theta[:, 5:] @ self.members
        if self.law.name == "precision-smooth":
            saturation = _saturation(self.bits, np.exp(theta[:, 5:6]))
            return np.exp(theta[:, 6:7]) * (saturation[:, :-1] - saturation[:, -1:])
        return 0.0

    def _parts(self, theta: Array) -> tuple[list[Array], list[Array]]:
        logs = [self.logs[0] + self._log_eff(theta), *self.logs[1:]]
        pairs = zip(self.terms, logs, strict=True)
        return logs, [np.exp(theta[:, [self.at[c]]] - theta[:, [self.at[e]]] * log) for (c, e), log in pairs]

    def values(self, theta: Array) -> Array:
        total: Any = sum(self._parts(theta)[1])
        return theta[:, :1] + (total ** theta[:, 5:6] if self.law.name == "outer" else total)

    def with_slopes(self, theta: Array) -> tuple[Array, Array]:
        logs, parts = self._parts(theta)
        total: Any = sum(parts)
        slopes = np.zeros((*theta.shape, total.shape[1]))
        slopes[:, 0] = 1
        if self.law.name == "outer":
            inner, total = total, total ** theta[:, 5:6]
            slopes[:, 5] = total * np.log(inner)
            parts = [part * theta[:, 5:6] * total / inner for part in parts]
        for (coefficient, exponent), log, part in zip(self.terms, logs, parts, strict=True):
            slopes[:, self.at[coefficient]] = part
            slopes[:, self.at[exponent]] -= log * part
        if self.law.name == "precision":
            slopes[:, 5:] = (-theta[:, 3:4] * parts[0])[:, None] * self.members
        elif self.law.name == "precision-smooth":
            ratio = np.minimum(self.bits / np.exp(theta[:, 5:6]), 500)
            change = -ratio / np.expm1(ratio) * np.exp(theta[:, 6:7])
            slopes[:, 5] = -theta[:, 3:4] * parts[0] * (change[:, :-1] - change[:, -1:])
            slopes[:, 6] = -theta[:, 3:4] * parts[0] * self._log_eff(theta)
        return theta[:, :1] + total, slopes

    def starts(self, loss: Array, objective: Objective) -> Array:
        """Given the exponents, the law is linear in the rest. So solve that on a grid, and take the best few."""
        exponents = [name for name in self.names if name in ("alpha", "beta")]
        grid = np.array(list(itertools.product(_EXPONENTS, repeat=len(exponents))))
        outer = itertools.product((0.2, 0.5, 1.0), (0.2, 0.6, 0.9)) if self.law.name == "outer" else [(1.0, 0.0)]
        chosen = []
        for gamma, floor in outer:
            theta = np.zeros((len(grid), len(self.names)))
            theta[:, [self.at[name] for name in exponents]] = grid / gamma
            target = (loss - floor * loss.min()) ** (1 / gamma)
            design = np.stack([np.full((len(grid), len(loss)), float(not floor)), *self._parts(theta)[1]], 1) / target
            normal = design @ design.transpose(0, 2, 1)
            normal += 1e-10 * np.eye(len(normal[0])) * normal.max((1, 2), keepdims=True)
            linear = np.linalg.solve(normal, design.sum(2)[..., None])[..., 0]
            theta[:, 0] = floor * loss.min() or np.clip(linear[:, 0], 0, loss.min())
            theta[:, 1 : 1 + len(self.terms)] = np.log(np.maximum(linear[:, 1:], 1e-3 * target.mean()))
            if self.law.name == "outer":
                theta[:, 5] = gamma
            with np.errstate(all="ignore"):
                order = np.argsort(objective.total(self.values(theta), loss))
            chosen.append(theta[order[: 2 if floor else 8]])
        return np.concatenate(chosen)

    def params(self, theta: Array) -> Params:
        found = dict(zip(self.names, theta.T, strict=True))
        for (coefficient, exponent), middle in zip(self.terms, self.middles, strict=True):
            found[coefficient] = np.exp(found[coefficient] + found[exponent] * middle)
        found |= {name: np.exp(found[name]) for name in self.names if name.startswith(("eff.", "bit_"))}
        if self.law.name == "precision":
            found[f"eff.{self.law.reference}"] = np.ones(len(theta))
        return found


def in_order(groups: Any) -> list[str]:
    """Numbers by value, then names."""

    def key(group: str) -> tuple[float, str]:
        try:
            return float(group), group
        except ValueError:
            return np.inf, group

    return sorted(set(groups), key=key)
