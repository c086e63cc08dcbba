"""`sweep init` on commands and job scripts."""

import json
import shlex

import pytest
import yaml
from conftest import outside

from sweep_tool.adopt.draft import Draft
from sweep_tool.adopt.from_command import sweep_from
from sweep_tool.adopt.from_script import sweep_from_script
from sweep_tool.choose.registry import make_plan
from sweep_tool.errors import SweepError
from sweep_tool.run.metrics.output import Extractor
from sweep_tool.spec.schema.trainer import MetricSources

RUN_DIR = "${run.dir}"


def written(command):
    return yaml.safe_load(sweep_from(shlex.split(command), Draft()).text())


def commands(project, *overrides):
    runs = project.look("plan", *overrides)["runs"]
    return [" ".join(run["command"]).replace(f"{project.store}/{run['id']}/work", "DIR") for run in runs]


def adopt(project, script):
    draft = sweep_from_script(project.write("job.sbatch", script))
    project.file.write_text(draft.text())
    return yaml.safe_load(draft.text()), "\n".join(draft.all_notes())


def test_what_is_loaded_from_the_output_folder_moves_with_it(project):
    trainer = written("python t.py --save ckpt/ --load ./ckpt --init_from base --tensorboard-dir ckpt/tb")["trainer"]
    folders = {"save": RUN_DIR, "load": RUN_DIR, "init_from": "base", "tensorboard-dir": f"{RUN_DIR}/tensorboard-dir"}
    assert trainer["args"] == folders
    trainer = written("python t.py --out_dir out --resume out/step_500.pt")["trainer"]
    assert trainer["args"] == {"out_dir": RUN_DIR}
    assert trainer["resume"] == {"if_exists": f"{RUN_DIR}/step_*.pt", "args": {"resume": "${run.match}"}}


@pytest.mark.parametrize(
    ("command", "script", "output", "resume"),
    [
        ("trl sft --max_steps 9 --resume_from_checkpoint true", "", "output_dir", ["resume_from_checkpoint"]),
        ("python t.py fit --trainer.max_steps 9", "LightningCLI(Net)", "trainer.default_root_dir", ["ckpt_path"]),
        (
            "python t.py --max_steps 9 --out o",
            "import lightning\nadd_argument('--resume_from')\nTrainer()",
            "out",
            ["resume_from"],
        ),
        ("python pretrain_gpt.py --train-iters 9 --load base --finetune", "", "save", ["load", "finetune"]),
        ("python -m torchtitan.train --training.steps 9", "", "dump-folder", []),
        ("python t.py --max_iters=9", "exec(open('configurator.py').read())", "out_dir", ["init_from"]),
        ("python -m scripts.base_train --num-iterations=9", "", "model-tag", ["resume-from-step"]),
        (
            "python t.py --trainer.max_duration.value=9 --trainer.max_duration.unit=steps",
            "import olmo_core",
            "save-folder",
            [],
        ),
    ],
)
def test_a_framework_brings_its_folder_steps_and_way_to_resume(project, command, script, output, resume):
    project.write("t.py", script)
    project.run("init", "-o", "sweep.yaml", "--", *command.split())
    file = yaml.safe_load(project.file.read_text())
    trainer = file["trainer"]
    assert (trainer["args"][output], file["params"]["steps"], trainer["steps"]) == (RUN_DIR, 9, "${steps}")
    assert list(trainer["resume"].get("args", {})) == resume
    assert "resume" not in commands(project)[0]


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun --nnodes 2 --nproc-per-node=4",
        "deepspeed --num_nodes=2 --num_gpus 4",
        "deepspeed --include a:0,1,2,3@b:0,1,2,3",
        "srun -N2 accelerate launch --multi_gpu --num_machines 2 --num_processes 8 --main_process_port 29500",
    ],
)
def test_every_launcher_gives_its_gpus(project, launcher):
    project.run("init", "-o", "sweep.yaml", "--", *launcher.split(), "t.py", "--lr", "0.1")
    assert yaml.safe_load(project.file.read_text())["resources"] == {"nodes": 2, "gpus": 4, "cpus": 4, "time": "1h"}
    (command,) = commands(project, "executor=local", "resources.gpus=2")
    assert "${run.port}" in command and ("--nproc_per_node=2" in command or "--num_processes=4" in command)


