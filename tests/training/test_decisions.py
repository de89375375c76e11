"""The positive class, calibration and thresholds."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from pytest import approx
from sklearn import metrics

from service.model.explanation import explain, reasons_for
from service.model.thresholds import thresholds_of
from tests.training.harness import fit, refusal, signal_table


def rare_fraud(n_rows, seed=0):
    """About 4% are fraud, which sorts first."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, n_rows))
    is_fraud = random.random(n_rows) < 1 / (1 + np.exp(3.6 - x[0]))
    return pl.DataFrame({"a": x[0], "b": x[1], "c": x[2], "y": np.where(is_fraud, "fraud", "ok")})


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        (1, 0, 1),
        (1, -1, 1),
        (True, False, True),
        ("Yes", "No", "Yes"),
        ("Y", "N", "Y"),
        ("ok", "fraud", "fraud"),
        ("benign", "malignant", "malignant"),
        (2, 1, 1),
    ],
)
def test_the_positive_class_says_yes_or_is_the_rarer(common, rare, positive):
    table = {"x": np.arange(40.0) % 7, "y": [common] * 30 + [rare] * 10}
    summary = fit(table, n_estimators=3).summary
    assert (summary.positive_class, summary.threshold) == (positive, 0.5)
    assert summary.classes == sorted([common, rare])


@pytest.mark.parametrize("asked", [None, "ok"])
def test_scores_describe_the_positive_class_and_name_it(asked):
    outcome, label = fit(rare_fraud(3000), positive_class=asked), asked or "fraud"
    scores, details = outcome.metrics.oob, outcome.details
    expected = [
        metrics.average_precision_score(
            outcome.oob["actual"] == each, outcome.oob[f"probability_{each}"]
        )
        for each in ("fraud", "ok")
    ]
    assert [each.pr_auc for each in scores.per_class] == approx(expected)
    assert scores.pr_auc == approx(expected[label == "ok"])
    assert scores.positive_class == details.roc.positive_class == label
    commonest = max(details.reliability.bins, key=lambda each: each.n_rows)
    assert details.reliability.positive_class == label
    assert (commonest.observed > 0.9) == (label == "ok")


def test_a_model_that_flags_nobody_says_so_and_a_decision_mends_it():
    table = rare_fraud(3000)
    assert "`decision`" in fit(table).warnings["class_never_predicted"]
    assert "class_never_predicted" not in fit(table, decision={"top": 0.1}).warnings


@pytest.mark.parametrize("n_classes", [2, 5])
def test_calibration_lowers_the_log_loss_of_timid_votes_and_shap_still_adds_up(n_classes):
    table, test = (signal_table(2000, n_classes, seed, noise=0.05) for seed in (0, 1))
    job = {"max_features": 1, "n_estimators": 60}
    calibrated, raw = fit(table, test, **job), fit(table, test, calibration="none", **job)
    assert calibrated.summary.calibrated and not raw.summary.calibrated
    assert calibrated.metrics.holdout.log_loss < 0.85 * raw.metrics.holdout.log_loss
    if n_classes == 2:
        assert calibrated.metrics.holdout.roc_auc == approx(raw.metrics.holdout.roc_auc, abs=1e-6)
    outputs = calibrated.outputs(test[:50])
    assert outputs.min() > 0 and outputs.max() < 1
    base, contributions = explain(calibrated.model, calibrated.matrix(test[:50]), 1)
    assert base + contributions.sum(axis=1) == approx(outputs, abs=1e-9)
    assert contributions.sum(axis=2) == approx(0, abs=1e-9)


@pytest.mark.parametrize("params", [{"class_weight": "balanced"}, {"voting": "hard"}])
def test_calibration_does_not_undo_what_was_asked_for(params):
    table = signal_table(1000, noise=0.05)
    assert not fit(table, max_features=1, n_estimators=30, **params).summary.calibrated


def test_votes_that_are_already_true_are_left_alone():
    assert not fit(signal_table(500, noise=1.5), learners=["linear"]).summary.calibrated


