import numpy as np
import pytest

from service.forest.binning import rank_rows
from service.forest.shuffling import TURNS_AT_ONCE, shuffle_losses
from service.forest.walking import rows_are_short
from tests.forest.reference import TASKS, grow_forest, nested, params_for, random_table


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("max_depth", [3, 30])
def test_predictions_equal_a_recursive_walk_whatever_the_batch(criterion, n_classes, max_depth):
    tree_params = params_for(criterion, n_classes, max_features=2, min_split=6, max_depth=max_depth)
    forest, _ = grow_forest(random_table(4, 150, n_classes), tree_params, n_trees=4)
    # Deep trees order a row's levels at the start, and shallow ones at each step.
    assert getattr(rows_are_short, "py_func", rows_are_short)(forest.routes) == (max_depth > 3)
    matrix = random_table(5, 600, n_classes).matrix
    matrix[::7, :3] = np.nan
    matrix[1, 0], matrix[2, 0], matrix[3, 0] = 1e308, -1e308, forest.bins.thresholds[0]
    each = np.array([[root.predict(row) for row in matrix] for root in nested(forest)])
    assert (forest.each_tree(matrix, 4) == each).all()
    sums = forest.sums(matrix, threads=2)
    assert (sums == each[0] + each[1] + each[2] + each[3]).all()
    assert (forest.sums(np.asfortranarray(matrix)[100:130]) == sums[100:130]).all()
    assert (forest.sums(matrix[7:8]) == sums[7:8]).all()
    assert forest.sums(matrix[:0]).shape == (0, forest.width)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:2] + TASKS[3:4])
@pytest.mark.parametrize("groups", [np.arange(7), np.array([0, 1, 1, 2, 0, 1, 2])])
def test_shuffle_losses_equal_predicting_each_shuffled_table(criterion, n_classes, groups):
    forest, _ = grow_forest(random_table(6, 120, n_classes), params_for(criterion, n_classes))
    # With few groups the turns fit one table, and with many they fill it more than once.
    n_rows = 80 if groups.max() == 2 else TURNS_AT_ONCE
    matrix, _, targets, weights = random_table(7, n_rows, n_classes, weighted=True)
    truth = targets[:, None] == np.arange(n_classes) if n_classes > 2 else targets[:, None]
    rows = np.arange(n_rows, dtype=np.int32)
    donors = np.roll(rows, 1)

    def loss(group):
        changed = np.where(groups == group, matrix[donors], matrix)
        return (weights * ((forest.sums(changed) - truth) ** 2).sum(axis=1)).sum()

    ranks = rank_rows(matrix, forest.bins)
    rises = shuffle_losses(
        forest.routes, forest.outputs, ranks, rows, donors, targets, weights, groups
    )
    assert rises == pytest.approx(
        [loss(group) - loss(None) for group in np.unique(groups)], abs=1e-9
    )
    assert np.count_nonzero(rises) >= 3
