"""A fit in a notebook, through IPython's own formatter."""

import base64
import re

import synthetic
from IPython.core.formatters import DisplayFormatter

import sweep_tool
from sweep_tool.laws.answers.wording import readable


def shown(fit):
    formats, _ = DisplayFormatter().format(fit)
    assert formats["text/plain"] == str(fit)
    assert base64.b64decode(re.search(r'base64,([^"]*)', formats["text/html"])[1]).startswith(b"\x89PNG")
    return formats["text/html"]


def test_a_table_gets_the_recipe_for_a_larger_budget():
    fit = sweep_tool.fit(synthetic.runs().rename(columns={"loss": "<b>"}), "chinchilla", loss="<b>", draws=20)
    html = shown(fit)
    assert "8e21 FLOPs" in html and f">{readable(float(fit.allocate(8e21).n_params[0]))}<" in html
    assert "<b>" not in html


def test_a_sweep_gets_its_target_even_after_saving(project):
    project.toy("""
        grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B]}
        derive: {x: 1.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36}
        target: {at: {flops: 1e21}}
        budget: {runs: 6}
        """)
    (target,) = project.json("launch", "--wait")["targets"]
    sweep_tool.fit("sweep.yaml").save("fit.json")
    html = shown(sweep_tool.Fit.load("fit.json"))
    assert f">{readable(target['recipe']['n_params'])}<" in html and f">{target['predicted']:.4g}<" in html
