"""What a member loses when a group of features is shuffled among its out-of-bag rows."""

import numpy as np

from service.forest.binning import groups_of
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.trees import Outputs, Routes, feature_of, leaf_of, output_of, step, value_range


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

    A row is walked again only for the groups where its donor turns off its path, and only from
    that node. `diverted` is space for three int64 per group, and starts at -1.
    """
    last_row, groups, turns = diverted[0], diverted[1], diverted[2]
    for i in range(len(rows)):
        own, donor = ranks[rows[i]], ranks[donors[i]]
        node, n_diverted = routes.nodes[0], 0
        while node >= 0:
            feature = unsigned(feature_of(node))
            turn = step(routes, 0, node, donor[feature])
            node = step(routes, 0, node, own[feature])
            group = unsigned(group_of_feature[feature])
            is_new = signed((turn != node) & (last_row[group] != i))
            groups[n_diverted], turns[n_diverted] = group, turn
            last_row[group] += (i - last_row[group]) * is_new
            n_diverted += is_new
        loss = squared_loss(outputs, leaf_of(node), targets[i])
        for detour in range(n_diverted):
            shuffled, node = groups[detour], turns[detour]
            while node >= 0:
                feature = unsigned(feature_of(node))
                rank = donor[feature] if group_of_feature[feature] == shuffled else own[feature]
                node = step(routes, 0, node, rank)
            rises[shuffled] += weights[i] * (
                squared_loss(outputs, leaf_of(node), targets[i]) - loss
            )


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
