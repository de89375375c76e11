"""The passes over all rows that scores are made from. Rows with no vote are skipped."""

import numpy as np

from service.forest.compiling import kernel, signed

# As in scikit-learn, so that one confident miss does not make the log loss infinite.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@kernel
def score_classes(
    sums: np.ndarray,
    counts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    predicted: np.ndarray,
    confidence: np.ndarray,
) -> tuple[float, float]:
    """The weighted totals of the Brier score and the log loss.

    Writes each row's likeliest class, the first of equals, and that class's probability.
    """
    brier = log_loss = 0.0
    for row in range(len(counts)):
        if counts[row]:
            label, votes = signed(labels[row]), sums[row]
            if len(votes) == 1:
                second = votes[0] / counts[row]
                best, top = signed(second > 0.5), max(second, 1 - second)
                right, miss = second if label else 1 - second, (second - label) ** 2
            else:
                best, top, squares = 0, 0.0, 0.0
                for candidate in range(len(votes)):
                    share = votes[candidate] / counts[row]
                    squares += share * share
                    best = candidate if share > top else best
                    top = max(top, share)
                right = votes[label] / counts[row]
                miss = squares - 2 * right + 1
            predicted[row], confidence[row] = best, top
            brier += weights[row] * miss
            log_loss -= weights[row] * np.log(max(right, LEAST_PROBABILITY))
    return brier, log_loss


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
