"""What each threshold would flag, and the one that a decision asks for."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from service.errors import InvalidInput
from service.model.params import Decision
from service.model.reports import Details, Estimate, Label, Reported, Summary


class ThresholdPoint(Reported):
    threshold: float
    flagged_share: float
    precision: float | None
    recall: float
    lift: float | None = Field(description="Precision over the positive class's share of all rows.")
    true_positives: int | float
    false_positives: int | float
    false_negatives: int | float
    true_negatives: int | float


class Thresholds(Reported):
    """What each threshold flags among rows that were not trained on, counted by their weights."""

    positive_class: Label
    threshold: float | None = Field(description="The model's own.")
    source: Estimate
    points: list[ThresholdPoint] = Field(description="By threshold, from 0.")


class Flagged(NamedTuple):
    """Per threshold, ascending from 0, the weight of the positives and negatives that reach it."""

    thresholds: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray

    def nearest_share(self, shares: np.ndarray) -> np.ndarray:
        """The places that come closest to flagging these shares of the rows."""
        flagged = (self.hits + self.false_alarms) / (self.hits[0] + self.false_alarms[0])
        between = (flagged[1:] + flagged[:-1]) / 2
        return np.searchsorted(-between, -shares)

    def place_of(self, decision: Decision, row_weight: float = 1.0) -> int:
        """The threshold that meets a decision. `row_weight` is what a typical row weighs."""
        if decision.top is not None:
            return int(self.nearest_share(np.array([decision.top]))[0])
        place = int(np.abs(self.thresholds - decision.nominal_threshold).argmin())
        if decision.threshold is not None:
            return place
        # If probabilities are true the nominal threshold is the cheapest, so it stands unless the
        # rows show another to be cheaper by more than chance would.
        alarm_cost, miss_cost = decision.nominal_threshold, 1 - decision.nominal_threshold
        costs = alarm_cost * self.false_alarms - miss_cost * self.hits
        best = int(costs.argmin())
        variance = row_weight * (
            alarm_cost**2 * abs(self.false_alarms[best] - self.false_alarms[place])
            + miss_cost**2 * abs(self.hits[best] - self.hits[place])
        )
        return best if costs[place] - costs[best] > 2 * variance**0.5 else place


def thresholds_of(summary: Summary, details: Details) -> Thresholds:
    counts = details.threshold_counts
    if counts is None or summary.positive_class is None:
        reason = "has no scored rows of both classes, or was trained by an earlier release"
        if len(summary.classes or ()) != 2:
            reason = "has more" if summary.classes else "is a regression"
        raise InvalidInput(
            "not_applicable", f"Thresholds are for two classes, and this model {reason}."
        )
    positives, negatives = counts.hits[0], counts.false_alarms[0]
    points = []
    for threshold, hits, alarms in zip(
        counts.thresholds, counts.hits, counts.false_alarms, strict=True
    ):
        precision = hits / (hits + alarms) if hits + alarms else None
        points.append(
            ThresholdPoint(
                threshold=threshold,
                flagged_share=(hits + alarms) / (positives + negatives),
                precision=precision,
                recall=hits / positives,
                lift=None if precision is None else precision * (positives + negatives) / positives,
                true_positives=hits,
                false_positives=alarms,
                false_negatives=positives - hits,
                true_negatives=negatives - alarms,
            )
        )
    return Thresholds(
        positive_class=summary.positive_class,
        threshold=summary.threshold,
        source=details.source,
        points=points,
    )


def chosen_point(thresholds: Thresholds, decision: Decision) -> ThresholdPoint:
    points = thresholds.points
    columns = np.array([(p.threshold, p.true_positives, p.false_positives) for p in points], float)
    return points[Flagged(*columns.T).place_of(decision)]
