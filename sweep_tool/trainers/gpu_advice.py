"""What to tell a user whose framework finds no GPU although the run holds one. Training on the CPU would waste it."""

import os
from importlib import metadata

from sweep_tool.trainers.protocol import refuse


def refuse_if_torch_was_given_a_gpu() -> None:
    import torch

    if torch.version.cuda:
        _refuse_if_given_gpu(f"torch {torch.__version__}", _about_the_driver(torch.version.cuda))
    else:
        _refuse_if_given_gpu(f"torch {torch.__version__}", "install a CUDA build")


def refuse_if_jax_was_given_a_gpu(version: str) -> None:
    """JAX shares cuDNN and NCCL with torch, so the wrong extra would install a second pair over torch's."""
    installed = {str(each.name).lower().replace("_", "-") for each in metadata.distributions()}
    with_plugin = [cuda for cuda in ("12", "13") if f"jax-cuda{cuda}-plugin" in installed]
    if with_plugin:
        _refuse_if_given_gpu(f"jax {version}", _about_the_driver(with_plugin[-1]))
    else:
        _refuse_if_given_gpu(f"jax {version}", f"install jax[cuda{12 if 'nvidia-cudnn-cu12' in installed else 13}]")


def _about_the_driver(cuda: str) -> str:
    return (
        f"it is built for CUDA {cuda}, so see whether the driver is too old: nvidia-smi must show that CUDA version "
        "or a later one. Update the driver, install a build for its CUDA version"
    )


def _refuse_if_given_gpu(framework: str, remedy: str) -> None:
    if os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1"):
        refuse(f"{framework} cannot use this run's GPU; {remedy}, or set resources.gpus=0")
