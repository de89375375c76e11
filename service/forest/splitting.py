"""The search for a node's best split."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import MISSING, TOP_RANK, Binned
from service.forest.compiling import inlined
from service.forest.criteria import SQUARED_ERROR, Channels, Node, gains_of, impurity_of
from service.forest.lanes import WIDTH, count, fill, largest, load, smallest, where
from service.forest.sampling import below, derive
from service.forest.tallying import (
    STRIDE,
    Cuts,
    Span,
    choose_cuts,
    cut_ranks,
    gather_ranks,
    is_constant,
    tally,
)

NO_GAIN = -np.inf
# A side lighter than this share of its node may be nothing but rounding error.
LEAST_SHARE = 1e-13
# Nodes with under this fraction of the rows read the ranks that are stored by row.
SPARSE_NODE = 16


class Rules(NamedTuple):
    """How a tree grows. Sizes count distinct rows."""

    criterion: int
    n_classes: int  # 0 for regression
    max_features: int
    replace_features: bool
    max_depth: int
    min_split: int
    min_leaf: int
    hard: bool  # a leaf holds only its heaviest class


class Rows(NamedTuple):
    """The sampled rows. A node owns a range, and hands it to its children in the other half."""

    indexes: np.ndarray  # int32
    weights: np.ndarray  # float64
    targets: np.ndarray  # float64: the number, or the class


class Search(NamedTuple):
    """What the search reads, and its working space."""

    binned: Binned
    order_offsets: np.ndarray
    order: np.ndarray
    rules: Rules
    rows: Rows
    channels: Channels
    gathered: np.ndarray  # int32 (2, rows): the best feature's ranks, and those being tried
    ones: np.ndarray  # float64: to count rows with, if leaves have a least size


class Split(NamedTuple):
    gain: float
    feature: int
    cut: int
    missing_right: int
    has_missing: bool
    slot: int  # which of the gathered arrays holds this feature's ranks


@inlined
def find_split(
    search: Search, node: Node, candidates: np.ndarray, n_candidates: int, seed: np.uint64
) -> tuple[Split, int]:
    """The best split among a random draw of features; of equals, the first drawn.

    A feature that is constant here does not count as drawn. It is moved past the end of
    `candidates`, whose new length is returned, so that no descendant tries it again.
    """
    rules = search.rules
    impurity = impurity_of(rules.criterion, node, search.channels.totals)
    best = Split(NO_GAIN, 0, 0, 0, False, 0)
    n_tried = n_counted = n_draws = 0
    while n_tried < n_candidates and (n_counted < rules.max_features or best.gain == NO_GAIN):
        first = 0 if rules.replace_features else n_tried
        pick = np.uint64(first + below(derive(seed, n_draws), n_candidates - first))
        n_draws += 1
        if np.int64(pick) < n_tried:
            n_counted += 1
            continue
        feature, slot = np.int64(candidates[pick]), 1 - best.slot
        gathered = search.gathered[np.uint64(slot)]
        span = gather_feature(search, node, feature, gathered)
        if is_constant(span):
            n_candidates -= 1
            candidates[pick] = candidates[np.uint64(n_candidates)]
            continue
        candidates[pick], candidates[n_tried] = candidates[n_tried], feature
        n_tried += 1
        n_counted += 1
        cuts = choose_cuts(span, node.n_rows)
        tally_channels(search, node, cuts, gathered)
        for missing_right in range(1 + span.has_missing):
            gain, cut = best_cut(search, node, impurity, span, cuts, gathered, missing_right)
            if gain > best.gain:
                best = Split(gain, feature, cut, missing_right, span.has_missing, slot)
        if best.gain >= impurity * (1 - 1e-12):  # both sides are pure: nothing can beat it
            break
    return best, n_candidates


@inlined
def gather_feature(search: Search, node: Node, feature: int, gathered: np.ndarray) -> Span:
    binned = search.binned
    offset, stride = feature * binned.n_rows, 1
    if node.n_rows * SPARSE_NODE < binned.n_rows:
        offset, stride = binned.n_features * binned.n_rows + feature, binned.n_features
    order_offset = search.order_offsets[np.uint64(feature)]
    return gather_ranks(
        binned.ranks, offset, stride, search.rows.indexes, node.start, node.n_rows,
        search.order, order_offset, gathered,
    )  # fmt: skip


@inlined
def tally_channels(search: Search, node: Node, cuts: Cuts, gathered: np.ndarray) -> None:
    """Fill the node's channels and, if leaves have a least size, one more that counts rows."""
    channels = search.channels
    for channel in range(node.n_channels + (search.rules.min_leaf > 1)):
        amounts, start, end = search.rows.weights[node.start :], 0, node.n_rows
        if channel == node.n_channels:
            amounts = search.ones
        elif search.rules.criterion != SQUARED_ERROR:
            start, end = channels.ends[channel], channels.ends[channel + 1]
        elif channel == 1:
            amounts = channels.signal
        tally(cuts, gathered, amounts, start, end, channels.left, channel)


@inlined
def best_cut(
    search: Search, node: Node, impurity: float, span: Span, cuts: Cuts, gathered: np.ndarray,
    missing_right: int,
) -> tuple[float, int]:  # fmt: skip
    rules, left = search.rules, search.channels.left
    lightest = node.weight * LEAST_SHARE
    best_gains, best_ranks = fill(NO_GAIN), fill(TOP_RANK)
    for first in range(0, cuts.n_cuts, WIDTH):
        ranks = cut_ranks(cuts, first, gathered)
        gains, weight = gains_of(
            rules.criterion, node, impurity, search.channels, first, missing_right
        )
        allowed = (ranks < span.high) & (ranks >= span.low * missing_right)
        allowed = allowed & (weight > lightest) & (weight < node.weight - lightest)
        if rules.min_leaf > 1:
            counts = node.n_channels * STRIDE
            n_left = load(left, counts + first) - missing_right * left[counts]
            allowed = (
                allowed & (n_left >= rules.min_leaf) & (node.n_rows - n_left >= rules.min_leaf)
            )
        better = allowed & (gains > best_gains)
        best_gains, best_ranks = where(better, gains, best_gains), where(better, ranks, best_ranks)
    gain = largest(best_gains)
    return gain, np.int64(smallest(where(best_gains == gain, best_ranks, TOP_RANK)))


@inlined
def settle(split: Split, n_rows: int, gathered: np.ndarray) -> tuple[int, int, int]:
    """The final cut, the side for missing values, and how many rows go left.

    The cut moves to the middle of the gap between the sides. If no value was missing here, a
    missing one will follow the larger side.
    """
    highest_left, lowest_right = fill(MISSING), fill(TOP_RANK)
    n_left = 0
    for i in range(0, n_rows, WIDTH):
        ranks = load(gathered, WIDTH + i)
        left = (ranks <= split.cut) & (ranks >= split.missing_right)
        n_left += count(left)
        highest_left = where(left & (ranks > highest_left), ranks, highest_left)
        lowest_right = where((ranks > split.cut) & (ranks < lowest_right), ranks, lowest_right)
    below_gap, above_gap = np.int64(largest(highest_left)), np.int64(smallest(lowest_right))
    cut = MISSING if below_gap == MISSING else (below_gap + above_gap) >> 1
    missing_right = split.missing_right if split.has_missing else np.int64(2 * n_left < n_rows)
    return cut, missing_right, n_left
