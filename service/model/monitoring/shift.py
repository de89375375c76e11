"""How far counted rows lie from the training rows, and whether that is more than chance."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from service.forest.counting import MISSING, N_SLOTS, UNSEEN
from service.model.monitoring.reference import HISTOGRAM, SQUARES, SUMS

LEAST_ROWS = 100
LEAST_PSI = 0.1
# In standard deviations of the training rows' predictions. It comes to about the same as LEAST_PSI.
LEAST_MEAN_SHIFT = 0.3
# For rows like the training rows: the chance that any column is called drifted, and the same again
# for the prediction.
FALSE_ALARMS = 0.001
# An empty slot would make the PSI infinite.
LEAST_SHARE = 1e-4


class Shift(NamedTuple):
    """Each array has the columns, and then the prediction. NaN is unknown."""

    n_rows: int
    psi: np.ndarray
    drifted: np.ndarray


def measure_shift(training: np.ndarray, counts: np.ndarray) -> Shift:
    """Of `Reference.training` and counts that the same reference made, flat or not."""
    counts = counts.reshape(-1, N_SLOTS)
    before, singletons = training.reshape(2, -1, N_SLOTS)
    n_rows, n_series = int(counts[0].sum()), len(counts) + SUMS
    if not n_rows or not before.any():
        return Shift(n_rows, np.full(n_series, np.nan), np.zeros(n_series, bool))
    expected = with_expected_unseen(before[:SUMS], singletons[:SUMS], counts[:SUMS])
    psi = stability_index(expected, counts[:SUMS])
    drifted = (psi >= LEAST_PSI) & beyond_chance(expected, counts[:SUMS])
    if np.count_nonzero(before[SQUARES]) > 2:
        # Multiclass: the classes' mean probabilities are the shares.
        psi[-1] = stability_index(before[SUMS], counts[SUMS])
    drifted[-1] = mean_has_moved(before, counts)
    return Shift(n_rows, psi, drifted & (n_rows >= LEAST_ROWS))


def with_expected_unseen(
    before: np.ndarray, singletons: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """A column of many rare levels always meets new ones, in place of those that it saw once."""
    scaled = shares(counts) * before.sum(axis=1, keepdims=True)
    met, replaced = scaled[:, UNSEEN], singletons.copy()
    # Pooled levels were counted as gaps, so they come first, as far as gaps are lacking.
    lacking = np.maximum(before[:, MISSING] - scaled[:, MISSING], 0)
    pooled = np.min([singletons[:, MISSING], lacking, met], axis=0)
    replaced[:, MISSING] = 0
    replaced *= np.minimum((met - pooled) / np.maximum(replaced.sum(axis=1), 1), 1)[:, None]
    replaced[:, MISSING] = pooled
    expected = np.maximum(before - replaced, 0)
    expected[:, UNSEEN] = replaced.sum(axis=1)
    return expected


def shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)


def stability_index(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    was, now = (np.maximum(shares(counts), LEAST_SHARE) for counts in (before, after))
    return ((now - was) * np.log(now / was)).sum(axis=-1)


def critical_z(n_tests: int) -> float:
    return -NormalDist().inv_cdf(FALSE_ALARMS / n_tests)


def beyond_chance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The G-test that two samples share one distribution, for each row."""
    pooled, g = shares(before + after), np.zeros(len(before))
    for counts in (before, after):
        ratios = np.divide(shares(counts), pooled, out=np.ones_like(pooled), where=counts > 0)
        g += 2 * (counts * np.log(ratios)).sum(axis=1)
    # The range's two ends are the training rows' own, which is worth a degree of freedom each.
    freedom = np.count_nonzero(pooled, axis=1) + 1
    # Wilson and Hilferty's quantile of the chi-squared distribution.
    spread = 2 / (9 * freedom)
    return g > freedom * (1 - spread + critical_z(len(before)) * np.sqrt(spread)) ** 3


def output_moments(counts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The number of predictions, and each output's mean and variance."""
    n_rows = max(counts[HISTOGRAM, :MISSING].sum(), 1)
    means = counts[SUMS] / n_rows
    return n_rows, means, np.maximum(counts[SQUARES] / n_rows - means**2, 0)


def mean_has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    """The histogram cannot decide: an OOB prediction has fewer members, so it spreads otherwise."""
    (n_before, was, variance), (n_after, now, new_variance) = map(output_moments, (before, after))
    variance = np.maximum(variance, (1e-6 * was) ** 2)
    error = np.sqrt(np.maximum(variance, new_variance) * (1 / n_before + 1 / n_after))
    bar = critical_z(2 * max(int(np.count_nonzero(variance)), 1)) * error
    return bool((np.abs(now - was) > np.maximum(bar, LEAST_MEAN_SHIFT * np.sqrt(variance))).any())
