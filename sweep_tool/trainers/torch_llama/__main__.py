"""The PyTorch trainer's entry point. Its module path is part of every run's id, so it must not move."""

from sweep_tool.trainers.llama.loop import train
from sweep_tool.trainers.protocol import StopRequest, loading_framework, read_settings
from sweep_tool.trainers.torch_llama.settings import TorchSettings


def main() -> None:
    stop = StopRequest()
    settings = read_settings(TorchSettings)  # a wrong setting is refused without waiting for torch to load
    with loading_framework():
        from sweep_tool.trainers.torch_llama.engine import TorchEngine

    engine = TorchEngine(settings)
    engine.exit(train(settings, engine, stop))


if __name__ == "__main__":
    main()
