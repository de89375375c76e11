"""Each tree puts a feature's levels in an order of its own, then splits them like numbers.

The order comes from the tree's in-bag rows alone: one taken from all rows would leak the target
into the OOB score. A level that the tree did not see gets the missing rank.
"""

import numpy as np

from service.forest.binning import MISSING, Binned, starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.sampling import Sample, below, derive
from service.forest.simd import WIDTH, aligned_zeros, fill, load, positions, store, where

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
WEIGHT, SQUARED_WEIGHT, SIGNAL, SQUARED_SIGNAL = 0, 1, 2, 3
NO_ORDER = np.zeros(1, np.uint16)


def order_levels(
    binned: Binned,
    offsets: np.ndarray,
    sample: Sample,
    n_classes: int,
    by_name: bool,
    seed: np.uint64,
) -> np.ndarray:
    """The tree's rank of each level: uint16, read at a feature's offset plus the level's rank."""
    length, features = offsets[-1], np.flatnonzero(offsets[:-1])
    starts, sums = offsets[features], aligned_zeros((length, WIDTH))
    keys, order = np.zeros(length), np.zeros(length, np.uint16)
    place_levels(binned.by_row, features, starts, sample, n_classes, by_name, seed, sums, keys)
    owners = np.repeat(starts, binned.bins.n_levels[features] + 1)
    rank_levels(np.argsort(keys[1:], kind="stable"), owners, sums, order)
    return order


@kernel
def place_levels(
    ranks: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    sample: Sample,
    n_classes: int,
    by_name: bool,
    seed: np.uint64,
    sums: np.ndarray,
    keys: np.ndarray,
) -> None:
    for i in range(len(sample.rows)):
        row, weight = ranks[unsigned(sample.rows[i])], sample.weights[i]
        signal = sample.targets[i] - sample.targets[0]
        if n_classes > 2:  # classes have no order, so each tree gives them random places on a line
            signal = below(derive(~seed, signed(sample.targets[i])), 1 << 20) / (1 << 20)
        amounts = where(positions() == SQUARED_WEIGHT, fill(weight), 1.0)
        amounts = where(positions() == SIGNAL, signal, amounts)
        amounts = where(positions() == SQUARED_SIGNAL, signal * signal, amounts) * weight
        for j in range(len(features)):
            place = (starts[j] + row[unsigned(features[j])]) * WIDTH
            store(sums, place, load(sums, place) + amounts)
    for j in range(0 if by_name else len(features)):
        end = starts[j + 1] if j + 1 < len(features) else len(keys)
        shrink_means(sums[starts[j] + 1 : end], keys[starts[j] + 1 : end])


@inlined
def shrink_means(sums: np.ndarray, keys: np.ndarray) -> None:
    """Empirical Bayes: the spread of the levels' means, less what chance explains, is signal."""
    weight = signal = squares = spread = chance = 0.0
    for level in range(len(keys)):
        if sums[level, WEIGHT] > 0:
            weight += sums[level, WEIGHT]
            signal += sums[level, SIGNAL]
            squares += sums[level, SQUARED_SIGNAL]
            spread += sums[level, SIGNAL] ** 2 / sums[level, WEIGHT]
            chance += sums[level, SQUARED_WEIGHT] / sums[level, WEIGHT]
    if weight == 0:
        return
    mean = signal / weight
    noise = max(squares - spread, 0.0) / max(weight - chance, 1e-9 * weight)
    between = (spread - signal * mean - chance * noise) / weight
    for level in range(len(keys) if between > 0 else 0):
        if sums[level, WEIGHT] > 0:
            n_rows = sums[level, WEIGHT] ** 2 / sums[level, SQUARED_WEIGHT]
            reliability = between / (between + noise / n_rows)
            if reliability >= LEAST_RELIABILITY and n_rows >= 3:
                keys[level] = reliability * (sums[level, SIGNAL] / sums[level, WEIGHT] - mean)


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
