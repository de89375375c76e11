"""What a chain knows of each row, and the derivatives of its loss.

A row's state is its prediction for regression, its odds for a binary target, and its probabilities
for a multiclass one. A leaf adds to the log-odds, so it multiplies the last two by a factor: a
round takes an exponential per leaf, not per row. Multiclass states are padded to whole lanes.
"""

import numpy as np

from service.forest.compiling import inlined, signed, unsigned
from service.forest.simd import WIDTH, fill, load, positions, store, total, where

LARGEST_ODDS = 1e300


def state_width(n_classes: int) -> int:
    return -(-n_classes // WIDTH) * WIDTH if n_classes > 2 else 1


def base_scores(targets: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Where every chain starts: the mean target, or the classes' log-odds."""
    if not n_classes:
        return np.array([targets[0] + np.average(targets - targets[0], weights=weights)])
    logs = np.log(np.bincount(targets.astype(np.intp), weights, n_classes) + 0.5)
    return logs - logs.max() if n_classes > 2 else logs[1:] - logs[0]


def first_states(base: np.ndarray, n_rows: int, n_classes: int) -> np.ndarray:
    states = np.zeros((n_rows, state_width(n_classes)))
    states[:, : len(base)] = np.exp(base) if n_classes == 2 else predictions_of(base, n_classes)
    return states


def predictions_of(scores: np.ndarray, n_classes: int) -> np.ndarray:
    """From sums of leaves, along the last axis: the numbers, their sigmoid or their softmax.

    ONNX export traces this.
    """
    if n_classes <= 2:
        return 0.5 + 0.5 * np.tanh(scores / 2) if n_classes else scores
    odds = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return odds / np.sum(odds, axis=-1, keepdims=True)


def predictions_in(states: np.ndarray, n_classes: int) -> np.ndarray:
    return states / (1 + states) if n_classes == 2 else states[:, : max(n_classes, 1)]


@inlined
def measure_errors(
    states: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_classes: int, errors: np.ndarray
) -> None:
    """Each row's weight times how far its prediction is from its target."""
    if n_classes > 2:
        for row in range(len(targets)):
            errors[row] = weights[row] * abs(1 - states[row, unsigned(targets[row])])
    elif n_classes:
        for row in range(len(targets)):
            errors[row] = weights[row] * abs(targets[row] - states[row, 0] / (1 + states[row, 0]))
    else:
        for row in range(len(targets)):
            errors[row] = weights[row] * abs(targets[row] - states[row, 0])


@inlined
def derivatives(
    state: np.ndarray, target: float, n_classes: int, side_of_class: np.ndarray
) -> tuple[float, float]:
    """The residual and the curvature. Multiclass is binary here, with each class on side 0 or 1."""
    if not n_classes:
        return target - state[0], 1.0
    if n_classes == 2:
        chance = state[0] / (1 + state[0])
    else:
        sums = fill(0.0)
        for first in range(0, len(state), WIDTH):
            sums = sums + load(state, first) * load(side_of_class, first)
        chance, target = total(sums), side_of_class[unsigned(target)]
    return target - chance, max(chance * (1 - chance), 0.0)


@inlined
def add_derivatives(
    state: np.ndarray, target: float, weight: float, n_classes: int, sums: np.ndarray
) -> None:
    """Add a row to its leaf's residuals, `sums[0]`, and curvatures, `sums[1]`, for every output."""
    if n_classes <= 2:
        residual, curvature = derivatives(state, target, n_classes, state)
        sums[0, 0] += weight * residual
        sums[1, 0] += weight * curvature
        return
    for first in range(0, len(state), WIDTH):
        chances, second = load(state, first), first + len(state)
        own = where(positions() == signed(target) - first, fill(1.0), 0.0)
        store(sums, first, load(sums, first) + weight * (own - chances))
        store(sums, second, load(sums, second) + weight * chances * (1.0 - chances))


@inlined
def apply_leaves(states: np.ndarray, leaves: np.ndarray, steps: np.ndarray, n_classes: int) -> None:
    """`steps` holds each leaf's number to add or, for classes, its factors."""
    width = states.shape[1]
    if n_classes > 2:
        for row in range(len(states)):
            state, factors, sums = states[row], steps[unsigned(leaves[row])], fill(0.0)
            for first in range(0, width, WIDTH):
                sums = sums + load(state, first) * load(factors, first)
            scale = 1 / total(sums)
            for first in range(0, width, WIDTH):
                store(state, first, load(state, first) * load(factors, first) * scale)
    elif n_classes:
        for row in range(len(states)):
            states[row, 0] = min(states[row, 0] * steps[unsigned(leaves[row]), 0], LARGEST_ODDS)
    else:
        for row in range(len(states)):
            states[row, 0] += steps[unsigned(leaves[row]), 0]
