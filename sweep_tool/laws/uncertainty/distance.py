"""How far a run lies beyond the runs that were fitted, in factors of ten."""

import numpy as np
import pandas as pd

from sweep_tool.laws.estimate import Array
from sweep_tool.laws.model.inputs import DECADE, Numeric
from sweep_tool.laws.model.law import Law


def log_scale(law: Law, rows: pd.DataFrame) -> Array:
    """Return the log10 of each run's compute, or of the law's nearest stand-in for it."""
    if law.sizes:
        return np.log10(rows[["C"] if "C" in law.sizes else law.sizes].to_numpy(float)).sum(axis=1)
    first = law.inputs[0]
    if isinstance(first, Numeric) and not law.is_regularised:  # a formula over, say, a width
        return first.coordinates(rows)[0] / DECADE
    return np.zeros(len(rows))


def in_size(law: Law, rows: pd.DataFrame, fitted: pd.DataFrame) -> Array:
    """Measure in compute, or in N and D together if that is further."""
    apart = sum(each.decades_beyond(rows, fitted) for each in law.inputs if each.key in ("N", "D"))
    own, known = log_scale(law, rows), log_scale(law, fitted)
    return np.maximum(np.maximum(known.min() - own, own - known.max()), apart)


def in_variables(law: Law, rows: pd.DataFrame, fitted: pd.DataFrame) -> Array:
    return np.zeros(len(rows)) + sum(each.decades_beyond(rows, fitted) for each in law.other_inputs)
