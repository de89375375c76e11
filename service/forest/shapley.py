"""Exact path-dependent SHAP values.

On the path to a leaf, let z_j be the share of the training weight that passes feature j's splits,
and o_j be 1 if the row passes them, else 0. With f_j(t) = z_j (1 - t) + o_j t, the leaf gives
feature i its value times

    (o_i - z_i) * integral over [0, 1] of (the product of f_j(t) for j other than i) dt.

That is a polynomial of lower degree than the number of distinct features on the path, so
Gauss-Legendre quadrature with half as many points is exact. The points are taken eight at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from service.forest.binning import rank_rows
from service.forest.compiling import inlined, kernel, signed
from service.forest.executor import blocks, on_threads
from service.forest.forest import Forest
from service.forest.lanes import WIDTH, fill, load, store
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

MOST_ROWS = 32
SUMS_PER_TASK = 1 << 17
# Trees are summed in this many runs, however many threads there are, to give the same bits.
TREE_RUNS = 4
EDGE = np.dtype(
    [(name, np.int64) for name in ("position", "side", "feature", "passed", "earlier", "rightward")]
    + [("share", np.float64)]
)


class Path(NamedTuple):
    """The state of a depth-first pass. Edge d leads to the node at depth d; edge 0 is neutral."""

    edges: np.ndarray  # EDGE: `share` is z, and `passed` has o as a bit per row, for its feature
    products: np.ndarray  # float64 (depth, rows, WIDTH): the product of every f_j
    factors: np.ndarray  # float64 (depth, 2, WIDTH): (o - z) / f, for o = 0 and o = 1
    latest: np.ndarray  # int64 (features): the deepest edge of each feature, or 0
    distinct: np.ndarray  # int64: the features on the path
    choices: np.ndarray  # float64 (3, WIDTH): rows pick from these by index, not by a branch


def n_passes(forest: Forest, tree: int) -> int:
    return -(-int(min(forest.depths[tree], forest.n_features)) // (2 * WIDTH))


def shapley_work(forest: Forest, n_rows: int) -> int:
    """Roughly the nanoseconds that explaining so many rows takes on one thread."""
    n_distinct = np.minimum(forest.depths, forest.n_features)
    n_leaves = np.diff(forest.routes.roots) / 2
    per_leaf = len(forest.trees.values) / len(forest.trees.weights)
    per_row = (n_leaves * np.ceil(n_distinct / (2 * WIDTH)) * (3 + n_distinct * per_leaf / 3)).sum()
    return int(per_row * (n_rows + 4) + n_rows * forest.n_features * forest.width * 20)


def shapley_values(forest: Forest, matrix: np.ndarray, threads: int) -> np.ndarray:
    """Contributions to the trees' mean prediction, shaped (rows, features, width)."""
    ranks = rank_rows(matrix, forest.bins)
    shape = (forest.n_features, forest.width)
    depth = int(forest.depths.max()) + 1
    rules = {}
    for count in {n_passes(forest, tree) for tree in range(forest.n_trees)} - {0}:
        points, point_weights = np.polynomial.legendre.leggauss(count * WIDTH)
        rules[count] = ((points + 1) / 2, point_weights / 2)

    def explain(task: tuple[slice, slice]) -> np.ndarray:
        rows, trees = task
        n_rows = rows.stop - rows.start
        sums = np.zeros((*shape, n_rows, WIDTH))
        path = Path(
            np.zeros(depth, EDGE),
            np.empty((depth, n_rows, WIDTH)),
            np.empty((depth, 2, WIDTH)),
            np.zeros(forest.n_features, np.int64),
            np.empty(depth, np.int64),
            np.empty((3, WIDTH)),
        )
        for tree in range(trees.start, trees.stop):
            if count := n_passes(forest, tree):
                weights = forest.node_weights(tree)
                add_tree(
                    forest.routes, forest.outputs, tree, weights, ranks[rows], *rules[count],
                    path, sums,
                )  # fmt: skip
        return sums.sum(axis=3).transpose(2, 0, 1)

    tasks = [
        (rows, trees)
        for rows in blocks(len(matrix), min(SUMS_PER_TASK // math.prod(shape), MOST_ROWS))
        for trees in blocks(forest.n_trees, -(-forest.n_trees // TREE_RUNS))
    ]
    contributions = np.zeros((len(matrix), *shape))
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
def add_tree(
    routes: Routes, outputs: Outputs, tree: int, weights: np.ndarray, ranks: np.ndarray,
    points: np.ndarray, point_weights: np.ndarray, path: Path, sums: np.ndarray,
) -> None:  # fmt: skip
    for first in range(0, len(points), WIDTH):
        for row in range(len(ranks)):
            store(path.products, row * WIDTH, load(point_weights, first))
        start = path.edges[0]
        start["position"], start["side"] = routes.roots[tree], 0
        start["share"], start["passed"] = 1.0, -1
        depth = n_distinct = 0
        while depth >= 0:
            edge = path.edges[depth]
            node = routes.nodes[edge["position"]]
            if node >= 0 and edge["side"] < 2:
                n_distinct += descend(routes, tree, weights, ranks, path, depth, n_distinct)
                depth += 1
                weigh_edge(path, depth, points, first)
                continue
            if node < 0:
                credit_leaf(outputs, leaf_of(node), path, depth, n_distinct, sums)
            if depth:
                path.latest[edge["feature"]] = edge["earlier"]
                n_distinct -= edge["earlier"] == 0
            depth -= 1


@inlined
def descend(
    routes: Routes, tree: int, weights: np.ndarray, ranks: np.ndarray, path: Path, depth: int,
    n_distinct: int,
) -> int:  # fmt: skip
    """Follow the node's next edge. Returns 1 if its feature is new to the path."""
    above, edge = path.edges[depth], path.edges[depth + 1]
    node, root = routes.nodes[above["position"]], routes.roots[tree]
    feature, side = feature_of(node), above["side"]
    if side == 0:
        above["rightward"] = 0
        order_start = tree * routes.order_offsets[-1]
        for row in range(len(ranks)):
            above["rightward"] |= goes_right(routes, order_start, node, ranks[row, feature]) << row
    above["side"] += 1
    edge["position"], edge["side"] = left_child(node) + side, 0
    edge["feature"], edge["earlier"] = feature, path.latest[feature]
    earlier = path.edges[edge["earlier"]]
    share = weights[edge["position"] - root] / weights[above["position"] - root]
    edge["share"] = earlier["share"] * share
    edge["passed"] = earlier["passed"] & (above["rightward"] if side else ~above["rightward"])
    path.latest[feature] = depth + 1
    path.distinct[n_distinct] = feature
    return signed(edge["earlier"] == 0)


@inlined
def weigh_edge(path: Path, depth: int, points: np.ndarray, first: int) -> None:
    """Replace the feature's earlier f with its new one, in every row's product."""
    edge, t = path.edges[depth], load(points, first)
    earlier = path.edges[edge["earlier"]]
    failing, passing = edge["share"] * (1.0 - t), edge["share"] * (1.0 - t) + t
    store(path.factors[depth], 0, -1.0 / (1.0 - t))
    store(path.factors[depth], WIDTH, (1.0 - edge["share"]) / passing)
    once_passing = 1.0 / (earlier["share"] * (1.0 - t) + t)
    store(path.choices, 0, fill(edge["share"] / earlier["share"]))
    store(path.choices, WIDTH, failing * once_passing)
    store(path.choices, 2 * WIDTH, passing * once_passing)
    before, after = path.products[depth - 1], path.products[depth]
    once_passed, passed = earlier["passed"], edge["passed"]
    for row in range(path.products.shape[1]):
        ratio = load(path.choices, (((once_passed >> row) & 1) + ((passed >> row) & 1)) * WIDTH)
        store(after, row * WIDTH, load(before, row * WIDTH) * ratio)


@inlined
def credit_leaf(
    outputs: Outputs, leaf: int, path: Path, depth: int, n_distinct: int, sums: np.ndarray
) -> None:
    products = path.products[depth]
    start, end = value_range(outputs, leaf)
    for entry in range(start, end):
        value, output = outputs.values[entry], output_of(outputs, entry)
        if value == 0:
            continue
        for i in range(n_distinct):
            feature = path.distinct[i]
            latest, own_sums = path.latest[feature], sums[feature, output]
            passed = path.edges[latest]["passed"]
            store(path.choices, 0, load(path.factors[latest], 0) * value)
            store(path.choices, WIDTH, load(path.factors[latest], WIDTH) * value)
            for row in range(len(products)):
                factor = load(path.choices, ((passed >> row) & 1) * WIDTH)
                credit = load(products, row * WIDTH) * factor
                store(own_sums, row * WIDTH, load(own_sums, row * WIDTH) + credit)
