import numpy as np
import pytest
from pydantic import ValidationError
from pytest import approx

from service.errors import InvalidInput, NotFound
from service.forest.boosting.losses import predictions_of
from service.forest.votes import VoteSums
from service.model.readable import readable_tree
from service.training.assessment.scores import Predicted
from service.training.blending import blend_weights
from service.training.examples import Examples
from tests.training.harness import fit, job_for, signal_table


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_weights_are_those_that_made_the_target_and_noise_gets_none(n_classes):
    random, n_rows = np.random.default_rng(0), 8_000
    scores = 3 * random.normal(size=(3, n_rows, n_classes if n_classes > 2 else 1))
    votes = predictions_of(scores, n_classes)
    mean = 0.7 * votes[0] + 0.3 * votes[1]
    targets = mean[:, 0] + random.normal(size=n_rows)
    if n_classes:
        below = (random.random((n_rows, 1)) > mean.cumsum(axis=1)).sum(axis=1)
        targets = 1.0 - below if n_classes == 2 else 1.0 * below
    blank = dict.fromkeys(Examples._fields)
    examples = Examples(**blank | {"targets": targets, "weights": np.ones(n_rows)})
    parts = [Predicted(VoteSums(2 * own, np.full(n_rows, 2)), examples) for own in votes]
    weights = blend_weights(parts, np.ones(3), np.ones(3), n_classes)
    assert weights == approx([0.7, 0.3, 0], abs=0.04) and weights[2] == 0


def test_a_blend_is_the_weighted_vote_of_its_parts_and_beats_the_forest():
    table, test = signal_table(2_000, 0, noise=0.1), signal_table(500, 0, seed=1, noise=0.1)
    best = fit(table, test, preset="best", cv_folds=2)
    parts = best.summary.parts
    assert {part.learner for part in parts} == {"boosted"}, "the forest adds nothing here"
    alone = [fit(table, **part.params.model_dump()) for part in parts]
    expected = sum(part.weight * own.outputs(test) for part, own in zip(parts, alone, strict=True))
    np.testing.assert_allclose(best.outputs(test), expected, atol=1e-12)
    assert [part.score for part in parts] == approx([own.metrics.oob.r2 for own in alone])
    assert best.metrics.holdout.rmse < 0.8 * fit(table, test).metrics.holdout.rmse
    assert best.metrics.cv.r2 == approx(best.metrics.oob.r2, abs=0.03)


def test_a_backtest_that_leads_scores_the_parts():
    table = signal_table(600, 0).with_columns(t=np.arange(600))
    best = fit(table, preset="best", time_column="t")
    part = best.summary.parts[-1]
    alone = fit(table, time_column="t", **part.params.model_dump())
    assert best.metrics.headline.source == "backtest"
    assert part.score == approx(alone.metrics.headline.value)


def test_a_preset_says_which_params_it_does_not_use():
    outcome = fit(signal_table(60), preset="best", max_depth=2, random_state=4)
    assert "`max_depth`." in outcome.warnings["unused_param"]
    assert {part.params.random_state for part in outcome.summary.parts} == {4}
    with pytest.raises((InvalidInput, ValidationError), match="chooses its own"):
        job_for(signal_table(60), None, {"preset": "best", "grid": {"max_depth": [1]}})


def test_a_grid_over_the_number_of_chains_fits_each_number_anew():
    table, params = signal_table(200, 0), {"learners": ["boosted"], "max_rounds": 20}
    trials = fit(table, grid={"n_estimators": [2, 4]}, **params).details.sweep.trials
    assert trials[0].oob.rmse == fit(table, n_estimators=2, **params).metrics.oob.rmse


def test_each_round_of_a_chain_is_a_readable_tree():
    model = fit(signal_table(200), learners=["boosted"], max_rounds=3, max_depth=1).model
    assert model.n_members == 10
    trees = [readable_tree(model, 9, 1, round) for round in range(3)]
    assert [(tree.round, tree.n_rounds) for tree in trees] == [(0, 3), (1, 3), (2, 3)]
    steps = [node.value[0] for tree in trees for node in tree.nodes if node.leaf]
    assert sorted(steps) == sorted(model.ensemble.members[0].forest.trees.values[-6:])
    with pytest.raises(NotFound, match="from 0 to 2"):
        readable_tree(model, 9, 1, 3)
