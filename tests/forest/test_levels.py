import numpy as np

from service.forest.bagging import draw_member, grow_member
from service.forest.growing.criteria import SQUARED_ERROR
from tests.forest.reference import Table, grow_forest, params_for, plant


def level_ranks(codes, n_levels, targets, weights=None):
    weights = np.ones(len(codes)) if weights is None else weights
    table = Table(codes[:, None] * 1.0, np.array([n_levels], np.int32), targets, weights)
    forest, _ = grow_forest(table, params_for(SQUARED_ERROR, 0, max_depth=1), replace=False)
    return forest.level_ranks(0, 0).tolist()


def test_levels_are_ordered_by_their_mean_target_and_unseen_ones_are_missing():
    codes = np.arange(200) % 5
    targets = np.array([3.0, 9, 1, 5, -4])[codes] + np.random.default_rng(0).normal(size=200)
    assert level_ranks(codes, 5, targets, weights=(codes != 3) * 1.0) == [3, 4, 2, 0, 1]


def test_levels_that_differ_only_by_chance_are_not_ordered_by_it():
    targets = np.random.default_rng(0).normal(size=1_000)
    assert level_ranks(np.arange(1_000) % 100, 100, targets) == list(range(1, 101))


def test_every_third_tree_leaves_levels_in_name_order():
    codes = np.arange(200) % 4
    table = Table(codes[:, None] * 1.0, np.array([4], np.int32), -1.0 * codes, np.ones(200))
    data, member_params = plant(table, params_for(SQUARED_ERROR, 0))

    def in_name_order(member, tree_number):
        with data.workspaces.borrow() as workspace:
            draw = draw_member(workspace, data, member_params, member)
            order = grow_member(workspace, data, member_params, draw, tree_number).tree.orders
        return order[-4:].tolist() == [1, 2, 3, 4]

    assert [in_name_order(3 * tree + 2, tree) for tree in range(6)] == [False, False, True] * 2
