import warnings

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from service.errors import InvalidInput
from service.model.curves import member_curves, partial_dependence
from service.model.explanation import explain
from service.model.file.onnx_export import to_onnx
from service.model.readable import readable_tree
from service.settings import Settings
from tests.training.harness import fit, mixed_table, signal_table

ONE_FIT = {"learners": ["linear"], "n_estimators": 1, "bootstrap": False}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "params", "estimator"),
    [
        (0, {"degree": 3}, LinearRegression()),
        (0, {"degree": 2, "alpha": 30}, Ridge(30)),
        (2, {}, LogisticRegression()),
        (4, {"degree": 2, "alpha": 5}, LogisticRegression(C=0.2)),
    ],
)
def test_a_member_equals_scikit_learns_fit(n_classes, params, estimator, weighted):
    table, test = signal_table(300, n_classes), signal_table(50, n_classes, seed=1)
    weights = np.random.default_rng(2).uniform(1, 9, 300) if weighted else np.ones(300)
    outcome = fit(table.with_columns(w=weights), weight_column="w", **ONE_FIT, **params)
    terms = make_pipeline(
        StandardScaler(), PolynomialFeatures(params.get("degree", 1), include_bias=False)
    )
    estimator.fit(terms.fit_transform(table.drop("y")), table["y"], weights / weights.mean())
    design = terms.transform(test.drop("y"))
    expected = estimator.predict_proba(design) if n_classes else estimator.predict(design)[:, None]
    assert outcome.outputs(test) == approx(expected, abs=1e-5)


def test_levels_and_missing_values_get_terms_of_their_own():
    random = np.random.default_rng(0)
    x, level, gap = random.random(200), random.integers(0, 3, 200), random.random(200) < 0.2
    table = {
        "x": np.where(gap, np.nan, 1e9 + x),
        "level": np.array(["a", "b", "c"])[level],
        "y": np.where(gap, 50, 2 * x) + np.array([0, 7, -3])[level],
    }
    rows = [{"x": 1e9 + 0.5, "level": "b"}, {"x": None, "level": "c"}]
    assert fit(table, **ONE_FIT).labels(rows) == approx([8, 47], abs=1e-5)


def test_a_feature_that_is_constant_in_a_sample_is_not_fitted():
    random = np.random.default_rng(0)
    y = random.normal(size=60)
    table = {"x": [0.1] * 59 + [0.7], "y": y, "w": random.random(60)}
    members = fit(table, weight_column="w", learners=["linear"]).members([{"x": 0.7}])
    assert np.abs(members).max() <= np.abs(y).max()


def test_bagged_polynomials_follow_the_curve_and_spread_most_at_the_ends():
    random = np.random.default_rng(0)
    x = random.random(200)
    curve = np.polynomial.Polynomial([0, 2, -2.5, 1])
    table = {"x": x, "y": curve(x) + random.normal(0, 0.2, 200)}
    outcome = fit(table, learners=["linear"], degree=6)
    curves = member_curves(outcome.model, "x")
    assert curves.bagged == approx(curve(np.array(curves.grid)), abs=0.12)
    assert np.mean(curves.members, axis=0) == approx(curves.bagged)
    spread = outcome.members([{"x": value} for value in np.linspace(0, 1, 11).tolist()]).std(axis=1)
    assert min(spread[0], spread[-1]) > spread[1:-1].max()
    assert outcome.metrics.oob.rmse == approx(0.2, abs=0.03)


def test_mixed_members_take_turns_and_equal_those_of_pure_ensembles():
    table, job = mixed_table(200, 0), {"n_estimators": 7, "min_samples_split": 2}
    table = table.drop("city")  # a tree orders levels by its number among the trees
    mixed = fit(table, learners=["linear", "tree", "tree"], **job)
    trees, lines = (
        fit(table, learners=[kind], **job).members(table) for kind in ("tree", "linear")
    )
    expected = np.where(np.arange(7) % 3 == 0, lines, trees)
    assert np.array_equal(mixed.members(table), expected)
    assert mixed.labels(table) == approx(expected.mean(axis=1))


def test_trees_order_their_levels_whichever_turn_they_take():
    random = np.random.default_rng(0)
    level, effects = random.integers(0, 40, 2000), random.normal(size=40)
    table = {"level": [f"level {code}" for code in level], "y": effects[level]}
    outcome = fit(table, learners=["linear", "linear", "tree"], n_estimators=9, max_depth=4)
    errors = (outcome.members(table)[:, 2::3] - table["y"][:, None]).std(axis=0)
    assert max(errors[:2]) < errors[2] / 3


def test_fitting_leaves_the_process_as_it_was():
    fit(signal_table(50), learners=["linear"], n_estimators=1)
    with threadpool_limits(2):
        before = threadpool_info(), list(warnings.filters)
        fit(signal_table(50), learners=["linear"], n_estimators=4, settings=Settings(threads=2))
        assert (threadpool_info(), warnings.filters) == before


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_rows_answer_does_not_depend_on_its_batch(n_classes):
    table = mixed_table(150, n_classes)
    outcome = fit(table, learners=["linear"], degree=2, n_estimators=11)
    matrix, predict = outcome.matrix(table), outcome.model.predict
    assert np.array_equal(predict(matrix), np.vstack([predict(row[None]) for row in matrix]))


def test_a_class_that_a_sample_lacks_gets_no_probability():
    table = signal_table(100).with_columns(pl.col("y").shift(1, fill_value="a lone one"))
    outcome = fit(table, learners=["linear"], n_estimators=10, calibration="none")
    assert outcome.oob["n_votes"][0] > 0 and outcome.oob["probability_a lone one"][0] == 0


def test_input_far_outside_the_training_range_gives_a_finite_answer():
    x = np.linspace(0, 1, 100)
    outcome = fit({"x": x, "y": 1e99 * np.sin(9 * x)}, learners=["linear"], degree=30)
    assert np.isfinite(outcome.outputs([{"x": 1.7e308}, {"x": -1.7e308}])).all()


def test_methods_for_trees_say_that_they_do_not_apply():
    table = signal_table(60)
    outcome = fit(table, learners=["tree", "linear"], n_estimators=4)
    assert readable_tree(outcome.model, 2, 1).index == 2
    for method, *arguments in [
        (explain, outcome.matrix(table), 1), (partial_dependence, "x0"), (to_onnx,),
        (readable_tree, 1, 1),
    ]:  # fmt: skip
        with pytest.raises(InvalidInput, match="linear"):
            method(outcome.model, *arguments)
