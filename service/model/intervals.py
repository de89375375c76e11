"""Prediction intervals for regression, calibrated on OOB residuals.

A small second forest predicts the size of the residual. Each residual, divided by that forest's own
OOB prediction, gives a ratio, and the ratios' quantiles scale to an interval at any level.
"""

from typing import NamedTuple

import numpy as np

from service.forest.criteria import SQUARED_ERROR
from service.forest.executor import on_threads
from service.forest.forest import Forest
from service.forest.members import Ground, Recipe, draw_member, grow_member, tree_votes
from service.forest.sampling import population_of, sample_sizes
from service.forest.splitting import Rules
from service.forest.trees import Trees
from service.forest.votes import Tally, Votes
from service.model.examples import normalised
from service.model.fitting import Fitter
from service.model.request import LARGEST_COUNT

N_TREES, MOST_SAMPLED_ROWS, LEAST_LEAF = 24, 10_000, 15
MOST_CALIBRATION_ROWS, LEAST_ROWS = 30_000, 10
# Denser in the tails, where a small step in level is a large one in width.
LOG_ODDS = np.linspace(-10, 10, 257)
CHANCES = 1 / (1 + np.exp(-LOG_ODDS))


class Calibration(NamedTuple):
    forest: Forest
    floor: float  # added to the predicted size, so that a ratio is never infinite
    ratios: np.ndarray  # the quantiles at CHANCES

    def intervals(
        self, matrix: np.ndarray, predictions: np.ndarray, level: float, threads: int
    ) -> np.ndarray:
        """Equal chances lie below and above, except that an interval holds its prediction."""
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], CHANCES, self.ratios)
        sizes = self.forest.sums(matrix, threads) / self.forest.n_trees + self.floor
        return predictions + sizes * np.array([min(low, 0.0), max(high, 0.0)])


def calibrate(fitter: Fitter, base: Ground, oob: Tally, seed: int) -> Calibration | None:
    """None if too few rows have an OOB prediction."""
    examples = fitter.examples
    weights = normalised(examples.weights) * (oob.counts > 0)
    rows = np.flatnonzero(weights)
    if len(rows) < LEAST_ROWS:
        return None
    residuals = np.nan_to_num(examples.targets - oob.means()[:, 0])
    population = population_of(weights, None, examples.groups, False)
    ground = base._replace(targets=np.abs(residuals), weights=weights, population=population)
    n_features = ground.binned.n_features
    rules = Rules(
        SQUARED_ERROR, 0, -(-n_features // 3), False, LARGEST_COUNT, 2, LEAST_LEAF, hard=False
    )
    sizes = sample_sizes(population, min(0.5, MOST_SAMPLED_ROWS / len(rows)))
    recipe = Recipe(seed, sizes, False, 0, rules)
    calibrating = np.zeros(examples.n_rows, np.bool_)
    calibrating[np.random.default_rng(seed).permutation(rows)[:MOST_CALIBRATION_ROWS]] = True

    def grow(index: int) -> tuple[Trees, Votes]:
        # Counting down from the top keeps these samples apart from the members' own.
        with ground.workspaces.borrow() as workspace:
            draw = draw_member(workspace, ground, recipe, LARGEST_COUNT - index)
            tree = grow_member(workspace, ground, recipe, draw).tree
        left_out = draw.sample.left_out
        question = ground.binned.by_row, left_out[calibrating[left_out]]
        return tree, tree_votes(ground, tree, [question])[0]

    trees, tally = [], Tally.empty(examples.n_rows, 1)
    for tree, votes in on_threads(grow, range(N_TREES), fitter.threads):
        trees.append(tree)
        tally.add(votes)
        fitter.workshop.checkpoint()
    rows = np.flatnonzero(tally.counts)
    if len(rows) < LEAST_ROWS:
        return None
    floor = 0.01 * float(np.average(ground.targets, weights=weights))
    scales = tally.means()[rows, 0] + floor
    ratios = residuals[rows] / np.where(scales > 0, scales, 1.0)
    forest = Forest.join(trees, ground.binned.bins, 0)
    return Calibration(forest, floor, weighted_quantiles(ratios, weights[rows]))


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
