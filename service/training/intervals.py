"""Fits a regression's intervals to the residuals of rows that were not trained on."""

import math

import numpy as np

from service.forest.bagging import MemberParams
from service.forest.forest import Forest
from service.forest.growing.criteria import SQUARED_ERROR
from service.forest.growing.splitting import TreeParams
from service.forest.sampling import population_of, sample_sizes
from service.forest.votes import VoteSums
from service.model.ensemble import TreeMembers
from service.model.intervals import CHANCES, LEAST_ROWS, LOG_ODDS, IntervalModel
from service.model.params import DEEPEST_TREE
from service.training.assessment.scores import outputs_of
from service.training.candidates import draw_of
from service.training.examples import normalised, typical_weight
from service.training.fitting import Fitter
from service.training.pilots import grow_pilots
from service.training.selection import Fit

N_TREES, MOST_SAMPLED_ROWS, LEAST_LEAF = 24, 10_000, 15
MOST_MEASURED_ROWS = 30_000


def fit_intervals(fitter: Fitter, fit: Fit) -> IntervalModel | None:
    """From the residuals of the leading estimate. None if too few rows have one."""
    votes, examples, periods = fit.leading
    weights = normalised(examples.weights) * (votes.counts > 0)
    rows, seed = np.flatnonzero(weights), fit.params.random_state
    if len(rows) < LEAST_ROWS:
        return None
    residuals = examples.targets - outputs_of(votes, fit.output)[:, 0]
    residuals[weights == 0] = 0
    # A backtest's groups are stretches of time, so each size is predicted from other stretches.
    population = population_of(weights, None, examples.groups, False)
    data = fitter.data_for(weights)._replace(targets=np.abs(residuals), population=population)
    draw = draw_of(fitter.features)
    n_drawn = math.isqrt(draw.n_features) if draw.of_words else -(-draw.n_features // 3)
    tree_params = TreeParams(
        SQUARED_ERROR, 0, n_drawn, False, DEEPEST_TREE, 2, LEAST_LEAF, hard=False
    )._replace(first_word=draw.n_features, max_words=draw.max_words)
    sizes = sample_sizes(population, min(0.5, MOST_SAMPLED_ROWS / len(rows)))
    member_params = MemberParams(seed, sizes, False, 0, tree_params)
    measured = np.zeros(examples.n_rows, np.bool_)
    measured[np.random.default_rng(seed).permutation(rows)[:MOST_MEASURED_ROWS]] = True
    pilots = grow_pilots(
        fitter, data, member_params, range(N_TREES), lambda left_out: left_out[measured[left_out]]
    )

    predicted = VoteSums.empty(examples.n_rows, 1)
    for pilot in pilots:
        predicted.add(pilot.votes)
    rows = np.flatnonzero(predicted.counts)
    if len(rows) < LEAST_ROWS:
        return None
    padding = 0.01 * float(np.average(data.targets, weights=weights))
    scales = predicted.means()[rows, 0] + padding
    ratios, shares = residuals[rows] / np.where(scales > 0, scales, 1.0), weights[rows]
    if periods is not None:
        ratios, shares = with_either_drift(ratios, shares, periods[rows])
    ratios = weighted_quantiles(ratios, shares)
    forest = Forest.join([pilot.member.fitted.tree for pilot in pilots], fitter.binned.bins, 0)
    return IntervalModel(
        TreeMembers(forest, fitter.features), padding, ratios, examples.never_negative
    )


def with_either_drift(
    ratios: np.ndarray, weights: np.ndarray, periods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each ratio, and the same had its period's mean error gone the other way, as the next may."""
    means = np.bincount(periods, weights * ratios)[periods] / np.bincount(periods, weights)[periods]
    return np.concatenate([ratios, ratios - 2 * means]), np.tile(weights, 2)


def weighted_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With equal weights the i-th of n values stands at i / (n + 1), as a new value would find.

    Past the extremes the tails go on as exponential ones, at the slope of their outer half.
    Otherwise a level above (n - 1) / (n + 1) would be no wider, and cover less than it says.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    typical = typical_weight(weights)
    places = (np.cumsum(weights) - weights / 2 + typical / 2) / (weights.sum() + typical)
    quantiles = np.interp(CHANCES, places, values)
    for place, extreme in ((places[0], values[0]), (places[-1], values[-1])):
        if edge := np.log(place / (1 - place)):
            inner = np.interp(edge / 2, LOG_ODDS, quantiles)
            quantiles += (extreme - inner) * 2 * np.maximum(LOG_ODDS / edge - 1, 0)
    return np.maximum.accumulate(quantiles)
