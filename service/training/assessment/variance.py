"""The variance study: how much a member and the ensemble vary from one training set to another.

Members of one ensemble are independent given their data, so one ensemble cannot show their
correlation. It takes several, trained on disjoint rows: what their means share beyond chance is the
covariance of two members.
"""

import numpy as np

from service.forest.votes import Spread
from service.model.params import ModelParams
from service.model.reports import Variance, VariancePoint
from service.training.examples import Examples, shuffled_units
from service.training.fitting import Fitter
from service.training.members import fit_members
from service.training.node_size import settle_sizes
from service.training.selection import CURVE_STOPS

VARIANCE_DRAW = 3
TEST = -1
LEAST_UNITS_PER_PART = 4
TEST_SHARE, MOST_TEST_UNITS = 0.2, 5_000
FEWEST_MEMBERS, MOST_MEMBERS = 20, 100


def n_test_units(examples: Examples) -> int:
    return min(max(round(examples.n_units * TEST_SHARE), 1), MOST_TEST_UNITS)


def n_study_members(params: ModelParams) -> int:
    return min(max(params.n_estimators, FEWEST_MEMBERS), MOST_MEMBERS)


def parts_of(examples: Examples, seed: int, repeats: int) -> np.ndarray:
    """Each row's training set, or TEST. Not stratified: class shares vary between real sets too."""
    turns = shuffled_units(examples, False, seed, VARIANCE_DRAW)
    return np.where(turns < n_test_units(examples), TEST, turns % repeats)


def study_variance(whole: Fitter, params: ModelParams, repeats: int, seed: int) -> Variance:
    context, examples = whole.context, whole.examples
    part_of_row = parts_of(examples, seed, repeats)
    test = examples.take(part_of_row == TEST)
    n_classes, n_members = context.target.n_classes, n_study_members(params)
    truth = test.targets[:, None]
    if n_classes > 2:
        truth = (truth == np.arange(n_classes)).astype(np.float64)
    shares = test.weights / test.weights.sum()

    within = squared_error = 0.0
    mean_miss = np.zeros(truth.shape)
    for part in range(repeats):
        fitter = Fitter(context, whole.features, examples.take(part_of_row == part), test)
        spread = Spread(test.n_rows, fitter.width, 0.0 if n_classes else test.targets[0])
        (settled,) = settle_sizes(fitter, [params])
        for result in fit_members(fitter, settled.model_copy(update={"n_estimators": n_members})):
            spread.add(result.aside)
        misses = spread.vote_sums.means() - truth
        within += float((shares * spread.variances()).sum()) / repeats
        squared_error += float((shares * (misses**2).sum(axis=1)).sum()) / repeats
        mean_miss += misses / repeats

    error_of_mean = float((shares * (mean_miss**2).sum(axis=1)).sum())
    between_means = max(squared_error - error_of_mean, 0.0) * repeats / (repeats - 1)
    shared = max(between_means - within / n_members, 0.0)
    sizes = {size for size in CURVE_STOPS if size <= max(1_000, params.n_estimators)}
    return Variance(
        tree_variance=shared + within,
        correlation=shared / (shared + within) if shared + within else None,
        forest_variance=shared + within / params.n_estimators,
        bias_squared_plus_noise=max(squared_error - between_means, 0.0),
        curve=[
            VariancePoint(n_estimators=size, variance=shared + within / size)
            for size in sorted(sizes | {params.n_estimators})
        ],
        repeats=repeats,
        n_training_rows=round((examples.n_rows - test.n_rows) / repeats),
        n_test_rows=test.n_rows,
    )
