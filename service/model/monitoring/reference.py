"""The training rows as histograms, and new rows counted in the same slots."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from service.errors import Notice
from service.forest.counting import (
    FAR_HIGH,
    FAR_LOW,
    FIRST_BIN,
    HIGH,
    LOW,
    MISSING,
    N_BINS,
    N_EDGES,
    N_SLOTS,
    UNSEEN,
    WILD_HIGH,
    WILD_LOW,
    count_rows,
    place_edges,
)
from service.tabular.encoding.schema import Schema
from service.tabular.names import listed, quoted
from service.threads import blocks, for_each

# Edges are placed by a sample of rows: about this many values, within these bounds.
SAMPLE_VALUES, FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 2_000_000, 250, 1_000
VALUES_PER_TASK = 1 << 19
# The last rows of any counts: see `count_rows`.
HISTOGRAM, SUMS, SQUARES = -3, -2, -1
STORED_EDGES = slice(FAR_LOW, FAR_HIGH)
BINS, CUTS = slice(FIRST_BIN, HIGH), slice(FIRST_BIN, HIGH - 1)
PROBABILITY_STEPS = 20
# The only slots that training rows fall in.
STORED_SLOTS = [*range(FIRST_BIN, HIGH), MISSING]
# A value is wild if it is this many times as far past the training range as the fence is.
WILD_REACH = 20
# A long tail can put one value past a fence in this many times the training rows.
ROWS_PER_STRAY = 10
NO_OUTPUTS = np.empty((0, 1))


class ColumnHistograms(NamedTuple):
    """As a model file holds them. The prediction comes after the columns."""

    edges: np.ndarray  # float32 (columns + 1, STORED_EDGES)
    counts: np.ndarray  # float32 (columns + 1, STORED_SLOTS)
    singletons: np.ndarray  # float32 (categorical columns, bins): levels that one row alone has
    moments: np.ndarray  # float64 (2, slots): the outputs' sums, and those of their squares


def histogram_shapes(schema: Schema) -> list[tuple[int, int]]:
    n_rows = len(schema.columns) + 1
    return [
        (n_rows, STORED_EDGES.stop - STORED_EDGES.start),
        (n_rows, len(STORED_SLOTS)),
        (len(categorical_columns(schema)), N_BINS),
        (2, N_SLOTS),
    ]


def categorical_columns(schema: Schema) -> list[int]:
    return [column for column, spec in enumerate(schema.columns) if spec.levels is not None]


class ColumnCounts(NamedTuple):
    """The columns' part of the histograms, with room left for the prediction's."""

    edges: np.ndarray
    counts: np.ndarray
    singletons: np.ndarray


def count_columns(
    schema: Schema, matrix: np.ndarray, time_column: str | None, threads: int
) -> ColumnCounts:
    n_columns = len(schema.columns)
    edges = np.full((n_columns + 1, N_EDGES), np.nan, np.float32)
    counts = np.zeros((n_columns + 3, N_SLOTS))
    no_alarms = np.zeros(counts.shape, np.uint8)

    n_sampled = min(max(SAMPLE_VALUES // n_columns, FEWEST_SAMPLE_ROWS), MOST_SAMPLE_ROWS)

    def measure(columns: slice) -> None:
        block, own = matrix[:, columns], edges[columns]
        find_edges(block, own, n_sampled)
        for spec, row in zip(schema.columns[columns], own, strict=True):
            if spec.kind in ("categorical", "text"):
                row[:FIRST_BIN], row[HIGH - 1 :] = -np.inf, np.nan
            elif spec.name == time_column or spec.time_kind in ("date", "timestamp"):
                # Time moves on, so the range has one bin and no end.
                row[FIRST_BIN:] = np.nan
        # `count_rows` expects the prediction's rows after the columns'.
        found = np.zeros((len(own) + 3, N_SLOTS))
        count_rows(block, NO_OUTPUTS, np.vstack([own, own[:1]]), no_alarms, found)
        counts[columns] = found[:HISTOGRAM]

    for_each(measure, blocks(n_columns, VALUES_PER_TASK // len(matrix)), threads)
    singletons = [
        count_singletons(matrix[:, c], edges[c], schema.columns[c].n_pooled > 0)
        for c in categorical_columns(schema)
    ]
    return ColumnCounts(edges, counts, np.array(singletons, np.float32).reshape(-1, N_BINS))


def histograms_of(columns: ColumnCounts, outputs: np.ndarray) -> ColumnHistograms:
    """`outputs` are predictions for training rows, as far as possible made out of bag."""
    edges, counts = columns.edges.copy(), columns.counts.copy()
    outputs, no_alarms = np.ascontiguousarray(outputs), np.zeros(counts.shape, np.uint8)
    find_edges(outputs[:, -1:], edges[-1:], MOST_SAMPLE_ROWS)
    edges[-1, :FIRST_BIN], edges[-1, HIGH - 1 :] = -np.inf, np.nan
    if outputs.shape[1] > 1:
        # Probabilities near 0 or 1 differ out of bag in ways that mean nothing.
        edges[-1, CUTS] = (
            np.round(edges[-1, CUTS] * PROBABILITY_STEPS).clip(1, PROBABILITY_STEPS - 1)
            / PROBABILITY_STEPS
        )
    count_rows(NO_OUTPUTS, outputs, edges[-1:], no_alarms, counts[HISTOGRAM:])
    return ColumnHistograms(
        np.ascontiguousarray(edges[:, STORED_EDGES]),
        counts[:SUMS].take(STORED_SLOTS, axis=1).astype(np.float32),
        columns.singletons,
        counts[SUMS:].copy(),
    )


def find_edges(block: np.ndarray, edges: np.ndarray, n_sampled: int) -> None:
    n_rows, sample = len(block), block
    if n_rows > n_sampled:
        sample = block[np.random.default_rng(0).integers(n_rows, size=n_sampled)]
    with np.errstate(all="ignore"):
        edges[:, LOW], edges[:, HIGH - 1] = np.fmin.reduce(block), np.fmax.reduce(block)
        samples = sample.T.astype(np.float32, order="C")
        samples.sort(axis=1)
        place_edges(samples, n_rows, edges)
        # Any caller can find a fence by trying values, so it is too round to show the extremes.
        step = np.exp2(np.floor(np.log2((edges[:, HIGH - 1] - edges[:, LOW]) / 2)))
        edges[:, FAR_LOW] = np.floor(edges[:, FAR_LOW] / step) * step
        edges[:, HIGH] = np.ceil(edges[:, HIGH] / step) * step
        # The greatest value is inside the range.
        edges[:, HIGH - 1] = np.nextafter(edges[:, HIGH - 1], np.inf)
    low, high = edges[:, :FIRST_BIN], edges[:, HIGH - 1 :]
    low[np.isnan(low)], high[np.isinf(high)] = -np.inf, np.nan


def count_singletons(codes: np.ndarray, edges: np.ndarray, is_pooled: bool) -> np.ndarray:
    """As many new rows as this, in proportion, will have a level that the model does not know.

    Where the levels of one row were pooled, those of two rows take their place.
    """
    sizes = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    rare = np.flatnonzero(sizes <= 1 + is_pooled)
    return np.bincount(np.searchsorted(edges[CUTS], rare, "right"), sizes[rare], N_BINS)


class Reference:
    """Without histograms, it counts gaps, unseen levels and predictions, and warns of nothing."""

    def __init__(self, schema: Schema, histograms: ColumnHistograms | None) -> None:
        self.names = [spec.name for spec in schema.columns]
        self.is_known = histograms is not None
        self.shape = (len(self.names) + 3, N_SLOTS)
        # The training rows' counts, and those of them that later rows will have as unseen levels.
        self.training = np.zeros((2, *self.shape))
        self._edges = edges = np.full((len(self.names) + 1, N_EDGES), np.nan, np.float32)
        self._alarming = np.zeros(self.shape, np.uint8)
        edges[:, :FIRST_BIN] = -np.inf
        if histograms is None:
            return
        counts, singletons = self.training
        counts[:SUMS, STORED_SLOTS], counts[SUMS:] = histograms.counts, histograms.moments
        singletons[categorical_columns(schema), BINS] = histograms.singletons
        # In training, these columns' pooled levels could not be told from gaps.
        pooled = [column for column, spec in enumerate(schema.columns) if spec.n_pooled]
        singletons[pooled, MISSING] = counts[pooled, MISSING]
        edges[:, STORED_EDGES] = histograms.edges
        with np.errstate(over="ignore", invalid="ignore"):
            below, above = edges[:, LOW] - edges[:, FAR_LOW], edges[:, HIGH] - edges[:, HIGH - 1]
            edges[:, WILD_LOW] = np.fmax(edges[:, LOW] - WILD_REACH * below, -np.inf)
            edges[:, FAR_HIGH] = edges[:, HIGH - 1] + WILD_REACH * above
        self._alarming[:, [WILD_LOW, FAR_LOW, FAR_HIGH, WILD_HIGH]] = True
        self._alarming[:, MISSING] = counts[:, MISSING] == 0

    @property
    def nbytes(self) -> int:
        return self.training.nbytes + self._edges.nbytes + self._alarming.nbytes

    def count(
        self, counts: np.ndarray, matrix: np.ndarray, outputs: np.ndarray, unseen: Mapping[int, int]
    ) -> bool:
        """Adds the rows to `counts`. Returns False if they cannot deserve a warning."""
        n_alarms = count_rows(
            matrix, np.ascontiguousarray(outputs), self._edges, self._alarming, counts
        )
        if unseen:
            self.mark_unseen(counts, unseen)
        return n_alarms > 0

    def counted(
        self, matrix: np.ndarray, outputs: np.ndarray, unseen: Mapping[int, int]
    ) -> np.ndarray:
        counts = np.zeros(self.shape)
        self.count(counts, matrix, outputs, unseen)
        return counts

    def mark_unseen(self, counts: np.ndarray, unseen: Mapping[int, int]) -> None:
        """A matrix has NaN for an unseen level, so `count_rows` takes it for a gap."""
        for column, n_cells in unseen.items():
            counts[column, MISSING] -= n_cells
            counts[column, UNSEEN] += n_cells

    def warnings(self, counts: np.ndarray) -> list[Notice]:
        """They quote no training value, since a key that may only predict sees them."""
        if not self.is_known:
            return []
        n_rows, alarms = counts[0].sum(), (counts * self._alarming)[:HISTOGRAM]
        wild = alarms[:, WILD_LOW] + alarms[:, WILD_HIGH]
        far = alarms[:, FAR_LOW] + alarms[:, FAR_HIGH]
        strays = n_rows // (ROWS_PER_STRAY * max(self.training[0, 0].sum(), 1))
        far = np.where((wild > 0) | (far > strays), wild + far, 0)
        found = []
        if far.any():
            message = (
                f"Some values are far outside the training range, in {self._listed(far, n_rows)}. "
                "Check their units: the model has learned nothing about such values."
            )
            found.append(Notice("out_of_range", message))
        if (gaps := alarms[:, MISSING]).any():
            message = (
                f"Values are missing in {self._listed(gaps, n_rows)}, where no training row had a "
                "gap. The model has not learned what one means, so these predictions are less sure."
            )
            found.append(Notice("newly_missing", message))
        return found

    def _listed(self, counts: np.ndarray, n_rows: float) -> str:
        def described(column: int) -> str:
            share = f" ({counts[column]:,.0f} of {n_rows:,.0f} rows)" if n_rows > 1 else ""
            return quoted(self.names[column]) + share

        return listed(map(described, np.flatnonzero(counts).tolist()), 10)
