"""Reading a shell script for the commands that it would run, without running any of it.

A variable with a plain value becomes a parameter, arithmetic becomes `derive`, and a loop around the training becomes
an axis. Whatever only a shell could work out becomes a parameter that the user must fill in.
"""

import ast
import operator
import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from sweep_tool.adopt.branches import assign_at_each, at, points_along, varying_in
from sweep_tool.adopt.draft import REFERENCE, Draft, reference, referred_to, typed
from sweep_tool.errors import Origin
from sweep_tool.spec.secrets import SECRET_NAME
from sweep_tool.suffixes import parse_count

TRAINS = re.compile(r"(python[\d.]*|torchrun|deepspeed|accelerate|srun|apptainer|singularity|trl|litgpt|uv|tune)\b")
_TASK = "SLURM_ARRAY_TASK_ID"

_BREAK, _QUOTED = "\x1f", "\x1e"  # where a word is split; that a word stays even if it is empty
_PLAIN = re.compile(r"\w[\w.+-]*")
_A_FILE = re.compile(r".*\.[A-Za-z]+")
_EXPANSION = re.compile(r"\$\{?(?P<name>\w+)(?:\[(?P<index>[^\]]+)\])?(?::?[-=](?P<default>.*))?\}?", re.S)
_GROUPS = ("program", "list", "pipeline", "do_group", "compound_statement", "subshell", "variable_assignments")
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS = {"-lt": operator.lt, "-le": operator.le, "-gt": operator.gt, "-ge": operator.ge}
_LONGEST = 1 << 20  # characters of one value
_MOST_STATEMENTS = 20_000


class Statement(NamedTuple):
    words: list[str]  # with any variables that are set for it alone
    exported: dict[str, str]  # at that point
    line: int
    source: str


def _source(node: Node) -> str:
    return (node.text or b"").decode()


def _tests_of(node: Node) -> list[Node]:
    """Return the parts of a statement that decide which way it goes."""
    if node.type == "if_statement":
        clauses = [node, *(each for each in node.children if each.type == "elif_clause")]
        return [clause.named_children[0] for clause in clauses]
    if node.type == "case_statement":
        return node.children_by_field_name("value")[:1]
    return [each for each in node.children if node.type == "list" and each.type == "test_command"]


def shown(source: str) -> str:
    text = " ".join(source.replace("\\\n", " ").split()).strip("`")
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"


