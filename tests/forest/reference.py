"""Slow, obvious versions of what the kernels do, and small random tables to compare them on."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.forest.bagging import MemberParams, TrainingData, Workspaces, draw_member, grow_member
from service.forest.binning import bin_matrix
from service.forest.forest import Forest
from service.forest.growing.criteria import ENTROPY, GINI, SQUARED_ERROR
from service.forest.growing.splitting import TreeParams
from service.forest.levels import order_offsets
from service.forest.sampling import population_of, sample_sizes
from service.forest.trees import LEAF, MISSING_GOES_RIGHT, RIGHT_COMES_FIRST

TASKS = [(SQUARED_ERROR, 0), (GINI, 2), (ENTROPY, 2), (GINI, 5), (ENTROPY, 11)]


class Table(NamedTuple):
    matrix: np.ndarray
    n_levels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def random_table(seed, n_rows, n_classes, weighted=False):
    """A column of each sort: continuous, few values, a rare flag, levels, gappy, and constant."""
    random = np.random.default_rng(seed)
    gappy = np.where(random.random(n_rows) < 0.3, np.nan, random.integers(0, 40, n_rows))
    levels = np.where(random.random(n_rows) < 0.1, np.nan, random.integers(0, 6, n_rows))
    only_blanks = np.where(random.random(n_rows) < 0.5, np.nan, 3.0)
    columns = [
        random.normal(size=n_rows),
        random.integers(0, 5, n_rows),
        random.random(n_rows) < 0.1,
        levels,
        gappy,
        only_blanks,
        np.full(n_rows, 7.0),
    ]
    signal = columns[0] + (levels % 2 == 0) + np.isnan(gappy) + random.normal(size=n_rows)
    targets = np.argsort(np.argsort(signal)) * n_classes // n_rows if n_classes else signal
    weights = random.integers(1, 64, n_rows) / 64 if weighted else np.ones(n_rows)
    n_levels = np.array([0, 0, 0, 6, 0, 0, 0], np.int32)
    return Table(np.column_stack(columns).astype(float), n_levels, targets.astype(float), weights)


def params_for(criterion, n_classes, **changes):
    return TreeParams(criterion, n_classes, 7, False, 2**31 - 1, 2, 1, False)._replace(**changes)


def plant(table, tree_params, seed=0, ratio=1.0, replace=True):
    binned, _ = bin_matrix(table.matrix, table.n_levels, 1)
    labels = table.targets if tree_params.n_classes else None
    population = population_of(table.weights, labels, None, False)
    offsets, spaces = (
        order_offsets(table.n_levels),
        Workspaces(*table.matrix.shape, tree_params.n_classes),
    )
    data = TrainingData(binned, offsets, table.targets, table.weights, population, spaces)
    return data, MemberParams(seed, sample_sizes(population, ratio), replace, 0, tree_params)


def grow_each(data, member_params, n_trees):
    """Each tree, with its sample."""
    with data.workspaces.borrow() as workspace:
        for index in range(n_trees):
            draw = draw_member(workspace, data, member_params, index)
            sample = copy.deepcopy(draw.sample)
            yield grow_member(workspace, data, member_params, draw), sample


def grow_forest(table, tree_params, n_trees=1, **sampling):
    """The forest, and each tree's sample."""
    data, member_params = plant(table, tree_params, **sampling)
    grown, samples = zip(*grow_each(data, member_params, n_trees), strict=True)
    return Forest.join(
        [each.tree for each in grown], data.binned.bins, tree_params.n_classes
    ), samples


@dataclass
class Node:
    weight: float
    value: np.ndarray = None
    feature: int = None
    threshold: float = None
    level_ranks: np.ndarray = None
    missing_right: bool = False
    children: tuple = ()

    def comparable(self, cell):
        if self.level_ranks is None or np.isnan(cell):
            return cell
        return self.level_ranks[int(cell)] or np.nan

    def child_for(self, row):
        cell = self.comparable(row[self.feature])
        return self.children[int(self.missing_right if np.isnan(cell) else cell > self.threshold)]

    def predict(self, row):
        return self.child_for(row).predict(row) if self.children else self.value

    def expectation(self, row, known):
        """The prediction when only some features are known, and the rest follow the weights."""
        if not self.children:
            return self.value
        if self.feature in known:
            return self.child_for(row).expectation(row, known)
        return sum(c.expectation(row, known) * c.weight for c in self.children) / self.weight


def nested(forest):
    """The stored arrays, read by recursion and with no kernel."""
    trees = forest.trees
    kinds, splits = iter(trees.kinds), zip(trees.features, trees.cuts.tolist(), strict=True)
    weights, n_values = iter(trees.weights.tolist()), iter(trees.n_values)
    values, classes = iter(trees.values), iter(trees.classes)

    def read(tree):
        kind = next(kinds)
        if kind == LEAF:
            value = np.zeros(forest.width)
            for _ in range(next(n_values, 1)):
                value[next(classes, 0)] = next(values)
            return Node(next(weights), value)
        feature, cut = next(splits)
        node = Node(0, feature=int(feature), missing_right=bool(kind & MISSING_GOES_RIGHT))
        if forest.bins.n_levels[feature]:
            node.threshold, node.level_ranks = cut, forest.level_ranks(tree, feature)
        else:
            start = forest.bins.starts[feature]
            node.threshold = forest.bins.thresholds[start + cut - 1] if cut else -np.inf
        node.children = (read(tree), read(tree))[:: -1 if kind & RIGHT_COMES_FIRST else 1]
        node.weight = sum(child.weight for child in node.children)
        return node

    return [read(tree) for tree in range(forest.n_trees)]


def impurity(criterion, targets, weights):
    if criterion == SQUARED_ERROR:
        return (weights * (targets - np.average(targets, weights=weights)) ** 2).sum()
    shares = np.bincount(targets.astype(int), weights) / weights.sum()
    shares = shares[shares > 0]
    return weights.sum() * (shares * (1 - shares if criterion == GINI else -np.log(shares))).sum()


def gain(criterion, targets, weights, left):
    sides = sum(impurity(criterion, targets[side], weights[side]) for side in (left, ~left))
    return impurity(criterion, targets, weights) - sides


def best_gain(tree_params, columns, targets, weights):
    """Over every threshold of every column, with missing values on either side; or None."""
    gains = []
    for column in columns:
        missing = np.isnan(column)
        for threshold in [-np.inf, *np.unique(column[~missing])]:
            for left in (column <= threshold, (column <= threshold) | missing)[: 1 + missing.any()]:
                if tree_params.min_leaf <= left.sum() <= len(left) - tree_params.min_leaf:
                    gains.append(gain(tree_params.criterion, targets, weights, left))
    return max(gains, default=None)
