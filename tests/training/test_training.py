"""What a user sees of a trained model, on small tables whose right answers are plain."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.errors import InvalidInput
from service.settings import Settings
from tests.training.harness import fit, mixed_table, repeated, signal_table


@pytest.mark.parametrize(("common", "rare"), [(1, 9), (9, 1)])
def test_a_missing_value_unseen_in_training_goes_to_the_larger_child(common, rare):
    outcome = fit({"x": [common] * 90 + [rare] * 10, "y": ["a"] * 90 + ["b"] * 10})
    assert outcome.labels([{"x": None}, {"x": rare}]) == ["a", "b"]


@pytest.mark.parametrize(
    "values",
    [
        (1e-9, 2e-9, 8e-9, 9e-9),
        (1700000001, 1700000002, 1700000030, 1700000031),
        (-1.7e308, -1e308, 1e308, 1.7e308),
    ],
)
def test_close_or_extreme_values_are_separated(values):
    outcome = fit({"x": values * 20, "y": list("aabb") * 20})
    assert outcome.outputs([{"x": value} for value in values])[:, 1].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "labels", [[-3, 10, 2], [True, False], ["01", "1"], [0.5, 2.0], list("lkjihgfedcba")]
)
def test_labels_come_back_in_their_own_type(labels):
    table = {"x": list(range(len(labels))) * 20, "y": labels * 20}
    outcome = fit(table, task="classification", n_estimators=20)
    rows = [{"x": x} for x in range(len(labels))]
    assert repr(outcome.model.summary.classes) == repr(sorted(labels))
    assert repr(outcome.labels(rows)) == repr(labels)
    assert repr(outcome.model.table(outcome.outputs(rows))["prediction"].to_list()) == repr(labels)
    assert repr(outcome.oob["actual"].to_list()) == repr(table["y"])


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"n_classes": 4, "voting": "hard", "cv_folds": 2, "variance_repeats": 2},
        {"n_classes": 0, "learners": ["tree", "linear"], "grid": {"max_features": [1, 3]}},
    ],
)
def test_the_number_of_threads_changes_no_bit(fields):
    fields = dict(fields)
    table = mixed_table(1500, fields.pop("n_classes", 2))
    results = []
    for threads in (1, 2, 4):
        outcome = fit(table, settings=Settings(threads=threads), n_estimators=12, **fields)
        outputs = outcome.model.predict(outcome.matrix(table), threads)
        results.append((outputs.tobytes(), outcome.metrics, outcome.details))
    assert results[0] == results[1] == results[2]


def test_the_seed_changes_the_model():
    table = signal_table(200)
    first, second = (fit(table, n_estimators=5, random_state=s).outputs(table) for s in (0, 1))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_auto_equals_retraining_with_the_resolved_params(n_classes):
    table = signal_table(1000, n_classes, noise=3)
    chosen = fit(table, n_estimators=30)
    assert chosen.params.min_samples_split > 2
    again = fit(table, **chosen.params.model_dump())
    assert np.array_equal(again.outputs(table), chosen.outputs(table))
    assert (again.params, again.metrics, again.warnings) == (
        chosen.params,
        chosen.metrics,
        chosen.warnings,
    )
    assert "unused_param" not in again.warnings


def test_auto_beats_full_trees_on_noisy_labels():
    table, test = signal_table(1500, noise=3), signal_table(3000, noise=3, seed=1)
    auto, full = (fit(table, test, min_samples_split=size) for size in ("auto", 2))
    assert auto.metrics.holdout.brier < full.metrics.holdout.brier - 0.005


@pytest.mark.parametrize("learner", ["tree", "linear"])
def test_with_no_row_left_out_oob_is_null_and_importances_still_answer(learner):
    outcome = fit(signal_table(300), bootstrap=False, n_estimators=3, learners=[learner])
    assert outcome.metrics.oob is outcome.metrics.headline is None
    assert "bootstrap" in outcome.metrics.oob_unavailable and "no_oob_rows" in outcome.warnings
    assert outcome.trained.oob_predictions is None and outcome.params.min_samples_split == 2
    permutation = outcome.details.permutation
    assert permutation.importances[0].feature == "x0"
    codes = ["no_oob_rows", "impurity_bias"] if learner == "tree" else ["no_oob_rows"]
    assert [notice.code for notice in permutation.warnings] == codes


def test_rows_without_a_target_are_left_out_and_counted():
    outcome = fit(repeated("x,y / 1,a / 5, / 9,b"))
    assert outcome.summary.n_rows == 40 and outcome.warnings["missing_target"].startswith("20 ")
    assert outcome.oob["row"].to_list() == [row for row in range(60) if row % 3 != 1]


@pytest.mark.parametrize("classes", [["b", "a"], ["c", "b", "a"]])
def test_a_tie_within_a_leaf_goes_to_the_first_class(classes):
    table = {"x": [1] * len(classes) * 10, "y": classes * 10}
    hard, soft = (fit(table, bootstrap=False, voting=voting) for voting in ("hard", "soft"))
    assert hard.outputs([{"x": 1}])[0, 0] == 1
    assert hard.labels([{"x": 1}]) == soft.labels([{"x": 1}]) == ["a"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_hard_voting_counts_members_and_a_tie_goes_to_the_first_class(n_classes):
    table = signal_table(300, n_classes)
    outcome = fit(table, voting="hard", n_estimators=6, max_depth=3, learners=["tree", "linear"])
    classes = np.array(outcome.summary.classes)
    votes = (outcome.members(table)[:, :, None] == classes).sum(axis=1)
    assert outcome.outputs(table) == approx(votes / 6)
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    assert outcome.labels(table) == classes[votes.argmax(axis=1)].tolist()


def test_the_default_importance_ranks_a_flag_above_random_floats():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.5
    flag = y ^ (random.random(2000) < 0.3)
    table = {"u": random.random(2000), "flag": flag, "v": random.random(2000), "y": y}
    details = fit(table).details
    first, *others = details.permutation.importances
    # The Brier score of 0.7 or 0.3 is 0.21, and 0.29 once the flag is shuffled.
    assert first.feature == "flag" and first.importance == approx(0.08, abs=0.02)
    assert 0 < first.std_error < 0.005 and all(abs(each.importance) < 0.005 for each in others)
    assert sum(each.importance for each in details.impurity.importances) == approx(1)


@pytest.mark.parametrize("learner", ["tree", "linear"])
def test_permutation_importance_is_the_rise_in_squared_error(learner):
    a, b, c = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (3, 2000))
    table = {"a": a, "b": b, "c": c, "y": a + 2 * b}
    details = fit(table, n_estimators=20, max_features="all", learners=[learner]).details
    found = {each.feature: each.importance for each in details.permutation.importances}
    assert found == approx({"b": 8, "a": 2, "c": 0}, rel=0.08, abs=0.02)


def test_a_model_past_the_size_limit_fails_its_job():
    with pytest.raises(InvalidInput, match="FOREST_MAX_MODEL_BYTES"):
        fit(signal_table(500), settings=Settings(max_model_bytes=5000))


def test_pilot_trees_do_not_count_towards_the_size_limit():
    outcome = fit(signal_table(2000), settings=Settings(max_model_bytes=50_000), n_estimators=3)
    assert len(outcome.trained.archive) < 50_000


def test_progress_runs_across_trials_and_can_stop_the_job():
    job = {"grid": {"max_features": [1, 2, 3]}, "n_estimators": 10, "cv_folds": 2}
    shares = []
    fit(signal_table(200), progress=shares.append, **job)
    assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.05 and 0.9 < shares[-1] < 1

    def stop_halfway(share):
        if share > 0.5:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        fit(signal_table(200), progress=stop_halfway, **job)


def test_a_holdout_or_a_study_does_not_change_the_model():
    table, holdout = mixed_table(400), mixed_table(200, seed=1)
    holdout = holdout.with_columns(pl.col("amount") * 3, pl.col("city").replace("Oslo", "Pune"))
    alone = fit(table, n_estimators=15)
    beside = fit(table, holdout, n_estimators=15, cv_folds=2, variance_repeats=2)
    assert np.array_equal(alone.outputs(holdout), beside.outputs(holdout))
    assert alone.metrics.oob == beside.metrics.oob and "Pune" in beside.warnings["unseen_level"]
