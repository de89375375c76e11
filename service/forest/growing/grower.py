"""Grows one tree in one kernel call."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import Binned
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.growing.channels import (
    Channels,
    Node,
    SampledRows,
    describe_classes,
    describe_numbers,
)
from service.forest.growing.histograms import CHANNEL_SPACE, Histograms
from service.forest.growing.partitioning import partition
from service.forest.growing.splitting import NO_GAIN, Search, TreeParams, find_split, settle
from service.forest.levels import NO_ORDER
from service.forest.sampling import derive
from service.forest.simd import WIDTH, aligned_zeros, load, store
from service.forest.trees import LEAF, MISSING_GOES_RIGHT, RIGHT_COMES_FIRST, SPLIT, Trees

# The smaller child is grown first, so at most log2(rows) nodes ever wait.
MOST_WAITING = 34
LARGER_THAN_ANY_NODE = 2**31 - 1
WAITING = np.dtype(
    [(name, np.int64) for name in ("start", "n_rows", "depth", "parent_rows")]
    + [("seed", np.uint64)]
)


class Grown(NamedTuple):
    tree: Trees
    features: np.ndarray  # int64: those whose splits removed any impurity
    gains: np.ndarray  # float64: how much each of them removed
    joins: np.ndarray  # int32 (leaves): rows in the lowest node over a leaf and the one before


class Space(NamedTuple):
    """All the memory that growing a tree takes."""

    rows: SampledRows
    channels: Channels
    gathered: np.ndarray
    histograms: Histograms
    # int32 (MOST_WAITING + 1, 2, 1 + features): what each waiting node, then a root, may draw from
    pools: np.ndarray
    waiting: np.ndarray  # WAITING
    tree: Trees
    gains: np.ndarray  # float64 (features)
    joins: np.ndarray


def tree_space(n_leaves: int, n_values: int, n_classes: int) -> Trees:
    return Trees(
        kinds=np.empty(2 * n_leaves, np.uint8),
        features=np.empty(n_leaves, np.uint16),
        cuts=np.empty(n_leaves, np.uint16),
        weights=np.empty(n_leaves, np.float32),
        n_values=np.empty(n_leaves if n_classes > 2 else 0, np.uint16),
        classes=np.empty(n_values if n_classes > 2 else 0, np.uint16),
        values=np.empty(n_values),
        orders=NO_ORDER,
    )


def trimmed(space: Trees, n_trees: int, n_leaves: int, n_values: int, order: np.ndarray) -> Trees:
    """A copy of the trees that were written in a tree space."""
    n_splits = n_leaves - n_trees
    used = (n_leaves + n_splits, n_splits, n_splits, n_leaves, n_leaves, n_values, n_values)
    arrays = [array[:length].copy() for array, length in zip(space[:-1], used, strict=True)]
    return Trees._make([*arrays, order])


def space_for(n_rows: int, n_features: int, n_classes: int) -> Space:
    padded, n_channels = n_rows + 2 * WIDTH, max(n_classes, 2) + 1
    return Space(
        rows=SampledRows(
            np.zeros(2 * padded, np.int32), np.empty(2 * padded), np.empty(2 * padded)
        ),
        channels=Channels(
            totals=np.zeros(n_channels + WIDTH),
            ends=np.zeros(n_channels, np.int64),
            of_row=np.zeros(padded, np.int32),
            signal=np.empty(padded),
        ),
        gathered=np.zeros((2, padded + WIDTH), np.int32),
        histograms=Histograms(
            left=aligned_zeros((n_channels * CHANNEL_SPACE,)),
            places=np.empty(padded, np.int32),
            ones=np.zeros(padded),
        ),
        pools=np.empty((MOST_WAITING + 1, 2, 1 + n_features + WIDTH), np.int32),
        waiting=np.empty(MOST_WAITING, WAITING),
        tree=tree_space(n_rows, n_rows, n_classes),
        gains=np.empty(n_features),
        joins=np.empty(n_rows, np.int32),
    )


def search_in(
    space: Space,
    binned: Binned,
    order_offsets: np.ndarray,
    order: np.ndarray,
    features: np.ndarray,
    tree_params: TreeParams,
) -> Search:
    """Ready the space for trees on those features, which must be sorted."""
    n_plain = features.searchsorted(tree_params.first_word)
    for pool, members in zip(
        space.pools[-1], (features[:n_plain], features[n_plain:]), strict=True
    ):
        pool[0], pool[1 : 1 + len(members)] = len(members), members
    space.gains.fill(0)
    # They are filled once, when first needed, and until then take no memory.
    if tree_params.min_leaf > 1 and not space.histograms.ones[0]:
        space.histograms.ones.fill(1)
    return Search(binned, order_offsets, order, tree_params, *space[:4])


def grow_tree(search: Search, space: Space, n_rows: int, seed: np.uint64) -> Grown:
    """Grow a tree from the space's first rows. Classes must come sorted."""
    n_leaves, n_values = grow(search, space, space.tree, n_rows, seed)
    tree, gainers = (
        trimmed(space.tree, 1, n_leaves, n_values, search.order),
        space.gains.nonzero()[0],
    )
    return Grown(tree, gainers, space.gains[gainers], space.joins[:n_leaves].copy())


