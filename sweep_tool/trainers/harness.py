"""Scoring a model with lm-evaluation-harness. This module's path is part of every run's id, so it must not move."""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from sweep_tool.errors import SweepError
from sweep_tool.trainers.gpu_advice import refuse_if_torch_was_given_a_gpu
from sweep_tool.trainers.llama_eval.trained import Trained, holds_llama
from sweep_tool.trainers.protocol import (
    Positive,
    Strict,
    loading_framework,
    read_settings,
    refuse,
    report,
    require,
    run_dir,
)


def _names(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class HarnessSettings(Strict):
    checkpoint: str  # a built-in Llama's run folder, a transformers folder, or a name on the Hugging Face Hub
    tasks: Annotated[list[str], BeforeValidator(_names), Field(min_length=1)]
    include_path: str | None = None  # a folder of one's own tasks
    num_fewshot: Annotated[int, Field(ge=0)] | None = None  # by default each task's own
    limit: Positive | None = None  # examples of each task
    tokenizer: str | None = None  # for a built-in Llama, if its data do not say
    eval_batch_size: Positive = 16
    device: Literal["auto", "cpu"] = "auto"


def _evaluate(settings: HarnessSettings, model: str) -> dict[str, Any]:
    with loading_framework():
        import lm_eval
        import torch
        from lm_eval.tasks import TaskManager

    on_gpu = settings.device == "auto" and torch.cuda.is_available()
    if settings.device == "auto" and not on_gpu:
        refuse_if_torch_was_given_a_gpu()
    # Listing the harness's own thousands of tasks takes seconds, so it is done only if some are wanted.
    tasks = TaskManager(include_path=settings.include_path, include_defaults=False)
    if not set(settings.tasks) <= set(tasks.all_tasks):
        tasks = TaskManager(include_path=settings.include_path)
    if unknown := [name for name in settings.tasks if name not in tasks.all_tasks]:
        refuse(f"the harness has no task {unknown[0]}; for one of your own, set include_path to its folder")
    return lm_eval.simple_evaluate(
        model="hf",
        model_args={"pretrained": model},
        tasks=list(settings.tasks),
        task_manager=tasks,
        num_fewshot=settings.num_fewshot,
        limit=settings.limit,
        batch_size=settings.eval_batch_size,
        device="cuda" if on_gpu else "cpu",
        log_samples=False,
    )


def _scores(results: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Name each score TASK.METRIC, followed by its filter if it has one. The harness writes `acc,none`."""
    return {
        f"{task}.{name.removesuffix(',none').replace(',', '.')}": float(value)
        for task, scores in results.items()
        for name, value in scores.items()
        if "," in name and not isinstance(value, str)
    }


def main() -> None:
    settings = read_settings(HarnessSettings)
    require("eval", "lm_eval", "transformers", "accelerate")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    model = settings.checkpoint
    with tempfile.TemporaryDirectory(dir=run_dir()) as scratch:
        if holds_llama(Path(model)) and not Path(model, "config.json").exists():
            from sweep_tool.trainers.llama_eval.export import export

            try:
                export(Trained.find(Path(model)), Path(scratch, "model"), settings.tokenizer)
            except SweepError as error:
                refuse(str(error))
            model = str(Path(scratch, "model"))
        found = _evaluate(settings, model)
    (run_dir() / "results.json").write_text(json.dumps(found, indent=1, default=str))
    report(0, **_scores(found["results"]))


if __name__ == "__main__":
    main()
