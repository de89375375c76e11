"""What a node holds, as channels: amounts that add up over its rows.

Each class present is a channel, of its rows' weights. Regression has two: the weight, and the
weighted target.
"""

from typing import NamedTuple

import numpy as np

from service.forest.compiling import inlined, unsigned
from service.forest.simd import WIDTH, count, fill, load, positions, store, total, where


class SampledRows(NamedTuple):
    """The sampled rows. A node owns a range, and hands it to its children in the other half."""

    indexes: np.ndarray  # int32
    weights: np.ndarray  # float64
    targets: np.ndarray  # float64: the number, or the class


class Channels(NamedTuple):
    """Space for the channels of the node at hand."""

    totals: np.ndarray  # float64: each channel's sum over the node
    ends: np.ndarray  # int64: where each class's rows end, after a leading 0
    of_row: np.ndarray  # int32: each row's class, as a channel; 0 for regression
    signal: np.ndarray  # float64: for regression, each row's weighted target


class Node(NamedTuple):
    start: int  # in the row buffers
    n_rows: int
    n_channels: int  # 1 if the node is pure
    weight: float
    regression: bool


@inlined
def describe_classes(rows: SampledRows, start: int, n_rows: int, channels: Channels) -> Node:
    """Find the node's classes, which its rows keep sorted by."""
    n_classes = done = 0
    weight = 0.0
    while done < n_rows:
        label, sums = rows.targets[unsigned(start + done)], fill(0.0)
        while True:
            same = (load(rows.targets, start + done) == label) & (positions() < n_rows - done)
            sums = where(same, sums + load(rows.weights, start + done), sums)
            store(channels.of_row, done, fill(n_classes))
            if count(same) < WIDTH:
                break
            done += WIDTH
        done += count(same)
        channels.totals[n_classes] = total(sums)
        weight += channels.totals[n_classes]
        n_classes += 1
        channels.ends[n_classes] = done
    return Node(start, n_rows, n_classes, weight, False)


@inlined
def describe_numbers(rows: SampledRows, start: int, n_rows: int, channels: Channels) -> Node:
    """Targets are measured from the node's first one, so that a large offset costs no digits."""
    origin, n_equal = rows.targets[unsigned(start)], 0
    if n_rows == 1:  # half of a full tree's nodes
        channels.totals[1] = 0.0
        return Node(start, 1, 1, rows.weights[unsigned(start)], True)
    weight, signal, squares = fill(0.0), fill(0.0), fill(0.0)
    for i in range(0, n_rows, WIDTH):
        inside = positions() < n_rows - i
        row_weights = where(inside, load(rows.weights, start + i), 0.0)
        deviations = where(inside, load(rows.targets, start + i) - origin, 0.0)
        store(channels.signal, i, row_weights * deviations)
        store(channels.of_row, i, fill(0))
        weight = weight + row_weights
        signal = signal + row_weights * deviations
        squares = squares + row_weights * deviations * deviations
        n_equal += count(inside & (deviations == 0.0))
    channels.totals[0], channels.totals[1] = total(weight), total(signal)
    channels.totals[2] = total(squares)
    return Node(start, n_rows, 1 if n_equal == n_rows else 2, channels.totals[0], True)
