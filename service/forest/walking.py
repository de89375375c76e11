"""The one tree walk, and the predictions made with it."""

import threading
from typing import NamedTuple

import numpy as np

from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.simd import aligned_zeros
from service.forest.trees import (
    Outputs,
    Routes,
    add_leaf,
    feature_of,
    leaf_of,
    left_child,
    passes_cut,
    rank_in_order,
    ranks_need_ordering,
)

WALKERS = 512
# Rounding a loop up to this spares it a scalar tail. The steps past the last walker are not used.
VECTOR_STEP = 32
# The odd length keeps the fields from sharing their cache sets.
FIELD_LENGTH = WALKERS + 72
MOST_COPIED = 32  # features of a row


class Walkers(NamedTuple):
    """Pairs of a row and a tree, on their way down."""

    numbers: np.ndarray  # the order in which they were started
    positions: np.ndarray
    row_starts: np.ndarray
    order_starts: np.ndarray
    nodes: np.ndarray
    ranks: np.ndarray
    arrivals: np.ndarray  # by number: the leaf node reached
    own_rows: np.ndarray  # uint16, where the rest are int64: see `order_rows`


class Swaps(NamedTuple):
    """Each walker, by its number, reads one group of features from another row."""

    group_of_feature: np.ndarray
    groups: np.ndarray
    shifts: np.ndarray  # from its row's start to the other's


class ThreadSpace(threading.local):
    def __init__(self) -> None:
        length = 7 * FIELD_LENGTH + WALKERS * MOST_COPIED // 4
        self.walkers = aligned_zeros((length,)).view(np.int64)


THREAD_SPACE = ThreadSpace()


def walker_space() -> np.ndarray:
    return THREAD_SPACE.walkers


@inlined
def walkers_in(space: np.ndarray) -> Walkers:
    n = FIELD_LENGTH
    return Walkers(
        space[:n],
        space[n : 2 * n],
        space[2 * n : 3 * n],
        space[3 * n : 4 * n],
        space[4 * n : 5 * n],
        space[5 * n : 6 * n],
        space[6 * n : 7 * n],
        space[7 * n :].view(np.uint16),
    )


@inlined
def start_walker(routes: Routes, walkers: Walkers, walker: int, tree: int, row: int) -> None:
    n_features = len(routes.order_offsets) - 1
    place = unsigned(walker)
    walkers.numbers[place], walkers.positions[place] = walker, routes.roots[unsigned(tree)]
    walkers.row_starts[place] = row * n_features
    walkers.order_starts[place] = routes.order_starts[unsigned(tree)]


