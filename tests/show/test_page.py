"""The report of several kinds of sweep, in real Chromium."""

import json
import re

import pytest
from conftest import until
from reports import column, filtered, record, report, true_loss

from sweep_tool.store.records import Claim, Ending, State
from sweep_tool.store.store import Store

pytestmark = pytest.mark.browser

HOSTILE = "</script><img src=x onerror=alert(1)><b>{{data}}</b>"
TARGET = """
grid: {n_params: [10M, 30M, 100M, 300M], tokens: [1B, 3B, 10B, 30B]}
derive: {x: 0.7 + 400 / n_params ** 0.34 + 400 / tokens ** 0.28}
target: {at: {n_params: 1B, tokens: 100B}, confirm: true}
budget: {runs: 8}
"""


def test_a_running_sweep_with_failures_and_hostile_text(project, visit):
    project.toy(
        f"""
        params: {{steps: 5, error: {json.dumps(HOSTILE + " MY_API_KEY=hunter2hunter2")}}}
        grid: {{label: [{json.dumps(HOSTILE)}, plain], x: [1, 2, 3, 4]}}
        derive: {{fail_at: 3 if x == 3 else None, hold_at: 4 if x == 4 else None}}
        executor: {{slots: 3}}
        """
    )
    project.sweep("launch", "--detach")
    until(lambda: sorted(project.states()) == ["done"] * 4 + ["failed"] * 2 + ["running"] * 2)
    page = visit(report(project))
    assert "hunter2" not in (project.root / "report.html").read_text()
    assert column(page, 3) == [HOSTILE] * 4 + ["plain"] * 4
    assert page.locator("img, #runs b").count() == 0
    assert page.locator("#curves .legendtext").first.text_content() == HOSTILE[:40]
    assert (
        page.locator("#failures > details > summary")
        .inner_text()
        .startswith("2 failed: exit code 1: RuntimeError: </script>")
    )
    assert "Traceback" in page.locator("#failures pre").first.inner_text()
    assert "2 running" in page.inner_text("#states") and "running\t2" in page.inner_text("#spending")

    page.get_by_role("button", name="4 done").click()
    assert column(page, 2) == ["done"] * 4
    for _ in range(2):
        page.get_by_role("button", name="loss").click()
    assert column(page, 4) == ["2", "2", "1", "1"]
    page.fill("#filter", "x<2 plain")
    until(lambda: page.inner_text("#count") == "1 of 8 points")
    page.select_option("#colour", "x")
    assert page.locator("#curves .legendtext").all_text_contents() == ["1"]
    page.locator("#curves").scroll_into_view_if_needed()
    box = page.locator("#curves .lines .js-line").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 3, box["y"] + box["height"] - 3, steps=3)
    assert "label = plain" in page.locator("#curves .hovertext").text_content()
    assert len(page.get_attribute("#curves .highlight polyline", "points").split()) == 5


def test_10000_runs_with_their_law_stay_under_10_mb(project, visit):
    sizes, budgets = "{log: [1e7, 1e9], n: 40}", "{log: [1e9, 1e11], n: 50}"
    project.toy(f"grid: {{n_params: {sizes}, tokens: {budgets}, lr: [1, 2, 3, 4, 5]}}\nfit: chinchilla")
    store = Store(project.store)
    for run in project.json("plan")["runs"]:
        final = true_loss(run["params"]) + run["params"]["lr"] / 10
        attempt = store.attempt(run["id"], 1)
        attempt.claim(Claim("nobody", 1))
        lines = (f'{{"step": {1000 * step}, "loss": {final + 5 / step}}}\n' for step in range(1, 21))
        attempt.file("metrics.jsonl").write_text("".join(lines))
        attempt.end(Ending(State.DONE, 1, metrics={"loss": [final, 20_000]}, receipts=[]))
    page = visit(report(project))
    assert (project.root / "report.html").stat().st_size < 10e6
    assert re.search(r"alpha +0\.34\s", page.inner_text("#law pre"))
    assert "lowest tried at 2000" in page.inner_text("#caveats")
    assert page.evaluate("document.querySelector('#figures img').naturalWidth") > 300
    assert filtered(page, "lr=1 n_params<=10M") == 50
    assert filtered(page, "lr=1") == 2000
    page.get_by_role("button", name="Show all").click()
    assert page.locator("#runs tbody tr").count() == 2000


def test_a_sweep_that_has_not_started(project, visit):
    project.toy("grid: {x: [1, 2]}")
    assert column(visit(report(project)), 2) == ["new", "new"]


def test_a_metric_to_maximise(project, visit):
    project.toy("grid: {method: [a, b], task: [1, 2, 3]}")
    project.extra = ["metric={name: bleu, goal: max}"]
    for run in project.json("plan")["runs"]:
        method, task = run["params"]["method"], run["params"]["task"]
        record(Store(project.store), run, [{"step": 1, "bleu": 10 * task + (2 + task / 10) * (method == "b")}])
    page = visit(report(project))
    assert page.inner_text("#best").split("\n")[0] == "Best run (highest bleu)"
    assert "method=b, task=3" in page.inner_text("#best")
    assert "b beats a at 3 of 3 matched settings, by 2.2 on average (95%: 2 to 2.4)" in page.inner_text("#comparison")


def test_a_target_shows_its_choices_and_how_the_interval_narrowed(project, visit):
    project.toy(TARGET)
    project.launch()
    (forecast,) = project.look("status")["targets"]
    page = visit(report(project))
    assert f"{forecast['predicted']:.4g}" in page.inner_text("#prediction")
    assert f"Observed {forecast['observed']:.4g}" in page.inner_text("#prediction")
    assert page.locator("#choices tbody tr").count() == 8
    band, line, _ = page.evaluate("document.querySelector('#narrowing').data")
    assert (line["x"][-1], line["y"][-1]) == (8, pytest.approx(forecast["predicted"]))
    assert band["y"][0] - band["y"][-1] > forecast["high"] - forecast["low"]
    page.locator("#choices a").first.click()
    assert column(page, 1) == [page.locator("#choices a").first.inner_text()]
