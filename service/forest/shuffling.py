"""What a member loses when a group of features is shuffled among its out-of-bag rows."""

from collections.abc import Iterator

import numpy as np

from service.forest.binning import groups_of
from service.forest.compiling import inlined, kernel, signed, unsigned
from service.forest.trees import (
    Outputs,
    Routes,
    add_leaf,
    feature_of,
    goes_right,
    leaf_of,
    left_child,
    output_of,
    value_range,
)
from service.forest.walking import (
    WALKERS,
    Swaps,
    start_walker,
    sums_of,
    walk,
    walker_space,
    walkers_in,
)

# A turn is where a row first leaves its path, if it takes one group's values from its donor. Only
# such a group can change the row's leaf. These are the rows of a table of turns.
PLACE, GROUP, OWN_LEAF, OTHER_LEAF, TREE, POSITION, SHIFT, N_FIELDS = range(8)
TURNS_AT_ONCE = 8 * WALKERS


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
    """A tree's rise in loss for each group of features. By default each feature is a group."""
    groups, n_groups = groups_of(group_of_feature, ranks.shape[1])
    rises = np.zeros(n_groups)
    for turns, n_turns in turns_of(routes, ranks, rows, donors, groups, n_groups):
        add_rises(outputs, turns, n_turns, targets, weights, rises)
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
    changes = np.zeros((len(rows), n_groups + 1, width))
    for turns, n_turns in turns_of(routes, ranks, rows, donors, groups, n_groups):
        add_changes(outputs, turns, n_turns, changes)
    return changes + sums_of(routes, outputs, ranks[rows], 1, width)


@kernel
def add_rises(
    outputs: Outputs,
    turns: np.ndarray,
    n_turns: int,
    targets: np.ndarray,
    weights: np.ndarray,
    rises: np.ndarray,
) -> None:
    for i in range(n_turns):
        target, weight = targets[unsigned(turns[PLACE, i])], weights[unsigned(turns[PLACE, i])]
        before = squared_loss(outputs, turns[OWN_LEAF, i], target)
        after = squared_loss(outputs, turns[OTHER_LEAF, i], target)
        rises[unsigned(turns[GROUP, i])] += weight * (after - before)


@kernel
def add_changes(outputs: Outputs, turns: np.ndarray, n_turns: int, changes: np.ndarray) -> None:
    for i in range(n_turns):
        own = changes[unsigned(turns[PLACE, i])]
        add_leaf(outputs, turns[OTHER_LEAF, i], 1.0, own, turns[GROUP, i])
        add_leaf(outputs, turns[OWN_LEAF, i], -1.0, own, turns[GROUP, i])


def turns_of(
    routes: Routes,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    group_of_feature: np.ndarray,
    n_groups: int,
) -> Iterator[tuple[np.ndarray, int]]:
    """Every row's turns in every tree: one table, filled again and again, and its length."""
    turns = np.empty((N_FIELDS, TURNS_AT_ONCE + n_groups + 1), np.int64)
    last_visits, visit = np.full(n_groups, -1), 0
    while visit < len(rows) * (len(routes.roots) - 1):
        visit, n_turns = find_turns(
            routes, ranks, rows, donors, group_of_feature, visit, last_visits, turns
        )
        follow_turns(
            routes, ranks.reshape(-1), rows, group_of_feature, turns, n_turns, walker_space()
        )
        yield turns, n_turns


@kernel
def find_turns(
    routes: Routes,
    ranks: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    group_of_feature: np.ndarray,
    visit: int,
    last_visits: np.ndarray,
    turns: np.ndarray,
) -> tuple[int, int]:
    """Visit pairs of a tree and a row until the table is full. Returns the next, and the length."""
    n_turns = 0
    while n_turns < TURNS_AT_ONCE and visit < len(rows) * (len(routes.roots) - 1):
        tree, place = divmod(visit, len(rows))
        own, donor, first = ranks[rows[place]], ranks[donors[place]], n_turns
        node, order_start = routes.nodes[routes.roots[tree]], routes.order_starts[tree]
        while node >= 0:
            feature, left = unsigned(feature_of(node)), left_child(node)
            side = goes_right(routes, order_start, node, own[feature])
            differs = side ^ goes_right(routes, order_start, node, donor[feature])
            node, group = routes.nodes[unsigned(left + side)], group_of_feature[feature]
            turns[GROUP, unsigned(n_turns)] = group
            turns[POSITION, unsigned(n_turns)] = left + (1 - side)
            is_new = differs & signed(last_visits[unsigned(group)] != visit)
            last_visits[unsigned(group)] += (visit - last_visits[unsigned(group)]) * is_new
            n_turns += is_new
        shift = (signed(donors[place]) - rows[place]) * ranks.shape[1]
        for i in range(first, n_turns):
            turns[PLACE, i], turns[OWN_LEAF, i] = place, leaf_of(node)
            turns[TREE, i], turns[SHIFT, i] = tree, shift
        visit += 1
    return visit, n_turns


@kernel
def follow_turns(
    routes: Routes,
    ranks: np.ndarray,
    rows: np.ndarray,
    group_of_feature: np.ndarray,
    turns: np.ndarray,
    n_turns: int,
    space: np.ndarray,
) -> None:
    walkers = walkers_in(space)
    for first in range(0, n_turns, WALKERS):
        n_walkers = min(WALKERS, n_turns - first)
        for walker in range(n_walkers):
            i = unsigned(first + walker)
            row = signed(rows[unsigned(turns[PLACE, i])])
            start_walker(routes, walkers, walker, turns[TREE, i], row)
            walkers.positions[walker] = turns[POSITION, i]
        swaps = Swaps(group_of_feature, turns[GROUP][first:], turns[SHIFT][first:])
        walk(routes, ranks, walkers, n_walkers, swaps)
        for walker in range(n_walkers):
            turns[OTHER_LEAF, unsigned(first + walker)] = leaf_of(walkers.arrivals[walker])
