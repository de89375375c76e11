"""The search for a node's best split."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import MISSING, TOP_RANK, Binned
from service.forest.compiling import inlined, signed, unsigned
from service.forest.growing.channels import Channels, Node, SampledRows
from service.forest.growing.criteria import gains_of, impurity_of
from service.forest.growing.gathering import gather_ranks, is_constant
from service.forest.growing.histograms import (
    Cuts,
    Histograms,
    choose_cuts,
    cut_ranks,
    draw_cuts,
    fill_histograms,
    left_of,
    move_missing_right,
)
from service.forest.sampling import below, derive
from service.forest.simd import WIDTH, count, fill, largest, load, smallest, where

NO_GAIN = -np.inf
# A side lighter than this share of its node may be nothing but rounding error.
LEAST_SHARE = 1e-13


class TreeParams(NamedTuple):
    """How a tree grows. Sizes count distinct rows."""

    criterion: int
    n_classes: int  # 0 for regression
    max_features: int
    replace_features: bool
    max_depth: int
    min_split: int
    min_leaf: int
    hard: bool  # a leaf holds only its heaviest class
    # Features from `first_word` on are word flags. A split draws `max_words` of them, besides
    # `max_features` of the others, so that a thousand words do not crowd out a few columns.
    first_word: int = TOP_RANK + 1
    max_words: int = 0
    random_cuts: int = 0  # if not 0, a feature is tried only at this many cuts, at most 7
    min_weight: float = 0.0  # of a leaf


class Search(NamedTuple):
    """What the search reads, and its working space."""

    binned: Binned
    order_offsets: np.ndarray
    order: np.ndarray
    tree_params: TreeParams
    rows: SampledRows
    channels: Channels
    gathered: np.ndarray  # int32 (2, rows): the best feature's ranks, and those being tried
    histograms: Histograms


class Split(NamedTuple):
    gain: float
    feature: int
    cut: int
    missing_right: int
    has_missing: bool
    slot: int  # which of the gathered arrays holds this feature's ranks


@inlined
def find_split(search: Search, node: Node, pools: np.ndarray, seed: np.uint64) -> Split:
    """The best split among a random draw from each pool of features; of equals, the first drawn.

    A pool holds its length, then its features. One that is constant here does not count as drawn,
    and leaves the pool, so that no descendant tries it again.
    """
    tree_params = search.tree_params
    impurity = impurity_of(tree_params.criterion, node, search.channels.totals)
    best, n_draws = Split(NO_GAIN, 0, 0, 0, False, 0), 0
    for kind in range(len(pools)):
        pool, wanted = pools[kind], tree_params.max_words if kind else tree_params.max_features
        candidates, n_candidates = pool[1:], signed(pool[0])
        n_tried = n_counted = 0
        while n_tried < n_candidates and (n_counted < wanted or best.gain == NO_GAIN):
            first = 0 if tree_params.replace_features else n_tried
            pick = unsigned(first + below(derive(seed, n_draws), n_candidates - first))
            n_draws += 1
            if signed(pick) < n_tried:
                n_counted += 1
                continue
            feature = signed(candidates[pick])
            best, varies = try_feature(search, node, impurity, feature, best, seed)
            if not varies:
                n_candidates -= 1
                pool[0], candidates[pick] = n_candidates, candidates[unsigned(n_candidates)]
                continue
            candidates[pick], candidates[n_tried] = candidates[n_tried], feature
            if best.gain >= impurity * (1 - 1e-12):  # both sides are pure: nothing can beat it
                return best
            n_tried += 1
            n_counted += 1
    return best


@inlined
def try_feature(
    search: Search, node: Node, impurity: float, feature: int, best: Split, seed: np.uint64
) -> tuple[Split, bool]:
    """The better of `best` and this feature's best split, and whether the feature varies here."""
    slot, counting = 1 - best.slot, search.tree_params.min_leaf > 1
    gathered, weights = search.gathered[unsigned(slot)], search.rows.weights[node.start :]
    span = gather_ranks(
        search.binned,
        feature,
        search.order,
        search.order_offsets[unsigned(feature)],
        search.rows.indexes,
        node.start,
        node.n_rows,
        gathered,
    )
    if is_constant(span):
        return best, False
    if node.n_rows == 2:  # half of a full tree's splits, and any feature makes the same one
        cut = MISSING if span.has_missing else span.low
        return Split(impurity, feature, cut, 0, span.has_missing, slot), True
    if 0 < search.tree_params.random_cuts < span.high - span.low:
        bits = derive(~seed, feature)
        cuts = draw_cuts(span, node.n_rows, search.tree_params.random_cuts, bits, gathered)
    else:
        cuts = choose_cuts(span, node.n_rows, node.n_channels)
    fill_histograms(node, weights, search.channels, cuts, gathered, search.histograms, counting)
    for missing_right in range(1 + span.has_missing):
        if missing_right:
            move_missing_right(node.n_channels + counting, cuts, search.histograms)
        lowest_cut = span.low * missing_right
        gain, cut = best_cut(
            search, node, impurity, cuts, gathered, lowest_cut, span.high, best.gain
        )
        if gain > best.gain:
            best = Split(gain, feature, cut, missing_right, span.has_missing, slot)
    return best, True


@inlined
def best_cut(
    search: Search,
    node: Node,
    impurity: float,
    cuts: Cuts,
    gathered: np.ndarray,
    low: int,
    high: int,
    to_beat: float,
) -> tuple[float, int]:
    """The best gain, and the lowest cut that gives it, among cuts from `low` to below `high`."""
    tree_params, left = search.tree_params, search.histograms.left
    lightest = max(node.weight * LEAST_SHARE, tree_params.min_weight)
    best_gains, best_ranks = fill(to_beat), fill(TOP_RANK)
    for block in range(cuts.n_blocks):
        ranks = cut_ranks(cuts, block, gathered)
        gains, weight = gains_of(
            tree_params.criterion, node, impurity, search.channels.totals, left, cuts, block
        )
        allowed = (ranks >= low) & (ranks < high)
        allowed = allowed & (weight > lightest) & (weight < node.weight - lightest)
        if tree_params.min_leaf > 1:
            n_left = left_of(left, cuts, node.n_channels, block)
            allowed = (
                allowed
                & (n_left >= tree_params.min_leaf)
                & (n_left <= node.n_rows - tree_params.min_leaf)
            )
        better = allowed & (gains > best_gains)
        best_gains, best_ranks = where(better, gains, best_gains), where(better, ranks, best_ranks)
    if not count(best_gains > to_beat):
        return NO_GAIN, 0
    gain = largest(best_gains)
    return gain, signed(smallest(where(best_gains == gain, best_ranks, TOP_RANK)))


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
    below_gap, above_gap = signed(largest(highest_left)), signed(smallest(lowest_right))
    cut = MISSING if below_gap == MISSING else (below_gap + above_gap) >> 1
    missing_right = split.missing_right if split.has_missing else signed(2 * n_left < n_rows)
    return cut, missing_right, n_left
