"""Deals a node's rows out to its children, in order and without branches."""

import numpy as np

from service.forest.binning import TOP_RANK
from service.forest.compiling import inlined, signed, unsigned
from service.forest.growing.channels import Node, SampledRows
from service.forest.simd import CAN_COMPRESS, WIDTH, Lanes, count, load, positions, store_chosen


@inlined
def goes_right(ranks: Lanes, cut: int, missing_right: int) -> Lanes:
    return (ranks - missing_right) & TOP_RANK > cut - missing_right


@inlined
def by_lanes(
    rows: SampledRows,
    node: Node,
    gathered: np.ndarray,
    cut: int,
    missing_right: int,
    left: int,
    right: int,
) -> None:
    for i in range(0, node.n_rows, WIDTH):
        inside = positions() < node.n_rows - i
        to_right = inside & goes_right(load(gathered, WIDTH + i), cut, missing_right)
        to_left = inside ^ to_right
        deal(rows.indexes, node.start + i, left, to_left, right, to_right)
        deal(rows.weights, node.start + i, left, to_left, right, to_right)
        deal(rows.targets, node.start + i, left, to_left, right, to_right)
        left += count(to_left)
        right += count(to_right)


@inlined
def deal(
    field: np.ndarray, start: int, left: int, to_left: Lanes, right: int, to_right: Lanes
) -> None:
    values = load(field, start)
    store_chosen(field, left, values, to_left)
    store_chosen(field, right, values, to_right)


@inlined
def row_by_row(
    rows: SampledRows,
    node: Node,
    gathered: np.ndarray,
    cut: int,
    missing_right: int,
    left: int,
    right: int,
) -> None:
    for i in range(node.n_rows):
        side = signed(goes_right(signed(gathered[WIDTH + i]), cut, missing_right))
        source, place = unsigned(node.start + i), unsigned(left + ((right - left) & -side))
        rows.indexes[place] = rows.indexes[source]
        rows.weights[place] = rows.weights[source]
        rows.targets[place] = rows.targets[source]
        left += 1 - side
        right += side


# Each is the faster one on its own kind of processor, by about a tenth of a whole fit.
partition = by_lanes if CAN_COMPRESS else row_by_row
