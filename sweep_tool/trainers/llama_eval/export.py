"""Writing a built-in Llama as a folder that transformers loads as a stock Llama, or as a Mixtral."""

import importlib.util
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from sweep_tool.errors import SweepError
from sweep_tool.trainers.llama.settings import FULL_PRECISION, Data, Settings
from sweep_tool.trainers.llama.weights import NORM_EPSILON, ROTARY_BASE
from sweep_tool.trainers.llama_eval.trained import Trained
from sweep_tool.trainers.prepare import DESCRIPTION

_BYTES = [f"<0x{number:02X}>" for number in range(256)]


def export(trained: Trained, output: Path, tokenizer_name: str | None = None) -> None:
    """Write the folder, which appears complete or not at all."""
    settings = trained.settings
    if settings.activation_bits < FULL_PRECISION or settings.a_format != "none":
        raise SweepError(
            "this model rounds its activations, which a stock Llama cannot do, so its logits would differ; "
            "only models with full-precision activations can be exported (w_bits or w_format alone)"
        )
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise SweepError(f"{output} exists; choose a new folder")
    if not importlib.util.find_spec("transformers"):
        raise SweepError("exporting needs the extra 'hf': pip install transformers")
    from safetensors.torch import save_file

    tokenizer = _tokenizer(settings.data, tokenizer_name)
    weights = _weights(trained.changed(device="cpu", precision="fp32"))
    draft = output.resolve().with_name(f".{output.resolve().name}.{os.getpid()}.partial")
    try:
        draft.mkdir(parents=True)
        save_file(weights, draft / "model.safetensors", metadata={"format": "pt"})
        _config(settings, tokenizer).save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        draft.rename(output.resolve())
    except OSError as error:
        raise SweepError(f"cannot write {output}: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _config(settings: Settings, tokenizer: Any) -> Any:
    from transformers import LlamaConfig, MixtralConfig

    shape = settings.model
    fields: dict[str, Any] = {
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": settings.data.vocab_size,
        "hidden_size": shape.width,
        "intermediate_size": settings.hidden_width,
        "num_hidden_layers": shape.n_layers,
        "num_attention_heads": shape.n_heads,
        "max_position_embeddings": settings.seq_len,
        "rms_norm_eps": NORM_EPSILON,
        "rope_theta": ROTARY_BASE,
        "tie_word_embeddings": settings.tie_embeddings,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "torch_dtype": "float32",
    }
    if not settings.has_experts:
        return LlamaConfig(**fields)
    fields |= {
        "architectures": ["MixtralForCausalLM"],
        "num_key_value_heads": shape.n_heads,
        "num_local_experts": settings.experts,
        "num_experts_per_tok": settings.top_k,
    }
    return MixtralConfig(**fields)


def _weights(trained: Trained) -> dict[str, Any]:
    """Return the tensors under transformers' names. Quantized weights have the values that the model computes with."""
    import torch

    model, heads = trained.in_torch().model, trained.settings.model.n_heads

    def halves_apart(matrix: Any) -> Any:
        """Reorder each head's rows. We rotate neighbouring channels; transformers pairs the two halves."""
        return matrix.unflatten(0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)

    tensors = {"model.embed_tokens.weight": model.embed, "model.norm.weight": model.norm}
    if not trained.settings.tie_embeddings:
        tensors["lm_head.weight"] = model.get_parameter("head")
    with torch.no_grad():
        effective = {name: layer(torch.eye(layer.weight.shape[1])).T for name, layer in model.linear_layers.items()}
    for number in range(trained.settings.model.n_layers):
        block = f"blocks.{number}"
        query, key, value = effective[f"{block}.qkv"].chunk(3)
        parts = {
            "input_layernorm": model.get_parameter(f"{block}.attn_norm"),
            "self_attn.q_proj": halves_apart(query),
            "self_attn.k_proj": halves_apart(key),
            "self_attn.v_proj": value,
            "self_attn.o_proj": effective[f"{block}.proj"],
            "post_attention_layernorm": model.get_parameter(f"{block}.mlp_norm"),
        }
        mlps: dict[str, tuple[str, ...]] = {block: ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")}
        if trained.settings.has_experts:
            parts["block_sparse_moe.gate"] = model.get_parameter(f"{block}.router")
            mlps = {
                f"{block}.experts.{expert}": tuple(f"block_sparse_moe.experts.{expert}.w{each}" for each in (1, 3, 2))
                for expert in range(trained.settings.experts)
            }
        for ours, theirs in mlps.items():
            parts |= zip(theirs, [*effective[f"{ours}.gate_up"].chunk(2), effective[f"{ours}.down"]], strict=True)
        tensors |= {f"model.layers.{number}.{name}.weight": tensor for name, tensor in parts.items()}
    return {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}


def _tokenizer(data: Data, name: str | None) -> Any:
    from transformers import AutoTokenizer

    if data.kind == "stdlib":
        if name:
            raise SweepError("this model reads bytes, and gets a tokenizer for them; do not name another")
        return _byte_tokenizer()
    name = name or _tokenizer_that_prepared(data)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SweepError(f"cannot load the tokenizer {name}: {str(error).splitlines()[0]}") from None
    if len(tokenizer) > data.vocab_size:
        raise SweepError(f"the tokenizer {name} has {len(tokenizer):,} tokens, but the model {data.vocab_size:,}")
    return tokenizer


def _tokenizer_that_prepared(data: Data) -> str:
    """Read the tokenizer's name from the first line of what `sweep data prepare` wrote beside the tokens."""
    description = Path(data.train[0].path).with_name(DESCRIPTION)
    if description.exists() and (match := re.match(r'# [\d,]+ tokens of (".*")', description.read_text())):
        return json.loads(match[1])
    raise SweepError(f"{description} does not say which tokenizer made the tokens; name it with --tokenizer")


def _byte_tokenizer() -> Any:
    """Build a tokenizer whose ids are the bytes of UTF-8. The byte 0, which text never holds, ends a text."""
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(_BYTES)}, merges=[], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=_BYTES[0],
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
    )
