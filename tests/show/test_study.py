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
    "flops>1e20": 12,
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
    assert (
        "with optimizer=muon, 12 diverged (all at lr=0.03) and 12 ran out of memory (all at n_params=800M)"
        in comparison
    )
    assert page.locator("#effects h3").all_inner_texts() == ["n_params", "tokens", "lr", "optimizer"]
    for trace in traces(page, "#effects > :last-child .plot"):
        assert dict(zip(trace["x"], trace["y"], strict=True)) == pytest.approx({0: 0.03, 1: 0}, abs=0.002)
    assert "only to the runs where optimizer == 'adamw', and ignores the filter" in page.inner_text("#law-scope")

    fit = sweep_tool.fit(studied.file)
    assert f"{fit.allocate(2e21).loss.item():.4g}" in page.inner_text("#prediction")
    assert max(traces(page, "#compute")[1]["x"]) == pytest.approx(100 * 6 * 800e6 * 32e9)


def test_a_written_page_has_a_ladder_of_exact_recipes_and_the_link_keeps_the_rung(studied, visit):
    page = visit(studied.address)
    assert not page.is_visible("#question")
    page.select_option("#rung", "2e23 FLOPs")
    printed = studied.sweep("fit", "--flops", "2e23").stdout.split("\n\n")[0].split("\n")[1:]
    for shown in (page, visit(page.evaluate("location.href"))):
        lines = [line for line in printed if "note: " not in line]
        assert " ".join(lines).split() == shown.inner_text("#predicted dl").split()
        assert all(line.partition("note: ")[2] in shown.inner_text("#predicted") for line in printed)


def test_a_page_of_some_points_says_so(studied, visit):
    studied.sweep("report", "--where", "seed == 0", "-o", "part.html")
    page = visit((studied.root / "part.html").as_uri())
    assert "Only the points where seed == 0; 96 others" in page.inner_text("#written")
    assert "where optimizer == 'adamw' and seed == 0" in page.inner_text("#law-scope")


WHERE = [
    "optimizer == 'muon' and (n_params == 50e6 or n_params == 100e6)",
    "optimizer == 'muon' and n_params == 50e6 or n_params == 100e6",
    "not (lr == 0.03 or seed == 1) and tokens >= 2B",
    "not lr == 0.03 and not (not (seed))",
    "1e-3 < lr <= 0.003",
    "0.003 >= lr != 0.001",
    "'muon' == optimizer",
    "optimizer == 'MUON'",
    "optimizer != 'muon'",
    "optimizer < 'b'",
    "'mu' in optimizer",
    "optimizer in ['muon', 'soap']",
    "n_params not in (50e6, 100e6)",
    "lr in []",
    "tokens == 328000",
    "tokens >= 328k",
    "tokens < 328k",
    "tokens > n_params",
    "loss == None",
    "loss != None",
    "loss > 3",
    "not loss > 3",
    "loss < 3 or state == 'failed'",
    "state == 'failed' or loss < 3",
    "seed == True",
    "seed == '1'",
    "((steps == 10000))",
]


def test_the_filter_agrees_with_where_and_says_what_it_cannot_read(studied, visit):
    page = visit(studied.address)
    kept = "text => rows.filter(readFilter(text).test).map(row => row.get('run_id'))"
    for text in WHERE:
        assert page.evaluate("text => readFilter(text).faults", text) == [], text
        assert page.evaluate(kept, text) == [row["run_id"] for row in studied.rows("--where", text)], text
    assert filtered(page, "optimizer=muon and (n_params=50M or n_params=100M)") == 48
    unreadable = [
        "(lr > 0",
        "lr > 0)",
        "lr > 2 * 0.001",
        "lr==2*0.001",
        "abs(lr) > 0",
        "tokens/steps > 1",
        "lr > a",
        "or lr",
    ]
    for text in [*unreadable, "lr in [1, 2", "optimizer == 'muon", "lr => 1", "loss is None"]:
        assert filtered(page, text) == 0 and page.inner_text("#filter-faults"), text