@inlined
def walk(
    routes: Routes, ranks: np.ndarray, walkers: Walkers, n_walkers: int, swaps: Swaps | None
) -> None:
    """Take every walker to its leaf.

    All take one step in turn, so the processor overlaps their memory reads and has no branch to
    guess, whether they are many rows in one tree or one row in many trees. Each read has a loop of
    its own, which also lets the compiler vectorise the arithmetic.
    """
    ordering = ranks_need_ordering(routes)
    if swaps is None and ordering and rows_are_short(routes):
        order_rows(routes, ranks, walkers, n_walkers)
        ranks, ordering = walkers.own_rows, False
    while n_walkers:
        for i in range(n_walkers):
            walkers.nodes[i] = routes.nodes[unsigned(walkers.positions[i])]
        for i in range(n_walkers):
            feature, start = feature_of(walkers.nodes[i]), walkers.row_starts[i]
            if swaps is not None:
                number = unsigned(walkers.numbers[i])
                swapped = swaps.group_of_feature[unsigned(feature)] == swaps.groups[number]
                start += swaps.shifts[number] & -signed(swapped)
            walkers.ranks[i] = ranks[unsigned(start + feature)]
        for i in range(n_walkers if ordering else 0):
            start, node = walkers.order_starts[i], walkers.nodes[i]
            walkers.ranks[i] = rank_in_order(routes, start, node, walkers.ranks[i])
        n_arrived = 0
        for i in range((n_walkers + VECTOR_STEP - 1) // VECTOR_STEP * VECTOR_STEP):
            node, position = walkers.nodes[i], walkers.positions[i]
            child = left_child(node) + passes_cut(node, walkers.ranks[i])
            walkers.positions[i] = position if node < 0 else child
            n_arrived += (node < 0) & (i < n_walkers)
        if 3 * n_arrived > n_walkers:
            n_walkers = retire_arrived(walkers, n_walkers)


@inlined
def rows_are_short(routes: Routes) -> bool:
    """Whether a row has under 1.5 features for each step of a balanced tree of this size."""
    n_features, n_trees = len(routes.order_offsets) - 1, len(routes.roots) - 1
    return n_features <= MOST_COPIED and n_trees << (2 * n_features // 3) < routes.roots[n_trees]


@inlined
def order_rows(routes: Routes, ranks: np.ndarray, walkers: Walkers, n_walkers: int) -> None:
    """Give each walker a copy of its row in its tree's order, which spares a lookup a step."""
    n_features = len(routes.order_offsets) - 1
    for feature in range(n_features):
        offset, source = routes.order_offsets[feature], ranks[feature:]
        order, copies = routes.orders[offset:], walkers.own_rows[feature:]
        for i in range(n_walkers):
            rank = source[unsigned(walkers.row_starts[i])]
            if offset:
                rank = order[unsigned(walkers.order_starts[i] + rank)]
            copies[unsigned(i * n_features)] = rank
    for i in range(n_walkers):
        walkers.row_starts[i] = i * n_features


@inlined
def retire_arrived(walkers: Walkers, n_walkers: int) -> int:
    n_left = 0
    for i in range(n_walkers):
        node, number, place = walkers.nodes[i], walkers.numbers[i], unsigned(n_left)
        walkers.arrivals[unsigned(number)] = node
        walkers.numbers[place], walkers.positions[place] = number, walkers.positions[i]
        walkers.row_starts[place] = walkers.row_starts[i]
        walkers.order_starts[place] = walkers.order_starts[i]
        n_left += node >= 0
    return n_left


def leaves_of(routes: Routes, tree: int, ranks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The leaf that each of those rows of `ranks` reaches in one tree."""
    leaves = np.empty(len(rows), np.int32)
    if len(rows):
        find_leaves(routes, tree, ranks.reshape(-1), rows, leaves, walker_space())
    return leaves


@kernel
def find_leaves(
    routes: Routes,
    tree: int,
    ranks: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    space: np.ndarray,
) -> None:
    walkers = walkers_in(space)
    for first in range(0, len(rows), WALKERS):
        n_walkers = min(WALKERS, len(rows) - first)
        for walker in range(n_walkers):
            start_walker(routes, walkers, walker, tree, signed(rows[unsigned(first + walker)]))
        walk(routes, ranks, walkers, n_walkers, None)
        for walker in range(n_walkers):
            leaves[unsigned(first + walker)] = leaf_of(walkers.arrivals[walker])


def sums_of(
    routes: Routes, outputs: Outputs, ranks: np.ndarray, n_runs: int, width: int
) -> np.ndarray:
    """For each of so many equal runs of trees, their summed predictions: (rows, runs, width)."""
    sums = np.zeros((len(ranks), n_runs, width))
    add_trees(routes, outputs, ranks.reshape(-1), sums, walker_space())
    return sums


@kernel
def add_trees(
    routes: Routes, outputs: Outputs, ranks: np.ndarray, sums: np.ndarray, space: np.ndarray
) -> None:
    """Add the trees' predictions, in order, to sums shaped (rows, equal runs of trees, width)."""
    walkers, n_trees = walkers_in(space), len(routes.roots) - 1
    run, run_length = 0, n_trees // sums.shape[1]
    trees_at_once = max(1, WALKERS // max(len(sums), 1))
    for first_tree in range(0, n_trees, trees_at_once):
        n_at_once = min(trees_at_once, n_trees - first_tree)
        for first_row in range(0, len(sums), WALKERS):
            n_rows = min(WALKERS, len(sums) - first_row)
            for tree in range(n_at_once):
                for row in range(n_rows):
                    walker = tree * n_rows + row
                    start_walker(routes, walkers, walker, first_tree + tree, first_row + row)
            walk(routes, ranks, walkers, n_at_once * n_rows, None)
            for tree in range(n_at_once):
                run += first_tree + tree == (run + 1) * run_length
                for row in range(n_rows):
                    leaf = leaf_of(walkers.arrivals[unsigned(tree * n_rows + row)])
                    add_leaf(outputs, leaf, 1.0, sums[unsigned(first_row + row)], run)
