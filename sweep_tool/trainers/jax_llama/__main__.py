"""The JAX trainer's entry point. Its module path is part of every run's id, so it must not move."""

import sys

from sweep_tool.trainers.jax_llama.settings import JaxSettings
from sweep_tool.trainers.llama.loop import train
from sweep_tool.trainers.protocol import StopRequest, loading_framework, read_settings, require


def main() -> int:
    stop = StopRequest()
    settings = read_settings(JaxSettings)
    require("jax", "jax", "optax", "orbax")
    with loading_framework():
        from sweep_tool.trainers.jax_llama.engine import JaxEngine

    engine = JaxEngine(settings)
    stop.listen()  # jax.distributed takes SIGTERM for itself
    return train(settings, engine, stop)


if __name__ == "__main__":
    sys.exit(main())
