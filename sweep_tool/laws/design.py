"""What can be told of a fit before any run is trained. Uses no NumPy, because planning loads it."""

from collections.abc import Mapping, Sequence

from sweep_tool.errors import suggest
from sweep_tool.laws import catalogue
from sweep_tool.laws.options import split_names
from sweep_tool.laws.requirements import FitPoint
from sweep_tool.roles import Role, Roles

CONFIRMATION = "confirmation"  # the column that marks a run which tests a prediction, and so is never fitted


def unknown_law(text: str) -> str | None:
    """Return a message if the text looks like a name and no law has it. Any other text is taken for a formula."""
    looks_like_name = text.replace("-", "").isalnum()
    if looks_like_name and text not in catalogue.NAMES:
        return f"there is no law '{text}'{suggest(text, catalogue.NAMES)}"
    return None


def faults(points: Sequence[Mapping[str, object]], law: str | None, roles: Roles) -> list[str]:
    """List the reasons why the law could not be fitted even if every point finished."""
    entry = catalogue.LAWS.get(law or catalogue.AUTO)
    if entry is None:  # what a formula or `auto` needs is not known in advance
        return []
    sized = set()
    for params in points:
        size, tokens = roles.amount(Role.SIZE, params), roles.amount(Role.TOKENS, params)
        if size and tokens:
            precision = str([params.get(name) for name in split_names(roles.name(Role.PRECISION))])
            sized.add(FitPoint(size, tokens, precision))
    return list(entry.needs.faults(sized)) if sized else []
