import numpy as np
import polars as pl
import pytest
from pytest import approx

from service.errors import InvalidInput
from service.model.intervals import CHANCES
from service.training.intervals import weighted_quantiles
from tests.training.harness import fit, signal_table


def coverage(intervals, targets, weights=None):
    low, high = intervals.T
    targets = np.asarray(targets)
    return np.average((low <= targets) & (targets <= high), weights=weights)


@pytest.mark.parametrize("params", [{}, {"learners": ["linear"], "n_estimators": 30}])
def test_intervals_cover_their_level(params):
    outcome, test = fit(signal_table(3000, 0), **params), signal_table(10_000, 0, seed=1)
    for level, slack in [(0.5, 0.03), (0.9, 0.02), (0.99, 0.007)]:
        assert coverage(outcome.intervals(test, level), test["y"]) == approx(level, abs=slack)


def test_the_width_follows_the_noise_where_the_mean_is_flat():
    def table(n_rows, seed):
        random = np.random.default_rng(seed)
        x, other = random.random((2, n_rows))
        y = (0.1 + 1.9 * x) * random.normal(size=n_rows)
        return pl.DataFrame({"x": x, "other": other, "y": y})

    outcome, test = fit(table(3000, 0)), table(10_000, 1)
    intervals, x = outcome.intervals(test, 0.9), test["x"].to_numpy()
    widths = np.diff(intervals)
    assert widths[x > 0.9].mean() > 3 * widths[x < 0.1].mean()
    for part in (x < 0.5, x > 0.5):
        assert coverage(intervals[part], test["y"].filter(part)) == approx(0.9, abs=0.04)


def test_skewed_noise_gives_a_lopsided_interval():
    random = np.random.default_rng(0)
    outcome = fit({"x": random.random(2000), "y": random.exponential(size=2000)})
    rows = [{"x": x} for x in np.linspace(0, 1, 50).tolist()]
    below, above = (outcome.intervals(rows, 0.9) - outcome.outputs(rows)).mean(axis=0)
    assert (below, above) == approx((-0.95, 2), abs=0.25)


def test_with_weights_the_level_holds_by_weight():
    def table(seed):
        random = np.random.default_rng(seed)
        heavy = random.random(4000) < 0.3
        y = random.normal(size=4000) * np.where(heavy, 5, 1)
        return pl.DataFrame({"x": random.random(4000), "w": np.where(heavy, 20, 1), "y": y})

    test = table(1)
    intervals = fit(table(0), weight_column="w", n_estimators=40).intervals(test, 0.9)
    assert coverage(intervals, test["y"], test["w"]) == approx(0.9, abs=0.03)


def test_a_level_past_what_the_rows_can_show_still_widens_the_interval():
    random, missed = np.random.default_rng(0), []
    for _ in range(200):
        quantiles = weighted_quantiles(random.normal(size=30), np.ones(30))
        low, high = np.interp([0.005, 0.995], CHANCES, quantiles)
        missed.append(1 - coverage(np.array([[low, high]]), random.normal(size=1000)))
    # The extremes of 30 values alone would miss 2 in 31.
    assert np.mean(missed) < 0.02


@pytest.mark.parametrize(
    ("table", "params", "cause"),
    [
        (signal_table(50), {}, "for regression"),
        (signal_table(50, 0), {"bootstrap": False}, "left out of training"),
        (signal_table(8, 0), {}, "left out of training"),
    ],
)
def test_intervals_that_cannot_be_calibrated_are_refused(table, params, cause):
    with pytest.raises(InvalidInput, match=cause):
        fit(table, n_estimators=10, **params).intervals(table, 0.9)
