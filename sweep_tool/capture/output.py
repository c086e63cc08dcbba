"""Metrics in a trainer's printed output: regular expressions, and Python dicts."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweep_tool.store.metrics import MAX_LINE, plain_values
from sweep_tool.sweepfile.schema import MetricSources

MAX_BLOCK = 1 << 16  # characters of one printed dict

_CHUNK = 1 << 20
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_OPENS_DICT = re.compile(r"\{\s*(['\"]|$)")
_BRACE_OR_TEXT = re.compile(r"""[{}]|'[^'\n]*'|"[^"\n]*\"""")


class Lines:
    """Follows a growing file, a chunk at a time. A carriage return ends a line too, as in a progress bar."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.unfinished = b""
        self.too_long = False

    def read(self, final: bool) -> list[str] | None:
        """None at the end of the file. With `final`, an unterminated last line counts."""
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                data = file.read(_CHUNK)
        except FileNotFoundError:
            return None
        self.offset += len(data)
        if not data and not (final and self.unfinished):
            return None
        *lines, self.unfinished = (self.unfinished + (data or b"\n")).replace(b"\r", b"\n").split(b"\n")
        if lines and self.too_long:
            lines, self.too_long = lines[1:], False
        if len(self.unfinished) > MAX_LINE:
            self.unfinished, self.too_long = b"", True
        text = b"\n".join(line for line in lines if 0 < len(line) <= MAX_LINE).decode(errors="replace")
        return _COLOUR.sub("", text).split("\n")


def number(text: str) -> int | float | None:
    """A printed number, without the punctuation that `\\S+` catches after it."""
    text = text.strip().rstrip(",;|)]}").strip("'\"")
    try:
        return int(text) if text.isdecimal() and len(text) < 19 else float(text)
    except ValueError:
        return None


def renamed(values: dict[str, Any], sources: MetricSources) -> dict[str, Any]:
    return {sources.rename.get(name, name): value for name, value in values.items()}


class Extractor:
    """Reads one stream. A line without a step takes the stream's last one, or else is counted by `every`."""

    def __init__(self, sources: MetricSources, resumed_at: float = 0) -> None:
        self.sources = sources
        self.patterns = [re.compile(pattern) for pattern in sources.patterns]
        self.step: float | None = None
        self.block = ""
        self.depth = 0
        self.reports = Counter({name: int(resumed_at // every) for name, every in sources.every.items()})
        self.previous = ""

    def rows(self, line: str) -> Iterator[dict[str, Any]]:
        for found in self._found(line):
            values = renamed(found, self.sources)
            self.step = values.pop("step", self.step)
            step = self.step
            counted = [name for name in self.sources.every if name in values]
            if step is None and counted:
                if repr(values) == self.previous:  # another rank's copy
                    continue
                self.previous = repr(values)
                self.reports.update(counted)
                step = self.reports[counted[0]] * self.sources.every[counted[0]]
            if values:
                yield {"step": step, **values}

    def _found(self, line: str) -> Iterator[dict[str, Any]]:
        for pattern in self.patterns:
            for match in pattern.finditer(line):
                numbers = {name: number(text) for name, text in match.groupdict().items() if text}
                yield {name: value for name, value in numbers.items() if value is not None}
        if self.sources.dicts and (self.block or "{" in line):
            yield from map(_dict_values, self._blocks(line))

    def _blocks(self, line: str) -> Iterator[str]:
        """Whole `{...}` blocks, which may span lines."""
        if self.block and (len(self.block) > MAX_BLOCK or not line.startswith((" ", "\t", "}"))):
            self.block, self.depth = "", 0  # it was never closed
        while line:
            if not self.block:
                if not (opening := _OPENS_DICT.search(line)):
                    return
                line = line[opening.start() :]
            for token in _BRACE_OR_TEXT.finditer(line):
                self.depth += (token[0] == "{") - (token[0] == "}")
                if self.depth == 0:
                    yield self.block + line[: token.end()]
                    self.block, line = "", line[token.end() :]
                    break
            else:
                self.block, line = f"{self.block}{line}\n", ""


def _dict_values(text: str) -> dict[str, Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = _literal(ast.parse(text, mode="eval").body) if len(text) <= MAX_BLOCK else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    return plain_values(value) if isinstance(value, dict) else {}


def _literal(node: ast.expr) -> Any:
    """Numbers however they print: `nan`, `'0.25'`, `array(3.e-05, dtype=float32)`, `tensor(2.1)`."""
    match node:
        case ast.Dict(keys, items):
            pairs = zip(keys, items, strict=True)
            return {str(key.value): _literal(item) for key, item in pairs if isinstance(key, ast.Constant)}
        case ast.Constant(str(text)) | ast.Name(text):
            return number(text)
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand) if isinstance(value := _literal(operand), int | float):
            return -value
        case ast.Call(_, [first]):
            return _literal(first)
    return None
