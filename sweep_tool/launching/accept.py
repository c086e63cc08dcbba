"""`sweep accept`: recording that the user has looked at some rows' caveats."""

from sweep_tool.status.caveats import Caveat, fingerprint
from sweep_tool.status.rows import Row
from sweep_tool.status.view import View


def accept(view: View) -> list[tuple[Row, Caveat]]:
    """Clear the caveats of a view's rows, and return them. Any later change brings a new caveat."""
    found = [(row, caveat) for row in view.rows for caveat in view.caveats(row)]
    if found:
        view.store.accepted(view.name).add([fingerprint(row, caveat) for row, caveat in found])
    return found
