"""Typed values to a table's column: its compact Series and its description."""

import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import CELLS_PER_BLOCK, Place, at, gathered
from service.tabular.columns import LONGEST_LEVEL, Column, LevelCount, TimeKind
from service.tabular.names import quoted
from service.tabular.options import DateOrder
from service.tabular.parsing.dates import DAY
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.threads import on_threads

# Small whole numbers are held as int16, where this stands for missing.
SMALL_MISSING = np.iinfo(np.int16).min
_TOP_LEVELS = 5
# An Enum's levels are repeated in the stored file's schema, which is read whenever it is opened.
_MOST_ENUM_LEVELS = 5_000
_INTEGER_TYPES = [
    (2**7, pl.Int8, np.int8),
    (2**15, pl.Int16, np.int16),
    (2**31, pl.Int32, np.int32),
    (2**63, pl.Int64, np.int64),
]


class Typed(NamedTuple):
    series: pl.Series
    column: Column


def as_floats(values: np.ndarray) -> np.ndarray:
    return np.where(values == SMALL_MISSING, np.nan, values) if values.dtype == np.int16 else values


def small_if_whole(values: np.ndarray) -> np.ndarray:
    """The inverse of `as_floats`, for the numbers that have one."""
    if ((np.floor(values) < values) | (np.abs(values) >= -SMALL_MISSING)).any():
        return values
    return np.where(np.isnan(values), SMALL_MISSING, values).astype(np.int16)


