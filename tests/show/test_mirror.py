"""With the real W&B client, offline."""

import json
import os
import signal
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import until
from wandb.proto.wandb_internal_pb2 import Record

from sweep_tool.show.mirror import WandbMirror
from sweep_tool.status.opening import Query, open_results

pytestmark = pytest.mark.slow


def offline_runs(project):
    """Each run's record and history, from W&B's files: small ones, in LevelDB's log format."""
    runs = []
    for path in sorted(project.store.glob("wandb/*/wandb/offline-run-*/*.wandb")):
        data, at, records = path.read_bytes(), 7, []
        while at < len(data):
            _, length, _ = struct.unpack_from("<IHB", data, at)
            records.append(Record.FromString(data[at + 7 : at + 7 + length]))
            at += 7 + length
        history = [
            {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
            for r in records
            if r.HasField("history")
        ]
        if any(record.HasField("exit") for record in records):
            runs.append((next(record.run for record in records if record.HasField("run")), history))
    return runs


def interrupt_at_step_3(project):
    project.toy("params: {steps: 5, hold_at: 3, x: 1}")
    launch = project.background()
    until(lambda: project.rows()[0].get("loss_step") == 2)
    os.killpg(launch.pid, signal.SIGINT)
    launch.wait(60)
    project.release()


def test_one_run_with_its_whole_history_however_often_it_is_interrupted_or_synced(project):
    interrupt_at_step_3(project)
    assert [run["rows"] for run in project.json("sync", "--offline")["runs"]] == [3]
    project.launch()
    assert [run["rows"] for run in project.json("sync", "--offline")["runs"]] == [2]
    assert project.json("sync", "--offline")["runs"] == []
    ((run, history),) = offline_runs(project)
    assert (run.run_id, run.run_group, run.project) == (f"sweep-{project.status()[0]['id']}", "sweep", "my project")
    assert {item.key: item.value_json for item in run.config.update}["x"] == "1"
    assert [(row["step"], row["loss"]) for row in history] == [(step, 1 + 1 / step) for step in range(1, 6)]


def test_online_a_second_sync_resumes_the_run_and_numbers_its_rows_on(project, monkeypatch):
    """There is no server here, so the client is given the online calls and then told to stay offline."""
    calls = []

    def sync():
        monkeypatch.delenv("WANDB_MODE", raising=False)
        mirror = WandbMirror(open_results(Query(project.file)), "project", None, offline=False)
        real = mirror.wandb.init
        with monkeypatch.context() as patch:
            patch.setattr(
                mirror.wandb, "init", lambda **given: calls.append(given) or real(**given | {"mode": "offline"})
            )
            list(mirror.sync())
        mirror.wandb.teardown()
        return [(row["_step"], row["step"]) for row in offline_runs(project)[0][1]]

    interrupt_at_step_3(project)
    assert sync() == [(0, 1), (1, 2), (2, 3)]
    project.launch()
    assert sync() == [(3, 4), (4, 5)]
    assert {(call["mode"], call["resume"], call["id"]) for call in calls} == {("online", "allow", calls[0]["id"])}


def test_the_setting_mirrors_by_itself(project):
    project.toy("grid: {x: [1, 2]}\nwandb: scaling")
    project.launch()
    until(lambda: len(list(project.store.glob("wandb/*/*.json"))) == 2)
    assert [run.project for run, _ in offline_runs(project)] == ["scaling"] * 2


def test_a_broken_wandb_fails_no_run(project):
    project.write("../broken/wandb.py", "raise ImportError")
    project.toy("wandb: scaling")
    env = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(project.root.parent / "broken"), os.environ.get("PYTHONPATH")]))
    }
    project.launch(env=env)
    assert project.states() == ["done"]
    assert "pip install wandb" in project.sweep("sync", env=env, status=2).stderr


class Server(BaseHTTPRequestHandler):
    """As much of W&B's server as a sync needs. It refuses the ids of `server.deleted` in the words of the real one."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body) if "graphql" in self.path else {}
        name = (request.get("variables") or {}).get("name") if "upsertBucket" in request.get("query", "") else None
        viewer, files = {"id": "1", "entity": "us", "username": "us"}, {"runID": "1", "uploadHeaders": [], "files": []}
        status, answer = 200, {"data": {"viewer": viewer, "createRunFiles": files}}
        if name in self.server.deleted:
            status = 409
            answer = {"errors": [{"message": f"run {name} was previously created and deleted; try a new run id"}]}
        elif name:
            self.server.created.add(name)
            project = {"id": "1", "name": "p", "entity": {"id": "1", "name": "us"}}
            answer = {"data": {"upsertBucket": {"bucket": {"id": "1", "name": name, "project": project}}}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def test_a_run_that_was_deleted_on_the_server_gets_a_new_id_and_blocks_no_other(project):
    project.toy("grid: {x: [1, 2]}")
    project.launch()
    first, second = (f"sweep-{run['id']}" for run in project.status())
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.deleted, server.created = {first}, set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        done = project.sweep("sync", env={"WANDB_MODE": "online", "WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40})
        server.shutdown()
    assert server.created == {f"{first}-2", second}
    assert "was deleted in W&B" in done.stderr and "wandb login" not in done.stderr
