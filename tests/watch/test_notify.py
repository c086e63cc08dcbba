"""`notify`, through a real command and through Apprise to a server on loopback."""

import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import until
from watching import finish, write_sweep

SECRET = "s3cret-hook-path"
TELL = "notify: {command: [./tell.sh]}\n"


def listen(project, before=""):
    project.write("tell.sh", f"#!/bin/sh\n{before}\ncat >> told\n").chmod(0o755)


def told(project):
    path = project.root / "told"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            made.posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            time.sleep(5 if self.path == "/slow" else 0)
            self.send_response(404 if self.path == "/bad" else made.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    made = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    made.posts, made.status, made.url = [], 200, f"json://127.0.0.1:{made.server_port}/{SECRET}"
    threading.Thread(target=made.serve_forever, daemon=True).start()
    yield made
    made.shutdown()


def test_each_event_is_told_once_and_failures_are_grouped(anywhere):
    listen(anywhere)
    anywhere.toy(TELL + "grid: {x: [1, 2, 3, 4, 5]}\nderive: {fail_at: 1 if x > 2 else None}")
    anywhere.launch(status=1)
    anywhere.launch(status=1)
    failed, finished = told(anywhere)
    assert (failed["event"], failed["sweep"]) == ("failed", "sweep") and "broken at step 1" in failed["text"]
    assert finished["event"] == "finished" and finished["states"] == {"done": 2, "failed": 3}
    assert "x=1, with loss=2" in finished["text"] and "3 failed: exit code 1" in finished["text"]


def test_workers_tell_the_recipe_with_nobody_waiting(project):
    listen(project)
    project.toy(
        TELL + "grid: {n_params: [10M, 30M, 100M, 300M], tokens: [1B, 3B, 10B, 30B]}\n"
        "derive: {x: 0.7 + 400 / n_params ** 0.34 + 400 / tokens ** 0.28}\n"
        "target: {at: {flops: 1e21}}\nbudget: {runs: 8}"
    )
    project.sweep("launch", "--detach")
    (finished,) = until(lambda: told(project), 180)
    assert "Recipe" in finished["text"] and finished["targets"] == project.look("status")["targets"]


def test_a_sender_that_is_killed_is_followed_by_another(project):
    listen(project, before="[ -e crashed ] || { touch crashed; kill -9 $PPID; exit; }")
    project.toy(TELL + "grid: {x: [1, 2]}")
    project.sweep("launch", "--detach")
    until(lambda: (project.root / "crashed").exists())
    for _ in range(2):
        project.launch()
    assert [message["event"] for message in told(project)] == ["finished"]


def test_a_run_that_goes_off_track_is_told_and_goes_on(project):
    listen(project)
    write_sweep(project, TELL + "params: {steps: 1000, tokens: 1B}\ngrid: {n_params: [10M, 30M]}")
    finish(project, lambda params: params["n_params"] < 2e7)
    project.write(
        "train.py",
        """
        import json, os, time
        with open(os.environ["SWEEP_METRICS"], "a") as file:
            for step in range(10, 400, 10):
                print(json.dumps({"step": step, "loss": 3 * (step / 1000) ** -0.08 + 0.4 * (step > 250)}), file=file)
        time.sleep(100)
        """,
    )
    project.sweep("launch", "--detach")
    (message,) = until(lambda: told(project), 90)
    assert message["event"] == "off_track" and "n_params=30000000 is off track: its loss rose" in message["text"]
    assert project.states() == ["done", "running"]
    os.kill(project.worker_pids()[0], signal.SIGTERM)


@pytest.mark.parametrize("is_written_out", [False, True])
@pytest.mark.slow
def test_the_address_enters_no_file_of_the_store_and_no_page(project, server, is_written_out):
    url = server.url if is_written_out else "${oc.env:SWEEP_NOTIFY}"
    text = f'trainer: {{command: [sh, -c, env], flags: none}}\nnotify:\n  url: "{url}"\n'
    project.write("sweep.yaml", text)
    project.write("other.yaml", text)
    env = {} if is_written_out else {"SWEEP_NOTIFY": server.url}
    shown = project.launch(env=env)
    project.sweep("report", env=env)
    project.await_workers()
    ((path, body),) = server.posts
    assert path == f"/{SECRET}" and "sweep has finished: 1 done" in body["message"]
    files = [each for each in project.store.rglob("*") if each.is_file() and not each.is_symlink()]
    assert [each for each in [*files, project.root / "report.html"] if SECRET.encode() in each.read_bytes()] == []
    assert SECRET not in shown.stdout + shown.stderr


def test_a_failure_to_notify_harms_no_run_and_is_tried_again(project, server):
    server.status = 500
    project.toy(f"notify: {{url: '{server.url}'}}\ngrid: {{x: [1]}}")
    shown = project.launch().stderr
    project.await_workers()
    assert project.states() == ["done"] and "a message was not sent" in shown
    assert SECRET not in shown + project.worker_logs()
    server.status, server.posts = 200, []
    assert "not sent" not in project.launch().stderr and len(server.posts) == 1


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("notify: {events: [finished]}", [], "give a command or a url"),
        ("notify: {command: [./absent.sh]}", [], "cannot run ./absent.sh"),
        ("notify: {command: ./tell.sh}", [], "must be a list of words"),
        ("notify: {url: '${oc.env:NOT_SET}'}", [], "NOT_SET is not set"),
        (f"notify: {{url: 'unknown://{SECRET}'}}", [], "not an address that Apprise knows"),
        ("", [f"notify.url=json://127.0.0.1/{SECRET}"], "overrides are kept in the store"),
    ],
)
def test_a_mistake_shows_before_anything_is_launched(project, text, words, message):
    project.toy(text)
    shown = project.sweep("launch", *words, status=2).stderr
    assert message in shown and SECRET not in shown and not project.store.exists()


@pytest.mark.slow
def test_each_address_hears_once_although_one_is_slow_and_one_is_bad(project, server):
    urls = ", ".join(server.url.replace(SECRET, name) for name in ("good", "slow", "bad"))
    project.toy('notify: {url: "${oc.env:SWEEP_NOTIFY}"}')
    project.launch(env={"SWEEP_NOTIFY": urls})
    assert sorted(path for path, _ in server.posts if path != "/bad") == ["/good", "/slow"]