def test_overrides_may_follow_flags(project):
    project.run("init", "-o", "sweep.yaml", "--", *shlex.split("python t.py --recipe a optim.lr=0.1 ckpt.save=out"))
    assert commands(project, "lr=0.5") == ["python t.py --recipe a optim.lr=0.5 ckpt.save=DIR"]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("[step=7/900]\n  train/CrossEntropyLoss=6.25\n  eval/z_loss=1", {"step": 7, "loss": 6.25}),
        ("step 2 | loss train: 6.25, val: 6.50", {"step": 2, "loss": 6.25, "val_loss": 6.5}),
        ("iter 12,000 valid loss 2.5", {"step": 12000, "val_loss": 2.5}),
        ("step 9 | val loss 3.25 | best val loss 2.5\nInitial val loss: 10.98", {"step": 9, "val_loss": 3.25}),
        ("step 9 | router loss 0.01 | lm loss 2.25", {"step": 9, "loss": 2.25}),
        ("step 310 | loss 2.5 | ms/step 340\ntime per iter: 340 ms\nloss 2", {"step": 310, "loss": 2}),
        ("train/step 10k, loss 2.5, step: 0.34s", {"step": 10_000, "loss": 2.5}),
        ("metrics/step 100.0 | 3.2 min val loss 2.5 | min val loss 2", {"step": 100, "val_loss": 2.5}),
        ("{'eval_loss': '2.5'}", {"step": None, "val_loss": 2.5}),
    ],
)
def test_the_guessed_patterns(project, log, expected):
    extractor = Extractor(MetricSources(**written("python t.py")["trainer"]["metrics"]))
    assert {k: v for line in log.split("\n") for row in extractor.rows(line) for k, v in row.items()} == expected


JOB = """
#!/bin/bash
#SBATCH -J old -p gpu --account=lab  # ours
#SBATCH --nodes=2 --ntasks-per-node=1 -c 16 --gres=gpu:h100:4 --mem=64000 -t 1-12
#SBATCH --array=0-2%2 --exclusive
##SBATCH --qos=never
module load cuda/12.4
ENV=venv
source ${ENV}/bin/activate
touch ran-it
export NCCL_DEBUG=WARN HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyz
export MASTER_ADDR=$(scontrol show hostnames | head -1)
WIDTHS=(256 512 768)
BATCH=${BATCH:-32}
STEPS=$((1024 / BATCH))
ARGS=(--width ${WIDTHS[$SLURM_ARRAY_TASK_ID]} --tag "two words, \\$5" --max_steps $STEPS)
if [ "$BATCH" -gt 16 ]; then ARGS+=(--fused); else ARGS+=(--slow); fi
python prepare.py
for lr in 1e-3 3e-3; do
  srun torchrun --nnodes $SLURM_NNODES --nproc_per_node=gpu --rdzv_endpoint $MASTER_ADDR:29500 \\
    train.py "${ARGS[@]}" --lr $lr --bs $BATCH --output_dir /scratch/$SLURM_JOB_ID > log.txt 2>&1
done
"""


def test_a_job_script_comes_over_and_none_of_it_runs(project):
    file, notes = adopt(project, JOB)
    assert file["resources"] == {"nodes": 2, "gpus": 4, "cpus": 16, "mem": "64000M", "time": "1d12h"}
    assert file["executor"] == {
        "kind": "slurm",
        "gpu_type": "h100",
        "max_running": 2,
        "partition": "gpu",
        "account": "lab",
        "options": {"exclusive": True},
        "setup": ["module load cuda/12.4", 'source "${root}"/venv/bin/activate'],
    }
    assert file["trainer"]["env"] == {"NCCL_DEBUG": "WARN"} and "hf_abc" not in project.file.read_text() + notes
    found = commands(project, "executor=local", "batch=64")
    expected = "train.py --width 768 --tag two words, $5 --max_steps 16 --fused --lr 0.003 --bs 64 --output_dir DIR"
    assert len(found) == 6 and found[-1].endswith(expected)
    assert "line 9: `touch ran-it` was left out" in notes and "`python prepare.py` was left out" in notes
    assert not (project.root / "ran-it").exists()


