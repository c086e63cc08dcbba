"""Sequence-to-sequence fine-tuning on transformers' own Seq2SeqTrainer."""

import csv
import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from sweep_tool.trainers.gpu_advice import refuse_if_torch_was_given_a_gpu
from sweep_tool.trainers.protocol import (
    STOPPED,
    Positive,
    StopRequest,
    Strict,
    loading_framework,
    read_settings,
    refuse,
    report,
    require,
    run_dir,
)

_METRIC_NAMES = {"loss": "loss", "learning_rate": "learning_rate", "eval_loss": "val_loss", "eval_bleu": "bleu"}


class Seq2SeqSettings(Strict):
    base_model: str  # a name on the Hugging Face Hub, or a folder
    train_file: str | None = None  # .jsonl, .json, .csv, .tsv or .parquet
    val_file: str | None = None
    dataset: str | None = None  # with the splits train and validation
    dataset_config: str | None = None
    source: str = "source"  # a field; dots reach into nested ones
    target: str = "target"
    prefix: str = ""
    steps: Positive
    lr: Annotated[float, Field(gt=0)]
    batch_size: Positive = 8  # over all processes
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    weight_decay: float = 0.0
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    max_length: Positive = 128
    beams: Positive = 1
    length_penalty: float = 1.0
    eval_pairs: Positive = 2000
    seed: int = 0
    precision: Literal["fp32", "bf16"] = "fp32"
    deepspeed: str | None = None
    grad_accum: Positive = 1
    eval_every: Positive | None = None
    checkpoint_every: Positive = 500

    @model_validator(mode="after")
    def _one_source(self) -> "Seq2SeqSettings":
        files_only = self.train_file and self.val_file and not self.dataset
        dataset_only = self.dataset and not self.train_file and not self.val_file
        if not (files_only or dataset_only):
            raise ValueError("give train_file and val_file, or else dataset")
        return self


def _load_pairs(settings: Seq2SeqSettings, file: str | None, split: str) -> Any:
    """Load the pairs in `file`, or without one, a split of the settings' dataset."""
    import datasets

    if not file:
        return datasets.load_dataset(settings.dataset, settings.dataset_config, split=split)
    kind = Path(file).suffix.lower().lstrip(".")
    options: dict[str, Any] = {}
    if kind in ("csv", "tsv"):
        options["keep_default_na"] = False  # "None" and "null" are words
    if kind == "tsv":
        options.update(delimiter="\t", quoting=csv.QUOTE_NONE)
    builder = {"tsv": "csv", "jsonl": "json"}.get(kind, kind)
    return datasets.load_dataset(builder, data_files=os.path.abspath(file), split="train", **options)


def _field(row: Any, field: str) -> str:
    """Return the text in a field such as `translation.en`."""
    value = row
    try:
        for name in field.split("."):
            value = value[name]
    except (KeyError, TypeError):
        refuse(f"the pairs have no field '{field}'; set source and target (they have {', '.join(row)})")
    return str(value)


def _tokenized(pairs: Any, settings: Seq2SeqSettings, tokenizer: Any) -> Any:
    def encode(row: Any) -> Any:
        source = settings.prefix + _field(row, settings.source)
        target = _field(row, settings.target)
        return tokenizer(source, text_target=target, max_length=settings.max_length, truncation=True)

    return pairs.map(encode, remove_columns=pairs.column_names)


def _last_checkpoint() -> str | None:
    """Find the newest complete checkpoint. One is complete if trainer_state.json, its last file, can be read."""
    complete = {}
    for path in run_dir().glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            complete[json.loads(path.read_text())["global_step"]] = str(path.parent)
    return complete[max(complete)] if complete else None


def _callback(stop: StopRequest) -> Any:
    """Make the callback that reports metrics, and that has every process save and stop when any is asked to."""
    import torch
    from transformers import TrainerCallback

    class Callback(TrainerCallback):
        stopped = False

        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            asked = torch.tensor(float(stop.made), device=args.device)
            if torch.distributed.is_initialized():
                torch.distributed.all_reduce(asked)
            if asked.item():
                self.stopped = True
                control.should_save = True
                control.should_training_stop = True

        def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
            values = {ours: float(logs[theirs]) for theirs, ours in _METRIC_NAMES.items() if theirs in logs}
            if values and state.is_world_process_zero:
                report(state.global_step, **values)

    return Callback()


