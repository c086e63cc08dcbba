"""The JAX side of the training loop: the mesh, the optimizer and checkpoints."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from sweep_tool.trainers.gpu_advice import refuse_if_jax_was_given_a_gpu
from sweep_tool.trainers.jax_llama.model import Llama, Params
from sweep_tool.trainers.jax_llama.settings import JaxSettings
from sweep_tool.trainers.llama import weights
from sweep_tool.trainers.llama.engine import Batch, Hardware, StepResult
from sweep_tool.trainers.llama.noise import Noise
from sweep_tool.trainers.protocol import refuse


def _start(settings: JaxSettings) -> None:
    """Choose JAX's backend, and connect to the run's other processes."""
    if settings.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # runs may share a GPU
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # its newer name. JAX refuses to start if both are set.
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")  # its default of 0.75 is also a cap
    if (count := int(os.environ.get("JAX_NUM_PROCESSES", "1"))) > 1:
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        # Unless told, JAX reads Slurm's variables and keeps one GPU for each process.
        address, rank = os.environ["JAX_COORDINATOR_ADDRESS"], int(os.environ["JAX_PROCESS_ID"])
        jax.distributed.initialize(address, count, rank, cluster_detection_method="deactivate")
    if settings.device == "auto" and jax.default_backend() == "cpu":
        refuse_if_jax_was_given_a_gpu(jax.__version__)


def _mesh(settings: JaxSettings) -> Mesh:
    sizes = [int(size) for size in settings.mesh.split(",")]
    try:
        return Mesh(np.array(jax.devices()).reshape(sizes), ("data", "fsdp", "model"))
    except ValueError:
        refuse(f"the mesh {settings.mesh} does not fit {jax.device_count()} devices")


def _attention(settings: JaxSettings, device: Any, precision: str) -> Literal["cudnn"] | None:
    """Choose cuDNN's fused attention where it applies. JAX's own keeps a matrix for every head."""
    head = settings.model.width // settings.model.n_heads
    is_ampere_or_later = "cuda" in device.client.platform_version.lower() and float(device.compute_capability) >= 8
    suits = precision == "bf16" and head % 8 == 0 and head <= 128 and settings.seq_len % 64 == 0
    return "cudnn" if suits and is_ampere_or_later else None


def _muon(settings: JaxSettings) -> Any:
    """Build Muon as torch has it. The momentum is kept apart, since optax's own corrects a bias that torch leaves."""

    def to_size_of_adamw(updates: Params, _params: Any) -> Params:
        return jax.tree.map(lambda update: update * 0.2 * max(update.shape) ** 0.5, updates)

    def as_matrices(updates: Params) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), updates)

    return optax.chain(
        optax.trace(settings.muon_momentum, nesterov=True),
        optax.contrib.scale_by_muon(beta=0.0, nesterov=False, weight_dimension_numbers=as_matrices),
        optax.stateless(to_size_of_adamw),
    )


def _optimizer(settings: JaxSettings) -> Any:
    """Build the optimizer without a learning rate, which the loop supplies at each step."""
    described = weights.describe(settings)

    def are_matrices(params: Params) -> dict[str, bool]:
        return {name: described[name].is_block_matrix for name in params}

    scale = (optax.scale_by_lion if settings.optimizer == "lion" else optax.scale_by_adam)(*settings.betas)
    if settings.optimizer == "muon":
        rules = {True: _muon(settings), False: scale}
        scale = optax.multi_transform(rules, are_matrices)
    return optax.chain(
        optax.clip_by_global_norm(settings.grad_clip) if settings.grad_clip else optax.identity(),
        scale,
        optax.add_decayed_weights(settings.weight_decay, are_matrices),
    )


