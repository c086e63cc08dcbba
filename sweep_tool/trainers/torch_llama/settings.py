"""Settings that only the PyTorch trainer has. None changes the result beyond rounding."""

from sweep_tool.trainers.llama.settings import Settings


class TorchSettings(Settings):
    compile: bool = False
    activation_checkpointing: bool = False
    fsdp: bool = False
