import numpy as np
import pytest

from service.forest.growing.criteria import GINI, SQUARED_ERROR
from tests.forest.reference import (
    TASKS,
    Table,
    best_gain,
    gain,
    grow_forest,
    nested,
    params_for,
    random_table,
)


def check_node(node, table, tree_params, level_ranks, rows, weights, depth=0):
    """The node's split is a best one, and a leaf had a reason to stop and holds the right value."""
    matrix, targets = table.matrix[rows], table.targets[rows]
    columns = matrix.T.copy()
    seen = ~np.isnan(columns[3])
    columns[3, seen] = level_ranks[columns[3, seen].astype(int)]
    may_split = (
        len(rows) >= tree_params.min_split and depth < tree_params.max_depth and np.ptp(targets) > 0
    )
    best = best_gain(tree_params, columns, targets, weights) if may_split else None
    assert node.weight == pytest.approx(weights.sum())
    if not node.children:
        assert best is None
        value = [np.average(targets, weights=weights)]
        if tree_params.n_classes > 2:
            value = np.bincount(targets.astype(int), weights, tree_params.n_classes) / weights.sum()
        assert node.value == pytest.approx(value)
        return
    left = np.array([node.child_for(row) is node.children[0] for row in matrix])
    assert gain(tree_params.criterion, targets, weights, left) == pytest.approx(best, abs=1e-9)
    assert tree_params.min_leaf <= left.sum() <= len(left) - tree_params.min_leaf
    if not np.isnan(columns[node.feature]).any():
        assert node.missing_right == (left.sum() < len(left) / 2)
    for child, side in zip(node.children, (left, ~left), strict=True):
        check_node(child, table, tree_params, level_ranks, rows[side], weights[side], depth + 1)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize(
    ("n_rows", "weighted", "limits"),
    [
        (60, False, {}),
        (90, True, {"min_leaf": 3}),
        (250, True, {"min_split": 40}),
        (250, False, {"max_depth": 2, "min_leaf": 30}),
    ],
)
def test_every_split_is_the_best_that_a_slow_search_finds(
    criterion, n_classes, n_rows, weighted, limits
):
    table = random_table(n_rows + n_classes, n_rows, n_classes, weighted)
    tree_params = params_for(criterion, n_classes, **limits)
    forest, (sample,) = grow_forest(table, tree_params)
    (root,) = nested(forest)
    assert root.children
    check_node(root, table, tree_params, forest.level_ranks(0, 3), sample.rows, sample.weights)


def one_column(values, targets):
    values = np.asarray(values, float)
    return Table(
        values[:, None], np.zeros(1, np.int32), np.asarray(targets, float), np.ones(len(values))
    )


def test_a_step_among_many_values_is_found_exactly_in_a_few_splits():
    values = np.arange(3_000)
    table = one_column(values, values >= 1_234)
    forest, _ = grow_forest(table, params_for(GINI, 2), replace=False)
    assert forest.sums(table.matrix)[:, 0].tolist() == table.targets.tolist()
    assert 1_233.5 in forest.bins.thresholds
    assert forest.depths[0] <= 3


def test_a_threshold_lies_midway_between_the_ranks_on_its_sides():
    table = one_column([1, 2, 3, 4, 5, 6], [0, 0, 0, 0, 0, 1])
    table.weights[1:5] = 0
    forest, _ = grow_forest(table, params_for(GINI, 2), replace=False)
    assert forest.bins.thresholds.tolist() == [3.5]


def test_a_large_offset_in_the_target_changes_no_split():
    table = random_table(1, 120, 0)
    table = table._replace(targets=np.round(table.targets * 64) / 64)
    shifted = table._replace(targets=table.targets + 2.0**40)
    near, far = (grow_forest(each, params_for(SQUARED_ERROR, 0))[0] for each in (table, shifted))
    assert near.trees.cuts.tolist() == far.trees.cuts.tolist()
    assert far.trees.values - 2.0**40 == pytest.approx(near.trees.values, abs=1e-3)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:2] + TASKS[3:4])
def test_a_size_limit_gives_the_top_of_the_full_tree(criterion, n_classes):
    def check(small, full):
        assert small.weight == full.weight
        if small.children:
            assert (small.feature, small.threshold) == (full.feature, full.threshold)
            for pair in zip(small.children, full.children, strict=True):
                check(*pair)

    table = random_table(2, 200, n_classes)
    small, full = (
        grow_forest(table, params_for(criterion, n_classes, max_features=2, min_split=size))[0]
        for size in (16, 2)
    )
    assert 3 < len(small.trees.kinds) < len(full.trees.kinds)
    check(nested(small)[0], nested(full)[0])


