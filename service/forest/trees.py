"""How trees are laid out: compactly for storing, and linked for walking."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import TOP_RANK, starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned

# A node's kind is LEAF, or SPLIT with any of the flags.
LEAF, SPLIT, MISSING_GOES_RIGHT, RIGHT_COMES_FIRST = 0, 1, 2, 4
MOST_NODES = 1 << 30


class Trees(NamedTuple):
    """One tree, or several end to end. Nodes, splits and leaves are in depth-first order.

    A regression leaf holds the mean target, and a binary leaf the share of the second class. A
    multiclass leaf holds a share for each class present in it.
    """

    kinds: np.ndarray  # uint8 (nodes)
    features: np.ndarray  # uint16 (splits)
    cuts: np.ndarray  # uint16 (splits): ranks up to this one go left
    weights: np.ndarray  # float32 (leaves)
    n_values: np.ndarray  # uint16 (leaves) if multiclass, else empty
    classes: np.ndarray  # uint16 (values) if multiclass, else empty
    values: np.ndarray  # float64 (values)
    orders: np.ndarray  # uint16: each tree's order of the levels, or each chain's


class Outputs(NamedTuple):
    """A table of what a member can predict, indexed by leaf."""

    starts: np.ndarray  # int64 (leaves + 1) into the next two; empty if each leaf has one value
    classes: np.ndarray  # uint16
    values: np.ndarray  # float64


class Routes(NamedTuple):
    """All that a walk reads.

    A node is one int64. A split holds, from the lowest bit: the feature (16 bits), the cut less
    the next bit (16), whether missing values go right (1), and the left child's position (30). The
    right child follows the left. A leaf is negative: feature 0, under its number's complement.
    """

    nodes: np.ndarray  # int64
    roots: np.ndarray  # int64 (trees + 1): each tree's first node
    order_offsets: np.ndarray  # int64 (features + 1)
    order_starts: np.ndarray  # int64 (trees)
    orders: np.ndarray  # uint16


NO_STARTS = np.empty(0, np.int64)
NO_CLASSES = np.empty(0, np.uint16)


def outputs_of(trees: Trees) -> Outputs:
    starts = starts_of(trees.n_values) if len(trees.n_values) else NO_STARTS
    return Outputs(starts, trees.classes, trees.values)


def dense_outputs(predictions: np.ndarray) -> Outputs:
    """Any member's (rows, width) predictions, as a table with a leaf for each row."""
    n_rows, width = predictions.shape
    values = np.array(predictions, order="C").reshape(-1)
    if width == 1:
        return Outputs(NO_STARTS, NO_CLASSES, values)
    classes = np.tile(np.arange(width, dtype=np.uint16), n_rows)
    return Outputs(np.arange(n_rows + 1) * width, classes, values)