@pytest.mark.parametrize(
    "choice",
    [
        'if [ "$SIZE" = small ]; then W=256; elif [[ $SIZE == base ]]; then W=512; else W=1024; fi',
        "[ $SIZE = small ] && W=256 || W=512\n[[ $SIZE != l* ]] || W=1024",
        "W=512; if [ $SIZE != base ] && [ $SIZE != large ]; then W=256; fi; [ $SIZE = large ] && W=1024",
        'case $SIZE in small|tiny) W=256 ;; "base") W=512;; l*) W=1024 ;; *) exit 1 ;; esac',
        "W=256; [ $SIZE = base ] && W=512\nif [ $SIZE = large ]; then W=1024; fi",
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        "for SIZE in small base large; do\n{}\ndone",
        "#SBATCH --array=0-2\nSIZES=(small base large)\nSIZE=${{SIZES[$SLURM_ARRAY_TASK_ID]}}\n{}",
    ],
)
def test_a_choice_by_size_is_made_at_each_point(project, around, choice):
    adopt(project, around.format(f"{choice}\npython t.py --size $SIZE --width $W --heads $((W / 64))"))
    sizes = {"small": 256, "base": 512, "large": 1024}
    expected = [f"python t.py --size {size} --width {width} --heads {width // 64}" for size, width in sizes.items()]
    assert commands(project, "executor=local") == expected


@pytest.mark.parametrize(
    "choice",
    ['if [ $A = 1 ]; then X="--fused"; else X=""; fi', "if [[ $A == 1 && $B == 1 ]]; then X=1; else X=2; fi"],
)
def test_a_choice_that_cannot_be_carried_over_is_asked(project, choice):
    file, notes = adopt(
        project, f"for A in 1 2; do for B in 1 2; do\n{choice}\npython t.py --a $A --b $B --x $X\ndone; done"
    )
    assert file["params"] == {"x": "???"} and "line 2 sets it by a" in notes


@pytest.mark.parametrize(
    ("values", "body", "expected", "note"),
    [
        ("1e-3 3e-4", "case $V in 1e-3) W=1;; 3e-4) W=2;; *) W=3;; esac; python t.py --w $W", ["--w 1", "--w 2"], ""),
        (
            "1 2",
            "T=$((V * 8)); if [ $T -gt 9 ]; then W=$((T + 1)); else W=0; fi; python t.py --w $W",
            ["--w 0", "--w 17"],
            "",
        ),
        ("1 2", "if [ $V -ne 1 ]; then python t.py --v $V; fi", ["--v 2"], "only some values of v"),
        ("1 2", "case $V in 1) python t.py --v $V;; 2) python t.py;; esac", ["--v 1"], "only some values of v"),
        ("1 2", "if [ $V = 1 ]; then W=3; python a.py; else W=4; fi\npython t.py --w $W", ["--w 3", "--w 4"], "a.py"),
        (
            "1 2",
            'A="--v $V"; [ $V = 2 ] && A="$A --fused"; python t.py $A',
            ["--v 1", "--v 2"],
            "adds to A depends on v",
        ),
    ],
)
def test_other_choices_in_a_loop(project, values, body, expected, note):
    _, notes = adopt(project, f"for V in {values}; do\n{body}\ndone")
    assert commands(project) == [f"python t.py {flags}" for flags in expected] and note in notes


