"""Prediction intervals for regression.

A small second forest predicts the size of the residual. Each residual, divided by that forest's own
OOB prediction, gives a ratio, and the ratios' quantiles scale to an interval at any level.
"""

from typing import NamedTuple

import numpy as np

from service.model.ensemble import TreeMembers

LEAST_ROWS = 10
# Denser in the tails, where a small step in level is a large one in width.
LOG_ODDS = np.linspace(-10, 10, 257)
CHANCES = 1 / (1 + np.exp(-LOG_ODDS))


class IntervalModel(NamedTuple):
    sizes: TreeMembers
    padding: float  # added to the predicted size, so that a ratio is never infinite
    ratios: np.ndarray  # the quantiles at CHANCES
    never_negative: bool  # the target was not, in training

    def intervals(
        self, matrix: np.ndarray, predictions: np.ndarray, level: float, threads: int
    ) -> np.ndarray:
        """Equal chances lie below and above, except that an interval holds its prediction."""
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], CHANCES, self.ratios)
        sizes = self.sizes.sums(matrix, threads) / self.sizes.forest.n_trees + self.padding
        bounds = predictions + sizes * np.array([min(low, 0.0), max(high, 0.0)])
        return np.maximum(bounds, np.minimum(predictions, 0)) if self.never_negative else bounds
