"""The one tree walk, and the predictions made with it."""

from typing import NamedTuple

import numpy as np

from service.forest.compiling import inlined, kernel
from service.forest.trees import Outputs, Routes, add_leaf, feature_of, step

WALKERS = 512


class Walkers(NamedTuple):
    """Pairs of a row and a tree, on their way down. Each field is int64."""

    nodes: np.ndarray
    row_starts: np.ndarray
    order_starts: np.ndarray
    moving: np.ndarray


def walker_space() -> np.ndarray:
    return np.empty((4, WALKERS), np.int64)


@inlined
def walk(routes: Routes, ranks: np.ndarray, walkers: Walkers, n_walkers: int) -> None:
    """Take every walker to its leaf.

    All take one step in turn, so the processor overlaps their memory reads and has no branch to
    guess, whether they are many rows in one tree or one row in many trees.
    """
    n_moving = 0
    for walker in range(n_walkers):
        walkers.moving[n_moving] = walker
        n_moving += walkers.nodes[walker] >= 0
    while n_moving:
        n_before, n_moving = n_moving, 0
        for i in range(n_before):
            turn = np.uint64(walkers.moving[i])
            node = walkers.nodes[turn]
            rank = ranks[np.uint64(walkers.row_starts[turn] + feature_of(node))]
            node = step(routes, walkers.order_starts[turn], node, rank)
            walkers.nodes[turn] = node
            walkers.moving[np.uint64(n_moving)] = turn
            n_moving += node >= 0


@inlined
def start_walker(routes: Routes, walkers: Walkers, walker: int, tree: int, row: int) -> None:
    n_features = len(routes.order_offsets) - 1
    walkers.nodes[walker] = routes.nodes[routes.roots[tree]]
    walkers.row_starts[walker] = row * n_features
    walkers.order_starts[walker] = tree * routes.order_offsets[n_features]


def leaves_of(routes: Routes, tree: int, ranks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The leaf that each of those rows of `ranks` reaches in one tree."""
    leaves = np.empty(len(rows), np.int32)
    find_leaves(routes, tree, ranks.reshape(-1), rows, leaves, walker_space())
    return leaves


@kernel
def find_leaves(
    routes: Routes, tree: int, ranks: np.ndarray, rows: np.ndarray, leaves: np.ndarray,
    space: np.ndarray,
) -> None:  # fmt: skip
    walkers = Walkers(space[0], space[1], space[2], space[3])
    for first in range(0, len(rows), WALKERS):
        n_walkers = min(WALKERS, len(rows) - first)
        for walker in range(n_walkers):
            start_walker(routes, walkers, walker, tree, np.int64(rows[first + walker]))
        walk(routes, ranks, walkers, n_walkers)
        for walker in range(n_walkers):
            leaves[first + walker] = ~walkers.nodes[walker]


@kernel
def add_trees(
    routes: Routes, outputs: Outputs, ranks: np.ndarray, sums: np.ndarray, space: np.ndarray
) -> None:
    """Add every tree's prediction to each row's sums, in the trees' order."""
    walkers = Walkers(space[0], space[1], space[2], space[3])
    n_trees, n_rows = len(routes.roots) - 1, len(sums)
    trees_at_once = max(1, WALKERS // max(n_rows, 1))
    for first_tree in range(0, n_trees, trees_at_once):
        end_tree = min(first_tree + trees_at_once, n_trees)
        for first_row in range(0, n_rows, WALKERS):
            end_row = min(first_row + WALKERS, n_rows)
            walker = 0
            for tree in range(first_tree, end_tree):
                for row in range(first_row, end_row):
                    start_walker(routes, walkers, walker, tree, row)
                    walker += 1
            walk(routes, ranks, walkers, walker)
            walker = 0
            for _ in range(first_tree, end_tree):
                for row in range(first_row, end_row):
                    add_leaf(outputs, ~walkers.nodes[walker], 1.0, sums, row)
                    walker += 1
