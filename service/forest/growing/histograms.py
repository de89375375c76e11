"""For one node and one feature: how much of each channel lies left of each candidate cut.

The sums go in `left`, a channel after another. A channel takes `n_blocks` blocks of eight cuts, and
one more block, its bias, which is to be added to each of the others. Buckets run down the lanes:
bucket b is in lane `b // n_blocks` of block `b % n_blocks`. A running sum then adds whole blocks,
and only the bias has to cross lanes.
"""

from typing import NamedTuple

import numpy as np

from service.forest.binning import MISSING, TOP_RANK
from service.forest.compiling import inlined, signed, unsigned
from service.forest.growing.channels import Channels, Node
from service.forest.growing.gathering import RankRange
from service.forest.sampling import below
from service.forest.simd import (
    WIDTH,
    Lanes,
    fill,
    load,
    positions,
    smallest,
    store,
    sum_before,
    total,
    where,
)

MOST_BUCKETS = 256
CHANNEL_SPACE = MOST_BUCKETS + 2 * WIDTH  # with the missing rank's bucket, and the bias
# Up to this many rows, each row's own rank is a cut, so the search is exact.
EXACT_ROWS = 24
# With this many rows per channel, it pays to spread out the commonest bucket.
CROWDED_ROWS = 24

AT_ROWS, AT_RANKS, IN_BUCKETS = 0, 1, 2


class Cuts(NamedTuple):
    """A feature's candidate cuts: the rows' own ranks, a few ranks in a row, or buckets' ends.

    Where values are missing, the first cut parts them from the rest.
    """

    kind: int
    n_cuts: int
    n_blocks: int
    base: int  # where the rows' ranks begin in the gathered array, or the first bucket's rank
    shift: int  # a bucket holds 2**shift ranks


class Histograms(NamedTuple):
    left: np.ndarray  # float64
    places: np.ndarray  # int32: where in `left` each row's amount goes
    ones: np.ndarray  # float64: the amounts of a channel that counts rows


@inlined
def choose_cuts(span: RankRange, n_rows: int, n_channels: int) -> Cuts:
    """Exact for a small node or up to 256 ranks; else the node's own range, in buckets."""
    gaps, extra = span.high - span.low, signed(span.has_missing)
    if gaps + extra <= WIDTH:
        return Cuts(AT_RANKS, gaps + extra, 1, span.low - extra, 0)
    at_rows = Cuts(AT_ROWS, n_rows + extra, (n_rows + extra + WIDTH - 1) >> 3, WIDTH - extra, 0)
    if n_rows <= EXACT_ROWS:
        return at_rows
    shift = 0
    if gaps >= MOST_BUCKETS:
        most_buckets = min(MOST_BUCKETS, 2 * n_rows)
        for power in range(11):
            shift += (gaps >> power) >= most_buckets
    n_cuts = (gaps >> shift) + extra
    # Each row meets each row's cut, where each channel has each bucket.
    if n_rows * n_rows <= n_cuts * min(3 * n_channels, n_rows):
        return at_rows
    return Cuts(IN_BUCKETS, n_cuts, (n_cuts >> 3) + 1, span.low - (extra << shift), shift)


