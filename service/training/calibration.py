"""Fits a model's output step to votes for rows that were not trained on."""

import sys

import numpy as np

from service.forest.votes import VoteSums
from service.model.output import (
    STEEPEST_SLOPE,
    Calibration,
    Output,
    log_odds,
    probabilities_of,
    with_first_class,
)
from service.model.params import Decision, ModelParams, count_members
from service.training.assessment.class_scores import LEAST_PROBABILITY
from service.training.assessment.ranking import flagged_by, ranking_of
from service.training.assessment.scores import Predicted, outputs_of
from service.training.examples import normalised, typical_weight
from service.training.fitting import FitContext

# On noise the best slope is 0 or less, which would erase or reverse the ranking.
GENTLEST_SLOPE = 0.05
# The log-likelihood that calibration must gain, beyond the half a unit that each param gains by
# chance.
LEAST_GAIN = 2.5
# The prior's standard deviation for multiclass intercepts. A class may have few rows, and noise in
# its intercept would change which class is predicted.
INTERCEPT_SPREAD = 0.15
MOST_VALUES, MOST_STEPS = 100_000, 20


def fit_output(
    context: FitContext,
    params: ModelParams,
    decision: Decision | None,
    predicted: Predicted,
) -> Output:
    votes, examples, periods = predicted
    n_classes, weights = context.target.n_classes, examples.weights * (votes.counts > 0)
    output = Output(n_classes=n_classes, positive=context.positive)
    # A chain's steps can overshoot 0. Linear members are left free, since they extrapolate.
    if not n_classes and examples.never_negative and not count_members(params, "linear"):
        output = output.model_copy(update={"limits": (0.0, sys.float_info.max)})
    # Class weights and hard votes depart from true probabilities on purpose.
    asked = params.calibration == "auto" and params.class_weight is None and params.voting == "soft"
    if n_classes and asked and weights.any():
        calibration = fit_calibration(
            votes, examples.targets, weights, n_classes, periods is not None
        )
        output = output.model_copy(update={"calibration": calibration})
    if decision is not None:
        threshold = threshold_for(decision, output, votes, examples.targets, weights)
        output = output.model_copy(update={"threshold": threshold})
    return output


def threshold_for(
    decision: Decision, output: Output, votes: VoteSums, labels: np.ndarray, weights: np.ndarray
) -> float:
    if decision.threshold is not None or not weights.any():
        return decision.nominal_threshold
    chances = outputs_of(votes, output)[:, output.positive].copy()
    ranking = ranking_of(chances, labels == output.positive, weights)
    if ranking is None:  # the rows are all of one class
        if decision.top is None:
            return decision.nominal_threshold
        # Just above the quantile, since most such rows may tie at it.
        return float(np.nextafter(np.quantile(chances[weights > 0], 1 - decision.top), 1))
    flagged = flagged_by(ranking, [decision.nominal_threshold], every_score=True)
    return float(flagged.thresholds[flagged.place_of(decision, typical_weight(weights))])


def fit_calibration(
    votes: VoteSums, labels: np.ndarray, weights: np.ndarray, n_classes: int, drifting: bool
) -> Calibration | None:
    """By maximum likelihood. None unless it clearly beats the votes as they are."""
    rows = np.flatnonzero(weights)
    if len(rows) > (most := max(MOST_VALUES // votes.sums.shape[1], 1_000)):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    shares = votes.sums[rows] / votes.counts[rows, None]
    labels, weights = labels[rows].astype(np.intp), normalised(weights[rows])
    weights = weights / typical_weight(weights)
    if np.count_nonzero(np.bincount(labels)) < 2:
        return None
    scores = log_odds(shares)
    slope, intercepts = likeliest_line(scores, labels, weights, n_classes)
    if drifting:
        intercepts = neutral_intercepts(slope * scores, shares, weights, n_classes)
    calibration = Calibration(slope=slope, intercepts=intercepts.clip(-100, 100).tolist())

    def log_likelihood(probabilities: np.ndarray) -> float:
        right = with_first_class(probabilities, n_classes)[np.arange(len(rows)), labels]
        return float((weights * np.log(np.maximum(right, LEAST_PROBABILITY))).sum())

    fitted = probabilities_of(calibration.scores(shares), n_classes)
    gain = log_likelihood(fitted) - log_likelihood(shares)
    return calibration if gain > LEAST_GAIN + n_classes / 2 else None


def neutral_intercepts(
    scores: np.ndarray, shares: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Those that leave each class's mean probability as the votes have it.

    In a backtest, the votes' bias is how the class shares drifted in a few periods. The model has
    since seen those periods, and the next may drift the other way.
    """
    wanted = np.average(shares, 0, weights).clip(1e-4, 1 - 1e-4)
    intercepts = np.zeros(scores.shape[1])
    for _ in range(MOST_STEPS):
        found = np.average(probabilities_of(scores + intercepts, n_classes), 0, weights)
        intercepts += np.log(wanted / found)
        if n_classes == 2:
            intercepts -= np.log((1 - wanted) / (1 - found))
    return intercepts


def likeliest_line(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[float, np.ndarray]:
    """Newton's method, with each class's intercept taken as independent of the other classes'.

    Normal priors on the slope's distance from 1 and on the intercepts keep them finite
    where the votes part the classes perfectly.
    """
    truth = labels[:, None] == np.arange(n_classes)[-scores.shape[1] :]
    weights = weights[:, None]
    seen, seen_score = (weights * truth).sum(axis=0), (weights * truth * scores).sum()
    stiffness = 1 if n_classes == 2 else INTERCEPT_SPREAD**-2
    slope, intercepts = 1.0, np.zeros(scores.shape[1])
    for _ in range(MOST_STEPS):
        chances = probabilities_of(slope * scores + intercepts, n_classes)
        expected = weights * chances
        centred = scores - np.einsum("ij,ij->i", chances, scores)[:, None]
        # The derivatives of the loss: first by the slope and the intercepts, then second.
        by_slope = np.einsum("ij,ij->", expected, scores) - seen_score + slope - 1
        by_intercept = expected.sum(axis=0) - seen + stiffness * intercepts
        of_slope = np.einsum("ij,ij,ij->", expected, centred, scores) + 1
        of_both = np.einsum("ij,ij->j", expected, centred)
        of_intercept = np.einsum("ij,ij->j", expected, 1 - chances) + stiffness
        if n_classes > 2:  # intercepts that move together would overshoot
            of_intercept *= 2
        ratios = of_both / of_intercept
        step = (by_slope - (ratios * by_intercept).sum()) / max(
            of_slope - (ratios * of_both).sum(), 1
        )
        step = slope - np.clip(slope - np.clip(step, -1, slope / 2), GENTLEST_SLOPE, STEEPEST_SLOPE)
        steps = ((by_intercept - of_both * step) / of_intercept).clip(-1, 1)
        slope, intercepts = slope - step, intercepts - steps
        if abs(by_slope * step + (by_intercept * steps).sum()) < 1e-5 * weights.sum():
            break
    return float(np.clip(slope, GENTLEST_SLOPE, STEEPEST_SLOPE)), intercepts
