"""How much a cut lowers a node's impurity, for eight cuts at a time.

Impurities are totals, not means: a node's weight times its variance, Gini index or entropy.
"""

import numpy as np

from service.forest.compiling import inlined
from service.forest.growing.channels import Node
from service.forest.growing.histograms import Cuts, left_of
from service.forest.simd import (
    WIDTH,
    Lanes,
    fill,
    largest,
    load,
    positions,
    split_exponent,
    total,
    where,
)

SQUARED_ERROR, GINI, ENTROPY = 0, 1, 2
LOG_2 = float(np.log(2))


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
    return largest(x_log_x(fill(node.weight))) - total(terms)


@inlined
def gains_of(
    criterion: int,
    node: Node,
    impurity: float,
    totals: np.ndarray,
    sums: np.ndarray,
    cuts: Cuts,
    block: int,
) -> tuple[Lanes, Lanes]:
    """The gains of a block of cuts, and the weights on their left."""
    if criterion == SQUARED_ERROR:
        weight = left_of(sums, cuts, 0, block)
        excess = left_of(sums, cuts, 1, block) - weight * (totals[1] / node.weight)
        return excess * excess * node.weight / (weight * (node.weight - weight)), weight
    if criterion == GINI and node.n_channels == 2:  # the commonest case, in fewer steps
        first, second = left_of(sums, cuts, 0, block), left_of(sums, cuts, 1, block)
        excess, weight = second * totals[0] - first * totals[1], first + second
        return excess * excess * (2 / node.weight) / (weight * (node.weight - weight)), weight
    weight, left_terms, right_terms = fill(0.0), fill(0.0), fill(0.0)
    for channel in range(node.n_channels):
        left = left_of(sums, cuts, channel, block)
        right = totals[channel] - left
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
