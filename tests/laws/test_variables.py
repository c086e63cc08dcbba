"""The one law over each kind of variable: what it predicts, and what it refuses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from conftest import outside
from pytest import approx
from tasks import other_scores, other_tasks, regmix_scores, task_scores
from worlds import (
    BEST_MIXTURE,
    EFFICIENCY,
    best_batch,
    best_rate,
    grid,
    mixtures,
    mixtures_at_each_size,
    shapes,
    true_loss,
    with_losses,
)

import sweep_tool
from sweep_tool import Fit, SweepError
from sweep_tool.laws.estimating import prepare
from sweep_tool.laws.model.general import GeneralLaw
from sweep_tool.laws.model.kinds import registry
from sweep_tool.laws.model.kinds.offset import Offset
from sweep_tool.laws.model.kinds.registry import KINDS
from sweep_tool.laws.model.kinds.variable import Effect, Variable
from sweep_tool.laws.model.law import Parameter
from sweep_tool.laws.options import Options
from sweep_tool.laws.solver.optimum import Problem
from sweep_tool.laws.specifying import specify
from sweep_tool.show import paper

RATES = 2.0 ** np.arange(-12, -5)
# For each kind: a table, how to fit it, and settings beyond its sizes to predict.
EXAMPLES = {
    "precision": (grid(bits=EFFICIENCY), {"variables": ["bits"]}, {"bits": 4}),
    "hyperparameter": (grid(lr=RATES), {"variables": ["lr"]}, {"lr": 2e-3}),
    "repetition": (grid(unique_tokens=[5e8, 2e9, 1e10, 1e11]), {"variables": "unique_tokens"}, {"unique_tokens": 2e10}),
    "number": (grid(experts=[1, 4, 16, 64]), {"variables": ["experts"]}, {"experts": 32}),
    "category": (grid(optimizer=["adamw", "muon"]), {"variables": ["optimizer"]}, {"optimizer": "muon"}),
    "shape": (shapes(), {"variables": "width"}, {"width": 2500, "depth": 40}),
    "mixture": (mixtures_at_each_size(), {"mixture": "w_*"}, {"w_web": 0.5, "w_code": 0.5, "w_books": 0}),
}
# No column is an offset: `target.known` adds it, and tests/target/test_known.py tries it.
each_kind = pytest.mark.parametrize("kind", [kind.kind for kind in KINDS if kind is not Offset])


def fit(table, *args, **options):
    return sweep_tool.fit(table, *args, **{"draws": 50, **options})


def half_width(answer):
    return np.log(answer.high / answer.low).to_numpy() / 2


@each_kind
def test_a_kind_is_recognised_and_predicts_a_larger_run(kind):
    table, options, settings = EXAMPLES[kind]
    found = fit(table, **options)
    assert {each["kind"] for each in found.variables} == {kind}
    assert found.warnings == []
    predicted, truth = found.predict(3e9, 6e10, **settings).iloc[0], true_loss(3e9, 6e10, **settings)
    assert predicted.loss == approx(truth, rel=0.012)
    assert predicted.low < truth < predicted.high


@dataclass(frozen=True, kw_only=True)
class Aspect(Variable):
    """A kind over two columns, as a user might add it."""

    kind = "aspect"
    stage = 2
    sides: dict[str, str]

    @classmethod
    def from_columns(cls, columns, runs):
        sides = {each.name: each.key for each in columns if each.role in ("width", "depth")}
        return cls(name="aspect", key="aspect", sides=sides) if columns[0].name in sides else None

    @property
    def keys(self):
        return self.sides

    def coordinates(self, rows):
        return [np.log(np.asarray(rows[key], float)) for key in self.sides.values()]

    def parameters(self, earlier):
        return [Parameter.near("best_aspect", 4, 1), Parameter.near("aspect_cost", 0.01, 0.01)]

    def effect(self, params, rows, earlier):
        width, depth = self.coordinates(rows)
        return Effect(level=params["aspect_cost"] * (width - depth - params["best_aspect"]) ** 2)


def test_a_kind_over_several_columns_is_one_class_and_one_line(monkeypatch):
    monkeypatch.setattr(registry, "KINDS", [Aspect, *KINDS])
    shapes = pd.DataFrame([(w, d) for w in (256, 1024, 4096) for d in (4, 12, 36)], columns=["n_embd", "n_layer"])
    table = pd.DataFrame([(n, d) for n in (1e7, 1e8, 1e9) for d in (1e9, 1e10, 1e11)], columns=["N", "D"])
    table = table.merge(shapes, how="cross")
    table["loss"] = np.vectorize(true_loss)(table.N, table.D) * np.exp(
        0.01 * np.log(table.n_embd / table.n_layer / 100) ** 2
    )
    found = fit(table, variables="n_embd,n_layer")
    assert {each["name"]: each["kind"] for each in found.variables} == {"n_embd": "aspect", "n_layer": "aspect"}
    (recipe,) = found.allocate(flops=1e21, n_layer=16).itertuples()
    assert recipe.n_embd == approx(1600, rel=0.05)
    assert any(each.get_title().startswith("Best n_embd by scale") for each in sweep_tool.plot(found).axes)


@each_kind
def test_a_kinds_slopes_agree_with_its_values(kind):
    table, _, settings = EXAMPLES[kind]
    named = {"mixture" if kind == "mixture" else "variables": ",".join(settings)}
    law, runs = prepare(GeneralLaw, table, specify(table, Options(**named)))
    problem = Problem(law, runs.rows)
    theta = problem.means + 0.3 * problem.deviations * np.random.default_rng(0).standard_normal((1, len(problem.names)))
    step = 1e-6 * np.eye(theta.size)
    numeric = (problem.values(theta + step) - problem.values(theta - step)) / 2e-6
    np.testing.assert_allclose(problem.with_slopes(theta)[1][0], numeric, atol=1e-5, rtol=1e-5)


@pytest.mark.slow
@each_kind
def test_a_kind_is_saved_drawn_and_typeset(kind, tmp_path):
    table, options, settings = EXAMPLES[kind]
    found = fit(table, **options)
    found.save(tmp_path / "fit.json")
    loaded = Fit.load(tmp_path / "fit.json")
    assert loaded == found
    assert loaded.predict(3e9, 6e10, **settings).equals(found.predict(3e9, 6e10, **settings))
    assert loaded.allocate(1e21).equals(found.allocate(1e21))

    drawn = {each.get_title(): each for each in sweep_tool.plot(loaded).axes}
    by_scale = [title.split()[1] for title in drawn if "by scale" in title]
    chosen = {"hyperparameter": ["lr"], "repetition": ["epochs"], "number": ["experts"], "shape": ["aspect"]}
    assert by_scale == chosen.get(kind, [])
    axes = drawn[f"At the largest run: N={'679M' if kind == 'shape' else '1B'}, D=30B"]
    assert any("best" in text.get_text() for text in [axes.get_legend().get_title(), *axes.get_legend().get_texts()])
    paper.write(loaded, tmp_path / "fit.tex", [loaded.allocate(1e21).to_dict("records")])
    assert f"& {kind} &" in (tmp_path / "fit.tex").read_text()


def test_five_variables_at_once():
    axes = {
        "lr": RATES,
        "batch_size": [32, 128, 512],
        "bits": EFFICIENCY,
        "experts": [1, 8, 64],
        "optimizer": ["adamw", "muon"],
    }
    found = fit(grid(count=300, **axes), variables=list(axes))
    settings = {"bits": 4, "experts": 8, "optimizer": "muon"}
    at_best = found.predict(3e9, 6e10, **settings).iloc[0]
    assert at_best.loss == approx(true_loss(3e9, 6e10, **settings), rel=0.015)
    assert (at_best.lr, at_best.batch_size) == approx((best_rate(3e9, 6e10), best_batch(6e10)), rel=0.3)
    with pytest.raises(SweepError, match="needs experts and optimizer to predict"):
        found.predict(3e9, 6e10)
    with pytest.raises(SweepError, match="no run has the optimizer mun; did you mean 'muon'"):
        found.predict(3e9, 6e10, experts=8, optimizer="mun")
    with pytest.raises(SweepError, match="experts must be above 0"):
        found.predict(3e9, 6e10, experts=0, optimizer="muon")


def test_a_hyperparameter_that_is_left_out_is_at_its_best_given_the_others():
    found = fit(grid(count=150, lr=RATES, batch_size=[32, 128, 512]), variables="lr,batch_size")
    answer = found.predict(1e9, 1e10, batch_size=[32, 512])
    for row in answer.itertuples():
        others = found.predict(1e9, 1e10, batch_size=row.batch_size, lr=row.lr * np.geomspace(0.2, 5, 41))
        assert row.loss == approx(others.loss.min(), rel=1e-7)


def test_weight_decay_may_be_zero_and_momentum_is_measured_from_one():
    table = grid().merge(pd.DataFrame({"wd": [0, 0.01, 0.1, 1]}), how="cross")
    table = table.merge(pd.DataFrame({"optim.beta2": [0.9, 0.99, 0.999]}), how="cross")
    table["loss"] += (
        0.004 * np.log((table.wd + 0.003) / 0.1) ** 2 + 0.004 * np.log((1 - table["optim.beta2"]) / 0.02) ** 2
    )
    recipe = fit(table, variables=["wd", "optim.beta2"]).allocate(1e20).iloc[0]
    assert (recipe.wd, 1 - recipe["optim.beta2"]) == approx((0.1, 0.02), rel=0.25)


def test_repeats_have_no_effect_up_to_one_epoch_and_never_help():
    table, options, _ = EXAMPLES["repetition"]
    by_tokens = fit(table, **options)
    by_epochs = fit(
        table.assign(epochs=table.D / table.unique_tokens).drop(columns="unique_tokens"), variables="epochs"
    )
    losses = by_tokens.predict(1e9, 1e11, epochs=[0.01, 1, 1.5, 4, 40, 4000]).loss
    assert losses[0] == losses[1] and (np.diff(losses[1:]) > 0).all()
    assert by_epochs.predict(1e9, 1e11, unique_tokens=2.5e10).loss.item() == approx(losses[3])


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ({"experts": [1, 2, 4]}, {"variables": "experts"}),
        ({"lr": [1e-3, 2e-3, 4e-3]}, {"variables": "lr"}),
        (
            {"experts": [1, 2, 4]},
            {
                "law": "E + A / (N * experts^c)^a + B / D^a",
                "params": {"E": [0, 3], "A": [1, 1e4], "B": [1, 1e4], "a": [0, 1], "c": [0, 1]},
            },
        ),
    ],
)
def test_intervals_widen_beyond_the_range_of_a_variable(axes, options):
    ((name, values),) = axes.items()
    widths = half_width(fit(grid(**axes), **options).predict(3e8, 1e10, **{name: values[-1] * np.array([1, 10, 1e3])}))
    assert widths[0] < 0.02 and widths[1] > 0.04 and widths[2] > 0.11


def test_a_million_epochs_are_far_from_four():
    table = grid().merge(pd.DataFrame({"epochs": [1, 2, 4]}), how="cross")
    table = with_losses(table.assign(unique_tokens=table.D / table.epochs)[["N", "D", "unique_tokens"]])
    near, far = half_width(fit(table, variables="unique_tokens").predict(3e8, 1e10, epochs=[4, 1e6]))
    assert near < 0.02 and far > 0.2


@pytest.mark.parametrize("sizes", [[], ["N"], ["D"], ["N", "D"]])
def test_a_table_may_lack_size_tokens_or_both(sizes):
    found = fit(mixtures()[[*BEST_MIXTURE, *sizes, "loss"]], mixture=list(BEST_MIXTURE))
    assert found.warnings == [] and "at random" in str(found)
    assert found.predict(w_web=0.3, w_code=0.7).loss.item() == approx(
        true_loss(1e8, 3e9, w_web=0.3, w_code=0.7, w_books=0), rel=0.003
    )
    recipe = found.allocate().iloc[0]
    assert {name: recipe[name] for name in BEST_MIXTURE} == approx(BEST_MIXTURE, abs=0.05)


def test_a_table_of_compute_alone_takes_variables():
    table = grid(optimizer=["adamw", "muon"], N=[1e8]).assign(C=lambda rows: 6 * rows.N * rows.D)
    recipe = fit(table[["C", "optimizer", "loss"]], variables="optimizer").allocate(1e19).iloc[0]
    assert recipe.optimizer == "muon" and recipe.loss == approx(true_loss(1e8, 1e19 / 6e8, optimizer="muon"), rel=0.005)


@pytest.mark.parametrize(
    "spelt", [lambda share: 100 * share, lambda share: share.map("{:.2%}".format), lambda share: share.mask(share == 0)]
)
def test_shares_may_be_percentages_or_blank(spelt):
    table = mixtures()
    found = fit(table.assign(**{name: spelt(table[name]) for name in BEST_MIXTURE}), mixture="w_*")
    assert found.predict(**BEST_MIXTURE).loss.item() == approx(
        fit(table, mixture="w_*").predict(**BEST_MIXTURE).loss.item(), rel=1e-4
    )


def test_a_variable_may_have_the_name_of_a_role():
    table = mixtures().rename(columns=dict(zip(BEST_MIXTURE, "acl", strict=True))).drop(columns=["N", "D"])
    assert fit(table, mixture="a,c,l").allocate().c.item() == approx(0.3, abs=0.05)
    table = grid(optimizer=["adamw", "muon"]).rename(columns={"optimizer": "group"})
    assert fit(table, variables="N,group").allocate(1e20).group.item() == "muon"


def test_fewer_bits_are_never_better_on_the_evidence_of_a_few_noisy_runs():
    for seed in range(8):
        found = fit(grid(count=10, bits=[4, 8, 16], noise=0.02, seed=seed), "auto", draws=10)
        assert found.predict(3e9, 6e10, [16, 8, 6, 4, 3]).loss.is_monotonic_increasing


def test_paired_runs_can_show_that_fewer_bits_are_better():
    table = grid(bits=[4, 8, 16]).assign(bits=lambda rows: rows.bits.map({4: 16, 8: 8, 16: 4}))
    found = fit(table, "auto")
    assert any(warning.startswith("bits 8 beats the wider 16 by") for warning in found.warnings)
    assert found.params["eff"]["8"] == approx(0.97 / 0.7, rel=0.06)


def test_a_category_that_is_spelt_in_two_ways_is_named():
    table = grid(optimizer=["adamw", "muon"])
    table.loc[[3, 9], "optimizer"] = "Muon"
    assert "optimizer has both 'Muon' and 'muon'" in fit(table, variables="OPTIM*").warnings[0]


def test_no_difference_depends_on_the_reference():
    table = grid(count=14, optimizer=["adamw", "muon"], noise=0.005)
    one, other = (
        fit(table, compare="optimizer", reference=name).difference(7e9, 1e11).iloc[0] for name in ("adamw", "muon")
    )
    assert np.log1p([one.difference, one.low]) == approx(-np.log1p([other.difference, other.high]), abs=3e-4)


def test_no_prediction_depends_on_the_reference():
    table = grid(count=14, optimizer=["adamw", "muon"], noise=0.005)
    one, other = (
        fit(table, compare="optimizer", reference=name).predict(7e9, 1e11, optimizer="muon")
        for name in ("adamw", "muon")
    )
    assert one.iloc[0][["loss", "low", "high"]].tolist() == approx(
        other.iloc[0][["loss", "low", "high"]].tolist(), rel=1e-3
    )


def test_shares_that_nobody_named_are_a_mixture():
    table, options, settings = EXAMPLES["mixture"]
    unnamed, named = (
        fit(table, "auto").predict(3e9, 6e10, **settings),
        fit(table, **options).predict(3e9, 6e10, **settings),
    )
    assert unnamed.equals(named)
    with pytest.raises(SweepError, match="runs at one point differ in w_web, w_code, w_books"):
        fit(table, "chinchilla")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (mixtures(), {"mixture": "w_web,w_code"}, r"row 1: the shares w_web, w_code sum to 0\.\d+ \(and in \d+ more"),
        (mixtures(), {"mixture": "w_web"}, "w_web is the only one"),
        (mixtures(), {"mixture": "x_*"}, "mixture: no column matches 'x_"),
        (mixtures().assign(w_math=0.0), {"mixture": "w_*"}, "w_math is 0 in every run"),
        (mixtures().assign(w_math=-0.1), {"mixture": "w_*"}, "row 0: w_math is -0.1; a share must be 0 or more"),
        (mixtures(), {"mixture": "w_*", "variables": "w_web"}, "w_web is named under both"),
        (grid(experts=[8]), {"variables": "experts"}, "experts is 8 in every run"),
        (grid(bits=[16]), {"variables": "bits"}, "bits is 16 in every run"),
        (grid(unique_tokens=[1e11, 1e12]), {"variables": "unique_tokens"}, "unique_tokens has the same effect"),
        (grid().assign(lr=lambda rows: rows.N**-0.5), {"variables": "lr"}, "lr moves in step with n_params"),
        (
            grid(count=5, experts=[1, 8, 64], lr=RATES, batch_size=[32, 128, 512]),
            {"variables": "experts,lr,batch_size"},
            "5 distinct points are too few to identify lr",
        ),
        (grid(experts=[1, 8]), {"variables": "expert"}, "variables: there is no column 'expert'; did you mean"),
        (grid(experts=[1, 8]), {"variables": "loss"}, "loss is the loss"),
        (
            grid(experts=[1, 8]),
            {"variables": "experts", "law": "chinchilla"},
            "for the law auto, and not for chinchilla",
        ),
        (
            grid(experts=[1, 8]),
            {"variables": "experts", "cost": "6 * N * D * expert"},
            "cost reads expert.*did you mean",
        ),
        (
            grid(experts=[1, 2, 4, 8]).astype(str).replace({"experts": {"4": "4x"}}),
            {"variables": "experts"},
            "row 2: experts is '4x'",
        ),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(table, options, message):
    with pytest.raises(SweepError, match=message):
        fit(table, **options)


def test_a_sweep_file_names_variables_and_every_tuned_rate_is_fitted(project):
    project.toy(
        """
        params: {lr: 0.001}
        grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B], experts: [1, 8]}
        tune: {lr: {factor: 3}}
        derive:
          tuned: 0.7 + 400 / (n_params * experts ** 0.4) ** 0.34 + 1800 / tokens ** 0.36
          x: tuned + 0.02 * log(lr * sqrt(n_params) / 9) ** 2
        fit: {variables: [lr, experts], cost: 6 * n_params * tokens * (1 + experts / 100)}
        """
    )
    assert "hyperparameter" in project.launch().stdout
    found = project.json("fit", "--flops", "1e20", "--given", "experts=4")
    assert found["n_runs"] == len(project.rows())
    (recipe,) = found["allocations"]
    assert 6 * recipe["n_params"] * recipe["tokens"] * 1.04 == approx(1e20)
    assert recipe["lr"] == approx(9 / recipe["n_params"] ** 0.5, rel=0.15)
    assert project.json("fit", "--law", "chinchilla", "--where", "experts == 1")["variables"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "least"), {"repeated": 0.95, "experts": 0.78, "rates": 0.75, "vocabulary": 0.98, "mixture": 0.99}.items()
)
def test_the_published_tasks(task, least):
    assert task_scores(outside("tables"), task)["r_squared"] >= least


@pytest.mark.slow
def test_regmix_is_ranked_at_a_thousand_times_the_size():
    found = regmix_scores(outside("tables")).spearman
    assert found[1e6] >= 0.985 and found[1e9] >= 0.92


@pytest.mark.slow
def test_intervals_hold_on_other_published_tables():
    assert 0.9 <= np.mean([other_scores(*task)["coverage"] for task in other_tasks(outside("tables")).values()]) <= 0.99
