"""The pass over all rows that ranking scores are made from."""

import numpy as np

from service.forest.compiling import kernel


@kernel
def trace_ranking(
    descending: np.ndarray,
    scores: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    hits: np.ndarray,
    false_alarms: np.ndarray,
    points: np.ndarray,
) -> int:
    """The weight of positives and of negatives at or above each distinct score, from (0, 0).

    `points` receives each row's place on that curve. Returns the curve's length.
    """
    point, previous = 0, np.inf
    hit = false_alarm = hits[0] = false_alarms[0] = 0.0
    for row in descending:
        point += scores[row] != previous
        previous = scores[row]
        hit += weights[row] * positive[row]
        false_alarm += weights[row] * (1 - positive[row])
        hits[point], false_alarms[point], points[row] = hit, false_alarm, point
    return point + 1
