"""Blends a preset's parts, by their votes for rows that they were not trained on."""

import numpy as np

from service.forest.boosting.losses import predictions_of
from service.forest.votes import VoteSums
from service.model.output import SHARE_PADDING, STEEPEST_SLOPE, log_odds
from service.training.assessment.scores import Predicted
from service.training.examples import normalised, typical_weight

MOST_VALUES, LEAST_ROWS = 60_000, 2_000
# The log-likelihood that it costs to move the weights a distance of 1 from their priors.
PRIOR_STRENGTH = 5.0
LEAST_WEIGHT = 0.05
MOST_STEPS = 12


def blend_weights(
    parts: list[Predicted], priors: np.ndarray, discounts: np.ndarray, n_classes: int
) -> np.ndarray:
    """Weights that sum to 1, and are 0 for a part that adds nothing. They maximise the likelihood.

    The votes for classes are taken as they will be once calibrated: a forest's are too timid, and
    would otherwise count for less than they are worth.
    """
    examples, priors = parts[0].examples, priors / priors.sum()
    voted = np.all([part.votes.counts for part in parts], axis=0)
    rows = np.flatnonzero(examples.weights * voted)
    if len(rows) > (most := max(MOST_VALUES // max(n_classes, 1), LEAST_ROWS)):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    if not len(rows):
        return priors
    votes = np.array([part.votes.sums[rows] / part.votes.counts[rows, None] for part in parts])
    targets, weights = examples.targets[rows, None], normalised(examples.weights[rows])
    weights = weights / typical_weight(weights)
    truth = targets == np.arange(n_classes) if n_classes > 2 else targets
    if not n_classes:  # errors, in units of the best part's
        votes = (votes - truth) / (np.abs(votes - truth).max() or 1)
        votes /= np.sqrt(np.average(votes[..., 0] ** 2, axis=1, weights=weights).min()) or 1

    shares, slope = priors, 1.0
    for _ in range(MOST_STEPS if n_classes else 1):
        # A Gauss-Newton step, in the shares and the calibration's slope.
        mean = np.einsum("p,pij->ij", shares, votes)
        if n_classes:
            chances = predictions_of(slope * log_odds(mean), n_classes)
            steepness = slope / (mean + SHARE_PADDING) + slope / (1 + SHARE_PADDING - mean)
            moves, misses = np.array([*(votes * steepness), log_odds(mean)]), chances - truth
            spread = chances if n_classes > 2 else chances * (1 - chances)
            if n_classes > 2:
                moves -= np.einsum("pij,ij->pi", moves, chances)[..., None]
        else:
            moves, misses, spread = np.array([*votes, 0 * mean]), mean, np.ones_like(mean)
        gradient = np.einsum("pij,ij->p", moves, misses * weights[:, None])
        curvature = np.einsum("pij,qij->pq", moves * (spread * weights[:, None]), moves)
        gradient += 2 * PRIOR_STRENGTH * np.append(shares - priors, 0)
        curvature += np.diag(np.append(np.full(len(shares), 2 * PRIOR_STRENGTH), 1))
        step = newton_step(gradient, curvature, shares)
        shares = np.maximum(shares + step[:-1], 0)
        slope = float(np.clip(slope + step[-1], slope / 2, min(2 * slope, STEEPEST_SLOPE)))
        if np.abs(step[:-1]).max() < 0.005 and abs(step[-1]) < 0.05:
            break
    shares = shares * discounts / (shares * discounts).sum()
    # Whole hundredths read well, and hide rounding that differs between processors.
    shares = np.round(shares * (shares >= LEAST_WEIGHT), 2)
    return shares / shares.sum()


def newton_step(gradient: np.ndarray, curvature: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The step that keeps the shares' sum, and takes to 0 those that would fall below it.

    The last variable is not a share, and is free.
    """
    n, dropped = len(gradient), np.zeros(len(shares), np.bool_)
    while True:
        limits = np.vstack([np.append(np.ones(n - 1), 0), np.eye(n)[:-1][dropped]])
        system = np.block([[curvature, limits.T], [limits, np.zeros((len(limits),) * 2)]])
        step = np.linalg.solve(system, np.concatenate([-gradient, [0], -shares[dropped]]))[:n]
        after = np.where(dropped, 0, shares + step[:-1])
        if after.min() >= 0:
            return step
        dropped[after.argmin()] = True


def blended(parts: list[Predicted], weights: np.ndarray) -> Predicted:
    """A row that a part has no vote for goes by the other parts."""
    counts = np.add.reduce([part.votes.counts for part in parts], dtype=np.int32)
    present = [
        weight * (part.votes.counts > 0) for part, weight in zip(parts, weights, strict=True)
    ]
    scale = counts / np.maximum(np.sum(present, axis=0), 1e-9)
    sums = np.zeros_like(parts[0].votes.sums)
    for part, weight in zip(parts, present, strict=True):
        sums += part.votes.sums * (weight * scale / np.maximum(part.votes.counts, 1))[:, None]
    return parts[0]._replace(votes=VoteSums(sums, counts))
