import numpy as np
import pytest

from service.forest.bagging import tree_votes
from service.forest.growing.criteria import GINI
from service.forest.node_size import SizeErrors, n_pilot_trees
from service.forest.votes import VoteSums
from tests.forest.reference import TASKS, grow_each, params_for, plant, random_table


def pilots_of(data, member_params, n_trees):
    for grown, sample in grow_each(data, member_params, n_trees):
        yield grown, *tree_votes(data, grown.tree, [(data.binned.by_row, sample.left_out)])


def sums_of(all_votes, width):
    vote_sums = VoteSums.empty(200, width)
    for votes in all_votes:
        vote_sums.add(votes)
    return vote_sums.sums


@pytest.mark.parametrize(
    ("criterion", "n_classes", "hard"),
    [(*task, False) for task in TASKS[:2] + TASKS[3:4]] + [(GINI, 2, True), (GINI, 5, True)],
)
def test_merged_leaves_vote_like_trees_grown_with_that_limit(criterion, n_classes, hard):
    tree_params = params_for(criterion, n_classes, max_features=2, hard=hard)
    data, member_params = plant(random_table(11, 200, n_classes), tree_params)
    soft = member_params._replace(tree_params=tree_params._replace(hard=False))
    errors = SizeErrors(data.targets, data.weights, tree_params, list(pilots_of(data, soft, 3)), 1)
    width = n_classes if n_classes > 2 else 1
    for size in (2, 16):
        limited = member_params._replace(tree_params=tree_params._replace(min_split=size))
        expected = sums_of((votes for _, votes in pilots_of(data, limited, 3)), width)
        np.testing.assert_allclose(sums_of(errors.votes_at(size), width), expected, atol=1e-12)


def test_noise_gets_large_nodes_and_a_clean_signal_small_ones():
    def best_size(targets):
        data, member_params = plant(
            table._replace(targets=targets), params_for(GINI, 2, max_features=3)
        )
        pilots = list(pilots_of(data, member_params, n_pilot_trees(600)))
        return SizeErrors(
            data.targets, data.weights, member_params.tree_params, pilots, 2
        ).best_size(100, 600)

    table = random_table(12, 600, 2)
    for seed in range(5):
        assert best_size(np.random.default_rng(seed).integers(0, 2, 600) * 1.0) == 32
    assert best_size(np.floor(table.matrix[:, 0] * 4) % 2) <= 4
