"""The column that orders a table's rows in time, and the later periods that it marks out."""

import re
from typing import NamedTuple

import numpy as np

from service.errors import InvalidInput
from service.model.calendar import DAY
from service.tabular.columns import Column
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.names import quoted
from service.tabular.table import StoredTable
from service.training.request import JobSpec

# A date is taken unasked only with this many rows and distinct values, and this few gaps.
FEWEST_ROWS, FEWEST_TIMES, MOST_MISSING = 50, 4, 0.2
# These describe a person or a thing, and later rows will not have later ones.
BIRTH = re.compile(r"birth|bday|geburt|naissance|nacimiento|nascita|(?<![a-z])(dob|born)(?![a-z])")
# So do dates in no order that span most of a lifetime, whatever they are called.
LONGEST_UNSORTED_SPAN = 25 * 365 * DAY
SORTED = 0.9
# This share of the times at each end are strays if they stretch the span by this factor.
STRAYS, STRAYED = 0.05, 1.5
SAMPLE_ROWS = 5_000
PERIOD_SHARE, MOST_TESTED = 1 / 8, 3 / 4


class Times(NamedTuple):
    spec: ColumnSpec
    values: np.ndarray  # per row of the dataset; NaN where missing


def read_times(dataset: StoredTable, names: list[str]) -> list[Times]:
    table = dataset.select(names)
    schema = Schema.from_table(table, names)
    matrix = Encoder(schema).encode_table(table).matrix
    return [Times(spec, matrix[:, place]) for place, spec in enumerate(schema.columns)]


def times_for(request: JobSpec, dataset: StoredTable) -> Times | None:
    """None if the job gets no backtest."""
    if request.time_column is not None:
        column = dataset.column(request.time_column)
        if column.kind != "numeric" and not holds_dates(column):
            raise InvalidInput(
                "invalid_time_column",
                f"`time_column` must hold dates or numbers, and {quoted(column.name)} does not.",
                "time_column",
            )
        return read_times(dataset, [column.name])[0]
    found = None if request.validation == "oob" else default_times(dataset)
    if found is None and (request.validation == "time" or request.horizon_days is not None):
        raise InvalidInput(
            "invalid_time_column",
            "No column was found that orders the rows in time. Name one in `time_column`.",
            "time_column",
        )
    return found


def holds_dates(column: Column) -> bool:
    return column.kind == "datetime" and column.time_kind != "time"


def default_times(dataset: StoredTable) -> Times | None:
    """The date that the file is sorted by or, failing that, the one that lies latest."""
    names = [
        column.name
        for column in dataset.columns
        if holds_dates(column)
        and column.n_distinct >= FEWEST_TIMES
        and column.n_missing <= MOST_MISSING * dataset.n_rows
        and not BIRTH.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    ]
    if not names or dataset.n_rows < FEWEST_ROWS:
        return None
    ranked = []
    for times in read_times(dataset, names):
        values = times.values[~np.isnan(times.values)]
        values = values[:: len(values) // SAMPLE_ROWS + 1]
        order = sortedness(values)
        if order > SORTED or usual_span(values) < LONGEST_UNSORTED_SPAN:
            ranked.append(((order * (order > SORTED), np.median(values)), times))
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def usual_span(times: np.ndarray) -> float:
    """From the first to the last, unless a few stray far, as a typo or 1970-01-01 does."""
    if not len(times := times[~np.isnan(times)]):
        return 0.0
    first, early, late, last = np.quantile(times, [0, STRAYS, 1 - STRAYS, 1])
    return float(late - early if 0 < STRAYED * (late - early) < last - first else last - first)


def sortedness(values: np.ndarray) -> float:
    """The share of the steps from a row to the next that go the commoner way."""
    steps = np.diff(values)
    ups, downs = int((steps > 0).sum()), int((steps < 0).sum())
    return float(max(ups, downs) / max(ups + downs, 1))


class RowSplit(NamedTuple):
    """Masks of the rows."""

    training: np.ndarray
    test: np.ndarray


def start_of_latest(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The times from which about those shares of the rows remain. Equal times stay together."""
    distinct, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(distinct) < 2:
        return distinct[:0]
    remaining = (1 - np.cumsum(counts) / counts.sum())[:-1]
    return distinct[1 + np.searchsorted(-(remaining[1:] + remaining[:-1]) / 2, -shares)]


def periods_of(
    times: np.ndarray, weights: np.ndarray, spec: ColumnSpec, request: JobSpec
) -> list[RowSplit]:
    """Later periods, each with the rows before it. A row with no time is in none."""
    counted = np.where(weights > 0, times, np.nan)
    n_periods = np.arange(request.backtest_folds, 0, -1)
    if request.horizon_days is None:
        share = min(PERIOD_SHARE, MOST_TESTED / request.backtest_folds)
        starts = np.unique(start_of_latest(counted, n_periods * share))
    elif spec.kind == "datetime":
        starts = np.fmax.reduce(counted) - n_periods * (request.horizon_days * DAY)
        starts = np.nextafter(starts, np.inf)
    else:
        raise InvalidInput(
            "invalid_param",
            f"`horizon_days` is for dates, and {quoted(spec.name)} holds numbers. Drop it.",
            "horizon_days",
        )
    ends = [*starts[1:], np.inf]
    splits = [
        RowSplit(counted < start, (counted >= start) & (counted < end))
        for start, end in zip(starts, ends, strict=False)
    ]
    return [split for split in splits if split.training.sum() >= 2 and split.test.any()]
