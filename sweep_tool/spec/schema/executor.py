"""What a sweep file may say of where runs go, and of what each needs there."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from sweep_tool.spec.language.values import parse_megabytes
from sweep_tool.spec.schema.fields import Count, Duration, Line, Model, Texts, Word, checked, listed, shorthand


class Resources(Model):
    nodes: Count = Field(default=1, description="Machines for one run.")
    gpus: float | None = Field(
        default=None,
        ge=0,
        le=1024,
        description="Per node; below 1, a share of one. Left out: one on a local machine with GPUs.",
    )
    cpus: Count = Field(default=1, description="Cores per node.")
    mem: Annotated[str, checked(parse_megabytes)] | None = Field(
        default=None, description="Memory per node, as in 64G."
    )
    time: Duration | None = Field(default=None, description="What one run needs: 90m, 2d or 1:30:00.")

    @model_validator(mode="after")
    def _whole_gpus(self) -> "Resources":
        if self.gpus and self.gpus > 1 and not float(self.gpus).is_integer():
            raise ValueError("gpus above 1 must be a whole number")
        return self


class Container(Model):
    image: Line = Field(description="A file or a folder, or a name that the runtime can fetch.")
    runtime: Literal["apptainer", "pyxis", "docker"] = "apptainer"
    binds: Texts = Field(default=[], description="Folders to show inside, beside the project, the store and paths.")
    python: Line = Field(default="python3", description="What ${python} stands for inside.")
    options: list[Word] = Field(default=[], description="More words for the runtime, before the image.")


# What every kind of executor has.
class CommonSettings(Model):
    stop_after_failures: int = Field(
        default=3, ge=0, description="Stop when this many first runs fail alike; 0: never."
    )
    lease: Duration = Field(
        default="2m", description="A worker that cannot reach the store for this long ends its trainers."
    )
    container: Annotated[Container, shorthand("image")] | None = Field(
        default=None, description="Trainers run inside this image."
    )


class Local(CommonSettings):
    kind: Literal["local"] = "local"
    slots: Count | None = Field(default=None, description="Runs at once. Left out: as many as cores and GPUs allow.")


class Slurm(CommonSettings):
    kind: Literal["slurm"]
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpu_type: Line | None = Field(default=None, description="As in h100.")
    exclude: Annotated[list[Line], BeforeValidator(listed)] = Field(default=[], description="Nodes to avoid.")
    time: Duration | None = Field(
        default=None, description="Ask for allocations this long, and pack several runs in each."
    )
    max_running: Count | None = Field(default=None, description="Runs at once, for the whole sweep.")
    setup: Texts = Field(default=[], description="Shell lines that run first, such as 'module load cuda'.")
    prefix: list[Word] = Field(default=[], description="Words before the trainer's command, such as a container's.")
    options: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], bool | Line | None] = Field(
        default={}, description="Any other sbatch option."
    )


ExecutorSettings = Local | Slurm
EXECUTOR_SETTINGS: dict[str, type[ExecutorSettings]] = {"local": Local, "slurm": Slurm}  # by kind
