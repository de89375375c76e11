"""SHAP values, partial dependence and readable trees."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.errors import InvalidInput, NotFound
from service.model.curves import member_curves, partial_dependence
from service.model.explanation import explain
from service.model.readable import readable_tree
from tests.training.harness import fit, mixed_table, repeated, stored


def explained(outcome, rows):
    """The contributions, which must add up to the prediction."""
    base, contributions = explain(outcome.model, outcome.matrix(rows), 2)
    assert base + contributions.sum(axis=1) == approx(outcome.outputs(rows), abs=1e-9)
    return contributions


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [(0, {}), (2, {"class_weight": "balanced"}), (4, {}), (4, {"voting": "hard"})],
)
def test_contributions_add_up_to_the_prediction(n_classes, params):
    table = mixed_table(300, n_classes).with_columns(constant=1)
    outcome = fit(table, n_estimators=10, **params)
    contributions = explained(outcome, table[:70].with_columns(pl.col("city").replace("Oslo", "?")))
    assert contributions.shape == (70, 7, max(n_classes, 1))
    assert contributions[:, :6].any(axis=(0, 2)).all() and not contributions[:, 6].any()


def test_contributions_add_up_in_very_deep_trees():
    random = np.random.default_rng(0)
    cells = random.random((150, 1000)) * (random.random((150, 1000)) < 0.03)
    table = pl.DataFrame({f"x{index}": column for index, column in enumerate(cells)})
    table = table.with_columns(y=random.random(1000) < 0.5)
    outcome = fit(table, n_estimators=10, min_samples_split=2)
    assert outcome.model.ensemble.forest.depths.max() > 60
    explained(outcome, table[:20])


@pytest.mark.parametrize("blank_label", ["a", "b"])
def test_a_blank_is_explained_as_it_is_predicted(blank_label):
    outcome = fit(repeated(f"x,y / 1,a / ,{blank_label} / 9,b"))
    assert outcome.labels([{"x": None}]) == [blank_label]
    assert explained(outcome, [{"x": None}])[0, 0, "ab".index(blank_label)] > 0.2


def test_partial_dependence_recovers_each_additive_effect():
    random = np.random.default_rng(0)
    x, level, day = random.random(3000), random.integers(0, 3, 3000), random.integers(0, 20, 3000)
    table = {
        "x": x,
        "level": np.array(["a", "b", "c"])[level],
        "day": np.datetime64("2024-03-01") + day,
        "y": 2 * x + np.array([0, 3, 1])[level] + (day >= 10),
    }
    model = fit(table, n_estimators=20, max_features="all", validation="oob").model
    for feature, effect, mean_effect in [
        ("x", lambda value: 2 * value, 1),
        ("LEVEL", {"a": 0, "b": 3, "c": 1}.get, 4 / 3),
        ("day", lambda text: date.fromisoformat(text).day > 10, 0.5),
    ]:
        found = partial_dependence(model, feature)
        expected = [effect(value) - mean_effect + table["y"].mean() for value in found.grid]
        assert len(found.grid) >= 3 and np.ravel(found.values) == approx(expected, abs=0.08)


def test_partial_dependence_on_the_only_feature_is_the_prediction():
    outcome = fit(mixed_table(300, 3), features=["amount"], n_estimators=10)
    found = partial_dependence(outcome.model, "amount")
    assert found.classes == outcome.summary.classes
    assert np.array(found.values) == approx(outcome.outputs({"amount": found.grid}))


def test_partial_dependence_on_an_empty_or_unknown_feature_is_refused():
    model = fit(repeated("x,empty,y / 1,,a / 2,,b"), n_estimators=2).model
    for feature, cause in [("empty", "was empty in training"), ("emtpy", "Did you mean")]:
        with pytest.raises(InvalidInput, match=cause):
            partial_dependence(model, feature)


def test_member_curves_follow_the_class_that_peaks_highest():
    table = repeated("x,y / 1,a / 1,c / 2,b / 3,a / 3,c")
    curves = member_curves(fit(table, n_estimators=5, min_samples_split=2).model, "x")
    assert (curves.label, curves.grid, curves.bagged) == ("b", [1, 2, 3], [0, 1, 0])
    assert curves.members == [[0, 1, 0]] * 5


def goes_left(node, value, number):
    if value is None:
        return node.missing == "left"
    if node.levels is not None:
        return value in node.levels
    return node.threshold is not None and number <= node.threshold


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_readable_tree_routes_rows_as_the_model_does(n_classes):
    outcome = fit(mixed_table(300, n_classes), n_estimators=3, min_samples_split=2)
    test = stored(mixed_table(200, n_classes, seed=1))
    names, matrix, members = outcome.summary.features, outcome.matrix(test), outcome.members(test)
    for index in range(3):
        tree = readable_tree(outcome.model, index, 1000)
        assert tree.n_leaves == sum(node.leaf for node in tree.nodes)
        assert len(tree.text.splitlines()) == len(tree.nodes)
        for row, numbers, expected in zip(test.rows(0, 200), matrix, members, strict=True):
            node = tree.nodes[0]
            while not node.leaf:
                left = goes_left(node, row[node.feature], numbers[names.index(node.feature)])
                node = tree.nodes[node.left if left else node.right]
            assert node.prediction == expected[index]


def test_a_tree_reads_as_an_outline_down_to_the_depth_asked_for():
    table = repeated("age,plan,y / 20,basic,0 / 40,basic,1 / 20,gold,10 / 40,gold,11")
    one_tree = {"n_estimators": 1, "bootstrap": False, "max_features": "all"}
    model = fit(table, task="regression", **one_tree).model
    assert readable_tree(model, 0, 1).text.splitlines() == [
        'plan is "basic" or is missing?',
        "  yes: 0.5 (weight 40, splits further)",
        "  no: 10.5 (weight 40, splits further)",
    ]
    assert readable_tree(model, 0, 2).nodes[1].rule.startswith("age <= 30")
    with pytest.raises(NotFound):
        readable_tree(model, 1, 1)


@pytest.mark.parametrize("n_stores", [300, 1500])
def test_partial_dependence_shows_the_few_levels_that_matter(n_stores):
    random = np.random.default_rng(0)
    store, large = random.integers(0, n_stores, 20 * n_stores), [17, 141, 263]
    sales = 100 * (1 + 9 * np.isin(store, large)) + random.normal(0, 10, len(store))
    model = fit({"store": [f"s{code}" for code in store], "y": sales}, n_estimators=12).model
    found = partial_dependence(model, "store")
    highest = np.argsort(np.ravel(found.values))[-3:]
    assert {found.grid[place] for place in highest} == {f"s{code}" for code in large}


def test_partial_dependence_reaches_the_rare_values_of_a_column_of_zeros():
    random = np.random.default_rng(0)
    overdue = random.exponential(500, 10_000) * (random.random(10_000) < 0.01)
    y = random.random(10_000) < np.where(overdue > 0, 0.9, 0.02)
    model = fit({"overdue": overdue, "x": random.random(10_000), "y": y}, n_estimators=30).model
    found = partial_dependence(model, "overdue")
    chances = np.array(found.values)[:, 1]
    assert found.grid[0] == 0 and len(found.grid) > 5
    assert chances[0] < 0.05 and np.median(chances[1:]) > 0.6


def test_importances_give_shares_and_say_what_they_measure():
    details = fit(mixed_table(400), n_estimators=30).details
    for found in (details.permutation, details.impurity):
        gains = np.array([max(each.importance, 0) for each in found.importances])
        assert [each.share for each in found.importances] == approx(gains / gains.sum())
    assert "one member's" in details.permutation.model_dump()["measure"]
    assert [each.code for each in details.impurity.warnings] == ["impurity_bias"]
