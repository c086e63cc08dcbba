"""A W&B sweep file, translated into one of ours."""

import math
import re
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from sweep_tool.errors import Problems, suggest
from sweep_tool.roles import COUNT_KEYS
from sweep_tool.spec.axes import PLACEHOLDERS, SECTIONS, parse_key
from sweep_tool.spec.language.references import escape
from sweep_tool.spec.language.values import is_number, map_text, parse_counts
from sweep_tool.spec.overrides import Change
from sweep_tool.spec.yaml_file import Location, YamlFile

# W&B's names and values, protected from the meanings that they would have in a sweep file.

_RESERVED = (*SECTIONS, *PLACEHOLDERS)
_SPECIAL = re.compile(r"[/\[\]{}:$\\]|^[+.\s]|[.\s]$|\.\.")  # in a key, or in a reference to it
_QUESTION_MARKS = "${oc.select:no value has this name,'???'}"


def as_text(value: Any) -> Any:
    """Escape whatever looks like a reference or a missing value, since W&B has neither."""
    return map_text(lambda text: _QUESTION_MARKS if text == "???" else escape(text), value)


def our_key(name: str, values: Any, taken: Container[str]) -> str:
    """Rename a parameter whose name would mean something else in a sweep file.

    Lightning's `trainer.max_epochs` is not about our trainer, a slash would be read as a dot, and under `tokens` the
    text `3B` would be read as a number.
    """
    key = name.lstrip("+")
    if key in _RESERVED:
        key += "_"
    elif key.partition(".")[0] in _RESERVED or _SPECIAL.search(key):
        key = _SPECIAL.sub("_", key.replace(".", "_"))
    if key.rpartition(".")[2] in COUNT_KEYS and parse_counts(values) != values:
        key += "_"
    while not key or key in taken:
        key += "_"
    return key


def reference(key: str) -> str:
    return f"${{{key}}}"


def with_changes(args: dict[str, Any], changes: list[Change]) -> dict[str, Any]:
    """Pass the parameters that the command line adds, and no longer those that it removes."""
    for change in changes:
        key = parse_key(change.name)
        name = ".".join(key)
        if not change.values:
            args = _without(args, reference(name))
        elif change.name.startswith("+") and key[0] not in SECTIONS and reference(name) not in repr(args):
            args = args | {name: reference(name)}
    return args


def _without(args: dict[str, Any], unwanted: str) -> dict[str, Any]:
    kept = {name: value for name, value in args.items() if value != unwanted}
    return {name: _without(value, unwanted) if isinstance(value, dict) else value for name, value in kept.items()}


# W&B sweep files, translated into ours.
#
# The result is the plain data of a sweep file, which is then validated like any other.

_KEYS = (
    "program",
    "command",
    "method",
    "metric",
    "parameters",
    "early_terminate",
    "run_cap",
    "name",
    "description",
    "project",
    "entity",
)
_PARAMETER_KEYS = ("parameters", "value", "values", "distribution", "min", "max", "q", "mu", "sigma")
_EARLY_TERMINATE_KEYS = ("type", "min_iter", "max_iter", "s", "eta")
_SAMPLERS = {"random": "random", "bayes": "tpe"}  # ours, for each of W&B's methods but grid
_METHODS = ("grid", *_SAMPLERS)
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_MAX_LOGARITHM = 700  # math.exp overflows a little above it
_MAX_GRID_STEPS = 10_000  # along one range
# Our `flags`, for each macro that passes the parameters.
_FLAGS = {
    "args": {"style": "--key=value"},
    "args_no_equals": {"style": "--key value"},
    "args_no_hyphens": {"style": "key=value"},
    "args_no_boolean_flags": {"style": "--key=value", "booleans": "switches"},
    "args_append_hydra": {"style": "+key=value"},
    "args_override_hydra": {"style": "++key=value"},
    "args_json": {"style": "json"},
}


class _Range(NamedTuple):
    """One of W&B's distributions between a min and a max."""

    our_name: str
    ends: Callable[[Any, Any], list[float]]  # our [low, high], from its min and max


_RANGES = {
    "uniform": _Range("linear", lambda low, high: [low, high]),
    "int_uniform": _Range("int", lambda low, high: [low, high]),
    "log_uniform": _Range("log", lambda low, high: [math.exp(low), math.exp(high)]),
    "log_uniform_values": _Range("log", lambda low, high: [low, high]),
    "inv_log_uniform": _Range("log", lambda low, high: [math.exp(-high), math.exp(-low)]),
    "inv_log_uniform_values": _Range("log", lambda low, high: [low, high]),
}


class _Command(NamedTuple):
    words: list[str]
    flags: dict[str, str]  # how the parameters are spelt


