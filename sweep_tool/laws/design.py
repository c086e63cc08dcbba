"""What can be told of a fit before any run is trained. Uses no NumPy, because planning loads it."""

from collections.abc import Mapping, Sequence
from typing import TypeGuard

from sweep_tool.errors import suggest
from sweep_tool.laws import catalogue
from sweep_tool.laws.requirements import FitPoint

CONFIRMATION = "confirmation"  # the column that marks a run which tests a prediction, and so is never fitted


def unknown_law(text: str) -> str | None:
    """Return a message if the text looks like a name and no law has it. Any other text is taken for a formula."""
    looks_like_name = text.replace("-", "").isalnum()
    if looks_like_name and text not in catalogue.NAMES:
        return f"there is no law '{text}'{suggest(text, catalogue.NAMES)}"
    return None


def faults(
    points: Sequence[Mapping[str, object]], *, law: str | None, n: str | None, d: str | None, by: str | None
) -> list[str]:
    """List the reasons why the law could not be fitted even if every point finished.

    Each point is a mapping of parameters. `n`, `d` and `by` name those that hold the size, tokens and precision.
    """
    entry = catalogue.LAWS.get(law or catalogue.DEFAULT)
    if entry is None:  # what a formula or `auto` needs is not known in advance
        return []
    sized = set()
    for params in points:
        size = params.get(n or "n_params", params.get("model.n_params"))
        tokens = params.get(d or "tokens")
        if _is_positive(size) and _is_positive(tokens):
            sized.add(
                FitPoint(size, tokens, precision=str([params.get(name.strip()) for name in (by or "bits").split(",")]))
            )
    if not sized:
        return []
    return list(entry.needs.faults(sized))


def _is_positive(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and value > 0
