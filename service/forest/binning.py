"""Numbers become ranks, once, so that growing and predicting compare only small integers.

Rank 0 is missing. A number's rank is one more than the count of its feature's thresholds below
it; a level's rank is one more than its code. Bins never look at the target.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from service.forest.compiling import inlined, kernel, signed, unsigned
from service.threads import blocks, for_each, on_threads

MISSING = 0
TOP_RANK = 65_535
SEARCHES_AT_ONCE = 64
VALUES_PER_TASK = 1 << 17
N_QUANTILES = 32


class Matrix(Protocol):
    """Feature values, shaped (rows, features): a float64 array, or something that computes one.

    The engine reads a block at a time, as `matrix[rows]` or `matrix[:, features]`. `features` is a
    slice, `rows` is a slice or an array of indexes, and the block is a float64 array.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, key: Any, /) -> np.ndarray: ...


class Bins(NamedTuple):
    thresholds: np.ndarray  # float64, ascending within a feature; a value equal to one is below it
    starts: np.ndarray  # int64 (features + 1): where each feature's thresholds begin
    n_levels: np.ndarray  # int32 (features): 0 for a number


class Binned(NamedTuple):
    """The training rows' ranks, in both layouts.

    A large node reads a few features of most rows, which is cheapest by feature. A small node and
    all its descendants read the same few rows, which then stay in the cache if stored by row.
    """

    bins: Bins
    ranks: np.ndarray  # uint16 (2 * rows * features): by feature, then by row
    n_rows: int
    n_features: int

    @property
    def by_row(self) -> np.ndarray:
        return self.ranks[self.n_rows * self.n_features :].reshape(self.n_rows, self.n_features)


