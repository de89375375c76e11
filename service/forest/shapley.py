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

from service.forest.binning import Matrix, groups_of, rank_rows, starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned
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
    weigh_nodes,
)
from service.threads import blocks, on_threads

MOST_ROWS = 32
SUMS_PER_TASK = 1 << 17
# Trees are summed in the same runs however many threads there are, to give the same bits. Work can
# be stopped only between runs.
TREE_RUNS, NODES_PER_RUN = 4, 1_000_000
SPLIT = np.dtype([(name, np.int64) for name in ("feature", "left", "parent", "earlier", "waiting")])
EDGE = np.dtype(
    [("share", np.float64), ("n_outputs", np.int64)]
    + [(name, np.int64) for name in ("passed", "once_passed")]  # a bit per row
)
# Where an edge keeps its lanes. Each row picks a ratio and a change by its state: 0 if it failed
# this feature's splits earlier, 1 if it fails here, and 2 if it passes.
RATIOS, CHANGES, INVERSE, FACTOR, EDGE_LANES = 0, 3 * WIDTH, 6 * WIDTH, 7 * WIDTH, 8 * WIDTH


class Path(NamedTuple):
    """The state of a depth-first pass.

    Split d, counted from 1, has its edges in slots 2d and 2d + 1. Slot 0 is a neutral edge.
    """

    splits: np.ndarray  # SPLIT: `parent` and `earlier` are slots; `waiting` is for the right child
    edges: np.ndarray  # EDGE: `share` is z and `passed` is o, for its feature, so far
    terms: np.ndarray  # float64 (slots, EDGE_LANES); INVERSE is 1 / f, and FACTOR is for o = 1
    products: np.ndarray  # float64 (slots, rows, WIDTH): the product of every f_j
    below: np.ndarray  # float64 (slots, outputs, rows, WIDTH): the sum over the leaves below
    outputs: np.ndarray  # int64 (slots, outputs + 1): those that the leaves below hold
    visits: np.ndarray  # int64 (1 + outputs): a count of splits, and the last to list each output
    latest: np.ndarray  # int64 (features): the slot of each feature's deepest edge, or 0
    groups: np.ndarray  # int64 (features): the group that each feature credits
    weights: np.ndarray  # float64: the training weight under each node of the tree
    sums: np.ndarray  # float64 (groups, outputs, rows, WIDTH): the credits