@kernel
def grow(
    search: Search, space: Space, tree: Trees, n_sampled: int, root_seed: np.uint64
) -> tuple[int, int]:
    """A node's split depends only on the path to it, so a size limit gives the full tree's top."""
    pools, waiting, gains, joins = space.pools, space.waiting, space.gains, space.joins
    tree_params, rows = search.tree_params, search.rows
    root, half = waiting[0], n_sampled + WIDTH
    root["start"], root["n_rows"], root["depth"], root["seed"] = 0, n_sampled, 0, root_seed
    copy_pools(pools[-1], pools[0])
    n_splits = n_leaves = n_values = top = 0
    joins[0] = LARGER_THAN_ANY_NODE
    while top >= 0:
        task = waiting[unsigned(top)]
        start, n_rows, depth, seed = task["start"], task["n_rows"], task["depth"], task["seed"]
        if tree_params.n_classes:
            node = describe_classes(rows, start, n_rows, search.channels)
        else:
            node = describe_numbers(rows, start, n_rows, search.channels)

        if may_split(tree_params, node, depth):
            split = find_split(search, node, pools[unsigned(top)], derive(seed, 0))
            if split.gain > NO_GAIN:
                ranks = search.gathered[unsigned(split.slot)]
                cut, missing_right, n_left = settle(split, n_rows, ranks)
                left_start = start + half if start < half else start - half
                partition(rows, node, ranks, cut, missing_right, left_start, left_start + n_left)

                right_first = signed(2 * n_left > n_rows)
                tree.kinds[n_splits + n_leaves] = (
                    SPLIT | MISSING_GOES_RIGHT * missing_right | RIGHT_COMES_FIRST * right_first
                )
                tree.features[n_splits], tree.cuts[n_splits] = split.feature, cut
                gains[unsigned(split.feature)] += max(split.gain, 0.0)
                n_splits += 1

                for side in range(2):
                    child = waiting[unsigned(top + (1 ^ side ^ right_first))]
                    child["start"] = left_start + side * n_left
                    child["n_rows"] = n_rows - n_left if side else n_left
                    child["depth"], child["parent_rows"] = depth + 1, n_rows
                    child["seed"] = derive(seed, 1 + side)
                copy_pools(pools[unsigned(top)], pools[unsigned(top + 1)])
                top += 1
                continue

        tree.kinds[n_splits + n_leaves] = LEAF
        n_values += write_leaf(search, node, tree, n_leaves, n_values)
        n_leaves += 1
        top -= 1
        if top >= 0:
            joins[n_leaves] = waiting[unsigned(top)]["parent_rows"]
    return n_leaves, n_values


@inlined
def copy_pools(pools: np.ndarray, copies: np.ndarray) -> None:
    for kind in range(len(pools)):
        for i in range(0, 1 + pools[kind, 0], WIDTH):
            store(copies[kind], i, load(pools[kind], i))


@inlined
def may_split(tree_params: TreeParams, node: Node, depth: int) -> bool:
    large_enough = node.n_rows >= max(tree_params.min_split, 2 * tree_params.min_leaf)
    large_enough &= node.weight > 2 * tree_params.min_weight
    return (node.n_channels > 1) & large_enough & (depth < tree_params.max_depth)


@inlined
def write_leaf(search: Search, node: Node, tree: Trees, leaf: int, first_value: int) -> int:
    """Returns how many values it wrote. A hard vote between equals goes to the first class."""
    tree_params, totals, targets = search.tree_params, search.channels.totals, search.rows.targets
    tree.weights[leaf] = node.weight
    if not tree_params.n_classes:
        tree.values[leaf] = targets[unsigned(node.start)] + totals[1] / node.weight
        return 1
    first, end, weight = 0, node.n_channels, node.weight
    if tree_params.hard:
        for channel in range(1, node.n_channels):
            first = channel if totals[channel] > totals[first] else first
        end, weight = first + 1, totals[first]
    if tree_params.n_classes == 2:
        last_label = targets[unsigned(node.start + search.channels.ends[end - 1])]
        tree.values[leaf] = last_label * totals[end - 1] / weight
        return 1
    for channel in range(first, end):
        entry = unsigned(first_value + channel - first)
        tree.classes[entry] = targets[unsigned(node.start + search.channels.ends[channel])]
        tree.values[entry] = totals[channel] / weight
    tree.n_values[leaf] = end - first
    return end - first