def bin_matrix(matrix: Matrix, n_levels: np.ndarray, threads: int) -> tuple[Binned, np.ndarray]:
    """Also returns each feature's quantiles: a typical value, then values that span its range."""
    n_rows, n_features = matrix.shape
    quantiles = np.full((n_features, 1 + N_QUANTILES), np.nan)
    ranks = np.empty(2 * n_rows * n_features, np.uint16)
    by_feature = ranks[: n_rows * n_features].reshape(n_features, n_rows)

    def bin_features(features: slice) -> Bins:
        columns = columns_of(matrix[:, features])
        thresholds = np.empty(len(columns) * min(n_rows, TOP_RANK))
        part = Bins(thresholds, np.zeros(len(columns) + 1, np.int64), n_levels[features])
        place_thresholds(np.sort(columns, axis=1), part, quantiles[features])
        rank_columns(columns, part, by_feature[features].reshape(-1), n_rows, 1, search_space())
        return part

    # There is room for the most that there could be, and only what is filled takes memory.
    placed, lengths, n_placed = np.empty(n_features * min(n_rows, TOP_RANK)), [], 0
    for part in on_threads(bin_features, blocks(n_features, VALUES_PER_TASK // n_rows), threads):
        placed[n_placed : n_placed + part.starts[-1]] = part.thresholds[: part.starts[-1]]
        n_placed += part.starts[-1]
        lengths.append(np.diff(part.starts))
    bins = Bins(placed[:n_placed], starts_of(np.concatenate(lengths)), n_levels)
    binned = Binned(bins, ranks, n_rows, n_features)
    for_each(
        lambda rows: np.copyto(binned.by_row[rows], by_feature[:, rows].T),
        blocks(n_rows, max(4 * VALUES_PER_TASK // n_features, 64)),
        threads,
    )
    return binned, quantiles


def rank_rows(matrix: Matrix, bins: Bins) -> np.ndarray:
    """The ranks of new rows, shaped (rows, features)."""
    n_rows, n_features = matrix.shape
    ranks, space = np.empty((n_rows, n_features), np.uint16), search_space()
    for rows in blocks(n_rows, max(4 * VALUES_PER_TASK // n_features, SEARCHES_AT_ONCE)):
        rank_columns(columns_of(matrix[rows]), bins, ranks[rows].reshape(-1), 1, n_features, space)
    return ranks


def columns_of(block: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(block.T, np.float64)
    # Numba would compile anew for a read-only array.
    return columns if columns.flags.writeable else columns.copy()


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of these consecutive runs starts, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def groups_of(group_of_feature: np.ndarray | None, n_features: int) -> tuple[np.ndarray, int]:
    """Each feature's group as kernels take it, and the number of groups."""
    if group_of_feature is None:
        return np.arange(n_features), n_features
    return group_of_feature.astype(np.int64), int(group_of_feature.max()) + 1


def search_space() -> np.ndarray:
    return np.empty(SEARCHES_AT_ONCE, np.uint32)


@kernel
def place_thresholds(sorted_columns: np.ndarray, bins: Bins, quantiles: np.ndarray) -> None:
    """Put a threshold midway in each gap between values, or in evenly spaced gaps if too many."""
    placed = 0
    for feature in range(len(sorted_columns)):
        values = sorted_columns[feature]
        n_distinct = survey(values, bins.n_levels[feature] > 0, quantiles[feature])
        n_bins = 0 if bins.n_levels[feature] else min(n_distinct, TOP_RANK)
        for rank in range(1, n_bins):
            gap = rank if n_bins == n_distinct else rank * n_distinct // n_bins
            below, above = values[gap - 1], values[gap]
            middle = below / 2 + above / 2
            bins.thresholds[placed] = middle if below <= middle < above else below
            placed += 1
        bins.starts[feature + 1] = placed


@inlined
def survey(values: np.ndarray, are_levels: bool, quantiles: np.ndarray) -> int:
    """Move the distinct sorted values to the front, count them, and note the quantiles.

    The first is the median or the commonest level, or missing if most values are. Then come all
    the values if few, else quantiles.
    """
    n_present = len(values)
    while n_present and np.isnan(values[n_present - 1]):
        n_present -= 1
    if not n_present:
        return 0
    quantiles[0] = values[n_present // 2]
    for i in range(N_QUANTILES):
        quantiles[1 + i] = values[(2 * i + 1) * n_present // (2 * N_QUANTILES)]
    if are_levels:
        longest = 0
        for i in range(n_present):
            if values[i] == values[i - longest]:
                quantiles[0], longest = values[i], longest + 1
    if 2 * n_present < len(values):
        quantiles[0] = np.nan
    n_distinct, previous = 0, -np.inf
    for i in range(n_present):
        value = values[i]
        values[n_distinct] = value
        n_distinct += value > previous
        previous = value
    if n_distinct <= N_QUANTILES:
        for i in range(N_QUANTILES):
            quantiles[1 + i] = values[min(i, n_distinct - 1)]
    return n_distinct


@kernel
def rank_columns(
    columns: np.ndarray,
    bins: Bins,
    ranks: np.ndarray,
    feature_stride: int,
    row_stride: int,
    below: np.ndarray,
) -> None:
    for feature in range(len(columns)):
        thresholds = bins.thresholds[bins.starts[feature] : bins.starts[feature + 1]]
        for first in range(0, columns.shape[1], SEARCHES_AT_ONCE):
            values = columns[feature][first : first + SEARCHES_AT_ONCE]
            count_below(values, thresholds, below)
            n_levels = bins.n_levels[feature]
            for i in range(len(values)):
                if n_levels:
                    rank = signed(values[i]) + 1 if 0 <= values[i] < n_levels else MISSING
                else:
                    rank = (signed(below[i]) + 1) * (values[i] == values[i])
                ranks[unsigned(feature * feature_stride + (first + i) * row_stride)] = rank


@inlined
def count_below(values: np.ndarray, thresholds: np.ndarray, below: np.ndarray) -> None:
    """Binary searches side by side and without branches, so that their cache misses overlap."""
    for i in range(len(values)):
        below[i] = 0
    remaining = len(thresholds)
    while remaining:
        step = (remaining + 1) // 2
        pivots = thresholds[step - 1 :]
        for i in range(len(values)):
            below[i] += step & -signed(pivots[below[i]] < values[i])
        remaining -= step