def test_the_table_of_thresholds_counts_the_oob_rows():
    weights = np.arange(2000) % 3
    outcome = fit(
        rare_fraud(2000).with_columns(w=weights), weight_column="w", decision={"top": 0.2}
    )
    table = thresholds_of(outcome.summary, outcome.details)
    chances, is_fraud = (
        each.to_numpy()
        for each in (outcome.oob["probability_fraud"], outcome.oob["actual"] == "fraud")
    )
    assert len(table.points) > 50 and table.threshold in [each.threshold for each in table.points]
    for point in table.points:
        flagged = (chances >= point.threshold) * weights
        hits, positives = flagged[is_fraud].sum(), weights[is_fraud].sum()
        assert (point.true_positives, point.false_negatives) == (hits, positives - hits)
        assert point.false_positives + point.true_negatives == weights[~is_fraud].sum()
        assert point.flagged_share == approx(flagged.sum() / weights.sum())
        assert point.lift == approx(point.recall / point.flagged_share)
        assert (point.precision, point.recall) == approx((hits / flagged.sum(), hits / positives))


def test_each_kind_of_decision_holds_on_new_rows():
    table, test = rare_fraud(6000), rare_fraud(8000, seed=1)
    is_fraud = (test["y"] == "fraud").to_numpy()

    def flagged(**decision):
        outcome = fit(table, test, decision=decision)
        chances, flags = outcome.outputs(test)[:, 0], np.array(outcome.labels(test)) == "fraud"
        assert (flags == (chances >= outcome.summary.threshold)).all()
        assert np.array(outcome.metrics.holdout.confusion_matrix)[:, 0].sum() == flags.sum()
        return flags, chances

    def cost(flags):
        return (flags & ~is_fraud).sum() + 10 * (~flags & is_fraud).sum()

    assert flagged(top=0.1)[0].mean() == approx(0.1, abs=0.015)
    flags, chances = flagged(threshold=0.07)
    assert (flags == (chances >= 0.07)).all()
    flags, chances = flagged(cost_false_positive=1, cost_false_negative=10)
    assert cost(flags) < 1.05 * min(cost(chances >= each) for each in np.arange(0, 0.5, 0.005))


def test_costs_are_met_even_when_the_probabilities_are_not_true():
    costs = {"cost_false_positive": 1, "cost_false_negative": 10}
    outcome = fit(rare_fraud(4000), decision=costs, class_weight="balanced", max_depth=2)
    assert outcome.summary.threshold > 0.4


@pytest.mark.parametrize(
    "decision", [{}, {"top": 0.1, "threshold": 0.5}, {"cost_false_positive": 1}, {"top": 1}]
)
def test_a_decision_takes_one_rule(decision):
    with pytest.raises(ValidationError):
        fit(rare_fraud(100), decision=decision)


@pytest.mark.parametrize(
    ("n_classes", "fields", "field"),
    [
        (3, {"decision": {"top": 0.1}}, "decision"),
        (0, {"positive_class": 1}, "positive_class"),
        (2, {"positive_class": "class 7"}, "positive_class"),
        (2, {"decision": {"top": 0.1}, "bootstrap": False}, "params.bootstrap"),
    ],
)
def test_a_decision_that_cannot_be_made_is_refused(n_classes, fields, field):
    assert refusal(signal_table(100, n_classes), **fields).fields[0] == field


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_reasons_are_the_largest_shap_values_of_the_class_that_matters(n_classes):
    table = signal_table(300, n_classes)
    outcome = fit(table, n_estimators=10, positive_class="class 0" if n_classes == 2 else None)
    matrix, outputs = outcome.matrix(table[:20]), outcome.outputs(table[:20])
    explained = outputs.argmax(axis=1) * (n_classes > 2)
    values = explain(outcome.model, matrix, 1)[1][np.arange(20), :, explained]
    reasons = reasons_for(outcome.model, matrix, outputs, 3, 1)
    assert np.array_equal(reasons.columns, np.argsort(-np.abs(values))[:, :3])
    assert reasons.contributions == approx(np.take_along_axis(values, reasons.columns, 1))
    assert reasons_for(outcome.model, matrix, outputs, 99, 1).columns.shape == (20, 5)


def test_calibration_costs_no_accuracy_among_many_classes():
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(150, 6)), random.integers(0, 150, 12_000)
    rows = centres[labels] + 0.8 * random.normal(size=(12_000, 6))
    table = pl.DataFrame(rows).with_columns(y=pl.Series([f"class {code}" for code in labels]))
    calibrated, raw = (
        fit(table[:6000], table[6000:], n_estimators=50, min_samples_split=16, calibration=how)
        for how in ("auto", "none")
    )
    assert calibrated.summary.calibrated
    assert calibrated.metrics.holdout.accuracy > raw.metrics.holdout.accuracy - 0.004
