"""How well probabilities rank a class above the rest: the ROC and precision-recall curves."""

from typing import NamedTuple

import numpy as np

from service.forest.metric_kernels import trace_ranking
from service.model.reports import RocCurve
from service.model.thresholds import Flagged

CURVE_POINTS = 100


class Ranking(NamedTuple):
    """Weights of the rows at or above each distinct score, from none of them to all."""

    hits: np.ndarray
    false_alarms: np.ndarray
    points: np.ndarray  # each row's own place on the curve
    scores: np.ndarray  # each row's

    @property
    def roc_auc(self) -> float:
        area = (np.diff(self.false_alarms) * (self.hits[1:] + self.hits[:-1])).sum() / 2
        return float(area / (self.hits[-1] * self.false_alarms[-1]))

    @property
    def average_precision(self) -> float:
        flagged = self.hits[1:] + self.false_alarms[1:]
        precision = self.hits[1:] / np.where(flagged > 0, flagged, 1)
        return float((np.diff(self.hits) * precision).sum() / self.hits[-1])

    @property
    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        return self.false_alarms / self.false_alarms[-1], self.hits / self.hits[-1]

    def influences(self, positive: np.ndarray) -> np.ndarray:
        """DeLong's: what each row adds to the AUC's error, per unit of its weight."""

        def share_above(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """Of those weights, with ties counting half."""
            at = self.points[rows]
            return (weights[at - 1] / weights[-1] + weights[at] / weights[-1]) / 2

        auc, found = self.roc_auc, np.empty(len(positive))
        found[positive] = (1 - share_above(self.false_alarms, positive) - auc) / self.hits[-1]
        found[~positive] = (share_above(self.hits, ~positive) - auc) / self.false_alarms[-1]
        return found


def ranking_of(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> Ranking | None:
    """None unless both sides have weight."""
    # Among many classes most probabilities are 0, and those need no sorting.
    above_zero = scores > 0
    rows = np.flatnonzero(above_zero)
    descending = np.concatenate([rows[np.argsort(-scores[rows])], np.flatnonzero(~above_zero)])
    hits, false_alarms = np.empty((2, len(scores) + 1))
    points = np.empty(len(scores), np.int64)
    length = trace_ranking(descending, scores, positive, weights, hits, false_alarms, points)
    if not hits[length - 1] or not false_alarms[length - 1]:
        return None
    return Ranking(hits[:length], false_alarms[:length], points, scores)


def flagged_by(ranking: Ranking, thresholds: list[float], every_score: bool = False) -> Flagged:
    """At 0, at those thresholds and, if asked, midway between each score and the next."""
    distinct = np.empty(len(ranking.hits) - 1)  # descending
    distinct[ranking.points - 1] = ranking.scores
    between = (distinct + np.append(1.0, distinct[:-1])) / 2 if every_score else []
    ascending = np.unique(np.concatenate([[0.0], thresholds, between]))
    points = np.searchsorted(-distinct, -ascending, side="right")
    return Flagged(ascending, ranking.hits[points], ranking.false_alarms[points])


def thinned(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Points of the ROC curve, about evenly spaced along it."""
    false_rate, hit_rate = ranking.rates
    marks = np.searchsorted(false_rate + hit_rate, np.linspace(0, 2, CURVE_POINTS))
    kept = np.unique(np.concatenate([marks - 1, marks]).clip(0, len(hit_rate) - 1))
    return false_rate[kept], hit_rate[kept]


def mean_curve(curves: list[tuple[np.ndarray, np.ndarray]], auc: float | None) -> RocCurve | None:
    if not curves:
        return None
    false_rate, hit_rate = curves[0]
    if len(curves) > 1:
        grid = np.linspace(0, 1, CURVE_POINTS + 1) ** 2
        mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
        false_rate, hit_rate = np.append(0, grid), np.append(0, mean)
    return RocCurve(auc=auc, fpr=false_rate.round(6).tolist(), tpr=hit_rate.round(6).tolist())
