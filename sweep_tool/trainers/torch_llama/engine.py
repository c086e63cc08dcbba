"""The PyTorch side of the training loop: devices, data parallelism and checkpoints."""

import ctypes
import inspect
import os
import platform
import socket
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, TypedDict

import psutil
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor, nn

from sweep_tool.trainers.gpu_advice import refuse_if_torch_was_given_a_gpu
from sweep_tool.trainers.llama.engine import Batch, Hardware, StepResult
from sweep_tool.trainers.llama.noise import Noise
from sweep_tool.trainers.llama.weights import TORCH_CHECKPOINT, loadable_names
from sweep_tool.trainers.protocol import refuse
from sweep_tool.trainers.torch_llama.model import Llama
from sweep_tool.trainers.torch_llama.optimizer import Optimizer
from sweep_tool.trainers.torch_llama.settings import TorchSettings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class _Checkpoint(TypedDict):
    step: int
    weights: dict[str, Tensor]
    moments: dict[str, Tensor]


def _device(settings: TorchSettings) -> torch.device:
    """Choose this process's device, and set it up."""
    if settings.device == "auto" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
        if settings.precision != "fp32" and not torch.cuda.is_bf16_supported(including_emulation=False):
            refuse(f"{torch.cuda.get_device_name(device)} has no bfloat16; set precision: fp32")
        return device
    if settings.device == "auto":
        refuse_if_torch_was_given_a_gpu()
    _keep_freed_memory()
    return torch.device("cpu")


def _keep_freed_memory() -> None:
    """Stop glibc from returning freed tensors' pages. Faulting them in again takes up to a tenth of each step."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 1 << 30)


def _choose_network_for_gloo() -> None:
    """Use the interface that leads to the first node. gloo goes by the host's name, which is often on loopback."""
    has_one_node = os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE")
    if has_one_node or "GLOO_SOCKET_IFNAME" in os.environ:
        return
    with suppress(OSError, KeyError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))  # which sends nothing
        own, _ = probe.getsockname()
        for name, addresses in psutil.net_if_addrs().items():
            if own in [each.address for each in addresses] and not own.startswith("127."):
                os.environ["GLOO_SOCKET_IFNAME"] = name


