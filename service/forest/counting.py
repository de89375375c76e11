"""Histograms of a table's columns, for telling whether new rows are like the training rows."""

import numpy as np

from service.forest.compiling import inlined, kernel, signed, unsigned

# A value's slot is the number of its column's edges that it reaches, compared as float32. From
# below: three slots under the training range, ten bins within it, and three above it. So each
# edge ends the slot of its own index. No value reaches an edge that is NaN.
N_BINS, N_EDGES = 10, 16
WILD_LOW, FAR_LOW, LOW, FIRST_BIN = 0, 1, 2, 3
HIGH, FAR_HIGH, WILD_HIGH, MISSING, UNSEEN, N_SLOTS = 13, 14, 15, 16, 17, 18
# A fence is at least this many times as far from the median as any training value on its side, and
# this many widths of the training range beyond it. A side with only this few values doubles it.
LEAST_REACH, LEAST_SPANS, FEW_VALUES = 4.0, 1.5, 25.0


@inlined
def slot_of(value: float, edges: np.ndarray, column: int) -> int:
    narrow, slot = np.float32(value), 0
    for edge in range(N_EDGES):
        slot += signed(narrow >= edges[column, edge])
    return slot if value == value else MISSING


@kernel
def count_rows(
    matrix: np.ndarray,
    outputs: np.ndarray,
    edges: np.ndarray,
    alarming: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Add to `counts`: a row for each column, and three for the outputs.

    Those are the last output's histogram, each output's sum, and the sum of its squares. Returns
    how many values fell in slots that are `alarming`.
    """
    n_columns, n_alarms = len(edges) - 1, 0
    # In blocks of rows, so that a matrix in either order is read from the cache.
    for first in range(0, len(matrix), 1024):
        for column in range(n_columns):
            for row in range(first, min(first + 1024, len(matrix))):
                slot = unsigned(slot_of(matrix[unsigned(row), column], edges, column))
                counts[column, slot] += 1
                n_alarms += signed(alarming[column, slot])
    for row in range(len(outputs)):
        counts[n_columns, slot_of(outputs[row, -1], edges, n_columns)] += 1
        for output in range(outputs.shape[1]):
            counts[n_columns + 1, output % N_SLOTS] += outputs[row, output]
            counts[n_columns + 2, output % N_SLOTS] += outputs[row, output] ** 2
    return n_alarms


@kernel
def place_edges(samples: np.ndarray, n_rows: int, edges: np.ndarray) -> None:
    """Fill in each column's bins and fences, from a sorted sample of its `n_rows` values.

    `edges` arrives with each column's least and greatest value in place, and NaN elsewhere.
    """
    for column in range(len(samples)):
        values, own = samples[column], edges[column]
        n_present = len(values)
        while n_present and np.isnan(values[n_present - 1]):
            n_present -= 1
        place_bins(values[:n_present], own[LOW], own[FIRST_BIN : HIGH - 1])
        place_fences(values[:n_present], n_rows / len(values), own)


@inlined
def run_end(values: np.ndarray, start: int) -> int:
    end = start + 1
    while end < len(values) and values[end] == values[start]:
        end += 1
    return end


@inlined
def place_bins(values: np.ndarray, least: float, cuts: np.ndarray) -> None:
    """Bins of about equal weight. A repeated value weighs one bin at most, so that a column that
    is mostly 0 still has bins for the rest."""
    heaviest, weight_left, runs_left, start = len(values) / N_BINS, 0.0, 0, 0
    while start < len(values):
        end = run_end(values, start)
        weight_left += min(end - start, heaviest)
        runs_left, start = runs_left + 1, end
    n_cuts, in_bin, start = 0, 0.0, 0
    while start < len(values) and n_cuts < len(cuts):
        end = run_end(values, start)
        weight, cuts_left = min(end - start, heaviest), len(cuts) - n_cuts
        is_full = in_bin + weight / 2 > (in_bin + weight_left) / (cuts_left + 1)
        if start and (is_full or runs_left <= cuts_left):
            middle = np.float32(values[start - 1] / 2 + values[start] / 2)
            cuts[n_cuts] = middle if middle > values[start - 1] else values[start]
            n_cuts, in_bin = n_cuts + 1, 0.0
        in_bin, weight_left, runs_left, start = (
            in_bin + weight,
            weight_left - weight,
            runs_left - 1,
            end,
        )
    # Spare edges leave the lowest bins empty, so that the greatest values are in the last.
    for cut in range(len(cuts) - 1, -1, -1):
        source = cut - (len(cuts) - n_cuts)
        cuts[cut] = cuts[source] if source >= 0 else least


@inlined
def place_fences(values: np.ndarray, rows_per_value: float, edges: np.ndarray) -> None:
    """The heavier a side's tail, the further out its fence. A constant column gets none."""
    least, greatest = np.float64(edges[LOW]), np.float64(edges[HIGH - 1])
    edges[FAR_LOW] = -np.inf
    if not (len(values) and least < greatest):
        return
    median, n_below, n_above = np.float64(values[len(values) // 2]), 0, 0
    for value in values:
        n_below += signed(value < median)
        n_above += signed(value > median)
    # How far out the outer fifth of each side begins.
    usual_below = median - (values[n_below // 5] if n_below else least)
    usual_above = (values[len(values) - 1 - n_above // 5] if n_above else greatest) - median
    below = reach(median - least, usual_below, n_below * rows_per_value)
    above = reach(greatest - median, usual_above, n_above * rows_per_value)
    margin = LEAST_SPANS * (greatest - least)
    edges[FAR_LOW], edges[HIGH] = (
        min(median - below, least - margin),
        max(median + above, greatest + margin),
    )


@inlined
def reach(furthest: float, usual: float, n_values: float) -> float:
    if furthest == 0:
        return 0.0
    scarcity = 1 + FEW_VALUES / max(n_values, 1)
    return furthest * max(LEAST_REACH, (furthest / usual) ** 1.5) * scarcity


@kernel
def hash_rows(bits: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each row of a float64 matrix, viewed as uint64, into its hash.

    Models store what this gives, so it must never change.
    """
    infinity, factor = unsigned(0x7FF << 52), unsigned(0x9E3779B97F4A7C15)
    for column in range(bits.shape[1]):
        for row in range(len(bits)):
            value = bits[row, column]
            magnitude = value & unsigned((1 << 63) - 1)
            # Every NaN is one value, and so are 0 and -0.
            value = infinity if magnitude > infinity else value if magnitude else magnitude
            mixed = (hashes[row] ^ value ^ (value >> unsigned(32))) * factor
            hashes[row] = mixed ^ (mixed >> unsigned(29))
