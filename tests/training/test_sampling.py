"""Which rows and features the members, the holdout and the folds get, and what weights do."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.model.readable import readable_tree
from tests.training.harness import fit, mixed_table, refusal, repeated, signal_table


@pytest.mark.parametrize(
    ("params", "share", "slack"),
    [
        ({}, np.exp(-1), 0.003),
        ({"max_samples": 0.5}, np.exp(-0.5), 0.003),
        ({"max_samples": 2}, np.exp(-2), 0.003),
        ({"max_samples": 0.7, "bootstrap": False}, 0.3, 1e-12),
    ],
)
def test_the_share_of_rows_that_a_sample_leaves_out(params, share, slack):
    outcome = fit(signal_table(2000), max_depth=1, min_samples_split=2, **params)
    assert outcome.oob["n_votes"].mean() / 100 == approx(share, abs=slack)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"stratify": True},
        {"bootstrap": False, "max_samples": 0.6},
        {"class_weight": "balanced"},
        {"feature_sampling": "tree", "feature_replacement": True, "voting": "hard"},
    ],
)
def test_many_levels_do_not_leak_random_labels_into_the_oob_score(params):
    random = np.random.default_rng(0)
    levels = [f"level {code}" for code in random.integers(0, 300, 6000)]
    table = {"level": levels, "x": random.random(6000), "y": random.random(6000) < 0.5}
    outcome = fit(table, n_estimators=30, min_samples_split=2, **params)
    assert outcome.metrics.oob.roc_auc == approx(0.5, abs=0.03)


def rare_class_table():
    random = np.random.default_rng(0)
    return {"x": np.r_[random.random(380), 2 + random.random(20)], "y": [0] * 380 + [1] * 20}


@pytest.mark.parametrize("bootstrap", [True, False])
def test_stratified_samples_keep_the_class_shares(bootstrap):
    def root_shares(stratify):
        model = fit(
            rare_class_table(), stratify=stratify, bootstrap=bootstrap, max_samples=0.5
        ).model
        return [readable_tree(model, index, 0).nodes[0].value[1] for index in range(20)]

    assert root_shares(True) == approx([0.05] * 20) and np.std(root_shares(False)) > 0.005


def test_features_drawn_per_member_stay_the_same_throughout_a_tree():
    def counts(**params):
        model = fit(signal_table(200), n_estimators=30, max_features=3, **params).model
        trees = [readable_tree(model, index, 30) for index in range(30)]
        return {len({node.feature for node in tree.nodes} - {None}) for tree in trees}

    assert min(counts(min_samples_split=2)) > 3
    assert counts(min_samples_split=2, feature_sampling="tree") == {3}
    repeats = counts(min_samples_split=2, feature_sampling="tree", feature_replacement=True)
    assert {2, 3} <= repeats <= {1, 2, 3}


def test_a_holdout_and_the_folds_get_their_share_of_each_class():
    found = fit(rare_class_table(), holdout_fraction=0.25, cv_folds=5, n_estimators=5).metrics
    assert [each.n_rows for each in found.holdout.per_class] == [95, 5]
    assert [[each.n_rows for each in fold.per_class] for fold in found.cv.folds] == [[57, 3]] * 5
    assert found.cv.n_rows == found.train.n_rows == 300


def test_cross_validation_agrees_with_the_oob_score():
    found = fit(signal_table(1500), cv_folds=10, n_estimators=50).metrics
    assert found.cv.roc_auc == approx(np.mean([fold.roc_auc for fold in found.cv.folds]))
    assert found.cv.roc_auc == approx(found.oob.roc_auc, abs=0.01)


def test_groups_stay_whole_in_samples_the_holdout_and_the_folds():
    random = np.random.default_rng(0)
    patients = {"patient": np.arange(400), "x": random.random(400), "y": random.random(400) < 0.5}
    table = pl.DataFrame({name: values.repeat(5) for name, values in patients.items()})
    job = {"min_samples_split": 2, "n_estimators": 30, "holdout_fraction": 0.4, "cv_folds": 3}
    grouped = fit(table, group_column="patient", **job)
    loose = fit(table, exclude=["patient"], **job)
    for part in ("oob", "holdout", "cv"):
        assert getattr(grouped.metrics, part).accuracy == approx(0.5, abs=0.1)
        assert getattr(loose.metrics, part).accuracy > 0.8
    by_patient = grouped.oob.group_by(pl.col("row") // 5).agg(pl.len(), pl.n_unique("n_votes"))
    assert set(by_patient["len"]) == {5} and set(by_patient["n_votes"]) == {1}
    assert grouped.summary.features == ["x"] and not grouped.warnings


def test_balanced_weights_leave_every_row_its_oob_votes():
    plain, balanced = (fit(rare_class_table(), class_weight=w) for w in (None, "balanced"))
    assert balanced.oob["n_votes"].equals(plain.oob["n_votes"])
    rare = balanced.metrics.oob.per_class[1]
    assert rare.coverage == 1 and rare.recall >= 0.95


@pytest.mark.parametrize(
    ("labels", "class_weight", "share"),
    [
        (["a", "b"], "balanced", 0.5),
        (["a", "b"], {"b": 9}, 0.75),
        ([False, True], {"true": 9}, 0.75),
        ([0, 1], {"0": 0.5, "1.0": 4.5}, 0.75),
    ],
)
@pytest.mark.parametrize("learner", ["tree", "linear"])
def test_class_weights_move_the_probabilities(labels, class_weight, share, learner):
    table = {"x": [1] * 40, "y": labels[:1] * 30 + labels[1:] * 10}
    outcome = fit(table, class_weight=class_weight, bootstrap=False, learners=[learner])
    assert outcome.outputs([{"x": 1}])[0, 1] == approx(share)


def test_rows_of_weight_zero_teach_nothing():
    table = repeated("x,y,w / 1,10,1 / 2,999,0 / 3,999,0 / 4,12,1")
    outcome = fit(table, task="regression", weight_column="w")
    predictions = outcome.labels(table)
    assert (min(predictions), max(predictions)) == (10, 12)
    assert outcome.metrics.oob.rmse == 0 and outcome.summary.features == ["x"]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1], "negative in row 2"),
        ([0, 0], "Every weight"),
        ([1, None], "first in row 2"),
        (["heavy", "light"], "must hold numbers"),
        ([1e300, 1.0], "Rescale"),
    ],
)
def test_unusable_weights_are_refused(weights, cause):
    table = {"x": [1, 2] * 10, "y": ["a", "b"] * 10, "w": weights * 10}
    assert cause in refusal(table, weight_column="w").detail


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_scale_of_the_weights_does_not_matter(n_classes):
    table, weights = mixed_table(400, n_classes), np.random.default_rng(1).lognormal(size=400)
    job = {"weight_column": "w", "n_estimators": 12, "learners": ["tree", "tree", "linear"]}
    first, *others, equal = (
        fit(table.with_columns(w=w), **job)
        for w in (weights, weights * 1e-12, weights * 7e15, np.full(400, 0.3))
    )
    for other in others:
        assert np.array_equal(other.outputs(table), first.outputs(table))
        assert dict(other.metrics.headline) == approx(dict(first.metrics.headline))
        if not n_classes:
            assert other.intervals(table, 0.8) == approx(first.intervals(table, 0.8))
    unweighted = fit(table, **job | {"weight_column": None}).outputs(table)
    assert np.array_equal(equal.outputs(table), unweighted)
    assert not np.allclose(first.outputs(table), unweighted)


def test_the_automatic_node_size_follows_the_rows_that_weigh():
    random = np.random.default_rng(0)
    x = random.random(2000)
    clean = x < 0.5
    y = np.where(clean, np.sin(80 * x), 3 * random.normal(size=2000))
    on_clean, on_noise = (
        fit({"x": x, "y": y, "w": np.where(rows, 1, 1e-6)}, weight_column="w", n_estimators=30)
        for rows in (clean, ~clean)
    )
    assert on_clean.params.min_samples_split <= 4 and on_noise.params.min_samples_split >= 32
