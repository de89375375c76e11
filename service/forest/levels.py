"""Each tree puts a feature's levels in an order of its own, then splits them like numbers.

The order comes from the tree's in-bag rows alone: one taken from all rows would leak the target
into the OOB score. A level that the tree did not see gets the missing rank.
"""

from typing import NamedTuple

import numpy as np

from service.forest.binning import Binned, starts_of
from service.forest.compiling import inlined, kernel
from service.forest.sampling import Sample

# A level is placed by its mean target only if at least this share of that mean's variance is
# signal. Placing the others would sort them by their noise, which the tree then fits.
LEAST_RELIABILITY = 0.8


def order_offsets(n_levels: np.ndarray) -> np.ndarray:
    """Where each feature's ranks start in a tree's order, or 0 for a feature that needs none.

    The last entry is the order's length.
    """
    lengths = np.where(n_levels > 2, n_levels.astype(np.int64) + 1, 0)
    offsets = starts_of(lengths) + 1
    offsets[:-1][lengths == 0] = 0
    return offsets


class LevelSums(NamedTuple):
    """Per level, laid out like an order."""

    weight: np.ndarray
    squared_weight: np.ndarray
    signal: np.ndarray


def order_levels(
    binned: Binned, offsets: np.ndarray, sample: Sample, signal: np.ndarray
) -> np.ndarray:
    """The tree's rank of each level: uint16, read at a feature's offset plus the level's rank.

    `signal` holds a number per sampled row.
    """
    length = offsets[-1]
    keys = np.zeros(length)
    sums = LevelSums(np.zeros(length), np.zeros(length), np.zeros(length))
    place_levels(binned, offsets, sample, signal, sums, keys)
    order = np.zeros(length, np.uint16)
    rank_levels(np.argsort(keys, kind="stable"), offsets, sums.weight, np.empty_like(keys), order)
    return order


@kernel
def place_levels(
    binned: Binned,
    offsets: np.ndarray,
    sample: Sample,
    signal: np.ndarray,
    sums: LevelSums,
    keys: np.ndarray,
) -> None:
    mean, variance = weighted_moments(signal, sample.weights)
    for feature in range(binned.n_features):
        offset = offsets[feature]
        if offset:
            ranks = binned.ranks[feature * binned.n_rows :]
            for i in range(len(signal)):
                level = np.uint64(offset + ranks[np.uint32(sample.rows[i])])
                weight = sample.weights[i]
                sums.weight[level] += weight
                sums.squared_weight[level] += weight * weight
                sums.signal[level] += weight * (signal[i] - mean)
            end = offset + binned.bins.n_levels[feature] + 1
            shrink_means(sums, offset + 1, end, variance, keys)


@inlined
def weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    weight = first = second = 0.0
    for i in range(len(values)):
        deviation = values[i] - values[0]
        weight += weights[i]
        first += weights[i] * deviation
        second += weights[i] * deviation * deviation
    return values[0] + first / weight, second / weight - (first / weight) ** 2


@inlined
def shrink_means(sums: LevelSums, start: int, end: int, variance: float, keys: np.ndarray) -> None:
    """Empirical Bayes: the spread of the levels' means, less what chance explains, is signal."""
    weight = spread = chance = 0.0
    for level in range(start, end):
        if sums.weight[level] > 0:
            weight += sums.weight[level]
            spread += sums.signal[level] ** 2 / sums.weight[level]
            chance += sums.squared_weight[level] / sums.weight[level]
    noise = max(variance - spread / weight, 0.0) / max(1 - chance / weight, 1e-9)
    between = max(spread - chance * noise, 0.0) / weight
    for level in range(start, end):
        if sums.weight[level] > 0:
            n_rows = sums.weight[level] ** 2 / sums.squared_weight[level]
            reliability = between / (between + noise / n_rows)
            if reliability >= LEAST_RELIABILITY and n_rows >= 3:
                keys[level] = reliability * sums.signal[level] / sums.weight[level]


@kernel
def rank_levels(
    by_key: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    order: np.ndarray,
) -> None:
    """Number each feature's seen levels from 1, in the order that they come in `by_key`."""
    end = offsets[-1]
    for feature in range(len(offsets) - 2, -1, -1):
        if offsets[feature]:
            weights[offsets[feature]] = 0  # the place of the missing rank
            for level in range(offsets[feature], end):
                owners[level] = offsets[feature]
            end = offsets[feature]
    for level in by_key:
        if weights[level] > 0:
            counter = np.int64(owners[level])
            order[counter] += 1
            order[level] = order[counter]
    for feature in range(len(offsets) - 1):
        order[offsets[feature]] = 0
