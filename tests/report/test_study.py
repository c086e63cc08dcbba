"""The report of one study with gaps in it, used in real Chromium as a researcher would."""

from itertools import pairwise
from pathlib import Path

import pytest
from conftest import Project, until
from reports import column, filtered, report, study

import sweep_tool

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("study")]

FILTERS = {
    "n_params!=800M": 144,
    "tokens=328k": 48,
    "tokens = 327,680": 48,
    "tokens<=328k": 48,
    "tokens>328k": 144,
    "TOKENS == 2b": 48,
    "tokens=2e9 and n_params >= 0.2 billion": 24,
    "n_params=50M,100M, lr=3e-3": 32,
    "n_params in [50M, 100M]": 96,
    "n_params not in (50M)": 144,
    "optimizer='MUON' state=failed": 21,
    "lr=0.03 or optimizer=muon": 128,
    "steps=10k": 192,
    "reason=memory": 21,
    "muon 800M": 24,
    "loss<0": 0,
    "lr>": 192,
}


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("study"))
    study(project)
    project.address = report(project)
    return project


def traces(page, selector):
    return page.evaluate("selector => document.querySelector(selector).data", selector)


def test_it_opens_with_the_answers_and_the_winner_of_matched_settings(studied, visit):
    page = visit(studied.address)
    assert "n_params=800M, tokens=32B, lr=0.003, optimizer=adamw" in page.inner_text("#best")
    comparison = page.inner_text("#comparison")
    assert "optimizer=muon wins" in comparison and "24 of 24 matched settings, by 0.03 on average" in comparison
    assert "muon has 12 diverged and 12 with no result" in comparison
    assert page.locator("#effects h3").all_inner_texts() == ["n_params", "tokens", "lr", "optimizer"]
    for trace in traces(page, "#effects > :last-child .plot"):
        assert dict(zip(trace["x"], trace["y"], strict=True)) == pytest.approx({0: 0.03, 1: 0}, abs=0.002)
    assert "only to the runs where optimizer == 'adamw', and ignores the filter" in page.inner_text("#law-scope")

    fit = sweep_tool.fit(studied.file)
    assert f"{fit.allocate(2e21).loss.item():.4g}" in page.inner_text("#prediction")
    assert max(traces(page, "#compute")[1]["x"]) == pytest.approx(100 * 6 * 800e6 * 32e9)
    expected = "{loss:.4g} (95%: {low:.4g} to {high:.4g})".format(**fit.predict(7e9, 140e9).iloc[0])
    for budget, unit in {"140 billion": "tokens", "5.88e21": "FLOPs"}.items():
        page.fill("#size", "7B")
        page.fill("#budget", budget)
        page.select_option("#unit", unit)
        assert expected in page.inner_text("#predicted")
    page.fill("#size", "1e30")
    assert "too far" in page.inner_text("#predicted")


def test_failures_and_compute(studied, visit):
    assert {run["reason"] for run in studied.status() if run["state"] == "diverged"} == {"loss is nan at step 4050"}
    page = visit(studied.address)
    assert traces(page, "#curves")[-1]["x"] == [4050] * 55
    failed, diverged = page.locator("#failures > details > summary").all_inner_texts()
    assert "All have n_params=800M, optimizer=muon." in failed and "All have lr=0.03." in diverged
    page.get_by_text("Show the rows").first.click()
    assert column(page, 2) == ["failed"] * 21
    assert page.evaluate("[...document.querySelectorAll('td')].every(cell => cell.scrollWidth <= cell.clientWidth)")
    assert column(page, 11)[0].count("Tried to allocate 2.00 GiB") == 3
    page.click("#cause")
    assert page.inner_text("#count") == "192 of 192 points"
    assert "new\t6\t\t9.22e20" in page.inner_text("#spending")  # six runs of 6 × 800M × 32B


def test_the_filter_reads_what_the_page_prints_and_what_people_type(studied, visit):
    page = visit(studied.address)
    assert set(column(page, 4)) == {"328k", "2B", "8B", "32B"}
    start = column(page, 1)[7][:6]
    cases = FILTERS | {start: 1, f"id={start.upper()}": 1}
    counts = page.evaluate("texts => texts.map(text => rows.filter(readFilter(text).test).length)", list(cases))
    assert dict(zip(cases, counts, strict=True)) == cases
    assert filtered(page, "optimiser=muon") == 0
    assert "no column “optimiser”" in page.inner_text("#filter-faults")


def test_the_view_survives_a_new_colour_and_a_reload_and_plots_are_saved(studied, visit):
    page = visit(studied.address)
    filtered(page, "tokens=2B")
    box = page.locator("#curves .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 200, steps=3)
    page.mouse.up()
    page.select_option("#colour", "state")
    assert page.evaluate("document.querySelector('#curves').layout.xaxis.range[0]") > 2
    colours = {trace["name"]: trace["line"]["color"] for trace in traces(page, "#curves") if "line" in trace}
    assert colours == {"diverged": "#8e44ad", "done": "#27824a", "failed": "#c0392b"}

    rough = traces(page, "#curves")[1]["y"][100:200]
    page.fill("#smoothing", "0.9")
    smooth = traces(page, "#curves")[1]["y"][100:200]
    assert roughness(smooth) < roughness(rough) / 4
    for _ in range(2):
        page.get_by_role("button", name="loss").click()
    order = column(page, 1)
    again = visit(page.url)
    assert column(again, 1) == order and len(order) == 48
    assert (again.input_value("#colour"), again.input_value("#smoothing")) == ("state", "0.9")

    saved = []
    for button in page.get_by_text("Save as SVG").all():
        with page.expect_download() as download:
            button.click()
        saved.append(Path(download.value.path()).read_text())
    assert len(saved) == page.locator(".plot.js-plotly-plot, img").count() == 8
    assert all("<svg" in text and "legend" in text for text in saved) and ">diverged<" in saved[0]
    stale = visit(studied.address + "#colour=gone&sort=gone&curve=gone&smoothing=x&cause=9&state=gone")
    assert len(column(stale, 1)) == 192


def roughness(values):
    return sum(abs(after - before) for before, after in pairwise(values))


def test_on_a_dark_phone(studied, visit):
    page = visit(studied.address, width=375, is_mobile=True, has_touch=True, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 30)"
    assert page.evaluate("document.querySelector('#curves').layout.paper_bgcolor") == "#14181e"
    outside = "[...document.querySelectorAll('body :not(.scroll *, svg *, body > svg)')].filter(%s).map(e => e.id)"
    assert page.evaluate(outside % "e => e.getBoundingClientRect().right > 375") == []

    page.locator("#curves").scroll_into_view_if_needed()
    before, box = page.evaluate("scrollY"), page.locator("#curves").bounding_box()
    touches = page.context.new_cdp_session(page)
    for kind, rise in [("Start", 0), *(("Move", 20 * count) for count in range(1, 9)), ("End", None)]:
        points = [] if rise is None else [{"x": 200, "y": box["y"] + 280 - rise}]
        touches.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    until(lambda: page.evaluate("scrollY") > before + 100, seconds=20)

    table = page.locator("#runs-section .scroll")
    table.evaluate("frame => frame.scrollTo(300, 2000)")
    # The page may still glide from the swipe, so both are measured at one moment.
    frame, corner = table.evaluate("frame => [frame, frame.querySelector('th')].map(e => e.getBoundingClientRect())")
    assert table.evaluate("frame => frame.scrollTop") == 2000
    assert (corner["x"], corner["y"]) == pytest.approx((frame["x"], frame["y"]), abs=1)
