"""The report in real Chromium."""

import json
import re
import shutil

import pytest
from conftest import lacking, until
from playwright.sync_api import sync_playwright

from sweep_tool.store.records import Claim, Ending, State
from sweep_tool.store.store import Store

pytestmark = pytest.mark.browser

HOSTILE = "</script><img src=x onerror=alert(1)><b>{{data}}</b>"


@pytest.fixture
def browse(project):
    """Opens the project's report. At the end, it must have caused no error, dialog or request."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or lacking("chromium is not on PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page.on(
            "request",
            lambda request: None if request.url.startswith(("file:", "data:")) else faults.append(request.url),
        )

        def opened(**options):
            project.sweep("report", **options)
            page.goto((project.root / "report.html").as_uri())
            return page

        yield opened
        browser.close()
    assert faults == []


def column(page, index):
    return page.locator(f"#runs tbody td:nth-child({index})").all_inner_texts()


def test_a_running_sweep_with_failures_and_hostile_text(project, browse):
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
    page = browse()
    assert "hunter2" not in (project.root / "report.html").read_text()
    assert column(page, 3) == [HOSTILE] * 4 + ["plain"] * 4
    assert page.locator("img, #runs b").count() == 0
    assert page.locator(".legendtext").first.text_content() == HOSTILE[:40]
    assert (
        page.locator("#failures > details > summary")
        .inner_text()
        .startswith("2 × exit code 1: RuntimeError: </script>")
    )
    assert "Traceback" in page.locator("#failures pre").first.inner_text()

    page.get_by_role("button", name="4 done").click()
    assert column(page, 2) == ["done"] * 4
    for _ in range(2):
        page.get_by_role("button", name="loss").click()
    assert column(page, 4) == ["2", "2", "1", "1"]
    page.fill("#filter", "x<2 plain")
    until(lambda: page.inner_text("#count") == "1 of 8 points")
    page.select_option("#colour", "x")
    assert page.locator(".legendtext").all_text_contents() == ["1"]
    page.locator("#curves").scroll_into_view_if_needed()
    box = page.locator("#curves .lines .js-line").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 3, box["y"] + box["height"] - 3, steps=3)
    assert "label = plain" in page.locator("#curves .hovertext").text_content()


def test_2000_runs_with_their_law_stay_under_10_mb(project, browse):
    sizes, budgets = "{log: [1e7, 1e9], n: 20}", "{log: [1e9, 1e11], n: 20}"
    project.toy(f"grid: {{n_params: {sizes}, tokens: {budgets}, lr: [1, 2, 3, 4, 5]}}\nfit: chinchilla")
    store = Store(project.store)
    for run in project.json("plan")["runs"]:
        final = (
            1.7
            + 400 / run["params"]["n_params"] ** 0.34
            + 1800 / run["params"]["tokens"] ** 0.36
            + run["params"]["lr"] / 10
        )
        attempt = store.attempt(run["id"], 1)
        attempt.claim(Claim("nobody", 1))
        attempt.file("metrics.jsonl").write_text(
            "".join(f'{{"step": {1000 * s}, "loss": {final + 5 / s}}}\n' for s in range(1, 201))
        )
        attempt.end(Ending(State.DONE, 1, metrics={"loss": [final, 200_000]}))
    page = browse()
    assert (project.root / "report.html").stat().st_size < 10e6
    assert re.search(r"alpha +0\.34\s", page.inner_text("#law pre"))
    assert "back-test" in page.inner_text("#law pre")
    assert "lowest tried at 400" in page.inner_text("#law .warnings")
    assert page.evaluate("document.querySelector('#law img').naturalWidth") > 500
    page.get_by_role("button", name="Show all").click()
    assert page.locator("#runs tbody tr").count() == 2000


def test_a_sweep_that_has_not_started(project, browse):
    project.toy("grid: {x: [1, 2]}")
    assert column(browse(), 2) == ["new", "new"]
