"""`sweep report --serve`."""

import http.client
import json
import signal
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest
from conftest import SWEEP, until
from reports import column, filtered, record
from watching import final_loss, finish, reports, set_running

from sweep_tool.store.store import Store

SWEEP_FILE = "params: {steps: 1000}\ngrid: {n_params: [10M, 30M, 100M], tokens: [1B, 3B, 10B]}\n"


def serve(project, *more):
    words = [*SWEEP, "report", "sweep.yaml", "--serve", "--json", *more]
    project.started.append(subprocess.Popen(words, cwd=project.root, stdout=subprocess.PIPE, text=True))
    return json.loads(project.started[-1].stdout.readline())


def test_it_serves_only_the_report_and_only_with_the_secret(project):
    project.toy(SWEEP_FILE)
    printed = serve(project)
    address = urlsplit(printed["url"])

    def ask(path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", address.port)
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read()

    assert f"ssh -N -L {address.port}:127.0.0.1:{address.port} " in printed["ssh"]
    sockets = psutil.Process(project.started[-1].pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert ask(address.path, Host="localhost:9")[0] == 200
    assert json.loads(ask(address.path + "data")[1])["states"] == {"new": 9}
    assert {ask(path)[0] for path in ("/", "/data", address.path[:-2] + "/", "/%C3%A9/")} == {403}
    assert {ask(address.path, Host=host)[0] for host in ("example.com", "localhost.example.com")} == {403}
    assert {ask(address.path + name)[0] for name in ("sweep.yaml", "../sweep.yaml", "data/x")} == {404}
    assert ask(address.path, "POST")[0] == 405
    assert "in use" in project.sweep("report", "--serve", "--port", address.port, status=2).stderr


@pytest.mark.browser
def test_the_page_follows_a_run_and_keeps_the_filter_and_zoom(project, browser):
    project.toy(SWEEP_FILE)
    second, big = finish(project, lambda params: params["n_params"] < 1e8 or params["tokens"] < 2e9)
    final = final_loss(big["params"])
    set_running(project, big, reports(final, until=200))
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.goto(serve(project)["url"], timeout=120_000)
    assert "20%\ton track\theading for" in page.inner_text("#running")
    band, line, *_ = page.evaluate("document.querySelector('#curves').data")
    assert band["fill"] == "toself" and (line["x"][-1], line["y"][-1]) == (1000, pytest.approx(final, rel=0.01))

    assert filtered(page, "n_params=100M") == 3
    page.evaluate("Plotly.relayout('curves', {'xaxis.range[0]': 2, 'xaxis.range[1]': 2.5})")
    assert "should end in about" in page.inner_text("#written")
    page.focus("#running a")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#runs tbody td')); scrollTo(0, 900)")
    place = """() => [document.activeElement.textContent, String(getSelection()),
        Math.round(document.querySelector('#effects-section').getBoundingClientRect().top)]"""
    before = page.evaluate(place)
    set_running(project, big, reports(final, until=400, jump_at=300, jump=0.1))
    record(Store(project.store), second, reports(final_loss(second["params"])))
    until(lambda: "OFF TRACK" in page.inner_text("#running") and column(page, 2) == ["done", "done", "running"], 150)
    assert page.input_value("#filter") == "n_params=100M" and page.evaluate(place) == before
    assert page.evaluate("document.querySelector('#curves').layout.xaxis.range") == [2, 2.5]
    lines = {trace.get("name"): trace.get("line") for trace in page.evaluate("document.querySelector('#curves').data")}
    assert lines[f"{big['id'][:8]}, off track"]["color"] == lines[f"expected of {big['id'][:8]}"]["color"]

    page.fill("#size", "7B")
    page.fill("#budget", "140B")
    page.select_option("#unit", "tokens")
    page.click("#question button")
    (answer,) = project.json("fit", "--predict", "N=7B,D=140B")["predictions"]
    until(
        lambda: (
            "{loss:.5g} 95%: {low:.5g} to {high:.5g}".format(**answer)
            in " ".join(page.inner_text("#predicted").split())
        )
    )

    def warning():
        return page.inner_text("#freshness") if page.locator("#freshness").bounding_box()["y"] == 0 else ""

    page.evaluate("scrollTo(0, 900)")
    project.write("sweep.yaml", "grid: [")
    until(lambda: "The sweep cannot be read: sweep.yaml:" in warning())
    project.started[-1].send_signal(signal.SIGSTOP)
    until(lambda: "does not answer in time" in warning())
    assert int(warning().split()[-3]) >= 8  # seconds since the last good look
    project.started[-1].kill()
    project.toy(SWEEP_FILE)
    serve(project, "--port", str(urlsplit(page.url).port))
    until(lambda: "started again" in warning())
    page.close()
    assert faults == []
