"""Exact path-dependent SHAP values.

On the path to a leaf, let z_j be the share of the training weight that passes feature j's splits,
and o_j be 1 if the row passes them, else 0. With f_j(t) = z_j (1 - t) + o_j t, the leaf gives
feature i its value times

    (o_i - z_i) * integral over [0, 1] of (the product of f_j(t) for j other than i) dt.

That is a polynomial of lower degree than the number of distinct features on the path, so
Gauss-Legendre quadrature with half as many points is exact. The points are taken eight at a time.

The integrand is the whole product times (o_i - z_i) / f_i, a factor that changes only on feature
i's edges. So each edge credits its change in that factor, times the sum over the leaves below it of
value times product, and one depth-first pass does it all.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from service.forest.binning import Matrix, groups_of, rank_rows
from service.forest.compiling import inlined, kernel, unsigned
from service.forest.forest import Forest
from service.forest.simd import WIDTH, Lanes, aligned_zeros, fill, load, store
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
EDGE = np.dtype(
    [(name, np.int64) for name in ("position", "side", "feature", "earlier", "n_outputs")]
    + [(name, np.int64) for name in ("passed", "once_passed", "rightward")]  # a bit per row
    + [("share", np.float64)]
)
# Where an edge keeps its lanes. Each row picks a ratio and a change by its state: 0 if it failed
# this feature's splits earlier, 1 if it fails here, and 2 if it passes.
RATIOS, CHANGES, INVERSE, FACTOR, EDGE_LANES = 0, 3 * WIDTH, 6 * WIDTH, 7 * WIDTH, 8 * WIDTH


class Path(NamedTuple):
    """The state of a depth-first pass. Edge d leads to the node at depth d; edge 0 is neutral."""

    edges: np.ndarray  # EDGE: `share` is z and `passed` is o, for its feature, so far
    terms: np.ndarray  # float64 (depth, EDGE_LANES); INVERSE is 1 / f, and FACTOR is for o = 1
    products: np.ndarray  # float64 (depth, rows, WIDTH): the product of every f_j
    below: np.ndarray  # float64 (depth, outputs, rows, WIDTH): the sum over the leaves below
    outputs: np.ndarray  # int64 (depth, outputs + 1): those that the leaves below hold
    listed: np.ndarray  # bool (depth, outputs): which are in `outputs`
    latest: np.ndarray  # int64 (features): the deepest edge of each feature, or 0
    groups: np.ndarray  # int64 (features): the group that each feature credits


def n_passes(forest: Forest, tree: int) -> int:
    return -(-int(min(forest.depths[tree], forest.n_features)) // (2 * WIDTH))


@cache
def quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2


def shapley_work(forest: Forest, n_rows: int, n_groups: int | None = None) -> int:
    """Roughly the nanoseconds that explaining so many rows takes on one thread."""
    passes = np.ceil(np.minimum(forest.depths, forest.n_features) / (2 * WIDTH))
    per_leaf = len(forest.trees.values) / len(forest.trees.weights)
    per_row = (np.diff(forest.routes.roots) * passes).sum() * (1.5 + per_leaf) * forest.width**0.3
    return int(
        per_row * (n_rows + 8) + n_rows * (n_groups or forest.n_features) * forest.width * 20
    )


def shapley_values(
    forest: Forest, matrix: Matrix, threads: int, group_of_feature: np.ndarray | None = None
) -> np.ndarray:
    """Contributions to the trees' mean prediction, shaped (rows, groups, width).

    A group gets the sum of its features' values. By default each feature is a group.
    """
    ranks = rank_rows(matrix, forest.bins)
    groups, n_groups = groups_of(group_of_feature, forest.n_features)
    shape = (n_groups, forest.width)
    depth = int(forest.depths.max()) + 1

    def explain(task: tuple[slice, slice]) -> np.ndarray:
        rows, trees = task
        n_rows = rows.stop - rows.start
        sums = aligned_zeros((*shape, n_rows, WIDTH))
        path = Path(
            edges=np.zeros(depth, EDGE),
            terms=aligned_zeros((depth, EDGE_LANES)),
            products=aligned_zeros((depth, n_rows, WIDTH)),
            below=aligned_zeros((depth, forest.width, n_rows, WIDTH)),
            outputs=np.zeros((depth, forest.width + 1), np.int64),
            listed=np.zeros((depth, forest.width), np.bool_),
            latest=np.zeros(forest.n_features, np.int64),
            groups=groups,
        )
        for tree in range(trees.start, trees.stop):
            if count := n_passes(forest, tree):
                weights, rule = forest.node_weights(tree), quadrature(count * WIDTH)
                routes, outputs = forest.routes, forest.outputs
                add_tree(routes, outputs, tree, weights, ranks[rows], *rule, path, sums)
        return sums.sum(axis=3).transpose(2, 0, 1)

    rows_at_once = min(SUMS_PER_TASK // ((n_groups + depth) * forest.width), MOST_ROWS)
    n_runs = max(TREE_RUNS, len(forest.trees.kinds) // NODES_PER_RUN)
    tasks = [
        (rows, trees)
        for rows in blocks(len(matrix), rows_at_once)
        for trees in blocks(forest.n_trees, -(-forest.n_trees // n_runs))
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
    routes: Routes,
    outputs: Outputs,
    tree: int,
    weights: np.ndarray,
    ranks: np.ndarray,
    points: np.ndarray,
    point_weights: np.ndarray,
    path: Path,
    sums: np.ndarray,
) -> None:
    for first in range(0, len(points), WIDTH):
        t = load(points, first)
        failing_factor = -1.0 / (1.0 - t)
        for row in range(len(ranks)):
            store(path.products, row * WIDTH, load(point_weights, first))
        start, depth = path.edges[0], 0
        start["position"], start["side"] = routes.roots[tree], 0
        start["share"], start["passed"] = 1.0, -1
        store(path.terms, INVERSE, fill(1.0))
        while depth or start["side"] < 2:
            edge = path.edges[unsigned(depth)]
            if edge["side"] == 2:
                ascend(path, depth, sums)
                depth -= 1
                continue
            descend(routes, tree, weights, ranks, path, depth)
            depth += 1
            weigh_edge(path, depth, t, failing_factor)
            node = routes.nodes[unsigned(path.edges[unsigned(depth)]["position"])]
            if node < 0:
                credit_leaf(outputs, leaf_of(node), path, depth, sums)
                depth -= 1


@inlined
def descend(
    routes: Routes, tree: int, weights: np.ndarray, ranks: np.ndarray, path: Path, depth: int
) -> None:
    """Follow the next edge of the node at that depth."""
    above, edge = path.edges[unsigned(depth)], path.edges[unsigned(depth + 1)]
    node, root = routes.nodes[unsigned(above["position"])], routes.roots[unsigned(tree)]
    feature, side = unsigned(feature_of(node)), above["side"]
    if side == 0:
        rightward, order_start = 0, routes.order_starts[unsigned(tree)]
        for row in range(len(ranks)):
            rightward |= goes_right(routes, order_start, node, ranks[row, feature]) << row
        above["rightward"] = rightward
    above["side"] += 1
    edge["position"], edge["side"] = left_child(node) + side, 0
    edge["feature"], edge["earlier"] = feature, path.latest[feature]
    earlier = path.edges[unsigned(edge["earlier"])]
    share = weights[unsigned(edge["position"] - root)] / weights[unsigned(above["position"] - root)]
    edge["share"], edge["once_passed"] = earlier["share"] * share, earlier["passed"]
    edge["passed"] = earlier["passed"] & (above["rightward"] ^ (side - 1))
    store(path.terms[unsigned(depth + 1)], RATIOS, fill(share))
    path.latest[feature] = depth + 1


@inlined
def state_of(once_passed: int, passed: int, row: int) -> int:
    return (((once_passed >> row) & 1) + ((passed >> row) & 1)) * WIDTH


@inlined
def weigh_edge(path: Path, depth: int, t: Lanes, failing_factor: Lanes) -> None:
    """Replace the feature's earlier f with its new one, in every row's product."""
    edge, terms = path.edges[unsigned(depth)], path.terms[unsigned(depth)]
    earlier = path.terms[unsigned(edge["earlier"])]
    failing = edge["share"] * (1.0 - t)
    inverse = 1.0 / (failing + t)
    factor = (1.0 - edge["share"]) * inverse
    store(terms, RATIOS + WIDTH, failing * load(earlier, INVERSE))
    store(terms, RATIOS + 2 * WIDTH, (failing + t) * load(earlier, INVERSE))
    store(terms, CHANGES + WIDTH, failing_factor - load(earlier, FACTOR))
    store(terms, CHANGES + 2 * WIDTH, factor - load(earlier, FACTOR))
    store(terms, INVERSE, inverse)
    store(terms, FACTOR, factor)
    before, after = path.products[unsigned(depth - 1)], path.products[unsigned(depth)]
    once_passed, passed = edge["once_passed"], edge["passed"]
    for row in range(len(after)):
        ratio = load(terms, RATIOS + state_of(once_passed, passed, row))
        store(after, row * WIDTH, load(before, row * WIDTH) * ratio)


@inlined
def credit_leaf(outputs: Outputs, leaf: int, path: Path, depth: int, sums: np.ndarray) -> None:
    start, end = value_range(outputs, leaf)
    for entry in range(start, end):
        value, products = outputs.values[unsigned(entry)], path.products[unsigned(depth)]
        credit_edge(path, depth, output_of(outputs, entry), products, value, sums)
    leave_edge(path, depth)


@inlined
def ascend(path: Path, depth: int, sums: np.ndarray) -> None:
    edge = path.edges[unsigned(depth)]
    for i in range(edge["n_outputs"]):
        output = path.outputs[unsigned(depth), i]
        below = path.below[unsigned(depth), unsigned(output)]
        credit_edge(path, depth, output, below, 1.0, sums)
        path.listed[unsigned(depth), unsigned(output)] = False
    edge["n_outputs"] = 0
    leave_edge(path, depth)


@inlined
def leave_edge(path: Path, depth: int) -> None:
    edge = path.edges[unsigned(depth)]
    path.latest[unsigned(edge["feature"])] = edge["earlier"]


@inlined
def credit_edge(
    path: Path, depth: int, output: int, amounts: np.ndarray, scale: float, sums: np.ndarray
) -> None:
    """Credit the edge's feature for one output's sum below it, and pass that sum up."""
    edge, terms = path.edges[unsigned(depth)], path.terms[unsigned(depth)]
    up, column = unsigned(depth - 1), unsigned(output)
    group = unsigned(path.groups[unsigned(edge["feature"])])
    credits, above = sums[group, column], path.below[up, column]
    begun = path.listed[up, column]
    path.outputs[up, unsigned(path.edges[up]["n_outputs"])] = output
    path.edges[up]["n_outputs"] += not begun
    path.listed[up, column] = True
    once_passed, passed, kept = edge["once_passed"], edge["passed"], 1.0 * begun
    for row in range(len(above)):
        place = row * WIDTH
        amount = load(amounts, place) * scale
        change = load(terms, CHANGES + state_of(once_passed, passed, row))
        store(credits, place, load(credits, place) + amount * change)
        store(above, place, load(above, place) * kept + amount)
