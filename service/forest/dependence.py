"""Partial dependence, by Friedman's weighted traversal.

A split on a chosen feature sends each grid value its own way. Any other split sends it both ways,
in the proportions of the training weight. So it needs no rows, and one pass serves the whole grid.
"""

import numpy as np

from service.forest.binning import rank_rows
from service.forest.compiling import kernel
from service.forest.forest import Forest
from service.forest.trees import (
    Outputs,
    Routes,
    add_leaf,
    feature_of,
    goes_right,
    leaf_of,
    left_child,
)

POINTS_AT_ONCE = 62  # a bit each
BRANCH = np.dtype([("position", np.int64), ("points", np.int64), ("share", np.float64)])


def mean_along(forest: Forest, features: int | np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The mean prediction at each grid point, shaped (grid, width).

    `grid` holds one feature's values or, shaped (grid, features), those of several.
    """
    matrix = np.full((len(grid), forest.n_features), np.nan)
    chosen = np.zeros(forest.n_features, np.bool_)
    matrix[:, features], chosen[features] = grid, True
    ranks = rank_rows(matrix, forest.bins)
    sums = np.zeros((len(grid), forest.width))
    waiting = np.empty(forest.depths.max() + 2, BRANCH)
    for tree in range(forest.n_trees):
        weights = forest.node_weights(tree)
        for first in range(0, len(grid), POINTS_AT_ONCE):
            part = slice(first, first + POINTS_AT_ONCE)
            add_tree(
                forest.routes,
                forest.outputs,
                tree,
                weights,
                chosen,
                ranks[part],
                waiting,
                sums[part],
            )
    return sums / forest.n_trees


@kernel
def add_tree(
    routes: Routes,
    outputs: Outputs,
    tree: int,
    weights: np.ndarray,
    chosen: np.ndarray,
    ranks: np.ndarray,
    waiting: np.ndarray,
    sums: np.ndarray,
) -> None:
    root, order_start = routes.roots[tree], routes.order_starts[tree]
    branch, top = waiting[0], 0
    branch["position"], branch["points"], branch["share"] = root, (1 << len(ranks)) - 1, 1.0
    while top >= 0:
        branch = waiting[top]
        position, points, share = branch["position"], branch["points"], branch["share"]
        node = routes.nodes[position]
        top -= 1
        if node < 0:
            for point in range(len(ranks)):
                if (points >> point) & 1:
                    add_leaf(outputs, leaf_of(node), share, sums, point)
            continue
        rightward, feature = 0, feature_of(node)
        if chosen[feature]:
            for point in range(len(ranks)):
                rightward |= goes_right(routes, order_start, node, ranks[point, feature]) << point
        for side in range(2):
            branch, child = waiting[top + 1], left_child(node) + side
            branch["position"], branch["points"], branch["share"] = child, points, share
            if chosen[feature]:
                branch["points"] &= rightward if side else ~rightward
            else:
                branch["share"] *= weights[child - root] / weights[position - root]
            top += branch["points"] != 0
