"""How fast a run trains, and how much memory it takes."""

import resource
import sys

from sweep_tool.peaks import peak_flops
from sweep_tool.trainers.llama.engine import Engine, Hardware
from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import counts


def speed_metrics(settings: Settings, engine: Engine, steps: int, seconds: float) -> dict[str, float]:
    """Return the metrics to report for `steps` steps that took `seconds`."""
    tokens_per_second = steps * settings.batch_size * settings.seq_len / seconds
    peak_bytes = engine.peak_memory() or _peak_resident_bytes()
    metrics: dict[str, float] = {"tokens_per_second": round(tokens_per_second), "peak_memory_mb": peak_bytes >> 20}
    if (share := utilisation(settings, engine.hardware, tokens_per_second)) is not None:
        metrics["utilisation"] = round(share, 4)
    return metrics


def _peak_resident_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024  # Linux counts in kilobytes


def utilisation(settings: Settings, hardware: Hardware, tokens_per_second: float) -> float | None:
    """Return the share of the devices' bf16 peak that is reached, or None if their peak is not known."""
    peak = peak_flops(hardware.name)
    return tokens_per_second * _flops_per_token(settings) / (peak * hardware.devices) if peak else None


def _flops_per_token(settings: Settings) -> int:
    """Count the forward and backward passes, with the head and attention, as in the PaLM paper's appendix B."""
    shape = settings.model
    matrices = 6 * (counts(settings).active + settings.data.vocab_size * shape.width)
    attention = 12 * shape.n_layers * shape.width * settings.seq_len
    return matrices + attention
