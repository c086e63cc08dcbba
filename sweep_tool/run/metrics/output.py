"""Metrics in a trainer's printed output: regular expressions, and Python dicts."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sweep_tool.spec.schema.trainer import MetricSources
from sweep_tool.store.metrics import MAX_LINE, UNREADABLE, plain_values
from sweep_tool.suffixes import parse_count

MAX_BLOCK = 1 << 16  # characters of one printed dict

_CHUNK = 1 << 20  # bytes read at a time
_MAX_INTEGER_DIGITS = 18  # longer integers may not fit in 64 bits, so they are read as floats
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_IN_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(?![\d,])")
_WRAPPED = re.compile(r"^(tensor|array|np\.\w+)\(\[?", re.I)
_OPENS_DICT = re.compile(r"\{\s*(['\"]|$)")
_BRACE_OR_TEXT = re.compile(r"""[{}]|'[^'\n]*'|"[^"\n]*\"""")  # quoted text is matched to skip the braces in it


class Lines:
    """Follows a growing file, a chunk at a time. A carriage return ends a line too, as in a progress bar."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.unfinished = b""  # the start of a line whose end has not been read yet
        self.too_long = False  # whether that line is being skipped

    def read(self, *, final: bool) -> list[str] | None:
        """Return the next lines without their colours, or None at the end of the file.

        `final` says that the writer has ended, so that a last line without a line end is returned too.
        """
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                data = file.read(_CHUNK)
        except FileNotFoundError:
            return None
        self.offset += len(data)
        if data:
            return self._finished_lines(data)
        if final and self.unfinished:
            return self._finished_lines(b"\n")
        return None

    def _finished_lines(self, data: bytes) -> list[str]:
        *lines, self.unfinished = (self.unfinished + data).replace(b"\r", b"\n").split(b"\n")
        if lines and self.too_long:
            del lines[0]  # the end of the skipped line
            self.too_long = False
        if len(self.unfinished) > MAX_LINE:
            self.unfinished = b""
            self.too_long = True
        text = b"\n".join(line for line in lines if 0 < len(line) <= MAX_LINE).decode(errors="replace")
        return without_colour(text).split("\n")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def number(text: str) -> int | float | None:
    """Parse a printed number, ignoring the punctuation that `\\S+` catches after it. Return None for other text."""
    text = text.strip().rstrip(",;:|)]}").strip("'\"")
    text = _WRAPPED.sub("", text.removesuffix(".") if text.count(".") > 1 else text)
    if _IN_THOUSANDS.match(text):
        text = text.replace(",", "")
    try:
        return int(text) if text.isdecimal() and len(text) <= _MAX_INTEGER_DIGITS else float(text)
    except ValueError:
        return None if text.endswith("m") else parse_count(text)  # 5m may be minutes


def renamed(values: dict[str, Any], sources: MetricSources) -> dict[str, Any]:
    """Replace the trainer's names for its metrics with the user's."""
    return {sources.rename.get(name, name): value for name, value in values.items()}


class Extractor:
    """Finds rows of metrics in the lines of one stream.

    A line without a step takes the last step that the stream printed. If the stream has printed none, the step is
    worked out by counting reports of the metrics in `sources.every`.
    """

    def __init__(self, sources: MetricSources, resumed_at: float = 0) -> None:
        self.sources = sources
        self.patterns = [re.compile(pattern) for pattern in sources.patterns]
        self.dicts = _PrintedDicts()
        self.step: float | None = None
        self.at_this_step: dict[str, str] = {}  # the repr of each metric's last value
        self.reports = Counter({name: int(resumed_at // every) for name, every in sources.every.items()})
        self.last_counted = ""  # the repr of the values, since a NaN would not equal itself

    def rows(self, line: str) -> Iterator[dict[str, Any]]:
        """Yield the rows that this line completes, each with its `step`."""
        for found in self._found(line):
            values = renamed(found, self.sources)
            if (step := values.pop("step", self.step)) != self.step:
                self.step, self.at_this_step = step, {}
            counted = [name for name in self.sources.every if name in values]
            if self.step is None and counted:
                if repr(values) == self.last_counted:  # another rank's copy
                    continue
                self.last_counted = repr(values)
                yield {"step": self._count_report(counted), **values}
            elif values and not self._is_repeated(values):
                yield {"step": self.step, **values}

    def _is_repeated(self, values: dict[str, Any]) -> bool:
        """A hung trainer may go on printing its last step and loss, which must not pass for a report."""
        written = {name: repr(value) for name, value in values.items()}
        is_repeated = self.step is not None and written.items() <= self.at_this_step.items()
        self.at_this_step |= written
        return is_repeated

    def _count_report(self, names: list[str]) -> float:
        """Count one more report of these metrics, and return the step that this implies for the first of them."""
        self.reports.update(names)
        first = names[0]
        return self.reports[first] * self.sources.every[first]

    def _read(self, name: str, text: str) -> tuple[str, Any]:
        value = number(text)
        return (f"{self.sources.rename.get(name, name)}{UNREADABLE}", text) if value is None else (name, value)

    def _found(self, line: str) -> Iterator[dict[str, Any]]:
        for pattern in self.patterns:
            for match in pattern.finditer(line):
                yield dict(self._read(name, text) for name, text in match.groupdict().items() if text)
        if self.sources.dicts and (self.dicts.unfinished or "{" in line):  # most lines are spared the search
            yield from map(_dict_values, self.dicts.completed_by(line))


class _PrintedDicts:
    """Cuts the text of whole `{...}` blocks out of a stream's lines. A block may span lines."""

    def __init__(self) -> None:
        self.unfinished = ""  # the lines so far of a block that is still open
        self.depth = 0  # how many of its braces are open

    def completed_by(self, line: str) -> Iterator[str]:
        """Take the next line, and yield the blocks that end in it."""
        if self.unfinished and not self._may_continue_with(line):
            self.unfinished = ""
            self.depth = 0
        while line:
            if not self.unfinished:
                opening = _OPENS_DICT.search(line)
                if not opening:
                    return
                line = line[opening.start() :]
            end = self._follow_braces(line)
            if end is None:
                self.unfinished += line + "\n"
                return
            yield self.unfinished + line[:end]
            self.unfinished = ""
            line = line[end:]

    def _may_continue_with(self, line: str) -> bool:
        """Tell whether a line can belong to the open block. Printers indent every line of a dict but its last."""
        return len(self.unfinished) <= MAX_BLOCK and line.startswith((" ", "\t", "}"))

    def _follow_braces(self, line: str) -> int | None:
        """Update the depth, and return the position just after the block's end if the line holds it."""
        for token in _BRACE_OR_TEXT.finditer(line):
            if token.group() == "{":
                self.depth += 1
            elif token.group() == "}":
                self.depth -= 1
            if self.depth == 0:
                return token.end()
        return None


