"""Reading a shell script for the commands that it would run, without running any of it.

A variable with a plain value becomes a parameter, arithmetic becomes `derive`, and a loop around the training becomes
an axis. Whatever only a shell could work out becomes a parameter that the user must fill in.
"""

import os
import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from sweep_tool.adopt.arithmetic import evaluate
from sweep_tool.adopt.branches import Point, assign_at_each, at, points_along, take_as_example, varying_in
from sweep_tool.adopt.conditions import holds, succeeds, tests_of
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
_LONGEST = 1 << 20  # characters of one value
_MOST_STATEMENTS = 20_000


class Statement(NamedTuple):
    words: list[str]  # with any variables that are set for it alone
    exported: dict[str, str]  # at that point
    line: int
    source: str
    points: list[Point]  # the points of an axis at which it runs. It is empty if no axis decides that.


def _source(node: Node) -> str:
    return (node.text or b"").decode()


def shown(source: str) -> str:
    text = " ".join(source.replace("\\\n", " ").split()).strip("`")
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"


class Shell:
    def __init__(self, file: str, draft: Draft, given: dict[str, str], tasks: list[int]) -> None:
        """`given` are the variables that Slurm would set, and `tasks` the numbers of the script's array."""
        self.file, self.draft = file, draft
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
        else:
            self._follow(node)

    def _follow(self, node: Node) -> None:
        """Follow a statement the one way that it goes with the present values."""
        if node.type in _GROUPS:
            for child in node.children:
                if child.type in ("&&", "||") and child.prev_sibling:
                    needed = child.type == "&&"
                    if succeeds(child.prev_sibling, self._compared) is not needed:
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
        words = (word for test in tests_of(node) for word in re.findall(r"[A-Za-z_]\w*", _source(test)))
        return varying_in(("".join(self.variables.get(word, "")) for word in words), self.draft) - self._held

    def _course(self, node: Node) -> tuple[object, ...]:
        """Return what each of a statement's tests comes to. None is undecided."""
        if node.type == "case_statement":
            return (self._compared(tests_of(node)[0]),)
        return tuple(holds(test, self._compared) for test in tests_of(node))

    def _at_each_point(self, node: Node) -> None:
        """Keep what such a statement assigns at each point, and its commands with the points that run them."""
        names, line = self._varying_tested(node), self._line(node)
        by_what = " and ".join(sorted(names))
        why = f"line {line} sets it by {by_what}; write it under derive instead"
        points = points_along(names, self.draft)
        commands = self._commands_of(node, points) if TRAINS.search(_source(node)) else []
        if not points:
            for name in dict.fromkeys(re.findall(r"(?:^|[\s;)])([A-Za-z_]\w*)\+?=", _source(node))):
                self.variables[name] = self.draft.unknown(name, why)
            self.statements += commands
            self.skipped.append(
                (line, f"which way this goes depends on {by_what}; it was followed for the first point")
            )
            return
        statements, skipped, held = list(self.statements), list(self.skipped), self._held
        self._held = held | points[0].keys()
        extended = assign_at_each(points, lambda: self._follow(node), self.variables, self.draft, why)
        run = [] if commands else self.statements[len(statements) :]
        left_out = [(each.line, f"{shown(each.source)} was left out") for each in run]
        left_out += [(line, f"what it adds to {name} depends on {by_what}, and was left out") for name in extended]
        self.statements, self.skipped, self._held = statements + commands, skipped + left_out, held

    def _commands_of(self, node: Node, points: list[Point]) -> list[Statement]:
        """Return each command that a statement runs, as the first point to get there has it."""
        statements, skipped, variables = self.statements, list(self.skipped), dict(self.variables)
        examples = dict(self.draft.examples)
        found: dict[tuple[int, str], Statement] = {}
        for point in points or [{}]:
            self.statements = []
            take_as_example(point, self.draft)
            self._follow(node)
            self.variables = dict(variables)
            for each in self.statements:
                found.setdefault((each.line, each.source), each._replace(points=[])).points.append(point)
        self.draft.examples |= examples
        self.statements, self.skipped, self.variables = statements, skipped, variables
        return list(found.values())

    def _declare(self, node: Node) -> None:
        for child in node.named_children:
            name = _source(child.child_by_field_name("name") or child)
            if name in ("PATH", "LD_LIBRARY_PATH"):  # the worker needs these too, so they are set-up
                self.statements.append(Statement(["export"], {}, self._line(node), f"export {_source(child)}", []))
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
            self.statements.append(Statement(words, plain, self._line(node), _source(node), []))

    def _if(self, node: Node) -> None:
        clauses = [node, *(each for each in node.children if each.type in ("elif_clause", "else_clause"))]
        for clause in clauses:
            parts = [each for each in clause.named_children if not each.type.endswith("_clause")]
            if clause.type != "else_clause":
                condition, *parts = parts
                found = holds(condition, self._compared)
                how = "cannot be decided here, and was taken as false" if found is None else f"is {str(found).lower()}"
                self.skipped.append((self._line(clause), f"{shown(_source(condition))} {how}, at every point"))
                if not found:
                    continue
            for part in parts:
                self._statement(part)
            return

    def _case(self, node: Node) -> None:
        (subject,) = tests_of(node)
        value = self._compared(subject)
        if REFERENCE.search(value):
            self.skipped.append((self._line(node), f"{shown(_source(node))} cannot be decided here, and was left out"))
            return
        self.skipped.append((self._line(node), f"{shown(_source(subject))} is {value}, at every point"))
        for item in (each for each in node.children if each.type == "case_item"):
            patterns = item.children_by_field_name("value")
            if any(fnmatchcase(value, self._compared(each)) for each in patterns):
                for part in (each for each in item.named_children if each not in patterns):
                    self._statement(part)
                return

    def _compared(self, node: Node) -> str:
        """Return a word's present value. A number is spelt in one way, since `1e-3` has become 0.001 in an axis."""
        return str(typed(str(self.draft.example(self._text(node)))))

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
        tasks = points_along(self.draft.zip, self.draft) or [{}]
        numbers = [evaluate(expression, self.draft, task) for task in tasks] if expression else [None]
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

    def _derived(self, source: str, wish: str) -> str | None:
        expression = self._expression(source)
        value = evaluate(expression, self.draft, {}) if expression else None
        if expression is None or value is None:
            return None
        name = self.draft.new_name(wish)
        self.draft.derive[name], self.draft.examples[name] = expression, str(value)
        return reference(name)