def _whole(tensor: Tensor) -> Tensor:
    """Gather a tensor from all processes, if FSDP has split it."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


class TorchEngine:
    """The Engine for PyTorch.

    `network` and `optimizer` are built on first use, so that restoring and calibrating see whole, plain tensors.
    """

    def __init__(self, settings: TorchSettings) -> None:
        self.settings = settings
        self.device = _device(settings)
        on_gpu = self.device.type == "cuda"
        self.world = int(os.environ.get("WORLD_SIZE", "1"))
        if self.world > 1:
            _choose_network_for_gloo()
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
        self.hardware = Hardware(
            rank=dist.get_rank() if self.world > 1 else 0,
            devices=self.world,
            shards=self.world,
            name=torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            precision=settings.resolved_precision(on_accelerator=on_gpu),
        )
        self.sharded = settings.fsdp and self.world > 1
        if self.sharded and torch.__version__ < "2.6":  # torch's version compares by number
            refuse(f"fsdp needs torch 2.6 or newer, and this is {torch.__version__}")
        if settings.optimizer == "muon" and not hasattr(torch.optim, "Muon"):
            refuse(f"muon needs torch 2.9 or newer, and this is {torch.__version__}")
        self.model = Llama(settings, self.device)
        # A checkpoint's optimizer state waits here until the optimizer is built.
        self.restored_step = 0
        self.restored_moments: dict[str, Tensor] = {}

    def restore(self, folder: Path, *, weights_only: bool) -> int | None:
        if not (folder / TORCH_CHECKPOINT).exists():
            return None
        saved: _Checkpoint = torch.load(folder / TORCH_CHECKPOINT, map_location="cpu", mmap=True, weights_only=True)
        shapes = {name: tuple(value.shape) for name, value in saved["weights"].items()}
        usable = loadable_names(self.settings, shapes, folder)
        self.model.load_state_dict({name: saved["weights"][name] for name in usable}, strict=False)
        if not weights_only:
            self.restored_step = saved["step"]
            self.restored_moments = saved["moments"]
        return saved["step"]

    def calibrate(self, batch: Batch) -> None:
        layers = self.model.linear_layers.values()
        for layer in layers:
            layer.calibrating = True
        with torch.no_grad():
            self.model(torch.from_numpy(batch).to(self.device))
        for layer in layers:
            layer.calibrating = False

    @cached_property
    def network(self) -> Any:
        """The model as it is called: compiled, sharded or wrapped for data parallelism, as the settings ask."""
        model = self.model
        if self.settings.compile:  # blocks share one compilation
            for block in model.blocks:
                block.compile()
            model.loss = torch.compile(model.loss)  # type: ignore[method-assign]
        if self.sharded:
            from torch.distributed.device_mesh import init_device_mesh
            from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

            mesh = init_device_mesh(self.device.type, (self.world,))
            # Gathering in bf16 halves the traffic. Quantizers and routers must see the whole values, though.
            settings = self.settings
            reads_whole_values = settings.is_quantized or settings.formats["w"] or settings.has_experts
            gathered = torch.bfloat16 if self.hardware.precision == "bf16" and not reads_whole_values else None
            policy = MixedPrecisionPolicy(param_dtype=gathered, reduce_dtype=torch.float32, cast_forward_inputs=False)
            for block in model.blocks:
                fully_shard(block, mesh=mesh, mp_policy=policy)
            fully_shard(model, mesh=mesh)
        elif self.world > 1:
            wrapper = nn.parallel.DistributedDataParallel
            # The buffers are constants. Later releases of torch have a new name for not sending them at each step.
            names = inspect.signature(wrapper.__init__).parameters
            quiet: dict[str, Any] = {
                "forward_sync_buffers" if "forward_sync_buffers" in names else "broadcast_buffers": False
            }
            return wrapper(model, gradient_as_bucket_view=True, **quiet)
        return model

    @cached_property
    def optimizer(self) -> Optimizer:
        _ = self.network  # built first, because FSDP replaces the parameters
        optimizer = Optimizer(self.settings, dict(self.model.named_parameters()))
        optimizer.steps = self.restored_step
        for name, value in self.restored_moments.items():
            moment: Any = optimizer.moments[name]
            if self.sharded:
                from torch.distributed.tensor import distribute_tensor

                value = distribute_tensor(value.to(self.device), moment.device_mesh, moment.placements)
            moment.copy_(value)
        self.restored_moments = {}
        return optimizer

    def _hand_out(self, noise: Noise, number: int) -> None:
        """Give each layer the noise for one pass of this process. Passes count from 1."""
        by_token = self._own_part(noise.by_token).chunk(self.settings.grad_accum)[number - 1]
        for name, layer in self.model.linear_layers.items():
            layer.noise = by_token, torch.from_numpy(noise.by_channel[name]).to(self.device, non_blocking=True)

    def _own_part(self, batch: NDArray[Any]) -> Tensor:
        part = torch.from_numpy(batch).chunk(self.world)[self.hardware.rank]
        return part.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else part

    def own_rows(self, count: int, passes: int = 1) -> list[int]:
        return torch.arange(count).chunk(self.world)[self.hardware.rank].tolist()

    def _later(self, figures: Tensor) -> StepResult:
        """Copy a step's figures to the host without waiting. Reading them then waits for this step alone."""
        if self.device.type != "cuda":
            return StepResult(figures.tolist)
        on_host, copied = figures.to("cpu", non_blocking=True), torch.cuda.Event()
        copied.record()

        def wait() -> list[float]:
            copied.synchronize()
            return on_host.tolist()

        return StepResult(wait)

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.hardware.precision == "bf16" else nullcontext()

    def train_step(self, batch: Batch, lr: float, noise: Noise | None = None) -> StepResult:
        optimizer, passes = self.optimizer, self.settings.grad_accum
        total = torch.zeros((), device=self.device)
        for number, windows in enumerate(self._own_part(batch).chunk(passes), 1):
            if noise:
                self._hand_out(noise, number)
            skips_sync = number < passes and hasattr(self.network, "no_sync")  # DDP need only sync the last pass
            if self.sharded:
                self.network.set_requires_gradient_sync(number == passes)
            with self.network.no_sync() if skips_sync else nullcontext():
                with self._autocast():
                    objective, losses = self.network(windows)
                (objective / passes).backward()
            total += losses.mean() / (passes * self.world)
        norm = optimizer.step(lr)
        if self.world > 1:
            dist.all_reduce(total)
        return self._later(torch.stack([total, _whole(norm)]))

    def evaluate(self, batch: Batch) -> NDArray[Any]:
        with torch.no_grad(), self._autocast():
            _objective, losses = self.network(self._own_part(batch))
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

    def _gathered(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Collect whole tensors in the first process's memory. The other processes take part, and get nothing."""
        gathered = {}
        for name, tensor in tensors.items():
            whole = _whole(tensor.detach())
            if self.hardware.rank == 0:
                gathered[name] = whole.cpu()
        return gathered

    def save(self, folder: Path, step: int, *, weights_only: bool = False) -> None:
        weights = self._gathered(dict(self.model.named_parameters()))
        moments = {} if weights_only else self._gathered(self.optimizer.moments)
        state = _Checkpoint(step=step, weights=weights, moments=moments)
        if self.hardware.rank == 0:
            draft = folder / f"{TORCH_CHECKPOINT}.partial"
            with draft.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / TORCH_CHECKPOINT)
        if self.world > 1:
            # Wait for the file, on the CPU. If a process exited sooner, torchrun would end the one that is writing.
            dist.all_reduce(torch.zeros(1, dtype=torch.int32))

    def peak_memory(self) -> int | None:
        return torch.cuda.max_memory_allocated(self.device) if self.device.type == "cuda" else None

    def exit(self, status: int) -> NoReturn:
        """End this process, leaving the process group if there is one."""
        if self.world == 1:
            sys.exit(status)
        dist.destroy_process_group()
        sys.stdout.flush()
        os._exit(status)  # freeing DDP waits for gloo's threads, which may be waiting for the interpreter's lock
