"""The order in which SHAP visits a tree's splits, worked out once for all rows.

A depth-first pass opens a split, visits what is below it, and closes it. Which of those comes next
is a branch that the processor cannot guess. A tour has the same openings and the same closings, but
delays the closings by the tree's depth, so that the two simply alternate.

An open split has a slot, counted from 1. The first openings take new slots, and each later one
takes the slot just closed. Slot s has the edges 2s and 2s + 1. Edge 0 leads to the root.
"""

import numpy as np

from service.forest.compiling import inlined, kernel, signed
from service.forest.trees import Routes, feature_of, left_child, weigh_nodes

# Stop k of a tree describes its kth opening, and its kth closing.
STOP = np.dtype(
    [
        ("right_share", np.float64),  # of the split's training weight
        ("parent", np.uint32),  # the edge that leads to the split
        ("earlier", np.uint32),  # the last edge of the same feature on the way there, or 0
        ("closed", np.uint32),  # a slot
    ]
)
# A split on the path of the depth-first pass, and how many of its edges have been taken.
BRANCH = np.dtype([(name, np.int64) for name in ("node", "slot", "earlier", "n_taken")])


def tours_of(
    routes: Routes, leaf_weights: np.ndarray, depths: np.ndarray, n_features: int
) -> np.ndarray:
    """Every tree's stops, end to end."""
    tours = np.empty(len(leaf_weights) - len(depths), STOP)
    weights, path = np.empty(np.diff(routes.roots).max()), np.empty(depths.max(), BRANCH)
    plan_tours(routes, leaf_weights, depths, weights, path, np.zeros(n_features, np.int64), tours)
    return tours


@inlined
def first_stop(routes: Routes, tree: int) -> int:
    return (routes.roots[tree] - tree) // 2


@kernel
def plan_tours(
    routes: Routes,
    leaf_weights: np.ndarray,
    depths: np.ndarray,
    weights: np.ndarray,
    path: np.ndarray,
    latest: np.ndarray,
    tours: np.ndarray,
) -> None:
    """`latest` has each feature's last edge on the path."""
    for tree in range(len(depths)):
        weigh_nodes(routes, tree, leaf_weights, weights)
        first, root = first_stop(routes, tree), routes.roots[tree]
        position, edge, top, opening, closing = root, 0, -1, first, first
        while closing < first_stop(routes, tree + 1):
            node = routes.nodes[position]
            if node >= 0:
                stop, earlier = tours[opening], latest[feature_of(node)]
                stop["right_share"] = (
                    weights[left_child(node) + 1 - root] / weights[position - root]
                )
                stop["parent"], stop["earlier"] = edge, earlier
                slot = opening - first + 1
                if slot > depths[tree]:
                    slot = signed(tours[opening - depths[tree]]["closed"])
                top, opening = top + 1, opening + 1
                branch = path[top]
                branch["node"], branch["slot"] = node, slot
                branch["earlier"], branch["n_taken"] = earlier, 0
            while top >= 0:
                branch = path[top]
                feature, left = feature_of(branch["node"]), left_child(branch["node"])
                if branch["n_taken"] < 2:
                    side = first_side(routes, left) ^ branch["n_taken"]
                    position, edge = left + side, 2 * branch["slot"] + side
                    latest[feature] = edge
                    branch["n_taken"] += 1
                    break
                latest[feature], tours[closing]["closed"] = branch["earlier"], branch["slot"]
                top, closing = top - 1, closing + 1


@inlined
def first_side(routes: Routes, left: int) -> int:
    """Either would do, but a tour is nearly twice as fast if it reads the nodes in order."""
    return signed(left_child(routes.nodes[left + 1]) < left_child(routes.nodes[left]))
