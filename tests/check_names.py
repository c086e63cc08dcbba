"""Part of `make lint`: only `roles/` may read meaning from the name of a key, a column or a metric.

It finds the usual ways of doing so: looking a usual name up among a run's parameters, searching a name for a telling
word, and splitting a name into words.
"""

import ast
import re
import sys
from pathlib import Path

from sweep_tool.roles import NOT_SETTINGS, Role
from sweep_tool.roles.guessing import guess, has_usual_name

PACKAGE = Path(__file__).parents[1] / "sweep_tool"
# The trainers know their own settings, and `adopt/` guesses once, for a file that the user then reads.
MAY_READ_NAMES = ("roles", "names.py", "trainers", "adopt")
_OURS = "# our own name"  # marks a line about a name that sweep gives, such as the column `loss` of an answer
_PARAMETERS = re.compile(r"(^|\.)(params|varied)$")
_A_NAME = re.compile(r"(^|\.)(name|key|column|metric)(\[-?\d\]|\.lower\(\))?$")


def _is_usual(text, role):
    return has_usual_name(text, role) and len(text) > 1 and text[-1].isalnum()


def _has_a_role(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(_has_a_role, node.elts))
    role = guess(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
    return role is not None and (role not in NOT_SETTINGS or role is Role.LOSS) and _is_usual(node.value, role)


def _reads_a_name(node):
    match node:
        case ast.ImportFrom(module="sweep_tool.names", names=names):
            return any(each.name in ("words", "words_and_unit", "plain") for each in names)
        case ast.Subscript(value=owner, slice=text) | ast.Call(ast.Attribute(owner, "get"), [text, *_]):
            return _has_a_role(text) and bool(_PARAMETERS.search(ast.unparse(owner)))
        case ast.Call(ast.Attribute(owner, "endswith" | "startswith"), [text]):
            return _has_a_role(text) and bool(_A_NAME.search(ast.unparse(owner)))
        case ast.Compare(left=text, comparators=[owner]) if _has_a_role(text):
            return bool(_A_NAME.search(ast.unparse(owner)) or _PARAMETERS.search(ast.unparse(owner)))
        case ast.Compare(left=owner, comparators=[text]):
            return _has_a_role(text) and bool(_A_NAME.search(ast.unparse(owner)))
    return False


def faults(source):
    """Return the line and the text of each place that reads meaning from a name."""
    lines, nodes = source.split("\n"), filter(_reads_a_name, ast.walk(ast.parse(source)))
    return [(node.lineno, ast.unparse(node)) for node in nodes if _OURS not in lines[node.lineno - 1]]


if __name__ == "__main__":
    files = (path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in MAY_READ_NAMES)
    found = [f"{path}:{line}: {text}: ask roles/" for path in files for line, text in faults(path.read_text())]
    sys.exit("\n".join(found) or None)
