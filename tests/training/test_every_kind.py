"""Takes every kind of model through everything that a model does."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.model.curves import partial_dependence
from service.model.explanation import explain
from service.settings import Settings
from tests.model.exercise import exercise
from tests.model.file.test_onnx_export import assert_agreement
from tests.training.harness import fit, mixed_table, signal_table

OF_TREES = {
    "forest": {"n_estimators": 50},
    "extra trees": {"n_estimators": 30, "random_cuts": 1},
    "boosted": {"learners": ["boosted"], "n_estimators": 4, "max_rounds": 60},
    "trees and chains": {"learners": ["tree", "boosted", "tree"], "max_rounds": 40},
    "best": {"preset": "best"},
}
KINDS = OF_TREES | {
    "linear": {"learners": ["linear"], "n_estimators": 12},
    "all learners": {"learners": ["linear", "boosted", "tree"], "n_estimators": 9},
}
every_kind = pytest.mark.parametrize("kind", KINDS)
kinds_of_trees = pytest.mark.parametrize("kind", OF_TREES)
every_task = pytest.mark.parametrize("n_classes", [0, 2, 4])


def table_of(n_classes, seed=0):
    noise = np.random.default_rng(seed + 9).normal(size=600)
    return mixed_table(600, n_classes, seed).with_columns(noise=noise)


@cache
def trained(kind, n_classes):
    return fit(table_of(n_classes), table_of(n_classes, 1), **KINDS[kind])


def error_of(scores):
    return scores.rmse**2 if scores.brier is None else scores.brier


@every_kind
@every_task
def test_the_stored_model_is_the_one_that_was_scored(kind, n_classes):
    outcome, test = trained(kind, n_classes), table_of(n_classes, 1)
    outputs = exercise(outcome.model, outcome.matrix(test[:20]))
    assert (outcome.outputs(test)[:20] == outputs).all()
    metrics = outcome.metrics
    assert error_of(outcome.evaluate(test)) == approx(error_of(metrics.holdout))
    assert error_of(metrics.holdout) < 0.75 * error_of(metrics.baseline)
    assert error_of(metrics.oob) == approx(error_of(metrics.holdout), rel=0.25)


@every_kind
@every_task
def test_threads_change_no_bit(kind, n_classes):
    again = fit(table_of(n_classes), settings=Settings(threads=3), **KINDS[kind])
    outcome, test = trained(kind, n_classes), table_of(n_classes, 1)
    assert (again.outputs(test) == outcome.outputs(test)).all()
    assert again.details.permutation == outcome.details.permutation


@every_kind
@every_task
def test_importances_tell_signal_from_noise(kind, n_classes):
    found = trained(kind, n_classes).details.permutation.importances
    assert found[0].feature == "amount"
    noise = next(each.share for each in found if each.feature == "noise")
    assert noise < found[0].share / 8


@kinds_of_trees
@every_task
def test_shap_adds_up_and_onnx_agrees(kind, n_classes):
    outcome, rows = trained(kind, n_classes), table_of(n_classes, 1)[:40]
    base, contributions = explain(outcome.model, outcome.matrix(rows), 2)
    np.testing.assert_allclose(base + contributions.sum(axis=1), outcome.outputs(rows), atol=1e-9)
    amount, *_, noise = np.abs(contributions).sum(axis=(0, 2))
    assert amount > 3 * noise
    assert_agreement(outcome, rows)


@kinds_of_trees
@pytest.mark.parametrize("n_classes", [0, 2])
def test_partial_dependence_follows_the_mean_prediction(kind, n_classes):
    outcome, rows = trained(kind, n_classes), table_of(n_classes)
    curve = partial_dependence(outcome.model, "amount")
    for value, found in list(zip(curve.grid, curve.values, strict=True))[::10]:
        mean = outcome.outputs(rows.with_columns(amount=value)).mean(axis=0)
        assert found == approx(mean, abs=0.2)


@every_kind
def test_intervals_cover_what_they_say(kind):
    test = table_of(0, 1)
    low, high = trained(kind, 0).intervals(test, 0.8).T
    assert test["y"].is_between(pl.Series(low), pl.Series(high)).mean() == approx(0.8, abs=0.07)


@kinds_of_trees
def test_a_target_that_is_never_negative_is_never_predicted_so(kind):
    table, test = (table_of(0, seed).with_columns(pl.col("y").clip(1) - 1) for seed in (0, 1))
    outcome = fit(table, test, **KINDS[kind])
    outputs = outcome.outputs(test)
    assert min(outputs.min(), outcome.oob["prediction"].min()) >= 0
    assert outcome.intervals(test, 0.9).min() == 0
    assert outcome.evaluate(test).rmse == approx(outcome.metrics.holdout.rmse)
    lowest = test[np.argsort(outputs[:, 0])[::15]]
    base, contributions = explain(outcome.model, outcome.matrix(lowest), 1)
    np.testing.assert_allclose(base + contributions.sum(axis=1), outcome.outputs(lowest), atol=1e-9)
    assert_agreement(outcome, lowest)


@every_kind
def test_oob_is_at_chance_on_random_labels_even_when_groups_repeat_them(kind):
    labels = np.random.default_rng(1).random(1_500) < 0.4
    table = signal_table(1_500).with_columns(y=labels, source=np.arange(1_500))
    outcome = fit(pl.concat([table, table]), group_column="source", **KINDS[kind])
    assert outcome.metrics.oob.roc_auc == approx(0.5, abs=0.04)


@every_kind
def test_weights_decide_between_rows_that_disagree(kind):
    table = signal_table(300, 0).with_columns(w=9.0)
    table = pl.concat([table, table.with_columns(y=pl.col("y") + 10, w=1.0)])
    outcome = fit(table, weight_column="w", **KINDS[kind] | {"min_samples_leaf": 20})
    test = signal_table(300, 0, seed=1)
    assert (outcome.outputs(test)[:, 0] - test["y"]).mean() == approx(1, abs=0.9)


@every_kind
def test_a_decision_flags_its_share(kind):
    outcome = fit(signal_table(1_000), decision={"top": 0.2}, **KINDS[kind])
    labels = outcome.labels(signal_table(1_000, seed=1))
    assert labels.count(outcome.summary.positive_class) == approx(200, abs=60)


@kinds_of_trees
def test_words_are_read(kind):
    random = np.random.default_rng(0)
    words = np.array([f"{a}{b}ing" for a in "bcdfglmp" for b in "aeiou"])
    texts = [" ".join(random.choice(words, 8)) for _ in range(500)]
    table = {"note": texts, "x": random.normal(size=500), "y": ["baing" in t for t in texts]}
    assert fit(table, kinds={"note": "text"}, **KINDS[kind]).metrics.oob.roc_auc > 0.97


@every_kind
def test_progress_rises_and_can_stop_the_job(kind):
    shares = []

    def stop_midway(share):
        shares.append(share)
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(signal_table(300), progress=stop_midway, **KINDS[kind])
    assert shares == sorted(shares) and shares[-1] < 0.6
