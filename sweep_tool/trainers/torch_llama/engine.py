"""The PyTorch side of the training loop: devices, data parallelism and checkpoints."""

import ctypes
import os
import platform
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor, nn

from sweep_tool.trainers.llama.loop import Batch, Hardware
from sweep_tool.trainers.llama.weights import check_fits
from sweep_tool.trainers.protocol import refuse, refuse_if_given_gpu
from sweep_tool.trainers.torch_llama.model import Linear, Llama
from sweep_tool.trainers.torch_llama.optimizer import Optimizer
from sweep_tool.trainers.torch_llama.settings import TorchSettings

CHECKPOINT = "checkpoint.pt"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def _device(settings: TorchSettings) -> torch.device:
    if settings.device == "auto" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
        if settings.precision != "fp32" and not torch.cuda.is_bf16_supported(including_emulation=False):
            refuse(f"{torch.cuda.get_device_name(device)} has no bfloat16; set precision: fp32")
        return device
    if settings.device == "auto":
        refuse_if_given_gpu(f"torch {torch.__version__}", "a CUDA build")
    _keep_freed_memory()
    return torch.device("cpu")


def _keep_freed_memory() -> None:
    """glibc would hand large tensors' pages back after each step, and faulting them in again costs up to a tenth."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 1 << 30)


def _whole(tensor: Tensor) -> Tensor:
    """Gathered from all processes, if FSDP has split it."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


class TorchEngine:
    """The model stays whole until it first computes, so that a checkpoint and calibration see plain tensors."""

    def __init__(self, settings: TorchSettings) -> None:
        self.settings = settings
        self.device = _device(settings)
        on_gpu = self.device.type == "cuda"
        self.world = int(os.environ.get("WORLD_SIZE", "1"))
        if self.world > 1:
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
        precision = settings.precision if settings.precision != "auto" else "bf16" if on_gpu else "fp32"
        name = torch.cuda.get_device_name(self.device) if on_gpu else "cpu"
        self.hardware = Hardware(dist.get_rank() if self.world > 1 else 0, self.world, self.world, name, precision)
        self.sharded = settings.fsdp and self.world > 1
        if self.sharded and torch.__version__ < "2.6":  # torch's version compares by number
            refuse(f"fsdp needs torch 2.6 or newer, and this is {torch.__version__}")
        self.model = Llama(settings, self.device)
        self.restored: dict[str, Any] = {"step": 0, "moments": {}}

    def restore(self, folder: Path, weights_only: bool) -> int | None:
        if not (folder / CHECKPOINT).exists():
            return None
        saved = torch.load(folder / CHECKPOINT, map_location="cpu", mmap=True, weights_only=True)
        usable = check_fits(
            self.settings, {name: tuple(value.shape) for name, value in saved["weights"].items()}, folder
        )
        self.model.load_state_dict({name: saved["weights"][name] for name in usable}, strict=False)
        if not weights_only:
            self.restored = saved
        return saved["step"]

    def calibrate(self, batch: Batch) -> None:
        layers = [module for module in self.model.modules() if isinstance(module, Linear)]
        for layer in layers:
            layer.calibrating = True
        with torch.no_grad():
            self.model(torch.from_numpy(batch).to(self.device))
        for layer in layers:
            layer.calibrating = False

    @cached_property
    def network(self) -> Any:
        model = self.model
        if self.settings.compile:  # blocks share one compilation
            for block in model.blocks:
                block.compile()
            model.loss = torch.compile(model.loss)  # type: ignore[method-assign]
        if self.sharded:
            from torch.distributed.device_mesh import init_device_mesh
            from torch.distributed.fsdp import fully_shard

            mesh = init_device_mesh(self.device.type, (self.world,))
            for part in (*model.blocks, model):
                fully_shard(part, mesh=mesh)
        elif self.world > 1:
            return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)
        return model

    @cached_property
    def optimizer(self) -> Optimizer:
        assert self.network  # FSDP replaces the parameters
        optimizer = Optimizer(self.settings, dict(self.model.named_parameters()))
        optimizer.steps = self.restored["step"]
        for name, value in self.restored["moments"].items():
            moment: Any = optimizer.moments[name]
            if self.sharded:
                from torch.distributed.tensor import distribute_tensor

                value = distribute_tensor(value.to(self.device), moment.device_mesh, moment.placements)
            moment.copy_(value)
        self.restored = {}
        return optimizer

    def _own_part(self, batch: Batch) -> Tensor:
        return torch.from_numpy(batch).chunk(self.world)[self.hardware.rank].to(self.device, non_blocking=True)

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.hardware.precision == "bf16" else nullcontext()

    def train_step(self, batch: Batch, lr: float) -> tuple[float, float]:
        optimizer, passes = self.optimizer, self.settings.grad_accum
        total = torch.zeros((), device=self.device)
        for number, windows in enumerate(self._own_part(batch).chunk(passes), 1):
            holds_back = number < passes and hasattr(self.network, "no_sync")
            with self.network.no_sync() if holds_back else nullcontext():
                with self._autocast():
                    objective, losses = self.network(windows)
                (objective / passes).backward()
            total += losses.mean() / (passes * self.world)
        norm = optimizer.step(lr)
        if self.world > 1:
            dist.all_reduce(total)
        return total.item(), _whole(norm).item()

    def evaluate(self, batch: Batch) -> NDArray[Any]:
        with torch.no_grad(), self._autocast():
            losses = self.network(self._own_part(batch))[1]
        if self.sharded:
            self.network.reshard()
        if self.world > 1:
            parts = [torch.empty_like(losses) for _ in range(self.world)]
            dist.all_gather(parts, losses)
            losses = torch.cat(parts)
        return losses.cpu().numpy()

    def any_process(self, *flags: bool) -> list[bool]:
        if self.world == 1:
            return list(flags)
        counts = torch.tensor(flags, dtype=torch.int32)
        dist.all_reduce(counts)
        return [count > 0 for count in counts.tolist()]

    def save(self, folder: Path, step: int) -> None:
        state: dict[str, Any] = {"step": step, "weights": {}, "moments": {}}
        for part, tensors in (("weights", dict(self.model.named_parameters())), ("moments", self.optimizer.moments)):
            for name, tensor in tensors.items():
                whole = _whole(tensor.detach())
                if self.hardware.rank == 0:
                    state[part][name] = whole.cpu()
        if self.hardware.rank == 0:
            draft = folder / f"{CHECKPOINT}.partial"
            with draft.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / CHECKPOINT)
        self.any_process(False)  # no process may exit, and have torchrun end the others, before the file is whole

    def peak_memory(self) -> int | None:
        return torch.cuda.max_memory_allocated(self.device) if self.device.type == "cuda" else None

    def exit(self, status: int) -> NoReturn:
        if self.world == 1:
            sys.exit(status)
        dist.destroy_process_group()
        sys.stdout.flush()
        os._exit(status)  # freeing DDP waits for gloo's threads, which may be waiting for the interpreter's lock
