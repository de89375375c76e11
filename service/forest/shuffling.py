"""What a member loses when a group of features is shuffled among its out-of-bag rows."""

import numpy as np

from service.forest.binning import groups_of
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.trees import (
    Outputs,
    Routes,
    add_leaf,
    feature_of,
    leaf_of,
    output_of,
    step,
    value_range,
)


@inlined
def squared_loss(outputs: Outputs, leaf: int, target: float) -> float:
    """The squared error or, for classes, the Brier score."""
    if not len(outputs.starts):
        return (outputs.values[unsigned(leaf)] - target) ** 2
    loss = 1.0
    start, end = value_range(outputs, leaf)
    for entry in range(start, end):
        share = outputs.values[unsigned(entry)]
        loss += share * (share - 2 * (output_of(outputs, entry) == target))
    return loss


@kernel
def total_loss(outputs: Outputs, targets: np.ndarray, weights: np.ndarray) -> float:
    """Of a table with a leaf for each row."""
    loss = 0.0
    for row in range(len(targets)):
        loss += weights[row] * squared_loss(outputs, row, targets[row])
    return loss


@kernel
def add_shuffle_losses(
    routes: Routes,
    outputs: Outputs,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    group_of_feature: np.ndarray,
    diverted: np.ndarray,
    rises: np.ndarray,
) -> None:
    """For a tree, add to each group the loss of giving each row its donor's values there.

    `diverted` is space for three int64 per group, and starts at -1.
    """
    for i in range(len(rows)):
        own, donor = ranks[rows[i]], ranks[donors[i]]
        leaf, n_diverted = find_turns(routes, 0, own, donor, group_of_feature, i, diverted)
        loss = squared_loss(outputs, leaf, targets[i])
        for turn in range(n_diverted):
            group, node = diverted[1, turn], diverted[2, turn]
            other = follow_turn(routes, 0, own, donor, group_of_feature, group, node)
            rises[group] += weights[i] * (squared_loss(outputs, other, targets[i]) - loss)


@kernel
def add_shuffled_sums(
    routes: Routes,
    outputs: Outputs,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    group_of_feature: np.ndarray,
    diverted: np.ndarray,
    changes: np.ndarray,
) -> None:
    """For a chain, add up how each group's shuffling changes each row's sum of leaves.

    `changes` is shaped (rows, groups + 1, width). The last takes the sums with nothing shuffled.
    """
    for tree in range(len(routes.roots) - 1):
        for i in range(len(rows)):
            own, donor, visit = ranks[rows[i]], ranks[donors[i]], tree * len(rows) + i
            leaf, n_diverted = find_turns(
                routes, tree, own, donor, group_of_feature, visit, diverted
            )
            add_leaf(outputs, leaf, 1.0, changes[i], changes.shape[1] - 1)
            for turn in range(n_diverted):
                group, node = diverted[1, turn], diverted[2, turn]
                other = follow_turn(routes, tree, own, donor, group_of_feature, group, node)
                add_leaf(outputs, other, 1.0, changes[i], group)
                add_leaf(outputs, leaf, -1.0, changes[i], group)


@inlined
def find_turns(
    routes: Routes,
    tree: int,
    own: np.ndarray,
    donor: np.ndarray,
    group_of_feature: np.ndarray,
    visit: int,
    diverted: np.ndarray,
) -> tuple[int, int]:
    """Walk a row to its leaf, and list the groups where its donor first turns off that path.

    Only those groups' shuffling can change the row's leaf, and only from the node turned to.
    """
    last_visit, groups, turns = diverted[0], diverted[1], diverted[2]
    node, order_start, n_diverted = routes.nodes[routes.roots[tree]], routes.order_starts[tree], 0
    while node >= 0:
        feature = unsigned(feature_of(node))
        turn = step(routes, order_start, node, donor[feature])
        node = step(routes, order_start, node, own[feature])
        group = unsigned(group_of_feature[feature])
        is_new = signed((turn != node) & (last_visit[group] != visit))
        groups[unsigned(n_diverted)], turns[unsigned(n_diverted)] = group, turn
        last_visit[group] += (visit - last_visit[group]) * is_new
        n_diverted += is_new
    return leaf_of(node), n_diverted


@inlined
def follow_turn(
    routes: Routes,
    tree: int,
    own: np.ndarray,
    donor: np.ndarray,
    group_of_feature: np.ndarray,
    shuffled: int,
    node: int,
) -> int:
    while node >= 0:
        feature = unsigned(feature_of(node))
        rank = donor[feature] if group_of_feature[feature] == shuffled else own[feature]
        node = step(routes, routes.order_starts[tree], node, rank)
    return leaf_of(node)


def shuffle_losses(
    routes: Routes,
    outputs: Outputs,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    group_of_feature: np.ndarray | None = None,
) -> np.ndarray:
    """The rise in loss for each group of features. By default each feature is a group."""
    groups, n_groups = groups_of(group_of_feature, ranks.shape[1])
    rises, diverted = np.zeros(n_groups), np.full((3, n_groups + 1), -1)
    add_shuffle_losses(
        routes, outputs, ranks, rows, donors, targets, weights, groups, diverted, rises
    )
    return rises


def shuffled_sums(
    routes: Routes,
    outputs: Outputs,
    width: int,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    group_of_feature: np.ndarray,
) -> np.ndarray:
    """The trees' sums with each group shuffled, and then none: (rows, groups + 1, width)."""
    groups, n_groups = groups_of(group_of_feature, ranks.shape[1])
    sums, diverted = np.zeros((len(rows), n_groups + 1, width)), np.full((3, n_groups + 1), -1)
    add_shuffled_sums(routes, outputs, ranks, rows, donors, groups, diverted, sums)
    sums[:, :-1] += sums[:, -1:]
    return sums