def _stand_in_for_torchrun() -> None:
    """Describe a group of one process, if no launcher has described any. DeepSpeed would otherwise look for MPI."""
    if "RANK" in os.environ:
        return
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _, port = probe.getsockname()
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))


def _arguments(settings: Seq2SeqSettings) -> Any:
    """Translate the settings into transformers' arguments, refusing those that this machine cannot honour."""
    import torch
    from transformers import Seq2SeqTrainingArguments

    parts = int(os.environ.get("WORLD_SIZE", "1")) * settings.grad_accum
    if settings.batch_size % parts:
        refuse(f"batch_size {settings.batch_size} is no multiple of {parts}, the processes times grad_accum")
    if not torch.cuda.is_available():
        refuse_if_torch_was_given_a_gpu()
    if settings.deepspeed:
        require("deepspeed", "deepspeed")
        _stand_in_for_torchrun()
    return Seq2SeqTrainingArguments(
        output_dir=str(run_dir()),
        max_steps=settings.steps,
        learning_rate=settings.lr,
        per_device_train_batch_size=settings.batch_size // parts,
        per_device_eval_batch_size=settings.batch_size // parts,
        gradient_accumulation_steps=settings.grad_accum,
        warmup_steps=settings.warmup_steps,
        weight_decay=settings.weight_decay,
        label_smoothing_factor=settings.label_smoothing,
        predict_with_generate=True,
        generation_max_length=settings.max_length,
        generation_num_beams=settings.beams,
        seed=settings.seed,
        bf16=settings.precision == "bf16",
        use_cpu=not torch.cuda.is_available(),
        deepspeed=settings.deepspeed,
        eval_strategy="steps" if settings.eval_every else "no",
        eval_steps=settings.eval_every,
        save_steps=settings.checkpoint_every,
        save_total_limit=2,
        logging_steps=min(100, max(1, settings.steps // 40)),
        logging_nan_inf_filter=False,  # it would hide a divergence
        disable_tqdm=True,
        report_to=[],
    )


def main() -> int:
    stop = StopRequest()
    settings = read_settings(Seq2SeqSettings)
    require("hf", "transformers", "accelerate", "datasets", "sacrebleu")
    with loading_framework():
        import numpy as np
        import sacrebleu
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq, Seq2SeqTrainer

    arguments = _arguments(settings)  # before the model, which ZeRO-3 splits as it loads
    tokenizer = AutoTokenizer.from_pretrained(settings.base_model)
    # Under bf16 too, the weights are kept in fp32. In a checkpoint's own bf16, most updates would round to nothing.
    model = AutoModelForSeq2SeqLM.from_pretrained(settings.base_model, dtype="float32")
    if settings.beams > 1:
        model.generation_config.update(num_beams=settings.beams, length_penalty=settings.length_penalty)
    train = _tokenized(_load_pairs(settings, settings.train_file, "train"), settings, tokenizer)
    held_out = _load_pairs(settings, settings.val_file, "validation")
    held_out = held_out.select(range(min(len(held_out), settings.eval_pairs)))
    references = [_field(row, settings.target) for row in held_out]

    def score(output: Any) -> dict[str, float]:
        tokens = np.where(output.predictions < 0, tokenizer.pad_token_id, output.predictions)  # Trainer pads with -100
        translations = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return {"bleu": sacrebleu.corpus_bleu(translations, [references]).score}

    callback = _callback(stop)
    trainer = Seq2SeqTrainer(
        model=model,
        args=arguments,
        data_collator=DataCollatorForSeq2Seq(tokenizer, model),
        train_dataset=train,
        eval_dataset=_tokenized(held_out, settings, tokenizer),
        processing_class=tokenizer,
        compute_metrics=score,
        callbacks=[callback],
    )
    trainer.train(resume_from_checkpoint=_last_checkpoint())
    if callback.stopped and trainer.state.global_step < settings.steps:
        return STOPPED
    trainer.evaluate()
    return 0


if __name__ == "__main__":
    sys.exit(main())
