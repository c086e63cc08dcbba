"""W&B sweep files, translated into ours."""

import math
import re
from typing import Any

from sweep_tool.errors import Problems, suggest
from sweep_tool.language.references import escape
from sweep_tool.language.values import is_number, map_text
from sweep_tool.sweepfile.axes import PLACEHOLDERS, SECTIONS
from sweep_tool.sweepfile.yaml_file import Location, YamlFile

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
_METHODS = {"grid": None, "random": "random", "bayes": "tpe"}
_FLAGS = {
    "args": {"style": "--key=value"},
    "args_no_equals": {"style": "--key value"},
    "args_no_hyphens": {"style": "key=value"},
    "args_no_boolean_flags": {"style": "--key=value", "booleans": "switches"},
    "args_append_hydra": {"style": "+key=value"},
    "args_override_hydra": {"style": "++key=value"},
    "args_json": {"style": "json"},
}
_RANGES = {  # our name for each, and what its min and max stand for
    "uniform": ("linear", lambda low, high: [low, high]),
    "int_uniform": ("int", lambda low, high: [low, high]),
    "log_uniform": ("log", lambda low, high: [math.exp(low), math.exp(high)]),
    "log_uniform_values": ("log", lambda low, high: [low, high]),
    "inv_log_uniform": ("log", lambda low, high: [math.exp(-high), math.exp(-low)]),
    "inv_log_uniform_values": ("log", lambda low, high: [low, high]),
}


def is_wandb_file(file: YamlFile) -> bool:
    return "trainer" not in file.data and bool({"method", "parameters", "program"} & set(file.data))


def _as_text(value: Any) -> Any:
    """W&B has no references."""
    return map_text(escape, value)


def _our_key(name: str) -> str:
    """Lightning's `trainer.max_epochs` is not about our trainer, and a slash would be read as a dot."""
    if "/" in name or name.partition(".")[0] in (*SECTIONS, *PLACEHOLDERS):
        return re.sub(r"[./]", "_", name) + "_" * name.isalpha()
    return name