class Shell:
    def __init__(self, file: str, draft: Draft, given: dict[str, str], tasks: list[int]) -> None:
        """`given` are the variables that Slurm would set, and `tasks` the numbers of the script's array."""
        self.file, self.draft, self.tasks = file, draft, tasks
        self.variables: dict[str, str | list[str]] = dict(given)
        if tasks:
            self.variables[_TASK] = self._axis(draft.zip, "task", list(map(str, tasks)))
        self.exported: set[str] = set()
        self.read: set[str] = set()
        self.statements: list[Statement] = []
        self.skipped: list[tuple[int, str]] = []  # a line, and what became of it
        self._count = 0
        self._held: set[str] = set()  # the names that have one point's values for now, and so do not vary
        self._outer_line = 0

    def follow(self, text: str, line: int = 0) -> None:
        """`line` is where the text stands in the script, if it is an argument of `eval` or `bash -c`."""
        parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
        top = parser.parse(text.rstrip("\\ \n").encode() + b"\n").root_node
        self._outer_line = line
        if top.has_error:
            broken = next((node for node in top.children if node.has_error), top)
            remedy = "mend it, or give the command alone: sweep init -- COMMAND"
            raise Origin(self.file, self._line(broken)).error(f"this cannot be read as bash; {remedy}")
        self._statement(top)

    def _line(self, node: Node) -> int:
        return self._outer_line or node.start_point[0] + 1

    # Statements.

    def _statement(self, node: Node) -> None:
        self._count += 1
        if self._count > _MOST_STATEMENTS:
            raise Origin(self.file).error(f"runs more than {_MOST_STATEMENTS:,} statements; give the command alone")
        if self._depends_on_the_point(node):
            self._at_each_point(node)
        elif node.type in _GROUPS:
            for child in node.children:
                if child.type == "||":  # the rest is for when something fails
                    break
                if child.type == "&&" and self._is_unmet(child.prev_sibling):
                    break
                self._statement(child)
        elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            self._statement(body)
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "declaration_command":
            self._declare(node)
        elif node.type == "command":
            self._command(node)
        elif node.type == "if_statement":
            self._if(node)
        elif node.type == "case_statement":
            self._case(node)
        elif node.type == "for_statement":
            self._for(node)
        elif node.is_named and node.type not in ("comment", "test_command"):
            self.skipped.append((self._line(node), f"{shown(_source(node))} was left out"))

    def _depends_on_the_point(self, node: Node) -> bool:
        """Say whether a statement may go one way at some of the sweep's points, and another way at others."""
        names = self._varying_tested(node)
        if not names or set(self._course(node)) == {None}:
            return False
        courses = set()
        for point in points_along(names, self.draft):
            with at(point, self.variables, self.draft):
                courses.add(self._course(node))
        return len(courses) != 1

    def _varying_tested(self, node: Node) -> set[str]:
        words = (word for test in _tests_of(node) for word in re.findall(r"[A-Za-z_]\w*", _source(test)))
        return varying_in(("".join(self.variables.get(word, "")) for word in words), self.draft) - self._held

    def _course(self, node: Node) -> tuple[object, ...]:
        """Return what each of a statement's tests comes to. None is undecided."""
        if node.type == "case_statement":
            return (str(self.draft.example(self._text(_tests_of(node)[0]))),)
        return tuple(map(self._holds, _tests_of(node)))

    def _at_each_point(self, node: Node) -> None:
        """Keep what such a statement assigns. What it runs is left out, since that is not for every point."""
        names = self._varying_tested(node)
        why = f"line {self._line(node)} sets it by {' and '.join(sorted(names))}; write it under derive instead"
        if not (points := points_along(names, self.draft)):
            for name in dict.fromkeys(re.findall(r"(?:^|[\s;)])([A-Za-z_]\w*)\+?=", _source(node))):
                self.variables[name] = self.draft.unknown(name, why)
            self.skipped.append((self._line(node), f"{shown(_source(node))} was left out"))
            return
        statements, skipped, held = list(self.statements), list(self.skipped), self._held
        self._held = held | points[0].keys()
        assign_at_each(points, lambda: self._statement(node), self.variables, self.draft, why)
        left_out = [(each.line, f"{shown(each.source)} was left out") for each in self.statements[len(statements) :]]
        self.statements, self.skipped, self._held = statements, skipped + left_out, held

    def _is_unmet(self, node: Node | None) -> bool:
        return node is not None and node.type == "test_command" and not self._holds(node)

    def _declare(self, node: Node) -> None:
        for child in node.named_children:
            name = _source(child.child_by_field_name("name") or child)
            if name in ("PATH", "LD_LIBRARY_PATH"):  # the worker needs these too, so they are set-up
                self.statements.append(Statement(["export"], {}, self._line(node), f"export {_source(child)}"))
                continue
            if child.type == "variable_assignment":
                self._assign(child)
            if _source(node).startswith("export"):
                self.exported.add(name)

    def _assign(self, node: Node) -> None:
        name, written = _source(node.children[0]), node.child_by_field_name("value")
        before = self.variables.get(name, "") if node.children[1].type == "+=" else ""
        if written and written.type == "array":
            items = [word for item in written.named_children if item.type != "comment" for word in self._words(item)]
            self.variables[name] = [*before, *items]
            return
        if name == "PYTHONPATH":
            self.variables.setdefault(name, "")  # a trainer keeps the one that it inherits anyway
        value = "".join(before) + (self._text(written, name) if written else "")
        if len(value) > _LONGEST:
            raise Origin(self.file, self._line(node)).error(f"{name} is longer than {_LONGEST:,} characters")
        is_plain = _PLAIN.fullmatch(value) and not (_A_FILE.fullmatch(value) or parse_count(value))
        if len(parts := set(value.split())) == 1 and referred_to(*parts) in self.draft.questions:
            (value,) = parts  # a list that a loop gathers is one thing to fill in
        elif is_plain and not SECRET_NAME.search(name):
            value = self.draft.parameter(name, typed(value))
        self.variables[name] = value.strip(":") if name == "PYTHONPATH" else value

    def _command(self, node: Node) -> None:
        words = []
        for child in node.named_children:
            if child.type == "variable_assignment":
                value = child.child_by_field_name("value")
                words.append(f"{_source(child.children[0])}={self._text(value) if value else ''}")
            elif not child.type.endswith("redirect"):
                words += self._words(child)
        exported = {name: value for name, value in self.variables.items() if name in self.exported}
        plain = {name: value for name, value in exported.items() if isinstance(value, str)}
        if words:
            self.statements.append(Statement(words, plain, self._line(node), _source(node)))

    def _if(self, node: Node) -> None:
        clauses = [node, *(each for each in node.children if each.type in ("elif_clause", "else_clause"))]
        for clause in clauses:
            parts = [each for each in clause.named_children if not each.type.endswith("_clause")]
            if clause.type != "else_clause":
                condition, *parts = parts
                holds = self._holds(condition)
                how = "cannot be decided here, and was taken as false" if holds is None else f"is {str(holds).lower()}"
                self.skipped.append((self._line(clause), f"{shown(_source(condition))} {how}, at every point"))
                if not holds:
                    continue
            for part in parts:
                self._statement(part)
            return

    def _case(self, node: Node) -> None:
        (subject,) = _tests_of(node)
        value = str(self.draft.example(self._text(subject)))
        if REFERENCE.search(value):
            self.skipped.append((self._line(node), f"{shown(_source(node))} cannot be decided here, and was left out"))
            return
        self.skipped.append((self._line(node), f"{shown(_source(subject))} is {value}, at every point"))
        for item in (each for each in node.children if each.type == "case_item"):
            patterns = item.children_by_field_name("value")
            if any(fnmatchcase(value, str(self.draft.example(self._text(each)))) for each in patterns):
                for part in (each for each in item.named_children if each not in patterns):
                    self._statement(part)
                return

    def _holds(self, node: Node) -> bool | None:
        """A test of a file is undecided. It usually looks for a checkpoint, which a new run does not have."""
        parts = [each for each in node.children if each.type not in ("[", "]", "[[", "]]")]
        if node.type == "test_command" and len(parts) == 1:
            return self._holds(parts[0])
        kind = _source(parts[-2]) if node.type in ("unary_expression", "binary_expression") else None
        if kind in ("&&", "||", "!"):
            found = [self._holds(each) for each in parts if each.is_named]
            return None if None in found else {"&&": all(found), "||": any(found), "!": not found[0]}[kind]
        values = [str(self.draft.example(self._text(each))) for each in parts[-3::2] or parts[-1:]] if kind else []
        if kind in ("-z", "-n") and not REFERENCE.search(values[-1]):
            return (values[-1] == "") == (kind == "-z")
        if len(values) != 2 or any(REFERENCE.search(value) or "*" in value for value in values):
            return None
        if kind in ("=", "==", "-eq", "!=", "-ne"):
            return (values[0] == values[1]) == (kind in ("=", "==", "-eq"))
        return (
            _COMPARISONS[kind](*map(int, values)) if kind in _COMPARISONS and all(map(str.isdecimal, values)) else None
        )

    def _for(self, node: Node) -> None:
        name, body = _source(node.children[1]), node.children[-1]
        values = [word for item in node.children_by_field_name("value") for word in self._words(item, name)]
        if values[1:] and TRAINS.search(_source(body)):
            values = [self._axis(self.draft.grid, name, values)]
        for value in values:
            self.variables[name] = value
            self._statement(body)

    def _axis(self, section: dict[str, list[Any]], wish: str, words: list[str]) -> str:
        name, values = self.draft.new_name(wish), [typed(self.draft.settled(word)) for word in words]
        section[name], self.draft.examples[name] = values, str(values[0])
        return reference(name)

    # Words.

    def _words(self, node: Node, wish: str = "value") -> list[str]:
        parts = self._expand(node, wish, is_quoted=False).split(_BREAK)
        return [part.replace(_QUOTED, "") for part in parts if part]

    def _text(self, node: Node, wish: str = "value") -> str:
        return self._expand(node, wish, is_quoted=True).replace(_QUOTED, "").replace(_BREAK, " ")

    def _expand(self, node: Node, wish: str, *, is_quoted: bool) -> str:
        source = _source(node)
        if node.type in ("concatenation", "command_name"):
            return "".join(self._expand(each, wish, is_quoted=is_quoted) for each in node.children)
        if node.type == "raw_string":
            return _QUOTED + source[1:-1]
        if node.type == "string":
            return self._in_quotes(node, wish)
        if node.type == "arithmetic_expansion":
            return self._derived(source[3:-2], wish) or self._unknown(node, wish)
        if node.type in ("simple_expansion", "expansion"):
            value = self._value(node, wish)
            if isinstance(value, list):
                return _BREAK.join(_QUOTED + item if is_quoted else _BREAK.join(item.split()) for item in value)
            return value if is_quoted else re.sub(r"\s+", _BREAK, value)
        if counted := re.fullmatch(r"\{(\d{1,3})\.\.(\d{1,3})\}|\$\(seq (\d{1,3}) (\d{1,3})\)", source):
            first, last = map(int, filter(None, counted.groups()))
            return _BREAK.join(map(str, range(first, last + 1)))
        if node.type.endswith("substitution"):
            return "." if source in ("$(pwd)", "`pwd`") else self._unknown(node, wish)
        word = re.sub(r"\\(.)", r"\1", source.replace("\\\n", ""))
        return self._of_the_environment("HOME") + word[1:] if word.startswith("~/") else word

    def _in_quotes(self, node: Node, wish: str) -> str:
        def literal(text: bytes) -> str:
            return re.sub(r'\\([$`"\\])', r"\1", text.decode().replace("\\\n", ""))

        whole, text, place = node.text or b"", "", 1
        inner = [each for each in node.named_children if each.type != "string_content"]
        for child in inner:
            start = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte
            text += literal(whole[place:start]) + self._expand(child, wish, is_quoted=True)
            place = child.end_byte - node.start_byte
        text += literal(whole[place:-1])
        return text if not text and b"@" in whole else _QUOTED + text

    def _value(self, node: Node, wish: str) -> str | list[str]:
        source = _source(node).strip()
        if source in ("$@", "$*", "${@}"):
            self.skipped.append((self._line(node), f"{source} was left out, so add any more args to the file"))
            return []
        found = _EXPANSION.fullmatch(source.removesuffix("}"))
        if not found:
            return self._unknown(node, wish)
        name, index = found["name"], found["index"]
        self.read.add(name)
        if found["default"] is not None and not self.variables.get(name):
            defaults = (self._text(each, wish) for each in node.named_children[1:])
            return "".join(defaults)
        value = self._variable(name, node)
        if not index or not isinstance(value, list):
            return value[0] if isinstance(value, list) and value else value
        if index in ("@", "*"):
            return value
        return self._item(name, value, index) or self._unknown(node, wish)

    def _variable(self, name: str, node: Node) -> str | list[str]:
        if name not in self.variables:
            if name in os.environ:
                self.variables[name] = self._of_the_environment(name)
            else:
                why = f"line {self._line(node)} uses ${name}, which the script does not set"
                self.variables[name] = self.draft.unknown(f"argument_{name}" if name.isdecimal() else name, why)
        return self.variables[name]

    def _of_the_environment(self, name: str) -> str:
        if SECRET_NAME.search(name):
            return self.draft.unknown(name, "it is a secret, which only the environment may pass on")
        self.draft.examples[f"oc.env:{name}"] = os.environ.get(name, "")
        return reference(f"oc.env:{name}")

    def _item(self, name: str, items: list[str], index: str) -> str | None:
        """An item that depends on the array's task has a value for each task."""
        expression = self._expression(index)
        numbers = [self._evaluate(expression, task) for task in range(len(self.tasks) or 1)] if expression else [None]
        chosen = [items[number] for number in numbers if number is not None and 0 <= number < len(items)]
        if len(chosen) < len(numbers):
            return None
        return (
            chosen[0] if len(set(chosen)) == 1 else self._axis(self.draft.zip, name.lower().removesuffix("s"), chosen)
        )

    def _unknown(self, node: Node, wish: str) -> str:
        why = f"line {self._line(node)} works it out with {shown(_source(node))}"
        asked = next((name for name, question in self.draft.questions.items() if question == why), None)
        return reference(asked) if asked else self.draft.unknown(wish, why)

    # Arithmetic.

    def _expression(self, source: str) -> str | None:
        """Write shell arithmetic over parameters, or return None if it has more than those and whole numbers."""

        def operand(found: re.Match[str]) -> str:
            if length := re.fullmatch(r"\$\{#(\w+)\[[@*]\]\}", found[0]):
                return str(len(self.variables.get(length[1], "")))
            name = found[0].strip("${}")
            self.read.add(name)
            value = self.variables.get(name, "?")
            return referred_to(value) or (value if isinstance(value, str) and value.isdecimal() else "?")

        text = re.sub(r"\$\{#\w+\[[@*]\]\}|\$?\{?\b[A-Za-z_]\w*\}?", operand, source.strip())
        text = text[3:-2] if text.startswith("$((") else text
        return text.replace("/", "//") if re.fullmatch(r"[\w +*/%()-]+", text) else None

    def _evaluate(self, expression: str, task: int = 0) -> int | None:
        def value_of(node: ast.expr) -> int:
            match node:
                case ast.Constant(int(number)):
                    return number
                case ast.Name(name) if name in self.draft.derive and name not in self.draft.tables:
                    return value_of(ast.parse(self.draft.derive[name], mode="eval").body)
                case ast.Name(name):
                    return int(self.draft.zip[name][task] if name in self.draft.zip else self.draft.examples[name])
                case ast.BinOp(left, kind, right):
                    return _ARITHMETIC[type(kind)](value_of(left), value_of(right))
            raise ValueError(expression)

        try:
            return value_of(ast.parse(expression, mode="eval").body)
        except (KeyError, ValueError, SyntaxError, ZeroDivisionError, RecursionError):
            return None

    def _derived(self, source: str, wish: str) -> str | None:
        expression = self._expression(source)
        value = self._evaluate(expression) if expression else None
        if expression is None or value is None:
            return None
        name = self.draft.new_name(wish)
        self.draft.derive[name], self.draft.examples[name] = expression, str(value)
        return reference(name)
