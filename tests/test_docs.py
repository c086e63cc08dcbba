"""The manual's examples. Page by page and in order, in an empty folder unless the page uses what `sweep init` writes:

- a block whose first line is a comment naming a file is saved there, and a sweep file must plan;
- `sh` and `python` blocks run;
- `console` blocks need more than a test has, so their `sweep` commands are only parsed.
"""

import re
import shlex
import subprocess
import sys

import pytest
from conftest import REPOSITORY

from sweep_tool.choose.registry import make_plan
from sweep_tool.cli.main import sweep

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S)


def parse(words):
    command = sweep
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context(command.name, words)


def with_examples():
    for page in PAGES:
        if {language for language, _ in blocks(page)} - {"text"}:
            yield pytest.param(page, id=page.stem, marks=[pytest.mark.cluster] * (page.stem == "executors"))


@pytest.mark.parametrize("page", list(with_examples()))
@pytest.mark.slow
def test_the_examples_work(page, project, request):
    if page.stem == "executors":
        request.getfixturevalue("cluster")
    (project.root / "conf").rmdir()
    (project.root / "toy.py").unlink()
    if page.stem == "strategies":
        project.run("init")
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
            path = project.write(named[1], text)
            assert not named[1].startswith("sweeps/") or make_plan(path).points
        elif language in ("sh", "python"):
            program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run([*program, text], capture_output=True, text=True, stdin=subprocess.DEVNULL)
            assert done.returncode == 0, text + done.stdout + done.stderr
        elif language == "console":
            for line in re.findall(r"^sweep (.*)", text, re.M):
                parse(shlex.split(line, comments=True))
        else:
            assert language == "text"


def test_the_readme_shows_the_main_sweep(project):
    shown = project.write("sweep.yaml", dict(blocks(PAGES[0]))["yaml"])
    ids = (
        [point.run.id for point in make_plan(path).points] for path in (shown, REPOSITORY / "sweeps/quant_scaling.yaml")
    )
    assert next(ids) == next(ids)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                anchor
            )