def test_the_best_run_follows_the_filter_and_back_undoes_each_choice(studied, visit):
    page = visit(studied.address)
    filtered(page, "optimizer=muon")
    assert "Best run of the 96 shown" in page.inner_text("#best") and "optimizer=muon" in page.inner_text("#best")
    page.select_option("#colour", "seed")
    assert [trace["name"] for trace in traces(page, "#settings")] == ["mean over seeds"]
    page.go_back()
    until(lambda: page.input_value("#colour") == "optimizer")
    assert page.input_value("#filter") == "optimizer=muon"
    page.go_back()
    until(lambda: page.inner_text("#count") == "192 of 192 points")


def drag(page, selector, start, end):
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(f"{selector} .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + start[0] * box["width"], box["y"] + start[1] * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end[0] * box["width"], box["y"] + end[1] * box["height"], steps=3)
    page.mouse.up()


def test_the_link_keeps_the_zoom_and_legend_and_a_zoom_never_leaves_the_curves_blank(studied, visit):
    page = visit(studied.address)
    labels = page.locator("#curves .xtick text").evaluate_all("all => all.map(e => e.getBoundingClientRect())")
    assert len(labels) > 2 and all(left["right"] + 4 < right["left"] for left, right in pairwise(labels))
    drag(page, "#curves", (0.8, 0.9), (0.99, 0.99))
    page.locator("#curves .legendtoggle").nth(1).click()
    until(lambda: "muon" in page.evaluate("location.href"))
    again = visit(page.evaluate("location.href"))
    zoom = "document.querySelector('#curves').layout.xaxis.range"
    assert again.evaluate(zoom) == pytest.approx(page.evaluate(zoom)) and again.evaluate(zoom)[0] > 3
    assert [trace.get("visible") for trace in traces(again, "#curves")[:2]] == [None, "legendonly"]
    filtered(again, "tokens=328k")  # whose losses lie above the zoomed area
    assert again.evaluate(zoom)[0] < 2


def test_a_figure_saved_in_dark_mode_is_light(studied, visit):
    page = visit(studied.address, color_scheme="dark")
    with page.expect_download() as download:
        page.get_by_text("Save as SVG").first.click()
    saved = Path(download.value.path()).read_text()
    assert "rgb(20, 24, 30)" not in saved and "rgb(255, 255, 255)" in saved and "rgb(28, 36, 48)" in saved


def test_failures_and_compute(studied, visit):
    assert {run["reason"] for run in studied.status() if run["state"] == "diverged"} == {"loss is nan at step 4050"}
    page = visit(studied.address)
    assert traces(page, "#curves")[-1]["x"] == [4050] * 55
    failed, diverged = page.locator("#failures > details > summary").all_inner_texts()
    assert "All have n_params=800M, optimizer=muon: 21 of the 21 such runs failed." in failed
    assert "All have lr=0.03: 55 of the 62 such runs diverged." in diverged
    page.get_by_text("Show the rows").first.click()
    assert column(page, 2) == ["failed"] * 21
    assert page.evaluate("[...document.querySelectorAll('td')].every(cell => cell.scrollWidth <= cell.clientWidth)")
    assert column(page, 12)[0].count("Tried to allocate 2.00 GiB") == 3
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
    assert len(saved) == page.locator(".plot.js-plotly-plot, img").count() == 12
    assert all("<svg" in text for text in saved) and "legend" in saved[0] and ">diverged<" in saved[0]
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

    cut_off = "[...document.querySelectorAll('td, dd, pre, .scroll')].filter(e => e.scrollWidth > e.clientWidth + 1)"
    assert page.evaluate(f"{cut_off}.map(e => e.outerHTML.slice(0, 99))") == []
    widths = page.locator("#figures img").evaluate_all("all => all.map(e => e.clientWidth / e.naturalWidth)")
    assert len(widths) > 2 and min(widths) > 0.9  # so its text keeps its size
    label = "cell => getComputedStyle(cell, '::before').content"
    assert page.locator("#runs tbody td[data-label=loss]").first.evaluate(label) == '"loss "'