def is_wandb_file(file: YamlFile) -> bool:
    return "trainer" not in file.data and bool({"method", "parameters", "program"} & set(file.data))


def translate(file: YamlFile, changes: list[Change]) -> YamlFile:
    """Return the sweep file that means the same, with lines that point into the W&B file.

    The command line's `changes` may add parameters or remove them, and the trainer's args follow that.
    """
    translation = _Translation(file)
    translation.mapping(file.data, (), known=_KEYS)
    args = translation.read_parameters(file.data.get("parameters"), ("parameters",))
    translation.problems.check()
    ours = {
        "name": file.data.get("name"),
        "trainer": translation.trainer(with_changes(args, changes)),
        "params": translation.fixed,
        **translation.strategy(),
    }
    if "metric" in file.data:
        ours["metric"] = translation.metric()
    translation.problems.check()
    return YamlFile(file.name, file.text, ours, file.lines | translation.lines)


class _Translation:
    """Translates a file part by part. What cannot be translated goes to `problems`."""

    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self.data = file.data
        self.problems = Problems()
        # The keys of these two begin with a +, so that none is taken for a misspelling of another.
        self.fixed: dict[str, Any] = {}  # our `params`
        self.varied: dict[str, dict[str, Any]] = {}  # our `search.space`
        self.keys: set[str] = set()  # ours, for W&B's parameters
        self.lines: dict[Location, int] = {}  # the line in the W&B file of each of our keys

    def refuse(self, location: Location, message: str) -> None:
        self.problems.add(self.file.origin(*location).error(message))

    def mapping(self, value: Any, location: Location, known: tuple[str, ...] | None = None) -> dict[str, Any]:
        """Check that a value is a mapping, with only `known` keys if those are given. Return it, or an empty one."""
        if not isinstance(value, dict):
            self.refuse(location, "must be a mapping")
            return {}
        if known is not None:
            for name in value:
                if name not in known:
                    self.refuse((*location, name), f"is not supported{suggest(name, known)}")
        return value

    def read_parameters(self, given: Any, location: Location, prefix: str = "") -> dict[str, Any]:
        """Sort the parameters into `fixed` and `varied`, with dotted names. Return the args that pass them on."""
        args: dict[str, Any] = {}
        for name, written in self.mapping(given, location).items():
            at = (*location, name)
            spec = self.mapping(written, at, known=_PARAMETER_KEYS)
            key = our_key(prefix + name, spec.get("values", spec.get("value")), taken=self.keys)
            for section in (("params",), ("grid",), ("search", "space")):
                self.lines[(*section, f"+{key}")] = self.file.origin(*at).line or 0
            if "parameters" in spec:
                args[name] = self.read_parameters(spec["parameters"], (*at, "parameters"), prefix=f"{prefix}{name}.")
                continue
            self.keys.add(key)
            args[name] = reference(key)
            if "value" in spec:
                self.fixed[f"+{key}"] = as_text(spec["value"])
            elif dimension := self.dimension(spec, at):
                self.varied[f"+{key}"] = dimension
        return args

    def dimension(self, spec: dict[str, Any], at: Location) -> dict[str, Any] | None:
        """Translate a parameter that varies, or return None if it is refused."""
        if "values" in spec:
            return {"choice": as_text(spec["values"])}
        ends = spec.get("min"), spec.get("max")
        implied = "int_uniform" if all(type(end) is int for end in ends) else "uniform"
        distribution = str(spec.get("distribution") or implied)
        step = {"step": spec.get("q", 1)} if distribution.startswith("q_") else {}
        shape = distribution.removeprefix("q_")
        if shape in ("normal", "log_normal"):
            return {shape: [spec.get("mu", 0), spec.get("sigma", 1)], **step}
        if shape not in _RANGES:
            hint = suggest(distribution, _RANGES)
            self.refuse((*at, "distribution"), f"the distribution {distribution} is not supported{hint}")
            return None
        ends_are_logarithms = shape in ("log_uniform", "inv_log_uniform")
        for end in ends:
            if not is_number(end) or (ends_are_logarithms and not abs(end) < _MAX_LOGARITHM):
                self.refuse(at, "needs value, values, or numbers for min and max")
                return None
        return {_RANGES[shape].our_name: _RANGES[shape].ends(*ends), **step}

    def trainer(self, args: dict[str, Any]) -> dict[str, Any]:
        command = self.command()
        env = {
            f"WANDB_{name.upper()}": as_text(self.data[name]) for name in ("project", "entity") if self.data.get(name)
        }
        return {
            "command": command.words,
            "args": args,
            "env": env,
            "volatile": list(env),
            "flags": {**command.flags, "like_wandb": True},
            "metrics": {"wandb": True},
            "wandb_config": True,
        }

    def command(self) -> _Command:
        """Expand the macros in the file's command."""
        macros = {
            "env": [],
            "interpreter": ["python"],
            "program": [as_text(self.data.get("program"))],
            "args_json_file": ["${run.config}"],
        }
        written = self.data.get("command") or _DEFAULT_COMMAND
        if not isinstance(written, list):
            written = [written]
        words = []
        flags = None
        for index, word in enumerate(map(str, written)):
            match = re.fullmatch(r"\$\{(?P<macro>\w+)\}", word)
            if not match:
                words.append(as_text(word).replace("\\${envvar:", "${oc.env:"))
                continue
            macro = match["macro"]
            if macro in _FLAGS and flags is None:
                flags = _FLAGS[macro]
                words.append("${run.flags}")
            elif macro in macros:
                words += macros[macro]
            else:
                hint = suggest(macro, [*macros, *_FLAGS])
                self.refuse(("command", index), f"the macro {word} is not supported here{hint}")
        if None in words:  # ${program} was used, but the file has none
            self.refuse(("program",), "is required")
        starts_with_a_variable = words and re.match(r"\w+=", words[0] or "")
        if starts_with_a_variable:
            words.insert(0, "env")
        return _Command(words, flags or {"style": "none"})

    def metric(self) -> dict[str, Any]:
        metric = self.mapping(self.data["metric"], ("metric",), known=("name", "goal"))
        goal = str(metric.get("goal", "minimize"))
        return {"name": metric.get("name"), "goal": goal.removesuffix("imize")}

    def strategy(self) -> dict[str, Any]:
        """Return the sections that stand for the file's method."""
        method = self.data.get("method")
        if method not in _METHODS:
            self.refuse(("method",), f"{method!r} is not supported; choose from {', '.join(_METHODS)}")
            return {}
        if method != "grid":
            return {"search": self.search(method)}
        sections = {"grid": self.grid()}
        if "run_cap" in self.data:
            sections["budget"] = {"runs": self.data["run_cap"]}
        return sections

    def search(self, method: str) -> dict[str, Any]:
        if "run_cap" not in self.data:
            self.refuse(("method",), f"{method} never ends by itself; add run_cap to the file, or pass run_cap=N")
        search = {"space": self.varied, "trials": self.data.get("run_cap"), "sampler": _SAMPLERS[method]}
        if "early_terminate" in self.data:
            search["pruner"] = self.pruner()
        return search

    def pruner(self) -> dict[str, Any]:
        """Translate what W&B calls Hyperband, which is one bracket of successive halving over a count of reports."""
        given = self.mapping(self.data["early_terminate"], ("early_terminate",), known=_EARLY_TERMINATE_KEYS)
        eta = given.get("eta", 3)
        first_rung = given.get("min_iter") or _first_rung(given.get("max_iter"), eta, rungs=given.get("s", 1))
        if given.get("type") != "hyperband" or not first_rung:
            self.refuse(("early_terminate",), "needs type: hyperband, with min_iter or max_iter")
        return {"kind": "halving", "min_step": first_rung, "factor": eta, "counts": "reports"}

    def grid(self) -> dict[str, Any]:
        if "early_terminate" in self.data:
            self.refuse(("early_terminate",), "is not supported with method: grid; remove it, or use method: random")
        grid = {}
        for key, dimension in self.varied.items():
            if "choice" in dimension:
                grid[key] = dimension["choice"]
            elif values := _steps_along(dimension):
                grid[key] = values
            else:
                self.refuse(("parameters", key.removeprefix("+")), "a grid needs values, int_uniform or q_uniform")
        return grid


def _first_rung(max_iter: Any, eta: Any, rungs: Any) -> int | None:
    """Count back from the last report to the first rung. Return None if the numbers do not allow it."""
    if not all(map(is_number, (max_iter, eta, rungs))) or not eta > 1:
        return None
    return max(1, int(max_iter / eta ** min(rungs, 60)))


def _steps_along(dimension: dict[str, Any]) -> list[float] | None:
    """Return every value of a range that goes by equal steps, or None if it is not such a range."""
    ends = dimension.get("int") or dimension.get("linear")
    step = dimension.get("step", 1 if "int" in dimension else None)
    if ends is None or not isinstance(step, int | float) or not step > 0:
        return None
    low, high = ends
    steps = (high - low) / step
    if not 0 < steps < _MAX_GRID_STEPS:
        return None
    count = int(steps + 1e-9) + 1  # the margin keeps the last value when the division falls just short
    return [round(low + index * step, 12) for index in range(count)]