class _Translation:
    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self.problems = Problems()
        self.fixed: dict[str, Any] = {}
        self.varied: dict[str, dict[str, Any]] = {}
        self.keys: dict[str, str] = {}  # ours, for each of its parameters
        self.lines: dict[Location, int] = {}

    def refuse(self, location: Location, message: str) -> None:
        self.problems.add(self.file.origin(*location).error(message))

    def mapping(self, value: Any, location: Location, known: tuple[str, ...] | None = None) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.refuse(location, "must be a mapping")
            return {}
        for name in value if known else ():
            if name not in (known or ()):
                self.refuse((*location, name), f"is not supported{suggest(name, known or ())}")
        return value

    def parameters(self, given: Any, location: Location, prefix: str = "") -> None:
        for name, spec in self.mapping(given, location).items():
            at, key = (*location, name), _our_key(prefix + name)
            spec = self.mapping(
                spec, at, ("parameters", "value", "values", "distribution", "min", "max", "q", "mu", "sigma")
            )
            for section in (("params",), ("grid",), ("search", "space")):
                self.lines[(*section, f"+{key}")] = self.file.origin(*at).line or 0
            if "parameters" in spec:
                self.parameters(spec["parameters"], (*at, "parameters"), f"{prefix}{name}.")
                continue
            self.keys[prefix + name] = key
            if "value" in spec:
                self.fixed[f"+{key}"] = _as_text(spec["value"])
            elif dimension := self.dimension(spec, at):
                self.varied[f"+{key}"] = dimension

    def dimension(self, spec: dict[str, Any], at: Location) -> dict[str, Any] | None:
        if "values" in spec:
            return {"choice": _as_text(spec["values"])}
        ends = spec.get("min"), spec.get("max")
        kind = str(spec.get("distribution") or ("int_uniform" if all(type(end) is int for end in ends) else "uniform"))
        step = {"step": spec.get("q", 1)} if kind.startswith("q_") else {}
        plain = kind.removeprefix("q_")
        if plain in ("normal", "log_normal"):
            return {plain: [spec.get("mu", 0), spec.get("sigma", 1)], **step}
        if plain not in _RANGES:
            self.refuse((*at, "distribution"), f"the distribution {kind} is not supported{suggest(kind, _RANGES)}")
        elif not all(is_number(end) and (abs(end) < 700 or not plain.endswith("log_uniform")) for end in ends):
            self.refuse(at, "needs value, values, or numbers for min and max")
        else:
            return {_RANGES[plain][0]: _RANGES[plain][1](*ends), **step}
        return None

    def trainer(self) -> dict[str, Any]:
        data = self.file.data
        macros = {
            "env": [],
            "interpreter": ["python"],
            "program": [_as_text(data.get("program"))],
            "args_json_file": ["${run.config}"],
        }
        words, flags = [], {"style": "none"}
        command = data.get("command") or ["${env}", "${interpreter}", "${program}", "${args}"]
        for index, word in enumerate(map(str, command if isinstance(command, list) else [command])):
            macro = word[2:-1] if re.fullmatch(r"\$\{\w+\}", word) else None
            if macro in _FLAGS and flags["style"] == "none":
                flags = _FLAGS[macro]
                words.append("${run.flags}")
            elif macro in macros:
                words += macros[macro]
            elif macro:
                self.refuse(
                    ("command", index), f"the macro {word} is not supported here{suggest(macro, [*macros, *_FLAGS])}"
                )
            else:
                words.append(_as_text(word).replace("\\${envvar:", "${oc.env:"))
        if None in words:
            self.refuse(("program",), "is required")
        if words and re.match(r"\w+=", words[0] or ""):  # variables, as after ${env}
            words.insert(0, "env")
        literal = [
            name
            for name, spec in data["parameters"].items()
            if isinstance(spec, dict) and ("parameters" in spec or any(_is_structure(v) for v in _possible(spec)))
        ]
        env = {f"WANDB_{name.upper()}": _as_text(data[name]) for name in ("project", "entity") if data.get(name)}
        how = {"flags": {**flags, "literal": literal}, "metrics": {"wandb": True}, "wandb_config": True}
        if any(name != key for name, key in self.keys.items()):
            how["args"] = {name: f"${{{key}}}" for name, key in self.keys.items()}
        return {"command": words, "env": env, "volatile": list(env), **how}

    def strategy(self) -> dict[str, Any]:
        data, method = self.file.data, self.file.data.get("method")
        if not isinstance(method, str) or method not in _METHODS:
            self.refuse(("method",), f"{method!r} is not supported; choose from {', '.join(_METHODS)}")
            return {}
        if method == "grid":
            return self.grid()
        if "run_cap" not in data:
            self.refuse(("method",), f"{method} never ends by itself; add run_cap to the file, or pass run_cap=N")
        search = {"space": self.varied, "trials": data.get("run_cap"), "sampler": _METHODS[method]}
        if "early_terminate" in data:
            given = self.mapping(
                data["early_terminate"], ("early_terminate",), ("type", "min_iter", "max_iter", "s", "eta")
            )
            eta, top, rungs = given.get("eta", 3), given.get("max_iter"), given.get("s", 1)
            first = given.get("min_iter") or (
                all(map(is_number, (eta, top, rungs))) and eta > 1 and max(1, int(top / eta ** min(rungs, 60)))
            )
            if given.get("type") != "hyperband" or not first:
                self.refuse(("early_terminate",), "needs type: hyperband, with min_iter or max_iter")
            # What W&B calls Hyperband is one bracket of successive halving, over a count of reports.
            search["pruner"] = {"kind": "halving", "min_step": first, "factor": eta, "counts": "reports"}
        return {"search": search}

    def grid(self) -> dict[str, Any]:
        if "early_terminate" in self.file.data:
            self.refuse(("early_terminate",), "is not supported with method: grid; remove it, or use method: random")
        grid = {}
        for key, dimension in self.varied.items():
            (low, high), step = (
                dimension.get("int") or dimension.get("linear") or (0, 0),
                dimension.get("step", "int" in dimension),
            )
            if "choice" in dimension:
                grid[key] = dimension["choice"]
            elif is_number(step + 0) and step > 0 and 0 < (high - low) / step < 10_000:
                grid[key] = [round(low + index * step, 12) for index in range(int((high - low) / step + 1e-9) + 1)]
            else:
                self.refuse(("parameters", key[1:]), "a grid needs values, int_uniform or q_uniform")
        return {"grid": grid} | ({"budget": {"runs": self.file.data["run_cap"]}} if "run_cap" in self.file.data else {})


def _possible(spec: dict[str, Any]) -> list[Any]:
    return [spec["value"]] if "value" in spec else spec["values"] if isinstance(spec.get("values"), list) else []


def _is_structure(value: Any) -> bool:
    return value is None or isinstance(value, list | dict)


def translate(file: YamlFile) -> YamlFile:
    work, data = _Translation(file), file.data
    work.mapping(data, (), _KEYS)
    work.parameters(data.get("parameters"), ("parameters",))
    work.problems.check()
    ours = {"name": data.get("name"), "trainer": work.trainer(), "params": work.fixed, **work.strategy()}
    if "metric" in data:
        metric = work.mapping(data["metric"], ("metric",), ("name", "goal"))
        ours["metric"] = {"name": metric.get("name"), "goal": str(metric.get("goal", "minimize")).removesuffix("imize")}
    work.problems.check()
    return YamlFile(file.name, file.text, ours, file.lines | work.lines)
