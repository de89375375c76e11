"""How much a cut lowers a node's impurity, for eight cuts at a time.

Impurities are totals, not means: a node's weight times its variance, Gini index or entropy.
"""

from typing import NamedTuple

import numpy as np

from service.forest.compiling import inlined
from service.forest.lanes import (
    WIDTH,
    Lanes,
    count,
    fill,
    last,
    load,
    positions,
    split_exponent,
    store,
    total,
    where,
)
from service.forest.tallying import STRIDE

SQUARED_ERROR, GINI, ENTROPY = 0, 1, 2
LOG_2 = float(np.log(2))


class Channels(NamedTuple):
    """Space for the channels of the node at hand."""

    totals: np.ndarray  # float64: each channel's sum over the node
    ends: np.ndarray  # int64: where each class's rows end, after a leading 0
    signal: np.ndarray  # float64: for regression, each row's weighted target
    left: np.ndarray  # float64 (channels * STRIDE)


class Node(NamedTuple):
    start: int  # in the row buffers
    n_rows: int
    n_channels: int  # 1 if the node is pure
    weight: float


@inlined
def describe_classes(
    weights: np.ndarray, labels: np.ndarray, start: int, n_rows: int, channels: Channels
) -> Node:
    """Find the node's classes, which its rows keep sorted by."""
    n_classes = done = 0
    weight = 0.0
    while done < n_rows:
        label, sums, found = labels[np.uint64(start + done)], fill(0.0), WIDTH
        while found == WIDTH:
            same = (load(labels, start + done) == label) & (positions() < n_rows - done)
            sums = where(same, sums + load(weights, start + done), sums)
            found = count(same)
            done += found
        channels.totals[n_classes] = total(sums)
        weight += channels.totals[n_classes]
        n_classes += 1
        channels.ends[n_classes] = done
    return Node(start, n_rows, n_classes, weight)


@inlined
def describe_numbers(
    weights: np.ndarray, targets: np.ndarray, start: int, n_rows: int, channels: Channels
) -> Node:
    """Targets are measured from the node's first one, so that a large offset costs no digits."""
    origin, n_equal = targets[np.uint64(start)], 0
    weight, signal, squares = fill(0.0), fill(0.0), fill(0.0)
    for i in range(0, n_rows, WIDTH):
        inside = positions() < n_rows - i
        row_weights = where(inside, load(weights, start + i), 0.0)
        deviations = where(inside, load(targets, start + i) - origin, 0.0)
        store(channels.signal, i, row_weights * deviations)
        weight = weight + row_weights
        signal = signal + row_weights * deviations
        squares = squares + row_weights * deviations * deviations
        n_equal += count(inside & (deviations == 0.0))
    channels.totals[0], channels.totals[1] = total(weight), total(signal)
    channels.totals[2] = total(squares)
    return Node(start, n_rows, 1 if n_equal == n_rows else 2, channels.totals[0])


@inlined
def impurity_of(criterion: int, node: Node, totals: np.ndarray) -> float:
    if criterion == SQUARED_ERROR:
        return totals[2] - totals[1] * totals[1] / node.weight
    if criterion == GINI:
        squares = 0.0
        for channel in range(node.n_channels):
            squares += totals[channel] * totals[channel]
        return node.weight - squares / node.weight
    terms = fill(0.0)
    for first in range(0, node.n_channels, WIDTH):
        present = positions() < node.n_channels - first
        terms = terms + x_log_x(where(present, load(totals, first), 0.0))
    return last(x_log_x(fill(node.weight))) - total(terms)


@inlined
def left_of(left: np.ndarray, channel: int, first: int, missing_right: int) -> Lanes:
    """A channel's sums left of eight cuts. The first cut's sum is that of the missing values."""
    return load(left, channel * STRIDE + first) - missing_right * left[np.uint64(channel * STRIDE)]


@inlined
def gains_of(
    criterion: int, node: Node, impurity: float, channels: Channels, first: int, missing_right: int
) -> tuple[Lanes, Lanes]:
    """The gains of eight cuts, and the weights on their left."""
    if criterion == SQUARED_ERROR:
        weight = left_of(channels.left, 0, first, missing_right)
        mean = channels.totals[1] / node.weight
        excess = left_of(channels.left, 1, first, missing_right) - weight * mean
        return excess * excess * node.weight / (weight * (node.weight - weight)), weight
    weight, left_terms, right_terms = fill(0.0), fill(0.0), fill(0.0)
    for channel in range(node.n_channels):
        left = left_of(channels.left, channel, first, missing_right)
        right = channels.totals[channel] - left
        weight = weight + left
        left_terms = left_terms + (left * left if criterion == GINI else x_log_x(left))
        right_terms = right_terms + (right * right if criterion == GINI else x_log_x(right))
    rest = node.weight - weight
    if criterion == GINI:
        after = node.weight - (left_terms * rest + right_terms * weight) / (weight * rest)
    else:
        after = x_log_x(weight) + x_log_x(rest) - (left_terms + right_terms)
    return impurity - after, weight


@inlined
def x_log_x(x: Lanes) -> Lanes:
    """To about 12 digits, by the series of the inverse hyperbolic tangent; 0 unless x > 0."""
    mantissa, exponent = split_exponent(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    series = (2.0 + s2 * (2 / 3)) + s4 * (
        (2 / 5 + s2 * (2 / 7)) + s4 * ((2 / 9 + s2 * (2 / 11)) + s4 * (2 / 13))
    )
    return where(x > 0.0, x * (exponent * LOG_2 + s * series), 0.0)
