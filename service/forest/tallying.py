"""For one node and one feature: how much of each channel lies left of each candidate cut.

A channel is something that adds up over rows. Each class is one. Regression has two: the weight,
and the weighted target. `left[channel * STRIDE + cut]` receives the sums.
"""

from typing import NamedTuple

import numpy as np

from service.forest.binning import MISSING, TOP_RANK
from service.forest.compiling import inlined
from service.forest.lanes import (
    WIDTH,
    Lanes,
    fill,
    gather,
    largest,
    last,
    load,
    positions,
    running_sum,
    smallest,
    store,
    where,
)

MOST_BUCKETS = 256
STRIDE = MOST_BUCKETS + WIDTH  # room for the missing rank's bucket
# Up to this many rows, each row's own rank is a cut, so the search is exact.
EXACT_ROWS = 24


class Span(NamedTuple):
    """The ranks that a feature takes in a node."""

    low: int  # of the rows that have a value
    high: int
    has_missing: bool


class Cuts(NamedTuple):
    """A feature's candidate cuts: the rows' own ranks, or the ends of buckets of equal width.

    Where values are missing, the first cut parts them from the rest.
    """

    n_cuts: int
    at_rows: bool
    base: int  # where the rows' ranks begin in the gathered array, or the first bucket's rank
    shift: int  # a bucket holds 2**shift ranks


@inlined
def gather_ranks(
    source: np.ndarray, offset: int, stride: int, rows: np.ndarray, start: int, n_rows: int,
    order: np.ndarray, order_offset: int, gathered: np.ndarray,
) -> Span:  # fmt: skip
    """Copy the rows' ranks to `gathered`, after WIDTH zeros and padded with the top rank."""
    lowest, lowest_present, highest = fill(TOP_RANK), fill(TOP_RANK), fill(MISSING)
    for i in range(0, n_rows, WIDTH):
        inside = positions() < n_rows - i
        ranks = gather(source, offset, stride, rows, start + i)
        if order_offset:
            store(gathered, WIDTH + i, ranks)
            ranks = gather(order, order_offset, 1, gathered, WIDTH + i)
        highest = where(inside & (ranks > highest), ranks, highest)
        ranks = where(inside, ranks, TOP_RANK)
        lowest = where(ranks < lowest, ranks, lowest)
        lowest_present = where((ranks < lowest_present) & (ranks > MISSING), ranks, lowest_present)
        store(gathered, WIDTH + i, ranks)
    low = np.int64(smallest(lowest))
    has_missing = low == MISSING
    if has_missing:
        low = np.int64(smallest(lowest_present))
    return Span(low, np.int64(largest(highest)), has_missing)


@inlined
def is_constant(span: Span) -> bool:
    return span.high == MISSING or (span.low == span.high and not span.has_missing)


@inlined
def choose_cuts(span: Span, n_rows: int) -> Cuts:
    """Exact for a small node or up to 256 ranks; else the node's own range, in buckets."""
    gaps, extra = span.high - span.low, np.int64(span.has_missing)
    if n_rows <= EXACT_ROWS and n_rows <= gaps:
        return Cuts(n_rows + extra, True, WIDTH - extra, 0)
    shift = 0
    if gaps >= MOST_BUCKETS:
        most_buckets = min(MOST_BUCKETS, 4 * n_rows)
        for _ in range(10):
            shift += (gaps >> shift) >= most_buckets
    return Cuts((gaps >> shift) + extra, False, span.low - (extra << shift), shift)


@inlined
def cut_ranks(cuts: Cuts, first: int, gathered: np.ndarray) -> Lanes:
    """For eight cuts, the highest rank that goes left. Past the last cut, none goes right."""
    if cuts.at_rows:
        ranks = load(gathered, cuts.base + first)
        return where(positions() < cuts.n_cuts - first, ranks, TOP_RANK)
    return (positions() + (first + 1)) * (1 << cuts.shift) + (cuts.base - 1)


@inlined
def tally(
    cuts: Cuts, gathered: np.ndarray, amounts: np.ndarray, start: int, end: int,
    left: np.ndarray, channel: int,
) -> None:  # fmt: skip
    """Sum the amounts of the node's rows from `start` to `end` into a channel."""
    ranks = gathered[WIDTH:]
    if cuts.at_rows or cuts.n_cuts <= WIDTH:
        # Comparing each row with eight cuts at once beats a histogram while the cuts are few.
        for first in range(0, cuts.n_cuts, WIDTH):
            limits, sums = cut_ranks(cuts, first, gathered), fill(0.0)
            for i in range(np.uint64(start), np.uint64(end)):
                sums = where(limits >= ranks[i], sums + amounts[i], sums)
            store(left, channel * STRIDE + first, sums)
        return
    offset = channel * STRIDE
    for first in range(0, cuts.n_cuts + 1, WIDTH):
        store(left, offset + first, fill(0.0))
    for i in range(np.uint64(start), np.uint64(end)):
        left[np.uint64(offset + (max(ranks[i] - cuts.base, 0) >> cuts.shift))] += amounts[i]
    carried = 0.0
    for first in range(0, cuts.n_cuts, WIDTH):
        sums = running_sum(load(left, offset + first))
        store(left, offset + first, sums + carried)
        carried += last(sums)
