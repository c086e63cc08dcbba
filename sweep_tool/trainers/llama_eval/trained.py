"""Finding out what a run's folder holds, and loading its model into PyTorch. Nothing slow is imported until then."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep_tool.errors import SweepError
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import JAX_CHECKPOINTS, TORCH_CHECKPOINT
from sweep_tool.trainers.protocol import require, validated

if TYPE_CHECKING:
    from sweep_tool.trainers.llama.engine import Engine
    from sweep_tool.trainers.torch_llama.engine import TorchEngine

SETTINGS_FILE = "settings.json"  # in the folder of a llama_eval run, whose own config does not describe a model


def holds_llama(folder: Path) -> bool:
    return (folder / TORCH_CHECKPOINT).exists() or (folder / JAX_CHECKPOINTS).exists()


@dataclass(frozen=True)
class Trained:
    folder: Path
    settings: Settings  # that it was trained with, less those that only one framework has

    @classmethod
    def find(cls, folder: Path) -> "Trained":
        if not holds_llama(folder):
            raise SweepError(f"{folder} holds no checkpoint of a built-in Llama; `sweep clean` may have removed it")
        configs = [folder / SETTINGS_FILE, *sorted(folder.parent.glob("attempt-*/config.json"), key=_newest_first)]
        config = next((path for path in configs if path.exists()), None)
        if config is None:
            raise SweepError(f"{folder} is not in its run's folder, which says what the model is; give that one")
        try:
            given = json.loads(config.read_text())
            return cls(folder, validated(Settings, {name: given.get(name) for name in Settings.model_fields}))
        except (ValueError, SweepError):
            raise SweepError(f"{folder} was not written by torch_llama, jax_llama or llama_eval") from None

    @property
    def is_from_jax(self) -> bool:
        return not (self.folder / TORCH_CHECKPOINT).exists()

    def changed(self, **changes: Any) -> "Trained":
        return Trained(self.folder, validated(Settings, self.settings.model_dump(exclude_unset=True) | changes))

    def in_jax(self) -> Any:
        require("jax", "jax", "optax", "orbax")
        from sweep_tool.trainers.jax_llama.engine import JaxEngine
        from sweep_tool.trainers.jax_llama.settings import JaxSettings

        engine = JaxEngine(JaxSettings(**dict(self.settings)))
        self._restore(engine)
        return engine

    def in_torch(self, in_jax: Any = None) -> "TorchEngine":
        """A JAX model is copied from `in_jax`, or else loaded with JAX on the CPU."""
        import numpy as np
        import torch

        from sweep_tool.trainers.torch_llama.engine import TorchEngine
        from sweep_tool.trainers.torch_llama.settings import TorchSettings

        engine = TorchEngine(TorchSettings(**dict(self.settings)))
        if self.is_from_jax:
            saved = (in_jax or self.changed(device="cpu").in_jax()).params
            engine.model.load_state_dict({name: torch.from_numpy(np.array(value)) for name, value in saved.items()})
        else:
            self._restore(engine)
        return engine

    def _restore(self, engine: "Engine") -> None:
        step = engine.restore(self.folder, weights_only=True)
        if step != self.settings.steps:
            raise SweepError(f"{self.folder} is saved at step {step or 0} of {self.settings.steps}; let its run finish")


def _newest_first(config: Path) -> int:
    return -int(config.parent.name.removeprefix("attempt-"))
