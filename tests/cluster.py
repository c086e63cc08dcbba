"""The real two-node Slurm cluster of `tests/slurm-testbed`."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

TESTBED = Path(__file__).parent / "slurm-testbed"
FIRST_PORT = 16800
PROGRAMS = f"{os.environ['SWEEP_SLURM']}/bin" if "SWEEP_SLURM" in os.environ else os.defpath


class Cluster:
    def __init__(self, folder, port, scratch):
        self.folder, self.port = Path(folder), port
        self.bin = scratch / "bin"
        self.bin.mkdir()

    def up(self, *options):
        subprocess.run(
            [TESTBED, "up", self.folder, "--port", str(self.port), *options], check=True, capture_output=True
        )
        while "--max-submit" in options and self.jobs():  # the last test's cancelled jobs count until they have gone
            time.sleep(0.2)

    def __call__(self, line):
        program, *words = shlex.split(line)
        real = shutil.which(program, path=PROGRAMS)
        return subprocess.run([real, *words], check=True, capture_output=True, text=True).stdout.strip()

    def jobs(self, states="PD,R,CG"):
        return self(f"squeue -hr -t {states} -o %i").split()

    def kill_daemon(self, name):
        os.kill(int((self.folder / "run" / f"{name}.pid").read_text()), signal.SIGKILL)

    def wrap(self, program, script):
        """Put a shell script ahead of a Slurm command. `$REAL` is the command itself, and calls are counted."""
        real = shutil.which(program, path=PROGRAMS)
        path = self.bin / program
        path.write_text(f'#!/bin/bash\nREAL={real}\necho "$*" >> {path}.calls\n{script}\n')
        path.chmod(0o755)

    def calls(self, program):
        path = self.bin / f"{program}.calls"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [line for line in lines if "--test-only" not in line]

    def clear(self):
        if jobs := self.jobs():
            self(f"scancel {' '.join(jobs)}")
