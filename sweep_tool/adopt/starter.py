"""The files that `sweep init` starts a project with, among them a JSON Schema for editors."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from sweep_tool.spec.project import PACKAGED
from sweep_tool.spec.schema.executor import ExecutorSettings, Resources
from sweep_tool.spec.schema.sections import SweepFile
from sweep_tool.spec.schema.trainer import Trainer

# A JSON Schema of the sweep file, for editors, from the models that validate it.

FILE_NAME = "sweep.schema.json"
HEADER = f"# yaml-language-server: $schema={FILE_NAME}\n"


class _InFull(SweepFile):
    """The sweep file, including the sections that are validated only after conf/ is merged in."""

    trainer: Trainer | None = Field(default=None, description=SweepFile.model_fields["trainer"].description)  # type: ignore[assignment]
    executor: ExecutorSettings = Field(description=SweepFile.model_fields["executor"].description)  # type: ignore[assignment]
    resources: Resources = Field(description=SweepFile.model_fields["resources"].description)  # type: ignore[assignment]


def _loosened(schema: Any) -> Any:
    """Loosen a schema to what a file may hold before it is evaluated.

    Text may stand anywhere, as a reference or a shorthand. No key is required, since conf/ or an override may give it.
    """
    if isinstance(schema, list):
        return [_loosened(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _loosened(value) for key, value in schema.items() if key not in ("title", "required", "default")}
    if "properties" in schema:
        result["properties"] = {name: _or_text(_loosened(value)) for name, value in schema["properties"].items()}
    if schema.get("type") in ("string", "number") and not {"enum", "const"} & set(schema):
        result["type"] = ["string", "number"]
    return result


def _or_text(schema: dict[str, Any]) -> dict[str, Any]:
    """Allow text in a field's place. For a fixed set of words allow only a reference, so that typos still show."""
    description = {"description": schema.pop("description")} if "description" in schema else {}
    text = {"type": "string", "pattern": r"\$\{"} if "enum" in schema else {"type": ["string", "null"]}
    return description | {"anyOf": [*schema.get("anyOf", [schema]), text]}


def json_schema() -> str:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "description": "A sweep file."}
    return json.dumps(_loosened(_InFull.model_json_schema()) | head, indent=1) + "\n"


# `sweep init`: a starter project.

SITE = Path("conf/executor/slurm.yaml")


def starter_files() -> dict[Path, str]:
    """Return the text of each file of a new project, by its path.

    Trainers, models and data are left to the packaged conf/, so that they follow upgrades.
    """
    files = {Path("sweeps", FILE_NAME): json_schema()}
    for pattern in ("sweeps/**/*.*", str(SITE), "analysis/*.ipynb"):
        for path in sorted(PACKAGED.glob(pattern)):
            if path.suffix == ".pyc":  # pip compiles the examples' Python files too
                continue
            text = path.read_text(encoding="utf-8")
            if path.match("sweeps/*.yaml"):
                text = HEADER + text
            files[path.relative_to(PACKAGED)] = text
    return files
