"""Random edits, launches and cancels, over a trainer that echoes all that it received.

SWEEP_HISTORIES=40 makes the long version.
"""

import json
import os
import random

import pytest
from conftest import until

ECHO = """
import json, os, pathlib, sys, time
import lib.model

args = json.load(open(os.environ["SWEEP_CONFIG"]))
seen = {
    "lr": args["lr"],
    "settings": json.load(open(args["config"])),
    "width": int(open(f"conf/net/{args['net']}.yaml").read().split()[-1]),
    "vocabulary": open(os.environ["VOCABULARY"]).read(),
}
code = [CODE, lib.model.CODE]
saved = pathlib.Path("out/state.json")
history = [*(json.loads(saved.read_text()) if saved.exists() else []), [seen, code]]
saved.parent.mkdir(exist_ok=True)
saved.with_suffix(".new").write_text(json.dumps(history))
saved.with_suffix(".new").replace(saved)
time.sleep(0.3)
pathlib.Path(os.environ["SWEEP_RUN_DIR"], "echo.json").write_text(json.dumps(history))
print("first", 1000 + args["lr"], "second", 2000 + args["lr"])
"""
SWEEP = """
trainer:
  command: [python, -S, -B, echo.py]
  args: {{lr: "${{lr}}", config: configs/base.json, net: "${{net.name}}"}}
  env: {{VOCABULARY: "${{root}}/vocabulary.txt"}}
  inputs: [vocabulary.txt]
  defaults: {{lr: {default}}}
  metrics: {{patterns: ['{pattern} (?P<loss>\\S+)']}}
grid: {{net: [small, big], lr: {rates}}}
metric: loss
"""
HARMLESS = ("unused", "comment", "rates", "pattern")


class World:
    """The project's files as a few values, any of which can be edited."""

    def __init__(self, project, linked, seed):
        self.project = project
        self.random = random.Random(seed)
        self.values = dict.fromkeys(
            [*HARMLESS, "code", "linked", "default", "settings", "small", "big", "vocabulary"], 1
        )
        linked.mkdir()
        os.symlink(linked, project.root / "lib")
        self.write()

    def write(self):
        values = self.values
        pattern = "first" if values["pattern"] == 1 else "second"
        files = {
            "sweep.yaml": SWEEP.format(default=values["default"], pattern=pattern, rates=[3, values["rates"]]),
            "echo.py": f"CODE = {values['code']}  # {values['comment']}{ECHO}",
            "lib/model.py": f"CODE = {values['linked']}",
            "configs/base.json": " " * values["comment"] + str(values["settings"]),
            "configs/unused.json": str(values["unused"]),
            "conf/net/small.yaml": f"# {values['comment']}\nname: small\nwidth: {values['small']}",
            "conf/net/big.yaml": f"name: big\nwidth: {10 + values['big']}",
            "vocabulary.txt": str(values["vocabulary"]),
        }
        for name, text in files.items():
            path = self.project.root / name
            if not path.exists() or path.read_text() != text.lstrip("\n"):
                self.project.write(f"{name}.new", text).replace(path)

    def step(self, editable):
        retrain = [] if editable == HARMLESS else ["--retrain"]
        action = self.random.choice(["edit", "edit", "edit", "launch", "launch", "start", "start", "cancel"])
        if action == "edit":
            name = self.random.choice(editable)
            self.values[name] = 3 - self.values[name]
            self.write()
        elif action == "launch":
            assert self.project.background("--retry", *retrain).wait(120) in (0, 1)
        elif action == "start":
            self.project.sweep("launch", "--detach", "--retry", *retrain)
        else:
            self.project.sweep("cancel", *self.random.choice([[], ["lr=3"], ["--where", "net == 'big'"]]))

    def check(self):
        """Return how many done rows have a caveat, and how many are what they claim."""
        flagged = true = 0
        codes = set()  # of the rows that count
        for row in self.project.rows():
            if row["state"] != "done":
                continue
            history = json.loads((self.project.store / row["run_id"] / "work/echo.json").read_text())
            claimed = {
                "lr": row["lr"],
                "settings": self.values["settings"],
                "width": row["net.width"],
                "vocabulary": str(self.values["vocabulary"]),
            }
            matches = all(seen == claimed for seen, _ in history)
            assert matches or row["caveat"], (row, history)
            assert row["caveat"] or row["loss"] == 1000 * self.values["pattern"] + row["lr"]
            if row["attempts"] == 1 and "newer runs" not in row["caveat"]:
                assert bool(row["caveat"]) != matches, (row, history)
            codes.update(tuple(code) for _, code in history if not row["held"])
            assert len(codes) < 2
            flagged, true = flagged + bool(row["caveat"]), true + matches
        return flagged, true


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SWEEP_HISTORIES", 3))))
def test_each_done_row_matches_its_echo_or_has_a_caveat(project, tmp_path, seed):
    world = World(project, tmp_path / "linked", seed)
    project.launch()
    assert world.check() == (0, 4)
    for _ in range(20):
        world.step(list(world.values))
        world.check()
    project.sweep("cancel")
    until(lambda: not project.worker_pids())
    for _ in range(2):  # a run that resumes under other code is outdated once it ends
        project.launch("--retry", "--retrain")
    assert world.check() == (0, 4)


@pytest.mark.slow
def test_harmless_edits_launches_and_cancels_give_no_caveat(project, tmp_path):
    world = World(project, tmp_path / "linked", seed=0)
    for _ in range(20):
        world.step(HARMLESS)
        assert world.check()[0] == 0
    project.launch("--retry")
    assert world.check() == (0, 4)
