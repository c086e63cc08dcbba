"""Deciding a script's tests, such as `[ $SIZE = small ]`. The answer None means that only a shell could tell."""

import operator
from collections.abc import Callable
from fnmatch import fnmatchcase

from tree_sitter import Node

from sweep_tool.adopt.draft import REFERENCE

ValueOf = Callable[[Node], str]  # gives a word's present value

_COMPARISONS = {"-lt": operator.lt, "-le": operator.le, "-gt": operator.gt, "-ge": operator.ge}
_BRACKETS = ("[", "]", "[[", "]]")


def tests_of(node: Node) -> list[Node]:
    """Return the parts of a statement that decide which way it goes."""
    if node.type == "if_statement":
        clauses = [node, *(each for each in node.children if each.type == "elif_clause")]
        return [clause.named_children[0] for clause in clauses]
    if node.type == "case_statement":
        return node.children_by_field_name("value")[:1]
    parts = node.children if node.type == "list" else []
    return [test for each in parts for test in ([each] if each.type == "test_command" else tests_of(each))]


def succeeds(node: Node, value_of: ValueOf) -> bool | None:
    """Say whether what stands before `&&` or `||` succeeds. Any command but a test is assumed to succeed."""
    if node.type == "test_command":
        return holds(node, value_of)
    if node.type != "list":
        return True
    first, *_, last = node.named_children
    found, is_either = succeeds(first, value_of), any(each.type == "||" for each in node.children)
    return found if found in (None, is_either) else succeeds(last, value_of)


def holds(node: Node, value_of: ValueOf) -> bool | None:
    """A test of a file is undecided. It usually looks for a checkpoint, which a new run does not have."""
    parts = [each for each in node.children if each.type not in _BRACKETS]
    if node.type == "test_command" and len(parts) == 1:
        return holds(parts[0], value_of)
    if node.type not in ("unary_expression", "binary_expression", "list"):
        return None
    kind = (parts[-2].text or b"").decode()
    if kind in ("&&", "||", "!"):
        found = [holds(each, value_of) for each in parts if each.is_named]
        return None if None in found else {"&&": all(found), "||": any(found), "!": not found[0]}[kind]
    values = list(map(value_of, parts[-3::2] if len(parts) > 2 else parts[-1:]))
    if any(map(REFERENCE.search, values)):
        return None
    if kind in ("-z", "-n"):
        return (values[-1] == "") == (kind == "-z")
    if kind in ("=", "==", "-eq", "!=", "-ne") and len(values) == 2:
        return fnmatchcase(*values) == (kind in ("=", "==", "-eq"))
    if kind in _COMPARISONS and all(map(str.isdecimal, values)):
        return _COMPARISONS[kind](*map(int, values))
    return None
