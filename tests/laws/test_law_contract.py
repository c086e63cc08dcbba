"""What every law must do. A law that is added to the catalogue is tested here without any change to this file."""

import subprocess
import sys

import numpy as np
import pytest
from synthetic import EFF, FORMULA, FORMULA_RANGES, isoflop_runs, runs, with_rates

import sweep_tool
from sweep_tool import Fit, SweepError
from sweep_tool.laws.answers.answers import Answers
from sweep_tool.laws.catalogue import FEWEST_WITH_PRIOR, LAWS, faults
from sweep_tool.laws.estimating import prepare
from sweep_tool.laws.model.formula import Formula
from sweep_tool.laws.model.law import Law
from sweep_tool.laws.options import Options
from sweep_tool.laws.result import summary
from sweep_tool.laws.solver.optimum import Problem
from sweep_tool.laws.specifying import specify
from sweep_tool.roles.guessing import resolve
from sweep_tool.show import paper
from sweep_tool.show.paper import formula

CLASSES = {name: entry.load() for name, entry in LAWS.items()} | {FORMULA: Formula}
LOSS_LAWS = [law for law in CLASSES if issubclass(CLASSES[law], Law)]
QUESTIONS = {"predict": (1e10, 1e11), "allocate": (1e21,), "best_bits": (1e9,)}


def bits_for(law):
    return EFF if law in LAWS and LAWS[law].has_arms else (16,)


def table_for(law):
    """Make runs that any law can be fitted to: IsoFLOP profiles, at many learning rates."""
    return with_rates(isoflop_runs(noise=0.002, bits=bits_for(law)))


def params_for(law):
    return FORMULA_RANGES if law == FORMULA else {}


def prepared(law):
    """Return a loss law and the rows that it would be fitted to."""
    table = runs(bits=bits_for(law))
    curve, chosen = prepare(CLASSES[law], table, specify(table, Options(law=law, params=params_for(law))))
    return curve, chosen.rows


def answer_or_refusal(fit, question):
    try:
        return getattr(fit, question)(*QUESTIONS[question]).to_dict("list")
    except SweepError as refusal:
        return str(refusal)


def as_latex(fit, folder):
    paper.write(fit, folder / "fit.tex")
    return (folder / "fit.tex").read_text()


def planned_faults(law, rows):
    points = [{"N": row["N"], "D": row["D"], "group": row.get("variable bits")} for row in rows.to_dict("records")]
    return faults(points, law, resolve({}, Options(n="N", d="D", by="group").declared))


@pytest.mark.slow
@pytest.mark.parametrize("law", CLASSES)
def test_a_saved_fit_answers_and_draws_as_the_original(law, tmp_path):
    found = sweep_tool.fit(table_for(law), law, params=params_for(law), draws=50)
    found.save(tmp_path / "fit.json")
    loaded = Fit.load(tmp_path / "fit.json")
    assert loaded == found
    assert str(loaded) == "\n".join([summary(found), *(f"warning: {warning}" for warning in found.warnings)])

    for question in QUESTIONS:
        assert answer_or_refusal(loaded, question) == answer_or_refusal(found, question)
    main_question = "allocate" if law not in LOSS_LAWS and CLASSES[law].predict is Answers.predict else "predict"
    assert np.isfinite(getattr(loaded, main_question)(*QUESTIONS[main_question])).all(axis=None)
    assert f"\\[ {formula(found.formula)} \\]" in as_latex(loaded, tmp_path)

    figure = sweep_tool.plot(loaded, tmp_path / "law.pdf")
    assert figure.axes
    assert all(axes.has_data() and axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes)
    assert (tmp_path / "law.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("law", LOSS_LAWS)
def test_a_laws_slopes_and_natural_form_agree_with_its_values(law):
    curve, rows = prepared(law)
    model = Problem(curve, rows)
    theta = np.linspace(0.2, 0.6, len(model.names))[None]
    values, slopes = model.with_slopes(theta)
    np.testing.assert_allclose(curve.loss(model.params(theta), rows), values)
    step = 1e-5 * np.eye(theta.size)
    numeric = (model.values(theta + step) - model.values(theta - step)) / 2e-5
    np.testing.assert_allclose(slopes[0], numeric, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("law", LAWS)
def test_planning_accepts_a_sound_design_and_faults_a_single_point(law):
    table = table_for(law).rename(columns={"bits": "variable bits"})
    assert planned_faults(law, table) == []
    assert planned_faults(law, table.head(1))


@pytest.mark.parametrize("law", [law for law in LOSS_LAWS if law in LAWS])
def test_planning_counts_the_parameters_that_the_law_has(law):
    curve, rows = prepared(law)
    one_point = rows[(rows.N.iloc[0] == rows.N) & (rows.D.iloc[0] == rows.D)]
    model = Problem(curve, rows)
    needed = f"{FEWEST_WITH_PRIOR} or more points" if model.has_priors else f"its {len(model.names)} parameters"
    assert needed in "; ".join(planned_faults(law, one_point))


def test_planning_loads_neither_numpy_nor_pandas():
    program = "import sys, sweep_tool.laws.catalogue, sweep_tool.laws.table.seeds; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas"} & set(loaded)
