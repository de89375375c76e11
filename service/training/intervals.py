"""Fits a regression's intervals to the residuals of rows that were not trained on."""

import numpy as np

from service.forest.bagging import MemberParams, TrainingData, draw_member, grow_member, tree_votes
from service.forest.forest import Forest
from service.forest.growing.criteria import SQUARED_ERROR
from service.forest.growing.splitting import TreeParams
from service.forest.sampling import population_of, sample_sizes
from service.forest.trees import Trees
from service.forest.votes import Votes, VoteSums
from service.model.intervals import CHANCES, LEAST_ROWS, LOG_ODDS, IntervalModel
from service.model.params import LARGEST_COUNT
from service.threads import on_threads
from service.training.examples import normalised
from service.training.fitting import Fitter

N_TREES, MOST_SAMPLED_ROWS, LEAST_LEAF = 24, 10_000, 15
MOST_CALIBRATION_ROWS = 30_000


def fit_intervals(
    fitter: Fitter, base: TrainingData, oob: VoteSums, seed: int
) -> IntervalModel | None:
    """None if too few rows have an OOB prediction."""
    examples = fitter.examples
    weights = normalised(examples.weights) * (oob.counts > 0)
    rows = np.flatnonzero(weights)
    if len(rows) < LEAST_ROWS:
        return None
    residuals = np.nan_to_num(examples.targets - oob.means()[:, 0])
    population = population_of(weights, None, examples.groups, False)
    data = base._replace(targets=np.abs(residuals), weights=weights, population=population)
    n_features = data.binned.n_features
    tree_params = TreeParams(
        SQUARED_ERROR, 0, -(-n_features // 3), False, LARGEST_COUNT, 2, LEAST_LEAF, hard=False
    )
    sizes = sample_sizes(population, min(0.5, MOST_SAMPLED_ROWS / len(rows)))
    member_params = MemberParams(seed, sizes, False, 0, tree_params)
    calibrating = np.zeros(examples.n_rows, np.bool_)
    calibrating[np.random.default_rng(seed).permutation(rows)[:MOST_CALIBRATION_ROWS]] = True

    def grow(index: int) -> tuple[Trees, Votes]:
        # Counting down from the top keeps these samples apart from the members' own.
        with data.workspaces.borrow() as workspace:
            draw = draw_member(workspace, data, member_params, LARGEST_COUNT - index)
            tree = grow_member(workspace, data, member_params, draw).tree
        left_out = draw.sample.left_out
        question = data.binned.by_row, left_out[calibrating[left_out]]
        return tree, tree_votes(data, tree, [question])[0]

    trees, vote_sums = [], VoteSums.empty(examples.n_rows, 1)
    for tree, votes in on_threads(grow, range(N_TREES), fitter.threads):
        trees.append(tree)
        vote_sums.add(votes)
        fitter.context.checkpoint()
    rows = np.flatnonzero(vote_sums.counts)
    if len(rows) < LEAST_ROWS:
        return None
    floor = 0.01 * float(np.average(data.targets, weights=weights))
    scales = vote_sums.means()[rows, 0] + floor
    ratios = residuals[rows] / np.where(scales > 0, scales, 1.0)
    forest = Forest.join(trees, data.binned.bins, 0)
    return IntervalModel(forest, floor, weighted_quantiles(ratios, weights[rows]))


def weighted_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With equal weights the i-th of n values stands at i / (n + 1), as a new value would find.

    Past the extremes the tails go on as exponential ones, at the slope of their outer half.
    Otherwise a level above (n - 1) / (n + 1) would be no wider, and cover less than it says.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    typical = (weights**2).sum() / weights.sum()
    places = (np.cumsum(weights) - weights / 2 + typical / 2) / (weights.sum() + typical)
    quantiles = np.interp(CHANCES, places, values)
    for place, extreme in ((places[0], values[0]), (places[-1], values[-1])):
        if edge := np.log(place / (1 - place)):
            inner = np.interp(edge / 2, LOG_ODDS, quantiles)
            quantiles += (extreme - inner) * 2 * np.maximum(LOG_ODDS / edge - 1, 0)
    return np.maximum.accumulate(quantiles)
