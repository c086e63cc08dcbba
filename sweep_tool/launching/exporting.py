"""`sweep export`: a finished run's model as a Hugging Face folder."""

from pathlib import Path

from sweep_tool.errors import SweepError
from sweep_tool.status.run_details import NamedRun
from sweep_tool.store.records import State
from sweep_tool.store.state import state_of
from sweep_tool.trainers.llama_eval.export import export
from sweep_tool.trainers.llama_eval.trained import Trained


def export_run(run: NamedRun, output: Path, tokenizer: str | None) -> None:
    state = state_of(run.store.read(run.id)).state
    if state != State.DONE:
        raise SweepError(f"{run.id[:8]} is not done, but {state}; only a run that is done has its final weights")
    export(Trained.find(run.store.work_folder(run.id)), output, tokenizer)