def route_space(
    n_nodes: int, n_trees: int, order_offsets: np.ndarray, orders: np.ndarray
) -> tuple[Routes, np.ndarray]:
    """Routes that are not yet linked, and the space that linking takes."""
    length = order_offsets[-1]
    order_starts = np.arange(0, len(orders), length).repeat(n_trees * length // len(orders))
    nodes, roots = np.empty(n_nodes, np.int64), np.empty(n_trees + 1, np.int64)
    return Routes(nodes, roots, order_offsets, order_starts, orders), np.empty(
        n_nodes + 2, np.int32
    )


def routes_of(trees: Trees, n_trees: int, order_offsets: np.ndarray) -> Routes:
    """Link the nodes. Raises ValueError unless they form exactly that many whole trees."""
    n_nodes = len(trees.kinds)
    routes, pending = route_space(n_nodes, n_trees, order_offsets, trees.orders)
    if n_nodes >= MOST_NODES or not link(trees, routes, pending):
        raise ValueError("the nodes do not form whole trees")
    return routes


@kernel
def link(trees: Trees, routes: Routes, pending: np.ndarray) -> bool:
    """Children are given their places here and nowhere else, so no walk can leave its tree."""
    n_nodes, n_splits = len(trees.kinds), len(trees.features)
    read = split = leaf = free = 0
    for tree in range(len(routes.roots) - 1):
        routes.roots[tree] = pending[0] = free
        free += 1
        top = 0
        while top >= 0:
            if free > n_nodes:
                return False
            kind = signed(trees.kinds[unsigned(read)])
            is_split, missing_right, right_first = kind & 1, (kind >> 1) & 1, (kind >> 2) & 1
            word = free << 33 | missing_right << 32
            if split < n_splits:
                cut = (signed(trees.cuts[unsigned(split)]) - missing_right) & TOP_RANK
                word |= cut << 16 | signed(trees.features[unsigned(split)])
            routes.nodes[np.uint32(pending[unsigned(top)])] = (word & -is_split) | (
                (~leaf << 16) & (is_split - 1)
            )
            pending[unsigned(top)] = free + 1 - right_first
            pending[unsigned(top + 1)] = free + right_first
            top += 2 * is_split - 1
            free += 2 * is_split
            split += is_split
            leaf += 1 - is_split
            read += 1
    routes.roots[-1] = free
    return read == n_nodes and split == n_splits and leaf == len(trees.weights)


@inlined
def feature_of(node: int) -> int:
    return node & 0xFFFF


@inlined
def left_child(node: int) -> int:
    return node >> 33


@inlined
def leaf_of(node: int) -> int:
    return ~(node >> 16)


@inlined
def ranks_need_ordering(routes: Routes) -> bool:
    """Whether there is more in an order than its one unused entry."""
    return routes.order_offsets[unsigned(len(routes.order_offsets) - 1)] > 1


@inlined
def rank_in_order(routes: Routes, order_start: int, node: int, rank: int) -> int:
    """A level's rank in this tree; any other rank as it is. Without branches."""
    offset = routes.order_offsets[unsigned(feature_of(node))]
    of_level = rank & (-offset >> 63)
    return rank - of_level + signed(routes.orders[unsigned(order_start + offset + of_level)])


@inlined
def passes_cut(node: int, rank: int) -> int:
    """Taking 1 from the missing rank wraps it round to the top, beyond any cut."""
    return signed((rank - ((node >> 32) & 1)) & 0xFFFF > (node >> 16) & 0xFFFF)


@inlined
def goes_right(routes: Routes, order_start: int, node: int, rank: int) -> int:
    """1 if a row with this rank in the node's feature goes right, else 0."""
    rank = signed(rank)
    if ranks_need_ordering(routes):
        rank = rank_in_order(routes, order_start, node, rank)
    return passes_cut(node, rank)


@inlined
def value_range(outputs: Outputs, leaf: int) -> tuple[int, int]:
    if len(outputs.starts):
        return outputs.starts[unsigned(leaf)], outputs.starts[unsigned(leaf + 1)]
    return signed(leaf), signed(leaf + 1)


@inlined
def output_of(outputs: Outputs, entry: int) -> int:
    """The column that a value belongs to."""
    return signed(outputs.classes[unsigned(entry)]) if len(outputs.starts) else 0


@inlined
def add_leaf(outputs: Outputs, leaf: int, factor: float, sums: np.ndarray, row: int) -> None:
    start, end = value_range(outputs, leaf)
    for entry in range(start, end):
        column = unsigned(output_of(outputs, entry))
        sums[unsigned(row), column] += factor * outputs.values[unsigned(entry)]


@kernel
def weigh_nodes(routes: Routes, tree: int, leaf_weights: np.ndarray, weights: np.ndarray) -> None:
    """The training weight under each node of a tree, by position from its root."""
    root = routes.roots[tree]
    for position in range(routes.roots[tree + 1] - root - 1, -1, -1):
        node = routes.nodes[root + position]
        is_leaf = node >> 63  # all ones or all zeros, since a branch would be guessed wrong
        left = unsigned((left_child(node) - root) & ~is_leaf)
        below = weights[left] + weights[left + unsigned(1 + is_leaf)]
        own = np.float64(leaf_weights[unsigned(leaf_of(node) & is_leaf)])
        weights[unsigned(position)] = own if is_leaf else below


class Splits(NamedTuple):
    """Split nodes' fields, as arrays."""

    features: np.ndarray
    cuts: np.ndarray
    missing_right: np.ndarray
    left_children: np.ndarray


def unpack(nodes: np.ndarray) -> Splits:
    missing_right = (nodes >> 32) & 1
    cuts = ((nodes >> 16) + missing_right) & TOP_RANK
    return Splits(nodes & 0xFFFF, cuts, missing_right.astype(bool), nodes >> 33)


def leaf_numbers(nodes: np.ndarray) -> np.ndarray:
    return ~(nodes >> 16)