@pytest.mark.parametrize("replace_features", [False, True])
def test_constant_features_do_not_use_up_the_draw(replace_features):
    values = np.arange(40.0)
    matrix = np.column_stack([np.zeros((40, 30)), values, np.full((40, 30), np.nan)])
    table = Table(matrix, np.zeros(61, np.int32), values % 2, np.ones(40))
    tree_params = params_for(GINI, 2, max_features=1, replace_features=replace_features)
    forest, _ = grow_forest(table, tree_params, replace=False)
    assert forest.sums(matrix)[:, 0].tolist() == table.targets.tolist()


@pytest.mark.parametrize(("replace_features", "chance"), [(False, 3 / 4), (True, 1 - (3 / 4) ** 3)])
def test_features_are_drawn_with_the_stated_odds(replace_features, chance):
    targets = np.arange(16.0) % 2
    matrix = np.column_stack([np.arange(16.0) // 2] * 3 + [targets])
    table = Table(matrix, np.zeros(4, np.int32), targets, np.ones(16))
    tree_params = params_for(
        GINI, 2, max_features=3, max_depth=1, replace_features=replace_features
    )
    forest, _ = grow_forest(table, tree_params, n_trees=600, replace=False)
    assert (forest.trees.features == 3).mean() == pytest.approx(chance, abs=0.06)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_hard_leaf_gives_its_whole_vote_to_the_first_likeliest_class(n_classes):
    table = random_table(3, 150, n_classes)
    soft, hard = (
        grow_forest(table, params_for(GINI, n_classes, min_split=12, hard=hard))[0].sums(
            table.matrix
        )
        for hard in (False, True)
    )
    expected = soft > 0.5 if n_classes == 2 else soft.argmax(axis=1)[:, None] == np.arange(5)
    assert (hard == expected).all()


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize(("n_rows", "bucket"), [(700, 4), (1_500, 8)])
def test_a_bucketed_split_is_the_best_cut_between_buckets(criterion, n_classes, n_rows, bucket):
    table = random_table(n_rows, n_rows, n_classes, weighted=True)
    values = np.where(np.arange(n_rows) % 9 == 0, np.nan, table.matrix[:, 0])
    table = one_column(values, table.targets)._replace(weights=table.weights)
    tree_params = params_for(criterion, n_classes, max_depth=1, min_leaf=5)
    (root,) = nested(grow_forest(table, tree_params, replace=False)[0])
    left = np.array([root.child_for(row) is root.children[0] for row in table.matrix])
    buckets = np.where(np.isnan(values), np.nan, np.argsort(np.argsort(values)) // bucket)
    best = best_gain(tree_params, [buckets], table.targets, table.weights)
    assert gain(criterion, table.targets, table.weights, left) == pytest.approx(best)


def test_words_are_drawn_apart_from_the_other_features():
    targets = np.arange(16.0) % 2
    noise = [np.arange(16.0) // 8] * 3
    tree_params = params_for(GINI, 2, max_features=1, max_depth=1, first_word=1, max_words=2)
    for columns, telling, chance in ([[targets, *noise], 0, 1], [[*noise, targets], 3, 2 / 3]):
        table = Table(np.column_stack(columns), np.zeros(4, np.int32), targets, np.ones(16))
        forest, _ = grow_forest(table, tree_params, n_trees=300, replace=False)
        assert (forest.trees.features == telling).mean() == pytest.approx(chance, abs=0.07)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS[:2])
@pytest.mark.parametrize("n_cuts", [1, 3])
def test_random_cuts_fall_anywhere_and_still_part_every_row(criterion, n_classes, n_cuts):
    values = np.where(np.arange(41) == 40, np.nan, np.arange(41))
    table = one_column(values, np.arange(41) >= 20)
    tree_params = params_for(criterion, n_classes, random_cuts=n_cuts)
    forest, _ = grow_forest(table, tree_params, n_trees=60, replace=False)
    assert (forest.sums(table.matrix)[:, 0] == 60 * table.targets).all()
    misses = [abs(root.threshold - 19.5) for root in nested(forest)]
    assert np.mean(misses) == pytest.approx(10 / n_cuts, rel=0.3)


def test_no_leaf_is_lighter_than_the_least_weight():
    tree_params = params_for(SQUARED_ERROR, 0, min_weight=3.0)
    forest, _ = grow_forest(random_table(1, 120, 0, weighted=True), tree_params)
    assert 3 < forest.trees.weights.min() < 4
