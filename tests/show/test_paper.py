"""LaTeX tables, typeset formulas and figures."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.mathtext import MathTextParser
from synthetic import EFF, runs, with_rates

from sweep_tool import fit, plot
from sweep_tool.frames.latex import frame_as_latex
from sweep_tool.show.paper import formula


@pytest.mark.parametrize(
    ("text", "typeset"),
    [
        ("E + A / N^alpha", r"E + \frac{A}{{N}^{\alpha}}"),
        ("a - (b - c) * -d", r"a - \left(b - c\right) \cdot \left(-d\right)"),
        ("(R_D / N_eff)**2e-7", r"{\left(\frac{R_{D}}{N_{\mathrm{eff}}}\right)}^{2 \times 10^{-7}}"),
        (
            "max(w_bits, sqrt(my_long_name))",
            r"\mathrm{max}\left(w_{\mathrm{bits}}, \sqrt{\mathrm{my\_long\_name}}\right)",
        ),
        ("N* = N0 * C^a, D* = D0", r"{N}^{*} = N_{0} \cdot {C}^{a} ,\quad {D}^{*} = D_{0}"),
    ],
)
def test_formulas_are_typeset(text, typeset):
    assert formula(text) == typeset
    MathTextParser("path").parse(f"${typeset}$")


def test_users_text_stays_text():
    table = pd.DataFrame({"a_b": [r"\input{x} 5% & $", "[1]"], "n": [1.5e21, None]})
    assert frame_as_latex(table).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & n \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} 5\% \& \$ & $1.5 \times 10^{21}$ \\",
        r"{[}1] & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_fit_and_results_write_latex(project):
    project.write("runs.csv", runs(noise=0.002).to_csv())
    project.run("fit", "runs.csv", "--law", "chinchilla", "--flops", "1e21", "-o", "law.tex")
    written = (project.root / "law.tex").read_text()
    assert re.search(r"\$\\alpha\$ & \$0\.3\d+\$ & \$\[0\.3\d+, 0\.3\d+\]\$", written)
    assert r"$C$ & $N$ & $D$ & loss & regret \\" in written

    project.toy("grid: {x: [1, 2]}")
    project.launch()
    project.sweep("results", "--columns", "x,state", "-o", "runs.tex")
    assert "$1$ & done \\\\\n$2$ & done" in (project.root / "runs.tex").read_text()


def test_a_formula_is_drawn_against_each_variable():
    ranges = {"E": [0, 5], "A": [1, 1e5], "B": [1, 1e5], "a": [0, 1], "k": [0, 9]}
    found = fit(runs(bits=EFF), "E + A / (N * (1 - exp(-bits / k)))^a + B / D^a", params=ranges, draws=10)
    assert [axes.get_xlabel() for axes in plot(found).axes[:3]] == ["Parameters N", "bits", "Tokens D"]


def test_titles_name_the_grouping_column_and_the_band_reaches_the_prediction():
    found = fit(runs(bits=EFF).rename(columns={"bits": "format"}), by="format", draws=10)
    figure = plot(found, predictions=found.predict(7e10, 1e12, format=4))
    titles = [axes.get_title() for axes in figure.axes]
    assert titles[0] == "format = 16"
    assert "By format, scaled to D = 100B" in titles
    assert max(figure.axes[1].lines[0].get_xdata()) > 6 * 7e10 * 1e12


def test_the_edge_is_drawn_beside_repeated_data():
    table = with_rates(runs())
    table["unique_tokens"] = np.random.default_rng(0).choice([5e8, 4e9], len(table))
    table.loc[table.lr > table.lr.quantile(0.9), "loss"] = np.inf
    figure = plot(fit(table, variables=["lr", "unique_tokens"], draws=10))
    assert any(line.get_label() == "edge of divergence" for axes in figure.axes for line in axes.lines)


def test_each_dataset_has_its_own_line_of_scores():
    table = pd.concat([runs().assign(corpus="a"), runs().assign(corpus="b", loss=lambda rows: 0.9 * rows.loss)])
    table["acc"] = 0.25 + 0.6 / (1 + (table.loss / 2.8) ** 6)
    figure = plot(fit(table, score="acc", draws=10))
    (axes,) = (each for each in figure.axes if each.get_ylabel() == "Score of the best recipe")
    on_a, on_b = (line.get_ydata() for line in axes.lines)
    assert (on_b > on_a).all()
