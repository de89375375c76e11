"""Exact path-dependent SHAP values.

Suppose that each of a row's features is known with chance t. The row then takes a random walk: its
own way at a split on a known feature, and otherwise the way of the training weight. A feature's
Shapley value is the integral, over t from 0 to 1, of the slope of the walk's expected value in that
feature's chance. The slope is a polynomial of lower degree than the number of distinct features on
a path, so Gauss-Legendre quadrature with half as many points is exact. We take eight at a time.

At a split, let z be the share of the training weight that passes the earlier splits on its feature,
and r the share of the split's own weight that goes right. If the row passes them, the walk does so
with chance f = z (1 - t) + t. The chance q that the walk then goes right depends on the row:

    the row's state            q                        the slope of q
    fails an earlier split     r                        0
    goes left                  z r (1 - t) / f          -z r / f²
    goes right                 (z r (1 - t) + t) / f    z (1 - r) / f²

A split is opened to pass down the chance of reaching it. It is closed to pass up the expected value
from there, and to credit its feature with: that chance, times the slope of q, times the expected
value on its right less that on its left.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from service.forest.binning import Matrix, groups_of, rank_rows, starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.forest import Forest
from service.forest.simd import WIDTH, Lanes, aligned_zeros, fill, load, store
from service.forest.tours import first_stop
from service.forest.trees import (
    Outputs,
    Routes,
    feature_of,
    goes_right,
    leaf_of,
    left_child,
    output_of,
    value_range,
)
from service.threads import blocks, on_threads

MOST_ROWS = 32
SUMS_PER_TASK = 1 << 17
# Trees are summed in the same runs however many threads there are, to give the same bits. Work can
# be stopped only between runs.
TREE_RUNS, NODES_PER_RUN = 4, 1_000_000
# Less work than this is done sooner without starting threads.
WORK_FOR_THREADS = 2_000_000
# A row's state takes two bits: the low one if it goes left, and the high one if it goes right.
LOW_BITS = 0x5555_5555_5555_5555
SPLIT = np.dtype([(name, np.int64) for name in ("states", "parent", "group", "n_outputs")])
EDGE = np.dtype([("node", np.int64), ("share", np.float64)])
# Where a split keeps its lanes, each for the three states.
CHANCES, SLOPES, SPLIT_LANES = 0, 4 * WIDTH, 8 * WIDTH


class Space(NamedTuple):
    """What is kept for the open splits and their edges. `tours` says how those are numbered."""

    splits: np.ndarray  # SPLIT (slots)
    terms: np.ndarray  # float64 (slots, SPLIT_LANES): q and its slope
    outputs: np.ndarray  # int64 (slots, outputs + 1): those that the leaves below hold
    listed: np.ndarray  # bool (slots, outputs): which are in `outputs`
    edges: np.ndarray  # EDGE (edges): the node that it leads to, and the z that it leaves
    reach: np.ndarray  # float64 (edges, rows, WIDTH): the chance of it, times the points' weights
    values: np.ndarray  # float64 (edges, outputs, rows, WIDTH): the expected value from there
    strides: np.ndarray  # int64 (edges, outputs): 0 if the first row's value is that of all rows
    groups: np.ndarray  # int64 (features): the group that each feature credits
    sums: np.ndarray  # float64 (groups, outputs, rows, WIDTH): the credits


def space_for(forest: Forest, n_rows: int, groups: np.ndarray, n_groups: int) -> Space:
    n_slots, width = int(forest.depths.max()) + 1, forest.width
    space = Space(
        splits=np.zeros(n_slots, SPLIT),
        terms=aligned_zeros((n_slots, SPLIT_LANES)),
        outputs=np.zeros((n_slots, width + 1), np.int64),
        listed=np.zeros((n_slots, width), np.bool_),
        edges=np.zeros(2 * n_slots, EDGE),
        reach=aligned_zeros((2 * n_slots, n_rows, WIDTH)),
        values=aligned_zeros((2 * n_slots, width, n_rows, WIDTH)),
        strides=np.zeros((2 * n_slots, width), np.int64),
        groups=groups,
        sums=aligned_zeros((n_groups, width, n_rows, WIDTH)),
    )
    space.edges[0] = (0, 1.0)
    space.splits["states"][0] = LOW_BITS
    return space


def n_passes(forest: Forest) -> np.ndarray:
    return -(-np.minimum(forest.depths, forest.n_features) // (2 * WIDTH))


@cache
def quadrature(n_points: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [0, 1], shaped (2, points)."""
    if not n_points:
        return np.zeros((2, 0))
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


def shapley_work(forest: Forest, n_rows: int) -> int:
    """Roughly the nanoseconds that explaining so many rows takes on one thread."""
    n_visits = np.diff(forest.routes.roots) @ n_passes(forest)
    per_leaf = len(forest.trees.values) / len(forest.trees.weights)
    per_row = n_visits * (1 + per_leaf) * forest.width**0.3
    return int(per_row * (n_rows + 2) + n_rows * forest.n_features * forest.width * 20)


