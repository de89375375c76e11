import numpy as np
import pytest

from service.forest.criteria import GINI
from service.forest.members import tree_votes
from service.forest.node_size import SizeErrors
from service.forest.votes import Tally
from tests.forest.reference import TASKS, grow_each, plant, random_table, rules_for


def pilots_of(ground, recipe, n_trees):
    for grown, sample in grow_each(ground, recipe, n_trees):
        yield grown, *tree_votes(ground, grown.tree, [(ground.binned.by_row, sample.left_out)])


def sums_of(all_votes, width):
    tally = Tally.empty(200, width)
    for votes in all_votes:
        tally.add(votes)
    return tally.sums


@pytest.mark.parametrize(
    ("criterion", "n_classes", "hard"),
    [(*task, False) for task in TASKS[:2] + TASKS[3:4]] + [(GINI, 2, True), (GINI, 5, True)],
)
def test_merged_leaves_vote_like_trees_grown_with_that_limit(criterion, n_classes, hard):
    rules = rules_for(criterion, n_classes, max_features=2, hard=hard)
    ground, recipe = plant(random_table(11, 200, n_classes), rules)
    soft = recipe._replace(rules=rules._replace(hard=False))
    errors = SizeErrors(ground, rules, list(pilots_of(ground, soft, 3)), 1)
    width = n_classes if n_classes > 2 else 1
    for size in (2, 16):
        limited = recipe._replace(rules=rules._replace(min_split=size))
        expected = sums_of((votes for _, votes in pilots_of(ground, limited, 3)), width)
        np.testing.assert_allclose(sums_of(errors.votes_at(size), width), expected, atol=1e-12)


def test_noise_gets_large_nodes_and_a_clean_signal_small_ones():
    def best_size(targets):
        ground, recipe = plant(table._replace(targets=targets), rules_for(GINI, 2, max_features=3))
        pilots = list(pilots_of(ground, recipe, 12))
        return SizeErrors(ground, recipe.rules, pilots, 2).best_size(100, 600)

    table = random_table(12, 600, 2)
    assert best_size(np.random.default_rng(0).integers(0, 2, 600) * 1.0) == 32
    assert best_size(np.floor(table.matrix[:, 0] * 4) % 2) <= 4
