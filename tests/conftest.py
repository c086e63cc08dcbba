import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import chdir
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from cluster import FIRST_PORT, PROGRAMS, TESTBED, Cluster
from forking import can_fork, run_forked
from hypothesis import settings

from sweep_tool.cli.main import sweep

REPOSITORY = Path(__file__).parent.parent
SWEEP = [sys.executable, "-m", "sweep_tool"]
TOY = """
trainer:
  command: ["${python}", -S, toy.py]
  env: {EVENTS: "${root}/events"}
  stop: {grace: 10s}
metric: loss
"""

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("quick")
os.environ.update(
    WANDB_ERROR_REPORTING="false",
    WANDB_MODE="offline",
    HF_HUB_DISABLE_TELEMETRY="1",
    CUDA_VISIBLE_DEVICES="",
    JAX_PLATFORMS="cpu",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # the tests' programs take far longer to compile than to run
    TORCHINDUCTOR_VEC_ISA_OK="0",  # torch.compile would spend minutes on probing and using vector instructions
    PATH=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),  # as if the environment were activated
)
os.environ.pop("SWEEP_STORE", None)
gc.set_threshold(50_000)  # each full collection walks through all of torch, jax and transformers
signal.signal(signal.SIGINT, signal.default_int_handler)  # if it is ignored here, the commands would ignore it too


def pytest_collection_modifyitems(items):
    """Keep the cores busy: begin with the longest tests, and spread out those that wait for Slurm."""
    items.sort(key=lambda item: ("make_demo" in item.name, item.path), reverse=True)
    on_cluster = [item for item in items if item.get_closest_marker("cluster")]
    items[:] = [item for item in items if not item.get_closest_marker("cluster")]
    step = len(items) // (len(on_cluster) + 1)
    for number, item in enumerate(on_cluster):
        items.insert(number * step, item)


@pytest.fixture(scope="session", autouse=True)
def jax_compiles_each_program_once(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("jax"))
    os.environ.update(JAX_COMPILATION_CACHE_DIR=folder, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")


@pytest.fixture
def tmp_path(tmp_path):
    """Each attempt links all that lies up to two folders above its project. That must not be every other test's."""
    path = tmp_path / "up" / "up"
    path.mkdir(parents=True)
    return path


def until(condition, seconds=60):
    """The first true value that `condition()` gives."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(min(1, 0.05 + 8 * (time.monotonic() - began)))  # leave the cores to what is awaited


def outside(name):
    """Other people's data, which lies beside the checkout and is never part of it."""
    path = Path(os.environ.get("SWEEP_TEST_DATA", REPOSITORY.parent / "shared")) / name
    if not path.exists():
        lacking(f"{name} is not in $SWEEP_TEST_DATA")
    return path


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    """A user's project, driven through the real command."""

    def __init__(self, root):
        self.root = root
        self.file = root / "sweep.yaml"
        self.store = root / "runs"
        self.extra = []  # overrides for every command that takes the sweep file
        self.started = []
        (root / "conf").mkdir(parents=True)
        shutil.copy(REPOSITORY / "tests" / "toy.py", root)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def toy(self, text):
        return self.write("sweep.yaml", TOY + textwrap.dedent(text))

    def run(self, *words, status=0, env=None, seconds=600):
        """Run the command. With `env`, even an empty one, it gets a new interpreter, as it does from a shell."""
        words = list(map(str, words))
        if env is None and can_fork():
            done = run_forked(words, self.root, seconds)
        else:
            done = subprocess.run(
                [*SWEEP, *words],
                cwd=self.root,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=seconds,
            )
        assert done.returncode == status, done.stdout + done.stderr + self.worker_logs()
        assert status != 2 or "Traceback" not in done.stderr
        return done

    def sweep(self, verb, *words, **options):
        return self.run(verb, "sweep.yaml", *self.extra, *words, **options)

    def launch(self, *words, **options):
        return self.sweep("launch", "--wait", *words, **options)

    def background(self, *words, env=None):
        process = subprocess.Popen(
            [*SWEEP, "launch", "sweep.yaml", "--wait", *self.extra, *words],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def json(self, verb, *words, **options):
        return json.loads(self.sweep(verb, "--json", *words, **options).stdout)

    def look(self, verb, *words):
        """`json` in this process, for the hundreds of looks at a store that would each pay for the imports."""
        with chdir(self.root):
            done = CliRunner().invoke(
                sweep, [verb, "sweep.yaml", *self.extra, "--json", *words], catch_exceptions=False
            )
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def status(self, *words):
        return self.look("status", *words)["runs"]

    def states(self, *words):
        return [run["state"] for run in self.status(*words)]

    def rows(self, *words):
        return self.look("results", *words)["rows"]

    def events(self, kind):
        path = self.root / "events"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if event["kind"] == kind]

    def await_starts(self, count, seconds=60):
        until(lambda: len(self.events("start")) >= count, seconds)
        return self.events("start")

    def release(self):
        """Let the toy trainers go past `hold_at`."""
        (self.root / "events.go").touch()

    def most_at_once(self):
        moments = [(e["time"], 1) for e in self.events("start")] + [(e["time"], -1) for e in self.events("end")]
        return max(sum(change for time, change in moments if time <= moment) for moment, _ in moments)

    def worker_pids(self, files="*.json"):
        pids = [int(path.name.split("-")[1]) for path in self.store.glob(f"workers/{files}")]
        return [pid for pid in pids if is_running(pid)]

    def await_workers(self):
        """`launch` returns when the runs have ended, which is a moment before its worker's last write."""
        until(lambda: not self.worker_pids("[!.]*"))  # retired workers too

    def worker_logs(self):
        return "".join(path.read_text()[-2000:] for path in sorted(self.store.glob("sweeps/*/*/jobs/**/*log*"))[-3:])

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            process.stdout.close()
        for pid in self.worker_pids():
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "my project")
    monkeypatch.chdir(made.root)
    yield made
    made.close()


