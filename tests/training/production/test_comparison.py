from itertools import combinations

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

from service.training.production.comparison import FALSE_WINS, compare, critical_t
from service.training.production.promotion import SOUND_ERRORS, why_unsound
from tests.training.harness import SETTINGS, fit, stored


def table(n_rows, seed, n_classes=0):
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, n_rows))
    y = a + b * c + 0.5 * b + noise
    if n_classes:
        y = np.array(list("pqr"))[np.digitize(y, [0, 1][: n_classes - 1])]
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": y})


def compared(first, second, rows):
    return compare([first.entrant("first"), second.entrant("second")], stored(rows), SETTINGS)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_two_seeds_tie_and_a_worse_model_loses(n_classes):
    training, test = stored(table(1000, 0, n_classes)), stored(table(3000, 1, n_classes))
    seeds = [fit(training, random_state=seed) for seed in range(8)]
    ties = [compared(*pair, test).winner is None for pair in combinations(seeds, 2)]
    assert np.mean(ties) >= 0.9
    assert compared(fit(training, exclude=["a"]), seeds[0], test).winner == "second"


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_standard_error_is_the_spread_of_the_difference_over_datasets(n_classes):
    training = stored(table(500, 0, n_classes))
    pair = fit(training, n_estimators=20), fit(training, n_estimators=20, exclude=["c"])
    found = [compared(*pair, table(300, seed, n_classes)) for seed in range(1, 81)]
    spread = np.std([each.difference for each in found])
    assert np.mean([each.std_error for each in found]) == approx(spread, rel=0.2)


def test_copies_of_a_groups_row_do_not_lower_the_standard_error():
    training, test = (table(200, seed).with_row_index("g") for seed in (0, 1))
    pair = fit(training, exclude=["c", "g"]), fit(training, group_column="g")
    once, copied = compared(*pair, test), pl.concat([test] * 9)
    assert compared(*pair, copied).std_error == approx(once.std_error)
    ungrouped = compared(*pair, copied.drop("g"))
    assert ungrouped.std_error == approx(once.std_error / 3, rel=0.01)
    assert [each.code for each in ungrouped.warnings] == ["ungrouped_margin"]


def test_the_critical_value_is_students():
    for freedom in (3, 17, 1000):
        assert critical_t(freedom) == approx(stats.t.isf(FALSE_WINS / 2, freedom), rel=0.02)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_shuffled_targets_are_unsound_and_true_ones_are_sound(n_classes):
    for seed in range(10):
        rows = table(400, seed, n_classes)
        assert why_unsound(fit(rows.with_columns(pl.col("y").shuffle(seed))).summary)
    assert why_unsound(fit(rows).summary) is None


def test_a_model_that_ranks_rare_classes_is_sound_though_its_accuracy_is_near_guessing():
    rows = table(1500, 0)
    summary = fit(
        rows.with_columns(y=pl.Series(np.digitize(rows["y"], [2.5, 3.2]))), task="classification"
    ).summary
    headline = summary.metrics.headline
    assert headline.value - headline.baseline < SOUND_ERRORS["accuracy"] * headline.std_error
    assert why_unsound(summary) is None