@inlined
def draw_cuts(
    span: RankRange, n_rows: int, n_cuts: int, bits: np.uint64, gathered: np.ndarray
) -> Cuts:
    """Evenly spaced cuts from a random start. They are listed after the gathered ranks."""
    gaps, extra, base = span.high - span.low, signed(span.has_missing), n_rows + 2 * WIDTH
    steps = (positions() - extra) * gaps + below(bits, gaps)
    ranks = ((steps * (4096 // n_cuts)) >> 12) + span.low
    store(gathered, base, where(positions() < extra, MISSING, ranks))
    return Cuts(AT_ROWS, n_cuts + extra, 1, base, 0)


@inlined
def cut_ranks(cuts: Cuts, block: int, gathered: np.ndarray) -> Lanes:
    """For eight cuts, the highest rank that goes left. Past the last cut, none goes right."""
    if cuts.kind == AT_ROWS:
        ranks = load(gathered, cuts.base + block * WIDTH)
        return where(positions() < cuts.n_cuts - block * WIDTH, ranks, TOP_RANK)
    return (positions() * cuts.n_blocks + (block + 1)) * (1 << cuts.shift) + (cuts.base - 1)


@inlined
def place_of(cuts: Cuts, channel: int, block: int) -> int:
    return (channel * (cuts.n_blocks + 1) + block) * WIDTH


@inlined
def left_of(left: np.ndarray, cuts: Cuts, channel: int, block: int) -> Lanes:
    bias = load(left, place_of(cuts, channel, cuts.n_blocks))
    return load(left, place_of(cuts, channel, block)) + bias


@inlined
def fill_histograms(
    node: Node,
    weights: np.ndarray,
    channels: Channels,
    cuts: Cuts,
    gathered: np.ndarray,
    histograms: Histograms,
    counting: bool,
) -> None:
    """Fill every channel, with missing values on the left. If `counting`, one more counts rows."""
    left, n_rows, regression = histograms.left, node.n_rows, node.regression
    if cuts.kind != IN_BUCKETS:
        if regression and cuts.n_cuts == 1 and cuts.kind == AT_ROWS:  # one random cut
            compare(cuts, gathered, weights, 0, n_rows, left, 0)
            compare(cuts, gathered, channels.signal, 0, n_rows, left, 1)
        elif regression:
            compare_both(cuts, gathered, weights, channels.signal, n_rows, left)
        else:
            for channel in range(node.n_channels):
                start, end = channels.ends[channel], channels.ends[channel + 1]
                compare(cuts, gathered, weights, start, end, left, channel)
        if counting:
            compare(cuts, gathered, histograms.ones, 0, n_rows, left, node.n_channels)
        return

    n_channels, space = node.n_channels + counting, place_of(cuts, 1, 0)
    for place in range(0, n_channels * space, WIDTH):
        store(left, place, fill(0.0))
    crowded = place_rows(node, channels.of_row, cuts, gathered, histograms.places)
    if regression:
        for i in range(n_rows):
            left[unsigned(histograms.places[i])] += weights[i]
            left[unsigned(histograms.places[i] + space)] += channels.signal[i]
    else:
        for i in range(n_rows):
            left[unsigned(histograms.places[i])] += weights[i]
    for i in range(n_rows * counting):
        left[unsigned(histograms.places[i] + (node.n_channels - channels.of_row[i]) * space)] += 1.0
    for channel in range(n_channels):
        accumulate(left, cuts, channel, crowded)


@inlined
def compare(
    cuts: Cuts,
    gathered: np.ndarray,
    amounts: np.ndarray,
    start: int,
    end: int,
    left: np.ndarray,
    channel: int,
) -> None:
    """Compare each row with eight cuts at once, which beats a histogram while the cuts are few."""
    store(left, place_of(cuts, channel, cuts.n_blocks), fill(0.0))
    if cuts.n_cuts == 1:  # or eight rows with the one cut
        sums, limit = fill(0.0), smallest(cut_ranks(cuts, 0, gathered))
        for i in range(start, end, WIDTH):
            goes_left = (load(gathered, WIDTH + i) <= limit) & (positions() < end - i)
            sums = where(goes_left, sums + load(amounts, i), sums)
        store(left, place_of(cuts, channel, 0), fill(total(sums)))
        return
    ranks = gathered[WIDTH:]
    for block in range(cuts.n_blocks):
        # Rows go in twos, to two sums, since an addition has to wait for the one before it.
        limits, odd = cut_ranks(cuts, block, gathered), (end - start) & 1
        sums = where(limits >= ranks[unsigned(start)], fill(amounts[unsigned(start)] * odd), 0.0)
        others = fill(0.0)
        for i in range(start + odd, end, 2):
            sums = where(limits >= ranks[unsigned(i)], sums + amounts[unsigned(i)], sums)
            second = unsigned(i + 1)
            others = where(limits >= ranks[second], others + amounts[second], others)
        store(left, place_of(cuts, channel, block), sums + others)


@inlined
def compare_both(
    cuts: Cuts,
    gathered: np.ndarray,
    weights: np.ndarray,
    signal: np.ndarray,
    n_rows: int,
    left: np.ndarray,
) -> None:
    """The same for regression's two channels, which share their comparisons."""
    store(left, place_of(cuts, 0, cuts.n_blocks), fill(0.0))
    store(left, place_of(cuts, 1, cuts.n_blocks), fill(0.0))
    for block in range(cuts.n_blocks):
        limits, weight, sums = cut_ranks(cuts, block, gathered), fill(0.0), fill(0.0)
        for i in range(n_rows):
            goes_left = limits >= gathered[WIDTH + i]
            weight = where(goes_left, weight + weights[i], weight)
            sums = where(goes_left, sums + signal[i], sums)
        store(left, place_of(cuts, 0, block), weight)
        store(left, place_of(cuts, 1, block), sums)


@inlined
def place_rows(
    node: Node, channel_of_row: np.ndarray, cuts: Cuts, gathered: np.ndarray, places: np.ndarray
) -> int:
    """Find each row's place in the histograms.

    Additions to one place wait for each other, and often most rows share a value. So the rows of
    one likely bucket are spread over the bias block. Returns that bucket, or -1.
    """
    crowded = -1
    if node.n_rows >= CROWDED_ROWS * node.n_channels:
        first, middle = gathered[WIDTH], gathered[unsigned(WIDTH + (node.n_rows >> 1))]
        common = first if first == middle else gathered[unsigned(WIDTH + node.n_rows - 1)]
        crowded = max(common - cuts.base, 0) >> cuts.shift
    reciprocal, space = 0xFFFF // cuts.n_blocks + 1, place_of(cuts, 1, 0)
    for i in range(0, node.n_rows, WIDTH):
        above = load(gathered, WIDTH + i) - cuts.base
        buckets = where(above > 0, above, 0) >> cuts.shift
        lanes = (buckets * reciprocal) >> 16
        within = (buckets - lanes * cuts.n_blocks) * WIDTH + lanes
        within = where(buckets == crowded, positions() + (space - WIDTH), within)
        store(places, i, within + load(channel_of_row, i) * space)
    return crowded


@inlined
def accumulate(left: np.ndarray, cuts: Cuts, channel: int, crowded: int) -> None:
    """Turn a channel's histogram into running sums."""
    bias = place_of(cuts, channel, cuts.n_blocks)
    if crowded >= 0:
        place = place_of(cuts, channel, crowded % cuts.n_blocks)
        amount = where(positions() == crowded // cuts.n_blocks, fill(total(load(left, bias))), 0.0)
        store(left, place, load(left, place) + amount)
    sums = fill(0.0)
    for place in range(place_of(cuts, channel, 0), bias, WIDTH):
        sums = sums + load(left, place)
        store(left, place, sums)
    store(left, bias, sum_before(sums))


@inlined
def move_missing_right(n_channels: int, cuts: Cuts, histograms: Histograms) -> None:
    """Take the first cut's sums, which are the missing values', out of every cut's."""
    for channel in range(n_channels):
        bias = place_of(cuts, channel, cuts.n_blocks)
        missing = histograms.left[unsigned(place_of(cuts, channel, 0))]
        store(histograms.left, bias, load(histograms.left, bias) - missing)