def number_columns(
    names: list[str], arrays: list[np.ndarray], place: Place, threads: int
) -> list[Typed]:
    """Many columns at a time, since in a wide table the calls would cost more than the cells."""
    step = max(CELLS_PER_BLOCK // len(arrays[0]), 1) if arrays else 1
    groups = []
    for dtype in (np.int16, np.float32, np.float64):
        alike = [i for i, values in enumerate(arrays) if values.dtype == dtype]
        groups += [alike[start : start + step] for start in range(0, len(alike), step)]

    def describe(group: list[int]) -> list[Typed]:
        ordered = np.stack([arrays[index] for index in group])
        ordered.sort(axis=1)
        facts = (_small_facts if ordered.dtype == np.int16 else _float_facts)(ordered)
        rows = zip(*(fact.tolist() for fact in facts), strict=True)
        return [
            _number_column(names[index], arrays[index], _Facts(*row), place)
            for index, row in zip(group, rows, strict=True)
        ]

    results = chain.from_iterable(on_threads(describe, groups, threads))
    typed = dict(zip(chain.from_iterable(groups), results, strict=True))
    return [typed[index] for index in range(len(arrays))]


class _Facts(NamedTuple):
    n_present: int
    n_distinct: int
    low: float
    high: float
    mean: float
    whole: bool


def _small_facts(ordered: np.ndarray) -> tuple[np.ndarray, ...]:
    """`_Facts` for each sorted row of int16, where the missing values come first."""
    n_rows = ordered.shape[1]
    absent = _count(ordered == SMALL_MISSING)
    distinct = _count(ordered[:, 1:] > ordered[:, :-1]) + (absent == 0)
    lows = ordered[np.arange(len(ordered)), np.minimum(absent, n_rows - 1)]
    sums = ordered.sum(axis=1, dtype=np.int64) - absent * SMALL_MISSING
    means = sums / np.maximum(n_rows - absent, 1)
    return n_rows - absent, distinct, lows, ordered[:, -1], means, absent < n_rows


def _float_facts(ordered: np.ndarray) -> tuple[np.ndarray, ...]:
    """`_Facts` for each sorted row of floats, where the missing values come last."""
    absent = np.isnan(ordered)
    present = ordered.shape[1] - _count(absent)
    distinct = _count(ordered[:, 1:] > ordered[:, :-1]) + (present > 0)
    lows, highs = ordered[:, 0].copy(), ordered[np.arange(len(ordered)), present - 1]
    whole = present > 0
    # A sample settles most columns of fractions.
    for part in (ordered[:, ::1_000], ordered):
        if whole.any():
            whole &= ~(np.floor(part) < part).any(axis=1)
    if present.min() < ordered.shape[1]:
        ordered[absent] = 0
    counts = np.maximum(present, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        if ordered.dtype == np.float32:
            means = ordered.sum(axis=1, dtype=np.float64) / counts
        else:
            # Dividing first keeps a sum of huge values finite.
            means = np.divide(ordered, counts[:, None], out=ordered).sum(axis=1)
        means = np.clip(means, lows, highs)
    return present, distinct, lows, highs, means, whole


def _count(mask: np.ndarray) -> np.ndarray:
    # Row by row is many times faster than with `axis`.
    return np.array([np.count_nonzero(row) for row in mask])


def _number_column(name: str, values: np.ndarray, facts: _Facts, place: Place) -> Typed:
    n_missing, size = len(values) - facts.n_present, max(-facts.low, facts.high)
    if size == math.inf:
        raise InvalidInput(
            "infinite_value",
            f"Column {quoted(name)} holds infinity on {place(int(np.isinf(values).argmax()))}. "
            "Replace it, or add inf and -inf to `missing`.",
            "missing",
        )
    low, high = facts.low, facts.high
    if facts.whole and size <= EXACT_INTEGERS:
        low, high = int(low), int(high)
        _, dtype, array_type = next(entry for entry in _INTEGER_TYPES if size < entry[0])
        if n_missing:
            series = pl.Series(name, as_floats(values), nan_to_null=True).cast(dtype)
        else:
            series = pl.Series(name, values.astype(array_type, copy=False))
    else:
        series = pl.Series(name, as_floats(values), nan_to_null=n_missing > 0)
    profile: dict[str, Any] = {"min": low, "max": high, "mean": facts.mean}
    column = Column(
        name=name,
        kind="numeric",
        n_missing=n_missing,
        n_distinct=facts.n_distinct,
        integral=facts.whole,
        **(profile if facts.n_present else {}),
    )
    return Typed(series, column)


def level_column(name: str, levels: pl.Series, counts: np.ndarray, codes: np.ndarray) -> Typed:
    """`codes` are positions in `levels`, or the position after the last for missing."""
    n_missing = len(codes) - int(counts.sum())
    if len(levels) > _MOST_ENUM_LEVELS:
        least = np.partition(counts, -_TOP_LEVELS)[-_TOP_LEVELS]
        above = np.flatnonzero(counts > least)
        commonest = list(zip(levels[at(above)], counts[above].tolist(), strict=True))
        # Ties go by text, since the order of `levels` varies with the format and the threads.
        tied = levels.filter(counts == least).bottom_k(_TOP_LEVELS)
        commonest += [(value, int(least)) for value in tied]
    else:
        values = levels.to_list()
        commonest = list(zip(values, counts.tolist(), strict=True))
        if levels.dtype == pl.String and max(map(len, values), default=0) <= LONGEST_LEVEL:
            levels = levels.cast(pl.Enum(sorted(values)))
    commonest.sort(key=lambda item: (-item[1], item[0]))
    positions = at(codes)
    if n_missing:
        positions = positions.zip_with(pl.Series(codes < len(levels)), positions.clear(1))
    column = Column(
        name=name,
        kind="categorical",
        n_missing=n_missing,
        n_distinct=int(np.count_nonzero(counts)),
        top_levels=[LevelCount(value=v, count=n) for v, n in commonest[:_TOP_LEVELS] if n],
    )
    return Typed(gathered(levels, positions).alias(name), column)


def time_column(
    name: str,
    values: np.ndarray,
    *,
    time_of_day: bool = False,
    zoned: bool = False,
    date_order: DateOrder | None = None,
) -> Typed:
    """`values` are microseconds, or NO_TIME."""
    series = pl.Series(values.view("datetime64[us]"))  # NO_TIME is NumPy's NaT.
    ordered = np.sort(values)[series.null_count() :]
    time_kind: TimeKind = "timestamp"
    if time_of_day:
        series, time_kind = series.cast(pl.Time), "time"
    elif zoned:
        series = series.to_physical().cast(pl.Datetime("us", "UTC"))
    elif not (ordered // DAY * DAY != ordered).any():
        series, time_kind = series.cast(pl.Date), "date"
    ends: list[Any] = [series.min(), series.max()]
    low, high = (end if end is None else end.isoformat() for end in ends)
    column = Column(
        name=name,
        kind="datetime",
        n_missing=series.null_count(),
        n_distinct=int(np.count_nonzero(ordered[1:] > ordered[:-1])) + bool(len(ordered)),
        min=low,
        max=high,
        time_kind=time_kind,
        date_order=date_order,
    )
    return Typed(series.alias(name), column)
