import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from service.forest.votes import VoteSums
from service.model.output import Output
from service.training.assessment.scores import Predicted
from service.training.examples import Examples
from tests.training.harness import fit, repeated, signal_table


def expected_scores(actual, outputs, weights, classes):
    """scikit-learn's values of every score."""
    weighted = {"sample_weight": weights}
    if classes is None:
        return {
            "r2": metrics.r2_score(actual, outputs, **weighted),
            "rmse": metrics.root_mean_squared_error(actual, outputs, **weighted),
            "mae": metrics.mean_absolute_error(actual, outputs, **weighted),
        }
    predicted = np.array(classes)[outputs.argmax(axis=1)]
    truth, chances = actual[:, None] == np.array(classes), outputs
    if len(classes) == 2:
        truth, chances = truth[:, 1], outputs[:, 1]
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        actual, predicted, zero_division=np.nan, **weighted
    )
    return {
        "accuracy": metrics.accuracy_score(actual, predicted, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted, **weighted),
        "roc_auc": metrics.roc_auc_score(truth, chances, **weighted),
        "pr_auc": metrics.average_precision_score(truth, chances, **weighted),
        "log_loss": metrics.log_loss(actual, outputs, **weighted),
        "brier": metrics.brier_score_loss(actual, outputs, labels=classes, **weighted),
        "confusion_matrix": metrics.confusion_matrix(actual, predicted, **weighted),
        "precision": precision,
        "recall": recall,
    }


def assert_scores(scores, *arguments):
    found = scores.model_dump()
    for name in ("precision", "recall"):
        found[name] = [each[name] for each in found["per_class"] or []]
    for name, expected in expected_scores(*arguments).items():
        assert np.array(found[name], float) == approx(expected, abs=1e-9, nan_ok=True), name


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_every_score_equals_scikit_learns(n_classes, weighted):
    weights = np.random.default_rng(1).lognormal(size=600) if weighted else np.ones(600)
    table = signal_table(600, n_classes).with_columns(w=weights)
    training, holdout = table[:400], table[400:]
    # So few full trees give ties, probabilities of 0, and rows that are never left out.
    outcome = fit(training, holdout, weight_column="w", n_estimators=6, min_samples_split=2)
    classes, found = outcome.summary.classes, outcome.metrics

    for scores, rows in [
        (found.holdout, holdout), (outcome.evaluate(holdout), holdout), (found.train, training),
    ]:  # fmt: skip
        assert_scores(scores, rows["y"].to_numpy(), outcome.outputs(rows), rows["w"], classes)

    oob = outcome.oob.filter(pl.col("n_votes") > 0)
    outputs = oob.select("^probability_.*$" if classes else "prediction").to_numpy()
    assert oob["actual"].equals(training["y"].gather(oob["row"]))
    assert (found.oob.n_rows, found.oob.coverage) == (oob.height, oob.height / 400)
    assert_scores(found.oob, oob["actual"].to_numpy(), outputs, weights[oob["row"]], classes)

    actual = training["y"].to_numpy()
    known = actual[:, None] == np.array(classes) if classes else actual[:, None]
    constant = np.tile(np.average(known, axis=0, weights=weights[:400]), (400, 1))
    assert_scores(found.baseline, actual, constant, weights[:400], classes)


def test_whole_weights_give_a_confusion_matrix_of_whole_numbers():
    table = signal_table(200).with_columns(w=np.resize([1, 2, 3], 200))
    cells = np.array(fit(table, weight_column="w", n_estimators=40).metrics.oob.confusion_matrix)
    assert cells.dtype == np.int64 and cells.sum() == table["w"].sum()


