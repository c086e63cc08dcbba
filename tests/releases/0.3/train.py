import json
import os
import sys
from pathlib import Path

config = json.loads(Path(os.environ["SWEEP_CONFIG"]).read_text())
x, first = config["x"], Path(os.environ["SWEEP_METRICS"]).parent.name == "attempt-1"
with open(os.environ["SWEEP_METRICS"], "a") as file:
    for step in range(1 if first else 2, config["steps"] + 1):
        file.write(json.dumps({"step": step, "loss": float("nan") if x == 4 else abs(x - 2) + 1 / step}) + "\n")
Path(os.environ["SWEEP_RUN_DIR"], "checkpoint").write_text("saved")
sys.exit(1 if x == 5 else 143 if x == 3 and first else 0)