class JaxEngine:
    """The Engine for JAX."""

    def __init__(self, settings: JaxSettings) -> None:
        _start(settings)
        self.settings = settings
        self.mesh = _mesh(settings)
        device = jax.devices()[0]
        precision = settings.resolved_precision(on_accelerator=device.platform != "cpu")
        if precision == "fp32":  # accelerators would otherwise round the inputs of products
            jax.config.update("jax_default_matmul_precision", "highest")
        self.hardware = Hardware(
            rank=jax.process_index(),
            devices=jax.device_count(),
            shards=self.mesh.shape["data"] * self.mesh.shape["fsdp"],
            name=device.device_kind,
            precision=precision,
        )
        dtype = jnp.bfloat16 if precision == "bf16" else jnp.float32
        self.model = partial(
            Llama, settings, dtype=dtype, attention=_attention(settings, device, precision), shards=self.hardware.shards
        )
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.described = weights.describe(settings)
        self.params = {
            name: self._place(weights.initial(settings.seed, name, weight), self._sharding(name))
            for name, weight in self.described.items()
        }
        self.trained = [name for name, weight in self.described.items() if weight.is_trained]
        self.optimizer = _optimizer(settings)
        trained = {name: self.params[name] for name in self.trained}
        shardings = jax.tree.map(lambda array: array.sharding, self.params)
        # A moment is split as its parameter is. The last key of its path is that parameter's name.
        moment_shardings = jax.tree_util.tree_map_with_path(
            lambda path, _: shardings.get(getattr(path[-1], "key", ""), self.replicated),
            jax.eval_shape(self.optimizer.init, trained),
        )
        self.moments = jax.jit(self.optimizer.init, out_shardings=moment_shardings)(trained)
        self._step = jax.jit(
            self._update,
            donate_argnames=("params", "moments"),
            out_shardings=(shardings, moment_shardings, self.replicated),
        )
        self._losses = jax.jit(self._sequence_losses, out_shardings=self.replicated)
        self._calibrated = jax.jit(self._calibrate, out_shardings=shardings)

    def _sharding(self, name: str) -> NamedSharding:
        """Split a parameter as Megatron-LM does: a layer's first matrix by output, and its last one by input."""
        weight = self.described.get(name)  # a checkpoint may have LSQ steps that this run lacks
        if not (weight and (weight.is_block_matrix or weight.is_embedding)):
            return self.replicated
        shape = weight.shape
        axes = ("fsdp", "model") if weight.is_last_of_layer else ("model", "fsdp")
        if any(size % self.mesh.shape[axis] for size, axis in zip(shape, axes, strict=True)):
            refuse(f"{name} of shape {shape} does not split over the mesh {self.settings.mesh}")
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def _place(self, array: NDArray[Any], sharding: NamedSharding) -> jax.Array:
        """Put on this process's devices their parts of an array that every process holds whole."""
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def _split(self, batch: NDArray[Any]) -> jax.Array:
        """Share a batch's sequences among the devices. They are its last axis but one."""
        axes = PartitionSpec(*[None] * (batch.ndim - 2), ("data", "fsdp"))
        return self._place(batch.astype(np.int32), NamedSharding(self.mesh, axes))

    def _update(
        self, params: Params, moments: Any, passes: jax.Array, lr: jax.Array, noise: Noise | None
    ) -> tuple[Params, Any, jax.Array]:
        """Return the parameters and moments after one step, and an array of the loss and the gradient's norm."""
        trained = {name: params[name] for name in self.trained}

        @partial(jax.grad, has_aux=True)
        def gradients_and_losses(trained: Params, number: Any) -> tuple[jax.Array, jax.Array]:
            its_noise = Noise(noise.by_token[number], noise.by_channel) if noise else None
            return self.model(params | trained, noise=its_noise)(passes[number])

        def add(total: Params, number: jax.Array) -> tuple[Params, jax.Array]:
            gradients, losses = gradients_and_losses(trained, number)
            return jax.tree.map(lambda sum_, part: sum_ + part / len(passes), total, gradients), losses

        if len(passes) == 1:
            gradients, losses = gradients_and_losses(trained, 0)
        else:
            gradients, losses = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, trained), jnp.arange(len(passes)))
        direction, moments = self.optimizer.update(gradients, moments, trained)
        moved = {name: trained[name] - lr * direction[name] for name in trained}
        norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients.values()))
        return params | moved, moments, jnp.stack([losses.mean(), norm])

    def train_step(self, batch: Batch, lr: float, noise: Noise | None = None) -> StepResult:
        passes = self._split(batch.reshape(self.settings.grad_accum, -1, batch.shape[1]))
        if noise:
            noise = noise._replace(by_token=noise.by_token.reshape(*passes.shape[:2], -1))
        self.params, self.moments, figures = self._step(self.params, self.moments, passes, np.float32(lr), noise)
        return StepResult(lambda: np.asarray(figures).tolist())

    def own_rows(self, count: int, passes: int = 1) -> list[int]:
        rows = np.arange(count).reshape(passes, -1)
        sharding = NamedSharding(self.mesh, PartitionSpec(None, ("data", "fsdp")))
        parts = sharding.addressable_devices_indices_map(rows.shape).values()
        return sorted({row for part in parts for row in rows[part].ravel().tolist()})

    def _sequence_losses(self, params: Params, windows: jax.Array) -> jax.Array:
        _objective, losses = self.model(params)(windows)
        return losses

    def evaluate(self, batch: Batch) -> NDArray[Any]:
        return np.asarray(self._losses(self.params, self._split(batch)))

    def _calibrate(self, params: Params, windows: jax.Array) -> Params:
        model = self.model(dict(params), calibrating=True)
        model(windows)
        return model.params

    def calibrate(self, batch: Batch) -> None:
        self.params = self._calibrated(self.params, self._place(batch.astype(np.int32), self.replicated))

    def any_process(self, *flags: bool) -> list[bool]:
        if jax.process_count() == 1:
            return list(flags)
        return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()

    def _manager(self, folder: Path, *, writes: bool) -> Any:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1 if writes else None,
            read_only=not writes,
            create=writes,
            cleanup_tmp_directories=writes,
            enable_async_checkpointing=False,
        )
        handlers = {item: ocp.StandardCheckpointHandler() for item in ("weights", "moments")}
        return ocp.CheckpointManager(
            (folder / weights.JAX_CHECKPOINTS).absolute(), options=options, item_handlers=handlers
        )

    def save(self, folder: Path, step: int) -> None:
        with self._manager(folder, writes=True) as manager:
            items = ocp.args.Composite(
                weights=ocp.args.StandardSave(self.params),
                moments=ocp.args.StandardSave({"leaves": jax.tree.leaves(self.moments)}),
            )
            manager.save(step, args=items)

    def restore(self, folder: Path, *, weights_only: bool) -> int | None:
        if not (folder / weights.JAX_CHECKPOINTS).exists():
            return None
        with self._manager(folder, writes=False) as manager:
            if (step := manager.latest_step()) is None:
                return None
            shapes = {name: tuple(item.shape) for name, item in manager.item_metadata(step)["weights"].items()}
            usable = weights.loadable_names(self.settings, shapes, folder)
            wanted = {
                name: jax.ShapeDtypeStruct(shape, jnp.float32, sharding=self._sharding(name))
                for name, shape in shapes.items()
            }
            leaves, structure = jax.tree.flatten(self.moments)
            items = {"weights": ocp.args.StandardRestore(wanted)}
            if not weights_only:
                items["moments"] = ocp.args.StandardRestore({"leaves": leaves})
            saved = manager.restore(step, args=ocp.args.Composite(**items))
        self.params |= {name: saved["weights"][name] for name in usable}
        if not weights_only:
            self.moments = jax.tree.unflatten(structure, saved["moments"]["leaves"])
        return step

    def peak_memory(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