def test_the_gpus_may_follow_the_size(project):
    body = "case $S in a) G=1;; b) G=8;; esac\ntorchrun --nproc_per_node=$G t.py --s $S"
    adopt(project, f"#SBATCH -p gpu\nfor S in a b; do\n{body}\ndone")
    assert [point.run.resources.gpus for point in make_plan(project.file).points] == [1, 8]


def test_a_test_for_a_points_own_file_is_still_false(project):
    script = 'for S in a b; do\nif [ -f o/$S/last ]; then R="--resume"; else R=""; fi\npython t.py --s $S $R\ndone'
    _, notes = adopt(project, script)
    assert commands(project) == ["python t.py --s a", "python t.py --s b"] and "taken as false" in notes


def test_a_case_on_a_fixed_value_and_an_exported_folder(project):
    script = "M=large\ncase $M in small) W=1;; large) W=2;; esac\nexport OUTPUT_DIR=/o LOAD=/o/\npython t.py --w $W"
    file, _ = adopt(project, script)
    assert commands(project) == ["python t.py --w 2"]
    assert file["trainer"]["env"] == {"OUTPUT_DIR": RUN_DIR, "LOAD": RUN_DIR}


@pytest.mark.parametrize("last", ['srun bash -c "$CMD"', "eval $CMD", "$CMD | tee log", "time $CMD || exit 1"])
def test_a_command_in_a_variable(project, last):
    adopt(project, f'CMD="python t.py"\nCMD+=" --lr 0.1"\n{last}')
    assert commands(project, "executor=local", "lr=0.2") == ["python t.py --lr 0.2"]


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("echo hello", "has no command"),
        ('A=1\npython t.py "open', "job.sbatch:2: this cannot be read as bash"),
        ("python t.py --api_key $KEY", "looks like a secret"),
        ("A=ab/\n" + "A=$A$A\n" * 40, "is longer than"),
    ],
)
def test_a_bad_script_is_refused(project, script, fault):
    with pytest.raises(SweepError, match=fault):
        adopt(project, script)


@pytest.mark.parametrize(("number", "edits"), list(enumerate([0, 1, 2, 1, 3])))
def test_published_launch_scripts_need_few_edits(project, number, edits):
    (script,) = outside("seeds").glob(f"00{number}_*.txt")
    text = sweep_from_script(script).text()
    assert text.count("???") == edits
    project.file.write_text(text.replace('"???"', "2"))
    (command,) = commands(project)
    recorded = json.dumps(json.loads(script.with_suffix(".argv.json").read_text()))
    ours = {word.partition("=")[0] for word in command.split() if word.startswith("--")}
    theirs = {word.partition("=")[0] for word in recorded.split('"') if word.startswith("--") and " " not in word}
    assert theirs - ours <= {"--nproc_per_node", "--nnodes", "--node_rank", "--master_addr", "--master_port"}


TRAINER = """
import argparse, pathlib, time
parser = argparse.ArgumentParser()
for flag in ("--out", "--resume", "--save_every"):
    parser.add_argument(flag)
args = parser.parse_args()
for step in range(int(open(args.resume).read()) + 1 if args.resume and RESUMES else 1, 2000):
    print("step", step, "loss 2.5")
    if step % int(args.save_every) == 0:
        pathlib.Path(args.out, "new").write_text(str(step))
        pathlib.Path(args.out, "new").replace(pathlib.Path(args.out, "last.pt"))
    time.sleep(0.05)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("resumes", "verdict"), [(True, "It resumed"), (False, "It did not resume")])
def test_a_trial_says_what_it_read_and_whether_the_trainer_resumed(project, resumes, verdict):
    project.write("t.py", TRAINER.replace("RESUMES", str(resumes)))
    command = shlex.split("python -S t.py --out o --resume o/last.pt --save_every 5000")
    said = project.run("init", "--try", "-o", "sweep.yaml", "--", *command, status=int(not resumes)).stdout
    assert "It reports: loss 2.5" in said and verdict in said
    assert not project.store.exists() and not list(project.root.glob(".sweep*"))
