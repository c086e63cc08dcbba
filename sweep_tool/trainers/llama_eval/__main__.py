"""The entry point of llama_eval. Its module path is part of every run's id, so it must not move."""

from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.trainers.llama.batches import read_batch
from sweep_tool.trainers.llama.data import open_corpus
from sweep_tool.trainers.llama.loop import validation_losses
from sweep_tool.trainers.llama.weights import bits_per_weight
from sweep_tool.trainers.llama_eval.settings import EvalSettings
from sweep_tool.trainers.llama_eval.trained import SETTINGS_FILE, Trained
from sweep_tool.trainers.protocol import loading_framework, read_settings, refuse, report, run_dir

_MOST_TOKENS = 16384  # in a batch by default, since the parent may have shared its own among many GPUs


def _as_evaluated(trained: Trained, settings: EvalSettings) -> Trained:
    """Apply this run's settings to the model's own. A new format takes the place of any that its weights had."""
    per_pass = trained.settings.batch_size // trained.settings.grad_accum
    changes: dict[str, Any] = {
        "batch_size": settings.eval_batch_size or min(per_pass, max(1, _MOST_TOKENS // trained.settings.seq_len)),
        "grad_accum": 1,
        "device": settings.device,
        "eval_tokens": settings.eval_tokens or trained.settings.eval_tokens,
    }
    if settings.data:
        changes |= {"data": settings.data.model_dump(exclude_unset=True), "sources": None, "unique_tokens": None}
    if settings.format:
        changes |= {"bits": 16, "w_bits": None, "a_bits": trained.settings.activation_bits, "w_format": "none"}
    return trained.changed(**changes)


def evaluate(settings: EvalSettings) -> None:
    trained = _as_evaluated(Trained.find(Path(settings.checkpoint)), settings)
    model, format = trained.settings, settings.format
    corpus = open_corpus(model)
    with loading_framework():
        import torch

        from sweep_tool.trainers.llama_eval.quantizing import gptq, round_to_nearest

    # Only the framework that trained a model repeats its loss to the last digit. A process can start JAX only once.
    in_jax = trained.in_jax() if trained.is_from_jax and not format else None
    engine = trained.changed(device="cpu").in_torch(in_jax) if in_jax else trained.in_torch()
    if format and settings.method == "gptq":
        windows = read_batch(model, corpus.train, 0, max(1, settings.calibration_tokens // model.seq_len))
        gptq(engine.model, format, list(torch.from_numpy(windows).to(engine.device).split(model.batch_size)))
    elif format:
        round_to_nearest(engine.model, format)
    losses = validation_losses(model, in_jax or engine, corpus)
    (run_dir() / SETTINGS_FILE).write_text(model.model_dump_json(exclude_unset=True))
    engine.save(run_dir(), model.steps, weights_only=True)
    report(0, **losses, bits_per_weight=bits_per_weight(model, format), data_version=corpus.version)


def main() -> None:
    try:
        evaluate(read_settings(EvalSettings))
    except SweepError as error:
        refuse(str(error))


if __name__ == "__main__":
    main()
