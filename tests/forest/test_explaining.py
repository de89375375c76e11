import itertools
import math

import numpy as np
import pytest

from service.forest.dependence import mean_along
from service.forest.forest import Forest
from service.forest.growing.criteria import GINI
from service.forest.shapley import mean_prediction, shapley_values
from tests.forest.reference import (
    TASKS,
    Table,
    grow_each,
    grow_forest,
    nested,
    params_for,
    plant,
    random_table,
)


def brute_force_shapley(roots, row):
    features = range(len(row))
    worth = {
        known: np.mean([root.expectation(row, known) for root in roots], axis=0)
        for size in range(len(row) + 1)
        for known in map(frozenset, itertools.combinations(features, size))
    }
    return worth[frozenset()], [
        sum(
            (worth[known | {feature}] - value) / (len(row) * math.comb(len(row) - 1, len(known)))
            for known, value in worth.items()
            if feature not in known
        )
        for feature in features
    ]


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:2] + TASKS[3:4])
def test_shap_values_are_the_shapley_values_of_the_trees(criterion, n_classes):
    tree_params = params_for(criterion, n_classes, max_features=2)
    forest, _ = grow_forest(random_table(8, 60, n_classes, weighted=True), tree_params, n_trees=3)
    matrix = random_table(9, 35, n_classes).matrix
    matrix[0] = np.nan
    contributions = shapley_values(forest, matrix, threads=2)
    for index in (0, 1, 34):
        base, expected = brute_force_shapley(nested(forest), matrix[index])
        np.testing.assert_allclose(contributions[index], expected, atol=1e-12)
        np.testing.assert_allclose(mean_prediction(forest), base, atol=1e-12)
    assert (shapley_values(forest, matrix[34:], threads=1) == contributions[34:]).all()


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:1] + TASKS[3:4])
def test_trees_of_any_depths_are_explained_together_as_they_are_apart(criterion, n_classes):
    table, apart = random_table(8, 60, n_classes), []
    for depth in (1, 0, 30, 2, 0):
        data, member_params = plant(table, params_for(criterion, n_classes, max_depth=depth))
        apart += [grown.tree for grown, _ in grow_each(data, member_params, 1)]

    def explained(trees):
        forest = Forest.join(trees, data.binned.bins, n_classes)
        return shapley_values(forest, table.matrix[:3], 1) * len(trees)

    assert not explained(apart[1:2]).any()
    np.testing.assert_allclose(explained(apart), sum(explained([t]) for t in apart), atol=1e-12)


def test_a_forest_counts_the_memory_that_explaining_will_keep():
    forest, _ = grow_forest(random_table(8, 60, 2), params_for(GINI, 2), n_trees=3)
    counted = forest.nbytes
    kept = (*forest.trees, *forest.bins, forest.routes.nodes, forest.tours)
    assert counted >= sum(array.nbytes for array in kept)


def test_shap_values_add_up_on_paths_of_many_features():
    random = np.random.default_rng(0)
    matrix = (random.random((200, 60)) < 0.02).astype(float)
    table = Table(matrix, np.zeros(60, np.int32), random.integers(0, 2, 200) * 1.0, np.ones(200))
    forest, _ = grow_forest(table, params_for(GINI, 2))
    assert forest.depths[0] > 32
    total = mean_prediction(forest) + shapley_values(forest, matrix[:4], 1).sum(axis=1)
    np.testing.assert_allclose(total, forest.sums(matrix[:4]), atol=1e-11)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:1] + TASKS[3:4])
@pytest.mark.parametrize(("feature", "grid"), [(0, np.linspace(-3, 3, 70)), (3, np.arange(6.0))])
def test_partial_dependence_is_the_expectation_given_one_feature(
    criterion, n_classes, feature, grid
):
    tree_params = params_for(criterion, n_classes, max_features=2)
    forest, _ = grow_forest(random_table(10, 80, n_classes), tree_params, n_trees=3)
    roots = nested(forest)
    expected = [
        np.mean([root.expectation({feature: value}, {feature}) for root in roots], axis=0)
        for value in grid
    ]
    np.testing.assert_allclose(mean_along(forest, feature, grid), expected, atol=1e-12)


def test_features_that_move_together_and_are_credited_together():
    forest, _ = grow_forest(random_table(10, 80, 2), params_for(GINI, 2, max_features=2), n_trees=3)
    matrix, roots = random_table(11, 5, 2).matrix, nested(forest)
    expected = [np.mean([root.expectation(row, {0, 4}) for root in roots], 0) for row in matrix]
    np.testing.assert_allclose(mean_along(forest, np.array([0, 4]), matrix[:, [0, 4]]), expected)
    groups, apart = np.array([0, 1, 1, 2, 0, 1, 2]), shapley_values(forest, matrix, 1)
    together = np.stack([apart[:, groups == group].sum(axis=1) for group in range(3)], axis=1)
    np.testing.assert_allclose(shapley_values(forest, matrix, 1, groups), together, atol=1e-12)