@pytest.mark.parametrize("variant", ["plain", "weights", "groups"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_standard_error_matches_the_spread_over_fresh_samples(n_classes, variant):
    random, copies = np.random.default_rng(0), 3 if variant == "groups" else 1
    classes, n_rows = list(range(n_classes)) or None, 300 * copies
    headlines = []
    for _ in range(300):
        sums = random.dirichlet(np.ones(max(n_classes, 2)), 300)
        drawn = (random.random((300, 1)) > sums.cumsum(axis=1)).sum(axis=1)
        sums = sums if n_classes > 2 else sums[:, 1:]
        targets = drawn if n_classes else sums[:, 0] + random.normal(0, 0.2, 300)
        examples = Examples(
            matrix=np.empty((n_rows, 0)),
            targets=targets.repeat(copies).astype(float),
            weights=random.random(n_rows) ** 2 if variant == "weights" else np.ones(n_rows),
            groups=np.arange(300).repeat(copies) if variant == "groups" else None,
            positions=np.arange(n_rows),
        )
        vote_sums = VoteSums(sums.repeat(copies, axis=0), np.ones(n_rows, np.int32))
        scorer = Predicted(vote_sums, examples).scorer(
            classes, Output(n_classes=len(classes or ()))
        )
        headlines.append(scorer.headline())
    spread = np.std([each.value for each in headlines])
    assert np.mean([each.std_error for each in headlines]) == approx(spread, rel=0.12)


@pytest.mark.parametrize(
    ("n_classes", "criterion"), [(0, "squared_error"), (2, "gini"), (2, "entropy"), (5, "gini")]
)
def test_test_scores_sit_in_scikit_learns_band(n_classes, criterion):
    training, test = signal_table(800, n_classes), signal_table(3000, n_classes, seed=1)
    shared = {"n_estimators": 40, "max_features": 2, "criterion": criterion, "min_samples_split": 2}
    ours, theirs = [], []
    for seed in range(3):
        scores = fit(
            training, test, random_state=seed, calibration="none", **shared
        ).metrics.holdout
        ours.append(scores.brier if n_classes else scores.rmse)
        kind = RandomForestClassifier if n_classes else RandomForestRegressor
        peer = kind(random_state=seed, **shared).fit(training.drop("y"), training["y"])
        if n_classes:
            chances = peer.predict_proba(test.drop("y"))
            theirs.append(metrics.brier_score_loss(test["y"], chances, labels=peer.classes_))
        else:
            theirs.append(metrics.root_mean_squared_error(test["y"], peer.predict(test.drop("y"))))
    assert np.mean(ours) == approx(np.mean(theirs), rel=0.02)


def test_rows_never_left_out_are_not_scored():
    table = repeated("x,y / 1,1000 / 2,1001 / 3,1002")
    outcome = fit(table, task="regression", n_estimators=2)
    assert outcome.metrics.oob.coverage == approx(0.6, abs=0.15)
    assert outcome.metrics.oob.rmse == approx(0, abs=1e-9)
    assert outcome.oob["prediction"].is_null().equals(outcome.oob["n_votes"] == 0)
    assert outcome.oob.height == 60 and "low_oob_coverage" in outcome.warnings


@pytest.mark.parametrize("n_classes", [0, 2])
def test_rows_of_weight_zero_are_not_counted_as_scored(n_classes):
    table = signal_table(200, n_classes).with_columns(w=np.arange(200) % 4)
    found = fit(table, table, weight_column="w").metrics
    for scores in (found.oob, found.baseline, found.holdout, found.train):
        assert (scores.n_rows, scores.coverage) == (150, 1)
        assert sum(each.n_rows for each in scores.per_class or []) == 150 * bool(n_classes)


def test_the_oob_curve_holds_the_scores_of_the_smaller_forests():
    table = signal_table(300)
    job = {"min_samples_split": 4, "calibration": "none"}
    points = fit(table, n_estimators=25, **job).details.oob_curve.points
    assert [point.n_estimators for point in points] == [1, 2, 3, 5, 10, 20, 25]
    smaller = fit(table, n_estimators=10, **job).metrics.oob
    for name in ("coverage", "roc_auc", "brier", "accuracy"):
        assert getattr(points[4], name) == getattr(smaller, name)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_roc_curve_encloses_its_auc(n_classes):
    outcome = fit(signal_table(1000, n_classes), holdout_fraction=0.3, n_estimators=30)
    for name in ("oob", "holdout", "train"):
        curve = getattr(outcome.details.roc, name)
        assert curve.auc == getattr(outcome.metrics, name).roc_auc
        assert np.trapezoid(curve.tpr, curve.fpr) == approx(curve.auc, abs=0.005)
        assert (curve.fpr[0], curve.tpr[0], curve.fpr[-1], curve.tpr[-1]) == (0, 0, 1, 1)


def test_the_reliability_curve_bins_the_oob_probabilities():
    outcome = fit(signal_table(1000), n_estimators=40)
    chance = pl.col("probability_class 1")
    expected = (
        outcome.oob.group_by(bin=(chance * 10).floor().clip(0, 9))
        .agg(chance.mean(), (pl.col("actual") == "class 1").mean(), pl.len())
        .sort("bin")
    )
    found = [list(dict(each).values()) for each in outcome.details.reliability.bins]
    assert np.array(found) == approx(expected.drop("bin").to_numpy())


def test_a_large_offset_in_the_target_changes_no_score():
    table = signal_table(400, 0)
    plain, shifted = (
        fit(table.with_columns(pl.col("y") + offset), n_estimators=30, min_samples_split=16)
        for offset in (0, 1e11)
    )
    assert shifted.metrics.oob.r2 == approx(plain.metrics.oob.r2, abs=0.005)