def shapley_values(
    forest: Forest, matrix: Matrix, threads: int, group_of_feature: np.ndarray | None = None
) -> np.ndarray:
    """Contributions to the trees' mean prediction, shaped (rows, groups, width).

    A group gets the sum of its features' values. By default each feature is a group.
    """
    ranks = rank_rows(matrix, forest.bins)
    groups, n_groups = groups_of(group_of_feature, forest.n_features)
    counts, kinds = np.unique(n_passes(forest) * WIDTH, return_inverse=True)
    rules = np.concatenate([quadrature(count) for count in counts.tolist()], axis=1)
    rule_starts = starts_of(counts)[kinds[:, None] + np.arange(2)]
    model = forest.routes, forest.outputs, forest.tours, forest.depths

    def explain(task: tuple[slice, slice]) -> np.ndarray:
        rows, trees = task
        space = space_for(forest, rows.stop - rows.start, groups, n_groups)
        add_trees(*model, trees.start, rule_starts[trees], rules, ranks[rows], space)
        return space.sums.sum(axis=3).transpose(2, 0, 1)

    n_sums = (n_groups + 2 * int(forest.depths.max())) * forest.width
    rows_at_once = min(SUMS_PER_TASK // n_sums, MOST_ROWS)
    n_runs = max(TREE_RUNS, len(forest.trees.kinds) // NODES_PER_RUN)
    threads = threads if shapley_work(forest, len(matrix)) > WORK_FOR_THREADS else 1
    tasks = [
        (rows, trees)
        for rows in blocks(len(matrix), rows_at_once)
        for trees in blocks(forest.n_trees, -(-forest.n_trees // n_runs))
    ]
    contributions = np.zeros((len(matrix), n_groups, forest.width))
    for (rows, _), part in zip(tasks, on_threads(explain, tasks, threads), strict=True):
        contributions[rows] += part
    return contributions / forest.n_trees


def mean_prediction(forest: Forest) -> np.ndarray:
    """What contributions are measured from: the trees' mean over their training weight."""
    leaf_weights = forest.trees.weights.astype(np.float64)
    n_leaves = (np.diff(forest.routes.roots) + 1) // 2
    tree_weights = np.add.reduceat(leaf_weights, np.cumsum(n_leaves) - n_leaves)
    shares = leaf_weights / np.repeat(tree_weights, n_leaves) / forest.n_trees
    if forest.width == 1:
        return np.array([(shares * forest.trees.values).sum()])
    amounts = np.repeat(shares, forest.trees.n_values) * forest.trees.values
    return np.bincount(forest.trees.classes, amounts, forest.width)


@kernel
def add_trees(
    routes: Routes,
    outputs: Outputs,
    tours: np.ndarray,
    depths: np.ndarray,
    first_tree: int,
    rule_starts: np.ndarray,
    rules: np.ndarray,
    ranks: np.ndarray,
    space: Space,
) -> None:
    """`rule_starts` has the range of each tree's points, and their weights, in `rules`."""
    n_rows, width = len(ranks), space.sums.shape[1]
    for i in range(len(rule_starts)):
        tree = first_tree + i
        tour = tours[first_stop(routes, tree) : first_stop(routes, tree + 1)]
        delay, order = depths[tree], routes.order_starts[tree]
        space.edges[0]["node"] = routes.nodes[routes.roots[tree]]
        for first in range(rule_starts[i, 0], rule_starts[i, 1], WIDTH):
            t = load(rules[0], first)
            for row in range(n_rows):
                store(space.reach, row * WIDTH, load(rules[1], first))
            # Constant sizes let the compiler strip the loops that one row or output does not need.
            if n_rows == 1 and width == 1:
                add_tour(routes, outputs, tour, delay, order, ranks, t, space, 1, 1)
            elif width == 1:
                add_tour(routes, outputs, tour, delay, order, ranks, t, space, n_rows, 1)
            elif n_rows == 1:
                add_tour(routes, outputs, tour, delay, order, ranks, t, space, 1, width)
            else:
                add_tour(routes, outputs, tour, delay, order, ranks, t, space, n_rows, width)


@inlined
def add_tour(
    routes: Routes,
    outputs: Outputs,
    tour: np.ndarray,
    delay: int,
    order_start: int,
    ranks: np.ndarray,
    t: Lanes,
    space: Space,
    n_rows: int,
    width: int,
) -> None:
    for k in range(len(tour) + delay):
        slot = k + 1
        if k >= delay:
            slot = signed(tour[unsigned(k - delay)]["closed"])
            close_split(space, slot, n_rows, width)
        if k < len(tour):
            stop = tour[unsigned(k)]
            node, rightward = space.edges[stop["parent"]]["node"], 0
            feature = unsigned(feature_of(node))
            for row in range(n_rows):
                rightward |= goes_right(routes, order_start, node, ranks[row, feature]) << 2 * row
            open_split(space, slot, stop, rightward, t, n_rows)
            space.splits[unsigned(slot)]["group"] = space.groups[feature]
            for side in range(2):
                child = routes.nodes[unsigned(left_child(node) + side)]
                space.edges[unsigned(2 * slot + side)]["node"] = child
                hold_leaf(space, 2 * slot + side, outputs, child, n_rows, width)


@inlined
def term(space: Space, slot: int, kind: int, states: int, row: int) -> Lanes:
    return load(space.terms, slot * SPLIT_LANES + kind + ((states >> 2 * row) & 3) * WIDTH)


@inlined
def open_split(
    space: Space, slot: int, stop: np.void, rightward: int, t: Lanes, n_rows: int
) -> None:
    """`rightward` has the low bit of each row that is on the right of the cut."""
    parent, earlier, r = signed(stop["parent"]), signed(stop["earlier"]), stop["right_share"]
    on_path = (space.splits[unsigned(earlier >> 1)]["states"] >> (earlier & 1)) & LOW_BITS
    # A sum would overflow for the last row, which in a kernel is undefined.
    states = (on_path & ~rightward) | (on_path & rightward) << 1
    split = space.splits[unsigned(slot)]
    split["states"], split["parent"] = states, parent

    z, terms = space.edges[unsigned(earlier)]["share"], slot * SPLIT_LANES
    z_left, z_right = z * (1.0 - r), z * r
    space.edges[unsigned(2 * slot)]["share"] = z_left
    space.edges[unsigned(2 * slot + 1)]["share"] = z_right
    inverse = 1.0 / (z * (1.0 - t) + t)
    store(space.terms, terms + CHANCES, fill(r))
    store(space.terms, terms + CHANCES + WIDTH, z_right * (1.0 - t) * inverse)
    store(space.terms, terms + CHANCES + 2 * WIDTH, (z_right * (1.0 - t) + t) * inverse)
    store(space.terms, terms + SLOPES + WIDTH, -z_right * (inverse * inverse))
    store(space.terms, terms + SLOPES + 2 * WIDTH, z_left * (inverse * inverse))

    for row in range(n_rows):
        reach = load(space.reach, (parent * n_rows + row) * WIDTH)
        right = reach * term(space, slot, CHANCES, states, row)
        store(space.reach, (2 * slot * n_rows + row) * WIDTH, reach - right)
        store(space.reach, ((2 * slot + 1) * n_rows + row) * WIDTH, right)


@inlined
def hold_leaf(
    space: Space, edge: int, outputs: Outputs, node: int, n_rows: int, width: int
) -> None:
    """Give the edge its leaf's values, if it leads to a leaf."""
    if width == 1:
        # A branch would be guessed wrong. A split takes leaf 0's value, until it is closed.
        value = outputs.values[unsigned(leaf_of(node) & (node >> 63))]
        store(space.values, hold(space, edge, 0, 0, n_rows, 1), fill(value))
    elif node < 0:
        start, end = value_range(outputs, leaf_of(node))
        for entry in range(start, end):
            place = hold(space, edge, output_of(outputs, entry), 0, n_rows, width)
            store(space.values, place, fill(outputs.values[unsigned(entry)]))


@inlined
def hold(space: Space, edge: int, output: int, stride: int, n_rows: int, width: int) -> int:
    """Note that the edge has values for the output. Returns their place in `values`."""
    if n_rows > 1:
        space.strides[unsigned(edge), unsigned(output)] = stride
    if width > 1:
        slot = unsigned(edge >> 1)
        split = space.splits[slot]
        space.outputs[slot, unsigned(split["n_outputs"])] = output
        split["n_outputs"] += not space.listed[slot, unsigned(output)]
        space.listed[slot, unsigned(output)] = True
    return (edge * width + output) * n_rows * WIDTH


@inlined
def close_split(space: Space, slot: int, n_rows: int, width: int) -> None:
    split = space.splits[unsigned(slot)]
    states, parent, group = split["states"], split["parent"], split["group"]
    for i in range(split["n_outputs"] if width > 1 else 1):
        output = space.outputs[unsigned(slot), i] if width > 1 else 0
        left_stride = space.strides[unsigned(2 * slot), unsigned(output)]
        right_stride = space.strides[unsigned(2 * slot + 1), unsigned(output)]
        lefts = (2 * slot * width + output) * n_rows * WIDTH
        rights = lefts + width * n_rows * WIDTH
        credits = (group * width + output) * n_rows * WIDTH
        above = hold(space, parent, output, WIDTH, n_rows, width)
        for row in range(n_rows):
            left = load(space.values, lefts + row * left_stride)
            gap = load(space.values, rights + row * right_stride) - left
            value = left + term(space, slot, CHANCES, states, row) * gap
            reach = load(space.reach, (parent * n_rows + row) * WIDTH)
            credit = reach * term(space, slot, SLOPES, states, row) * gap
            store(space.values, above + row * WIDTH, value)
            store(
                space.sums, credits + row * WIDTH, load(space.sums, credits + row * WIDTH) + credit
            )
        if width > 1:  # the slot's next split may have this output on one side only
            space.listed[unsigned(slot), unsigned(output)] = False
            space.strides[unsigned(2 * slot), unsigned(output)] = 0
            space.strides[unsigned(2 * slot + 1), unsigned(output)] = 0
            store(space.values, lefts, fill(0.0))
            store(space.values, rights, fill(0.0))
    split["n_outputs"] = 0
