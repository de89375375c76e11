"""Each tree puts a feature's levels in an order of its own, then splits them like numbers.

The order comes from the tree's in-bag rows alone: one taken from all rows would leak the target
into the OOB score. A level that the tree did not see gets the missing rank.
"""

import numpy as np

from service.forest.binning import MISSING, Binned, starts_of
from service.forest.compiling import inlined, kernel, unsigned
from service.forest.lanes import WIDTH, aligned_zeros, fill, load, positions, store, where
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


# Each level has a block of lanes, of which these are used.
WEIGHT, SQUARED_WEIGHT, SIGNAL = 0, 1, 2


def order_levels(
    binned: Binned, offsets: np.ndarray, sample: Sample, signal: np.ndarray
) -> np.ndarray:
    """The tree's rank of each level: uint16, read at a feature's offset plus the level's rank.

    `signal` holds a number per sampled row.
    """
    length, features = offsets[-1], np.flatnonzero(offsets[:-1])
    sums, keys, order = (
        aligned_zeros((length, WIDTH)),
        np.zeros(length),
        np.zeros(length, np.uint16),
    )
    place_levels(binned.by_row, features, offsets[features], sample, signal, sums, keys)
    owners = np.repeat(offsets[features], binned.bins.n_levels[features] + 1)
    rank_levels(np.argsort(keys[1:], kind="stable"), owners, sums, order)
    return order


@kernel
def place_levels(
    ranks: np.ndarray, features: np.ndarray, offsets: np.ndarray, sample: Sample,
    signal: np.ndarray, sums: np.ndarray, keys: np.ndarray,
) -> None:  # fmt: skip
    mean, variance = weighted_moments(signal, sample.weights)
    for i in range(len(signal)):
        row, weight = ranks[unsigned(sample.rows[i])], sample.weights[i]
        amounts = where(positions() == SQUARED_WEIGHT, fill(weight), 1.0)
        amounts = where(positions() == SIGNAL, signal[i] - mean, amounts) * weight
        for j in range(len(features)):
            place = (offsets[j] + row[unsigned(features[j])]) * WIDTH
            store(sums, place, load(sums, place) + amounts)
    for j in range(len(features)):
        end = offsets[j + 1] if j + 1 < len(features) else len(keys)
        shrink_means(sums, offsets[j] + 1, end, variance, keys)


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
def shrink_means(sums: np.ndarray, start: int, end: int, variance: float, keys: np.ndarray) -> None:
    """Empirical Bayes: the spread of the levels' means, less what chance explains, is signal."""
    weight = spread = chance = 0.0
    for level in range(start, end):
        if sums[level, WEIGHT] > 0:
            weight += sums[level, WEIGHT]
            spread += sums[level, SIGNAL] ** 2 / sums[level, WEIGHT]
            chance += sums[level, SQUARED_WEIGHT] / sums[level, WEIGHT]
    noise = max(variance - spread / weight, 0.0) / max(1 - chance / weight, 1e-9)
    between = max(spread - chance * noise, 0.0) / weight
    for level in range(start, end):
        if sums[level, WEIGHT] > 0:
            n_rows = sums[level, WEIGHT] ** 2 / sums[level, SQUARED_WEIGHT]
            reliability = between and between / (between + noise / n_rows)
            if reliability >= LEAST_RELIABILITY and n_rows >= 3:
                keys[level] = reliability * sums[level, SIGNAL] / sums[level, WEIGHT]


@kernel
def rank_levels(
    by_key: np.ndarray, owners: np.ndarray, sums: np.ndarray, order: np.ndarray
) -> None:
    """Number each feature's seen levels from 1, by key, counting in its missing rank's entry."""
    for position in by_key:
        level, counter = position + 1, owners[position]
        if level != counter and sums[level, WEIGHT] > 0:
            order[counter] += 1
            order[level] = order[counter]
    for counter in owners:
        order[counter] = MISSING
