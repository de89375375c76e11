from types import SimpleNamespace

import numpy as np
import pytest

from service.forest.binning import rank_rows
from service.forest.boosting.chains import ChainParams, grow_chains
from service.forest.boosting.losses import predictions_of
from service.forest.boosting.rounds import StepParams
from service.forest.executor import ThreadExecutor
from service.forest.forest import Forest, checked_forest
from service.forest.growing.criteria import SQUARED_ERROR
from service.forest.sampling import population_of
from service.forest.shuffling import shuffled_sums
from tests.forest.reference import nested, params_for, plant, random_table


def boost(table, n_classes, n_chains=2, most_rounds=10, share=0.5, threads=1, groups=None, **tree):
    data, _ = plant(table, params_for(SQUARED_ERROR, n_classes))
    data = data._replace(population=population_of(table.weights, None, groups, False))
    tree_params = params_for(SQUARED_ERROR, 0, max_depth=2, max_features=3)._replace(**tree)
    params = ChainParams(0, most_rounds, StepParams(n_classes, 0.3, 1.5, share), tree_params)
    shared = SimpleNamespace(data=data)
    chains = grow_chains(data, params, n_chains, ThreadExecutor(threads), shared, lambda *_: None)
    trees = [chain.trees for chain in chains]
    return chains, Forest.join(trees, data.binned.bins, n_classes, chains[0].n_trees)


def truth_of(targets, n_classes):
    return targets[:, None] == np.arange(n_classes) if n_classes > 2 else targets[:, None]


@pytest.mark.parametrize("n_classes", [0, 2, 11])
def test_each_leaf_is_a_newton_step_on_the_rows_that_the_chain_uses(n_classes):
    table = random_table(1, 90, n_classes, weighted=True)
    (chain,), forest = boost(table, n_classes, n_chains=1, most_rounds=3, share=2.0)
    weights = table.weights.copy()
    weights[chain.left_out] = 0
    weights *= np.count_nonzero(weights) / weights.sum()
    scores = np.tile(chain.base, (90, 1))
    for root in nested(forest):
        assert root.children
        predictions = predictions_of(scores, n_classes)
        residuals = truth_of(table.targets, n_classes) - predictions
        curvatures = predictions * (1 - predictions) if n_classes else np.ones((90, 1))
        steps = [root.predict(row) for row in table.matrix]
        for step in steps:
            inside = weights * [other is step for other in steps]
            newton = 0.3 * (inside @ residuals) / (inside @ curvatures + 1.5)
            assert step == pytest.approx(newton, rel=1e-3, abs=0.015 * (n_classes > 2))
        scores += steps


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_oob_predictions_are_those_of_the_stored_trees_on_any_number_of_threads(n_classes):
    table = random_table(2, 120, n_classes)
    chains, forest = boost(table, n_classes, n_chains=3, random_cuts=2)
    checked_forest(forest.trees, forest.bins, forest.n_trees, n_classes, 3)
    assert sorted(np.concatenate([chain.left_out for chain in chains])) == list(range(120))
    predictions = predictions_of(forest.run_sums(table.matrix, 3, 1) + chains[0].base, n_classes)
    for number, chain in enumerate(chains):
        np.testing.assert_allclose(predictions[chain.left_out, number], chain.predictions)
    _, again = boost(table, n_classes, n_chains=3, random_cuts=2, threads=2)
    assert all(map(np.array_equal, forest.trees, again.trees))


def test_a_chain_learns_nothing_from_the_groups_that_it_leaves_out():
    table, groups = random_table(3, 100, 0), np.arange(100) // 4
    (chain,), forest = boost(table, 0, n_chains=1, groups=groups)
    assert set(np.bincount(groups[chain.left_out])) == {0, 4}
    table.targets[chain.left_out] = table.targets[chain.left_out][::-1]
    (other,), changed = boost(table, 0, n_chains=1, groups=groups)
    assert (forest.trees.features == changed.trees.features).all()
    np.testing.assert_allclose(chain.predictions, other.predictions, atol=1e-3)


def test_chains_stop_soon_on_noise_and_go_on_while_they_gain():
    table = random_table(4, 100, 0)
    noise = np.random.default_rng(0).normal(size=100)
    on_noise, on_signal = (
        boost(table._replace(targets=targets), 0, most_rounds=32)[0][0].n_trees
        for targets in (noise, table.matrix[:, 1] * (table.matrix[:, 0] > 0))
    )
    assert (on_noise, on_signal) == (24, 32)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_a_few_rows_are_enough(n_rows):
    table = random_table(5, n_rows, 0)
    chains, forest = boost(table, 0, n_chains=4, share=0.01)
    checked_forest(forest.trees, forest.bins, forest.n_trees, 0, len(chains))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_shuffled_sums_equal_predicting_each_shuffled_table(n_classes):
    table, groups = random_table(6, 60, n_classes), np.array([0, 1, 1, 2, 0, 1, 2])
    _, forest = boost(table, n_classes, max_depth=3)
    rows, matrix = np.arange(60, dtype=np.int32), table.matrix
    donors, ranks = np.roll(rows, 1), rank_rows(matrix, forest.bins)
    sums = shuffled_sums(forest.routes, forest.outputs, forest.width, ranks, rows, donors, groups)
    for group in range(4):
        expected = forest.sums(np.where(groups == group, matrix[donors], matrix))
        np.testing.assert_allclose(sums[:, group], expected, atol=1e-12)
