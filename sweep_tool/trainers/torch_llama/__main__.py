import sys

from sweep_tool.trainers.llama.loop import train
from sweep_tool.trainers.protocol import StopRequest, read_settings
from sweep_tool.trainers.torch_llama.settings import TorchSettings


def main() -> int:
    stop = StopRequest()
    settings = read_settings(TorchSettings)  # a wrong setting is refused without waiting for torch to load
    from sweep_tool.trainers.torch_llama.engine import TorchEngine

    engine = TorchEngine(settings)
    status = train(settings, engine, stop)
    engine.close()
    return status


if __name__ == "__main__":
    sys.exit(main())
