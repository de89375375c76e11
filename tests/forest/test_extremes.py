"""Buffers at their limits. `test_modes.py` runs these again with every index checked."""

import numpy as np
import pytest

from service.forest.forest import checked_forest
from service.forest.growing.criteria import GINI
from service.forest.shapley import mean_prediction, shapley_values
from tests.forest.reference import (
    TASKS,
    Table,
    grow_each,
    grow_forest,
    params_for,
    plant,
    random_table,
)


def check_fits_exactly(table, criterion, n_classes):
    """A full tree on every row gives each its own target, and its SHAP values add up to that."""
    tree_params = params_for(criterion, n_classes)
    grown, _ = grow_forest(table, tree_params, replace=False)
    forest = checked_forest(grown.trees, grown.bins, 1, n_classes)
    sums = forest.sums(table.matrix)
    assert (sums.argmax(axis=1) if n_classes > 2 else sums[:, 0]).tolist() == table.targets.tolist()
    contributions = shapley_values(forest, table.matrix[-2:], 1).sum(axis=1)
    assert contributions + mean_prediction(forest) == pytest.approx(sums[-2:], abs=1e-9)
    return forest


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("n_rows", [1, 2, 3, 8, 9, 24, 25])
def test_every_row_of_a_tiny_table_gets_a_leaf(n_rows, criterion, n_classes):
    check_fits_exactly(random_table(n_rows, n_rows, n_classes), criterion, n_classes)


def test_the_longest_tree_gives_each_row_a_leaf_of_its_own():
    table = Table(np.eye(40), np.zeros(40, np.int32), np.arange(40.0), np.ones(40))
    assert check_fits_exactly(table, GINI, 40).depths[0] == 39


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:3])
def test_weights_eleven_orders_apart_lose_no_row(criterion, n_classes):
    table = random_table(4, 60, n_classes)
    table = table._replace(weights=10.0 ** -np.resize([0, 11, 3, 7], 60))
    check_fits_exactly(table, criterion, n_classes)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:2] + TASKS[3:4])
def test_a_used_workspace_grows_the_same_bits_as_a_fresh_one(criterion, n_classes):
    def last_tree(*settings):
        data, member_params = plant(table, params_for(criterion, n_classes))
        for ratio, changes in settings:
            sizes = (member_params.sample_sizes * ratio).astype(np.int64)
            changed = member_params._replace(
                sample_sizes=sizes, tree_params=member_params.tree_params._replace(**changes)
            )
            ((grown, _),) = grow_each(data, changed, 1)
        return [array.tobytes() for array in (*grown.tree, *grown[1:])]

    table, wanted = random_table(5, 120, n_classes, weighted=True), (0.4, {"max_features": 2})
    assert last_tree((10, {"min_leaf": 3}), (0.01, {}), wanted) == last_tree(wanted)
