import weakref

import numpy as np
import pytest

from service.training import fitting, node_size
from service.training.production import remembering
from tests.training.harness import fit, signal_table


@pytest.mark.parametrize(
    ("n_classes", "metric", "grid"),
    [
        (2, "roc_auc", {"n_estimators": [12, 3, 30], "max_features": [1, "all"]}),
        (2, "roc_auc", {"class_weight": [None, {"class 1": 5}], "stratify": [False, True]}),
        (3, "brier", {"voting": ["hard", "soft"], "min_samples_split": [2, "auto"]}),
        (3, "brier", {"criterion": ["gini", "entropy"], "max_features_fraction": [0.2, 1]}),
        (0, "rmse", {"learners": [["tree"], ["linear", "tree"], ["linear"]], "degree": [1, 3]}),
        (0, "rmse", {"max_samples": [0.3, 1], "max_depth": [2, None], "random_state": [5]}),
    ],
)
def test_each_trial_equals_the_same_job_run_alone(n_classes, metric, grid):
    table, holdout = signal_table(300, n_classes, noise=1), signal_table(100, n_classes, seed=1)
    swept = fit(table, holdout, grid=grid, n_estimators=10)
    sweep = swept.details.sweep
    assert sweep.metric == metric and len(sweep.trials) == np.prod([*map(len, grid.values())])
    scores = [getattr(trial.oob, metric) for trial in sweep.trials]
    assert sweep.best == (np.argmax if metric == "roc_auc" else np.argmin)(scores)
    for index, trial in enumerate(sweep.trials):
        alone = fit(table, holdout, **{"n_estimators": 10} | trial.params)
        assert (trial.oob, trial.holdout) == (alone.metrics.oob, alone.metrics.holdout)
        assert trial.min_samples_split == alone.params.min_samples_split
        if index == sweep.best:
            assert np.array_equal(swept.outputs(holdout), alone.outputs(holdout))
            assert (swept.params, swept.metrics) == (alone.params, alone.metrics)
            assert swept.details.model_copy(update={"sweep": None}) == alone.details


def test_the_holdout_has_no_say_in_the_choice():
    table = signal_table(400, 0)
    upside_down = table.with_columns(y=-table["y"])
    sweep = fit(table, upside_down, grid={"max_depth": [1, 8]}, n_estimators=20).details.sweep
    assert sweep.best == 1 and sweep.trials[0].holdout.rmse < sweep.trials[1].holdout.rmse


def test_smaller_forests_are_read_off_the_largest():
    def n_steps(**fields):
        shares = []
        fit(signal_table(100), progress=shares.append, min_samples_split=2, **fields)
        return len(set(shares))

    assert n_steps(grid={"n_estimators": [10, 20, 40]}) == n_steps(n_estimators=40) == 40


def test_hard_voting_scores_node_sizes_on_pilots_that_can_be_merged(monkeypatch):
    values = []

    class Watched(node_size.SizeErrors):
        def __init__(self, targets, weights, tree_params, pilots, threads):
            super().__init__(targets, weights, tree_params, pilots, threads)
            values.extend(np.concatenate([grown.tree.values for grown, _ in pilots]))

    monkeypatch.setattr(node_size, "SizeErrors", Watched)
    outcome = fit(signal_table(300), voting="hard", min_samples_leaf=10, n_estimators=5)
    assert set(values) > {0, 1} == set(outcome.model.ensemble.forest.trees.values)


def test_a_grid_over_class_weights_holds_only_a_few_of_them_at_once(monkeypatch):
    arrays, loss_weights = [], fitting.loss_weights

    def watched(*arguments):
        assert sum(array() is not None for array in arrays) <= fitting.MOST_SHARED + 1
        weights = loss_weights(*arguments)
        arrays.append(weakref.ref(weights))
        return weights

    monkeypatch.setattr(fitting, "loss_weights", watched)
    grid = {"class_weight": [{"class 1": weight} for weight in range(1, 11)]}
    fit(signal_table(100), grid=grid, n_estimators=3, min_samples_split=2)
    assert len(arrays) == 10


def test_the_matrix_and_the_pilots_are_freed_before_the_members_grow(monkeypatch):
    held, alive = [], []
    bin_matrix, size_errors = fitting.bin_matrix, node_size.SizeErrors

    def watched_bin_matrix(matrix, *rest):
        held.append(weakref.ref(matrix if matrix.base is None else matrix.base))
        return bin_matrix(matrix, *rest)

    def watched_errors(targets, weights, tree_params, pilots, threads):
        held.append(weakref.ref(pilots[0][0].tree.values))
        return size_errors(targets, weights, tree_params, pilots, threads)

    monkeypatch.setattr(fitting, "bin_matrix", watched_bin_matrix)
    monkeypatch.setattr(node_size, "SizeErrors", watched_errors)
    monkeypatch.setattr(remembering, "MOST_ROWS", 100)
    outcome = fit(
        signal_table(600, noise=3),
        n_estimators=5,
        progress=lambda share: alive.append([each() is not None for each in held]),
    )
    assert outcome.params.min_samples_split > 2
    assert alive[0] == [False] and alive[-5:] == [[False, False]] * 5


@pytest.mark.parametrize("noise", [0.0, 3.0])
def test_a_sample_of_the_rows_chooses_about_the_node_size_that_all_do(monkeypatch, noise):
    table = signal_table(3_000, 0, noise=noise).with_columns(w=np.arange(3_000) % 3)
    whole = fit(table, weight_column="w").params.min_samples_split
    monkeypatch.setattr(node_size, "MOST_SCORED_ROWS", 1_500)
    sampled = fit(table, weight_column="w").params.min_samples_split
    assert whole / 2 <= sampled <= whole * 2 and (whole >= 32 if noise else whole == 2)


@pytest.mark.parametrize(
    ("fields", "kept"),
    [({}, True), ({"voting": "hard"}, False), ({"learners": ["tree", "linear"]}, False)],
)
def test_pilots_are_kept_only_if_they_are_the_first_members(monkeypatch, fields, kept):
    found, best_sizes = [], node_size.best_sizes

    def watched(fitter, family):
        sizes = best_sizes(fitter, family)
        found.append((sizes, bool(fitter.head_start)))
        return sizes

    monkeypatch.setattr(node_size, "best_sizes", watched)
    monkeypatch.setattr(node_size.SizeErrors, "best_size", lambda *_: 2)
    fit(signal_table(100), n_estimators=4, **fields)
    assert found == [([2], kept)]