def path_for(forest: Forest, n_rows: int, groups: np.ndarray, n_groups: int) -> Path:
    n_slots = 2 * int(forest.depths.max()) + 2
    path = Path(
        splits=np.zeros(n_slots // 2, SPLIT),
        edges=np.zeros(n_slots, EDGE),
        terms=aligned_zeros((n_slots, EDGE_LANES)),
        products=aligned_zeros((n_slots, n_rows, WIDTH)),
        below=aligned_zeros((n_slots, forest.width, n_rows, WIDTH)),
        outputs=np.zeros((n_slots, forest.width + 1), np.int64),
        visits=np.zeros(1 + forest.width, np.int64),
        latest=np.zeros(forest.n_features, np.int64),
        groups=groups,
        weights=np.empty(np.diff(forest.routes.roots).max()),
        sums=aligned_zeros((n_groups, forest.width, n_rows, WIDTH)),
    )
    path.edges[0] = (1.0, 0, -1, -1)
    path.terms[0, INVERSE : INVERSE + WIDTH] = 1
    return path


def n_passes(forest: Forest) -> np.ndarray:
    return -(-np.minimum(forest.depths, forest.n_features) // (2 * WIDTH))


@cache
def quadrature(n_points: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [0, 1], shaped (2, points)."""
    if not n_points:
        return np.zeros((2, 0))
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


def shapley_work(forest: Forest, n_rows: int, n_groups: int | None = None) -> int:
    """Roughly the nanoseconds that explaining so many rows takes on one thread."""
    passes = n_passes(forest)
    per_leaf = len(forest.trees.values) / len(forest.trees.weights)
    per_row = (np.diff(forest.routes.roots) * passes).sum() * (1.5 + per_leaf) * forest.width**0.3
    return int(
        per_row * (n_rows + 4) + n_rows * (n_groups or forest.n_features) * forest.width * 20
    )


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

    def explain(task: tuple[slice, slice]) -> np.ndarray:
        rows, trees = task
        path = path_for(forest, rows.stop - rows.start, groups, n_groups)
        routes, weights, own = forest.routes, forest.trees.weights, rule_starts[trees]
        add_trees(routes, forest.outputs, weights, trees.start, own, rules, ranks[rows], path)
        return path.sums.sum(axis=3).transpose(2, 0, 1)

    n_sums = (n_groups + 2 * int(forest.depths.max())) * forest.width
    rows_at_once = min(SUMS_PER_TASK // n_sums, MOST_ROWS)
    n_runs = max(TREE_RUNS, len(forest.trees.kinds) // NODES_PER_RUN)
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
    leaf_weights: np.ndarray,
    first_tree: int,
    rule_starts: np.ndarray,
    rules: np.ndarray,
    ranks: np.ndarray,
    path: Path,
) -> None:
    """`rule_starts` has the range of each tree's points, and their weights, in `rules`."""
    n_rows, sparse = len(ranks), len(outputs.starts) > 0
    for i in range(len(rule_starts)):
        tree = first_tree + i
        weigh_nodes(routes, tree, leaf_weights, path.weights)
        for first in range(rule_starts[i, 0], rule_starts[i, 1], WIDTH):
            t, point_weights = load(rules[0], first), load(rules[1], first)
            # Constant sizes let the compiler strip the loops that one row does not need.
            if n_rows > 1:
                add_pass(routes, outputs, tree, ranks, t, point_weights, path, n_rows, sparse)
            elif sparse:
                add_pass(routes, outputs, tree, ranks, t, point_weights, path, 1, True)
            else:
                add_pass(routes, outputs, tree, ranks, t, point_weights, path, 1, False)


@inlined
def add_pass(
    routes: Routes,
    outputs: Outputs,
    tree: int,
    ranks: np.ndarray,
    t: Lanes,
    point_weights: Lanes,
    path: Path,
    n_rows: int,
    sparse: bool,
) -> None:
    """Visit each split twice: to weigh its two edges, and to credit them."""
    root, order_start, depth = routes.roots[tree], routes.order_starts[tree], 0
    failing_factor, position, slot = -1.0 / (1.0 - t), root, 0
    for row in range(n_rows):
        store(path.products, row * WIDTH, point_weights)
    while True:
        node, rightward = routes.nodes[unsigned(position)], 0
        feature, left = unsigned(feature_of(node)), left_child(node)
        for row in range(n_rows):
            rightward |= goes_right(routes, order_start, node, ranks[row, feature]) << row
        depth += 1
        split, earlier = path.splits[unsigned(depth)], path.latest[feature]
        split["feature"], split["earlier"], split["parent"] = feature, earlier, slot
        split["left"], scale = left, 1.0 / path.weights[unsigned(position - root)]
        for side in range(2):
            share = path.weights[unsigned(left + side - root)] * scale
            edge, follows = 2 * depth + side, rightward ^ (side - 1)
            weigh_edge(path, edge, slot, earlier, share, follows, t, failing_factor, n_rows)
        left_node, right_node = routes.nodes[unsigned(left)], routes.nodes[unsigned(left + 1)]
        split["waiting"] = (left_node >= 0) & (right_node >= 0)
        if sparse:
            if left_node < 0:
                hold_leaf(outputs, leaf_of(left_node), path, 2 * depth, n_rows)
            if right_node < 0:
                hold_leaf(outputs, leaf_of(right_node), path, 2 * depth + 1, n_rows)
        else:
            hold_value(outputs, left_node, path, 2 * depth, n_rows)
            hold_value(outputs, right_node, path, 2 * depth + 1, n_rows)
        side = signed(left_node < 0)
        if left_node & right_node < 0:
            while not path.splits[unsigned(depth)]["waiting"]:
                credit_split(path, depth, n_rows, sparse)
                depth -= 1
                if not depth:
                    return
            split, side = path.splits[unsigned(depth)], 1
            split["waiting"] = False
        position, slot = split["left"] + side, 2 * depth + side
        path.latest[unsigned(split["feature"])] = slot


@inlined
def state_of(once_passed: int, passed: int, row: int) -> int:
    return (((once_passed >> row) & 1) + ((passed >> row) & 1)) * WIDTH


@inlined
def weigh_edge(
    path: Path,
    slot: int,
    parent: int,
    earlier_slot: int,
    share: float,
    follows: int,
    t: Lanes,
    failing_factor: Lanes,
    n_rows: int,
) -> None:
    """Replace the feature's earlier f with its new one, in every row's product."""
    edge, terms = path.edges[unsigned(slot)], path.terms[unsigned(slot)]
    earlier, earlier_terms = path.edges[unsigned(earlier_slot)], path.terms[unsigned(earlier_slot)]
    z, once_passed, passed = (
        earlier["share"] * share,
        earlier["passed"],
        earlier["passed"] & follows,
    )
    edge["share"], edge["once_passed"], edge["passed"] = z, once_passed, passed
    failing = z * (1.0 - t)
    inverse = 1.0 / (failing + t)
    factor = (1.0 - z) * inverse
    old_inverse, old_factor = load(earlier_terms, INVERSE), load(earlier_terms, FACTOR)
    store(terms, RATIOS, fill(share))
    store(terms, RATIOS + WIDTH, failing * old_inverse)
    store(terms, RATIOS + 2 * WIDTH, (failing + t) * old_inverse)
    store(terms, CHANGES + WIDTH, failing_factor - old_factor)
    store(terms, CHANGES + 2 * WIDTH, factor - old_factor)
    store(terms, INVERSE, inverse)
    store(terms, FACTOR, factor)
    for row in range(n_rows):
        ratio = load(terms, RATIOS + state_of(once_passed, passed, row))
        before = load(path.products, (parent * n_rows + row) * WIDTH)
        store(path.products, (slot * n_rows + row) * WIDTH, before * ratio)


@inlined
def hold_value(outputs: Outputs, node: int, path: Path, slot: int, n_rows: int) -> None:
    """Start the sum below an edge: at its leaf's amount, or at 0 if it leads to a split."""
    value = outputs.values[unsigned(leaf_of(node) & (node >> 63))] * (node < 0)
    for place in range(slot * n_rows * WIDTH, (slot + 1) * n_rows * WIDTH, WIDTH):
        store(path.below, place, load(path.products, place) * value)


@inlined
def hold_leaf(outputs: Outputs, leaf: int, path: Path, slot: int, n_rows: int) -> None:
    """The same for a multiclass leaf."""
    start, end = value_range(outputs, leaf)
    path.edges[unsigned(slot)]["n_outputs"] = end - start
    for entry in range(start, end):
        output, value = output_of(outputs, entry), outputs.values[unsigned(entry)]
        path.outputs[unsigned(slot), unsigned(entry - start)] = output
        below, products = (
            path.below[unsigned(slot), unsigned(output)],
            path.products[unsigned(slot)],
        )
        for place in range(0, n_rows * WIDTH, WIDTH):
            store(below, place, load(products, place) * value)


@inlined
def credit_split(path: Path, depth: int, n_rows: int, sparse: bool) -> None:
    """Credit the feature for the sums below its two edges, and pass those sums up."""
    split = path.splits[unsigned(depth)]
    feature, up = unsigned(split["feature"]), unsigned(split["parent"])
    group, n_listed, width = path.groups[feature], 0, path.sums.shape[1] if sparse else 1
    path.latest[feature], path.visits[0] = split["earlier"], path.visits[0] + sparse
    for side in range(2):
        slot = 2 * depth + side
        edge, terms = path.edges[unsigned(slot)], path.terms[unsigned(slot)]
        once_passed, passed = edge["once_passed"], edge["passed"]
        for i in range(edge["n_outputs"] if sparse else 1):
            output, begun = 0, side == 1
            if sparse:
                output = path.outputs[unsigned(slot), i]
                begun = path.visits[unsigned(1 + output)] == path.visits[0]
                path.visits[unsigned(1 + output)] = path.visits[0]
                path.outputs[up, unsigned(n_listed)] = output
                n_listed += not begun
            credits = (group * width + output) * n_rows
            below, above = (slot * width + output) * n_rows, (signed(up) * width + output) * n_rows
            for row in range(n_rows):
                amount = load(path.below, (below + row) * WIDTH)
                change = load(terms, CHANGES + state_of(once_passed, passed, row))
                store(
                    path.sums,
                    (credits + row) * WIDTH,
                    load(path.sums, (credits + row) * WIDTH) + amount * change,
                )
                if begun:
                    amount = amount + load(path.below, (above + row) * WIDTH)
                store(path.below, (above + row) * WIDTH, amount)
    path.edges[up]["n_outputs"] = n_listed
