"""Reads one feature's ranks for the rows of a node."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import MISSING, TOP_RANK, Binned
from service.forest.compiling import inlined, signed
from service.forest.simd import WIDTH, fill, gather, largest, positions, smallest, store, where

# Nodes with under this fraction of the rows read the ranks that are stored by row.
SPARSE_NODE = 16


class RankRange(NamedTuple):
    """The ranks that a feature takes in a node."""

    low: int  # of the rows that have a value
    high: int
    has_missing: bool


@inlined
def gather_ranks(
    binned: Binned,
    feature: int,
    order: np.ndarray,
    order_offset: int,
    rows: np.ndarray,
    start: int,
    n_rows: int,
    gathered: np.ndarray,
) -> RankRange:
    """Copy the rows' ranks to `gathered`, after WIDTH zeros and padded with the top rank."""
    offset, stride = feature * binned.n_rows, 1
    if n_rows * SPARSE_NODE < binned.n_rows:
        offset, stride = binned.n_features * binned.n_rows + feature, binned.n_features
    ranks_of_feature, order_of_feature = binned.ranks[offset:], order[order_offset:]
    lowest, lowest_present, highest = fill(TOP_RANK), fill(TOP_RANK), fill(MISSING)
    for i in range(0, n_rows, WIDTH):
        inside = positions() < n_rows - i
        if order_offset:
            ranks = gather(ranks_of_feature, stride, rows, start + i, order_of_feature)
        else:
            ranks = gather(ranks_of_feature, stride, rows, start + i)
        highest = where(inside & (ranks > highest), ranks, highest)
        ranks = where(inside, ranks, TOP_RANK)
        lowest = where(ranks < lowest, ranks, lowest)
        lowest_present = where((ranks < lowest_present) & (ranks > MISSING), ranks, lowest_present)
        store(gathered, WIDTH + i, ranks)
    low = signed(smallest(lowest))
    has_missing = low == MISSING
    if has_missing:
        low = signed(smallest(lowest_present))
    return RankRange(low, signed(largest(highest)), has_missing)


@inlined
def is_constant(span: RankRange) -> bool:
    return span.high == MISSING or (span.low == span.high and not span.has_missing)