def lacking(what):
    """CI provides everything, so nothing may skip there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens an address in a new window. At the end, it must have caused no error, dialog or request."""
    faults, pages = [], []

    def opened(address, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda request: faults.append(request.url) if request.url.startswith("http") else None)
        page.goto(address, timeout=120_000)
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="session")
def testbed():
    """A cluster's folder and first port. Tests reconfigure and damage a cluster, so each xdist worker has its own."""
    folder = os.environ.get("SWEEP_TESTBED")
    if not folder:
        lacking("no cluster: as root, run `tests/slurm-testbed up DIR` and set SWEEP_TESTBED=DIR")
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    if number == 0:
        yield folder, FIRST_PORT
    else:
        yield f"{folder}/{number}", FIRST_PORT + 100 * number
        subprocess.run([TESTBED, "down", f"{folder}/{number}"], check=True)


@pytest.fixture
def cluster(testbed, tmp_path, monkeypatch):
    """With the default options; a test that needs others calls `up` with them."""
    made = Cluster(*testbed, tmp_path)
    monkeypatch.setenv("SLURM_CONF", f"{made.folder}/etc/slurm.conf")
    monkeypatch.setenv(
        "PATH", f"{made.bin}:{PROGRAMS + ':' if 'SWEEP_SLURM' in os.environ else ''}{os.environ['PATH']}"
    )
    made.up()
    yield made
    made.clear()


@pytest.fixture
def on_slurm(project, cluster):
    project.extra = ["executor=slurm"]
    return project


EXECUTOR_KINDS = {"local": [], "slurm": [pytest.mark.cluster]}  # each with the marks of its tests


@pytest.fixture(params=[pytest.param(kind, marks=marks) for kind, marks in EXECUTOR_KINDS.items()])
def anywhere(request, project):
    """The project on each executor in turn."""
    return request.getfixturevalue("on_slurm") if request.param == "slurm" else project
