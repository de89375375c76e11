import numpy as np
import pytest
from pytest import approx

from tests.training.harness import fit, signal_table

FULL_TREES = {"min_samples_split": 2, "max_features": 2}


def bounded_table(n_rows, n_classes, seed=0):
    """Without outliers in the target, a few dozen training sets pin a variance down."""
    table = signal_table(n_rows, n_classes, seed)
    return table if n_classes else table.with_columns(table["y"].clip(-2, 2))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_study_predicts_the_variance_of_independently_trained_forests(n_classes):
    table = bounded_table(5000, n_classes)
    study = fit(table, variance_repeats=40, n_estimators=10, **FULL_TREES).details.variance
    assert (study.n_training_rows, study.n_test_rows) == (100, 1000)
    curve = {point.n_estimators: point.variance for point in study.curve}
    assert (curve[1], curve[10]) == (study.tree_variance, study.forest_variance)
    rho, sigma_squared = study.correlation, study.tree_variance
    assert curve[500] == approx(rho * sigma_squared + (1 - rho) * sigma_squared / 500)

    test, trees = bounded_table(1000, n_classes, seed=1), []
    for seed in range(40):
        outcome = fit(
            bounded_table(100, n_classes, seed=100 + seed),
            n_estimators=10, random_state=seed, **FULL_TREES,
        )  # fmt: skip
        trees.append(outcome.model.ensemble.each_member(outcome.matrix(test), 10))
    trees = np.array(trees)  # (forests, rows, trees, outputs)
    for size in (1, 3, 10):
        forests = trees[:, :, :size].mean(axis=2)
        assert curve[size] == approx(forests.var(axis=0, ddof=1).sum(axis=1).mean(), rel=0.1)

    truth = test["y"].to_numpy()[:, None]
    if n_classes:
        truth = (truth == np.array(outcome.summary.classes))[:, -trees.shape[3] :]
    error = ((forests - truth) ** 2).sum(axis=2).mean()
    assert study.bias_squared_plus_noise + study.forest_variance == approx(error, rel=0.15)


def test_the_correlation_rises_with_max_features():
    table = signal_table(2500, 0)
    job = {"variance_repeats": 10, "n_estimators": 30, "min_samples_split": 2}
    low, middle, high = (
        fit(table, max_features=count, **job).details.variance.correlation for count in (1, 3, 5)
    )
    assert 0 < low < middle < high < 1


def test_least_squares_shows_its_textbook_variance():
    random = np.random.default_rng(0)
    x = random.normal(size=10_000)
    outcome = fit(
        {"x": x, "y": 3 * x + random.normal(size=10_000)},
        learners=["linear"], bootstrap=False, n_estimators=1, variance_repeats=40,
    )  # fmt: skip
    study = outcome.details.variance
    # Two coefficients, noise of variance 1, and members that are all alike.
    assert study.forest_variance == approx(2 / study.n_training_rows, rel=0.35)
    assert study.correlation == approx(1) and study.bias_squared_plus_noise == approx(1, abs=0.08)