def _dict_values(text: str) -> dict[str, Any]:
    """Return the numbers in a printed dict, or nothing if the text is not one."""
    if len(text) > MAX_BLOCK:
        return {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the parser warns of odd escapes in the trainer's text
            value = _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    return plain_values(value) if isinstance(value, dict) else {}


def _literal(node: ast.expr) -> Any:
    """Evaluate a dict or a number, and return None for anything else.

    `ast.literal_eval` would refuse the ways that numbers print: `nan`, `array(3.e-05, dtype=float32)`, `tensor(2.1)`.
    """
    match node:
        case ast.Dict(keys, items):
            pairs = zip(keys, items, strict=True)
            return {str(key.value): _literal(item) for key, item in pairs if isinstance(key, ast.Constant)}
        case ast.Constant(str(text)) | ast.Name(text):
            return None if parse_count(text) else number(text)  # a printed setting such as '7b' is a name
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand) if isinstance(value := _literal(operand), int | float):
            return -value
        case ast.Call(_, [first]):
            return _literal(first)
    return None


def notes_on_unreadable(values: Iterable[tuple[str, Any]]) -> list[str]:
    """Write a note for each pattern that has caught something other than a number. `values` have their names."""
    caught = {name.removesuffix(UNREADABLE): text for name, text in values if name.endswith(UNREADABLE)}
    return [
        f"the pattern for {name} caught {text!r}, which is no number; make its group match only the number"
        for name, text in caught.items()
    ]
