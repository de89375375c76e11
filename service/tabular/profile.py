"""Typed values to a table's column: its compact Series and its description."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import CELLS_PER_BLOCK, Place, at
from service.tabular.collecting import as_floats
from service.tabular.dates import DAY, NO_TIME
from service.tabular.names import quoted
from service.tabular.options import DateOrder
from service.tabular.parallel import mapped
from service.tabular.table import Column, LevelCount, TimeKind

# Up to here a float64 holds every whole number.
EXACT_INTEGERS = 2**53
_TOP_LEVELS = 5
# An Enum's levels are repeated in the stored file's schema, which is read whenever it is opened.
_MOST_ENUM_LEVELS = 5_000
_INTEGER_TYPES = [(2**7, np.int8), (2**15, np.int16), (2**31, np.int32), (2**63, np.int64)]


class Typed(NamedTuple):
    series: pl.Series
    column: Column


def infinite_value(name: str, place: str) -> InvalidInput:
    return InvalidInput(
        "infinite_value",
        f"Column {quoted(name)} holds infinity on {place}. Replace it, or add `inf` and `-inf` "
        "to `missing`.",
    )


def number_columns(
    names: list[str], arrays: list[np.ndarray], place: Place, threads: int
) -> list[Typed]:
    """Many columns at a time, since in a wide table the calls would cost more than the cells."""
    step = max(CELLS_PER_BLOCK // len(arrays[0]), 1) if arrays else 1

    def group(start: int) -> list[Typed]:
        floats = [as_floats(values) for values in arrays[start : start + step]]
        return list(_number_columns(names[start : start + step], floats, place))

    return list(chain.from_iterable(mapped(group, range(0, len(arrays), step), threads)))


def _number_columns(names: list[str], arrays: list[np.ndarray], place: Place) -> Iterator[Typed]:
    ordered = np.stack(arrays)
    ordered.sort(axis=1)  # NaN goes last.
    n_rows = ordered.shape[1]
    present = n_rows - np.count_nonzero(np.isnan(ordered), axis=1)
    distinct = np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1) + (present > 0)
    lows, highs = ordered[:, 0].copy(), ordered[np.arange(len(ordered)), present - 1]
    largest = np.maximum(-lows, highs)
    for index in np.flatnonzero(np.isinf(largest)):
        raise infinite_value(names[index], place(int(np.isinf(arrays[index]).argmax())))
    whole = ~(np.floor(ordered) < ordered).any(axis=1) & (present > 0)
    # Dividing first keeps a sum of huge values finite.
    ordered /= np.maximum(present, 1)[:, None]
    with np.errstate(over="ignore"):
        means = np.clip(ordered.sum(axis=1, where=ordered == ordered), lows, highs)

    facts = (present, distinct, lows, highs, largest, means, whole)
    for name, values, (count, n_distinct, low, high, size, mean, integral) in zip(
        names, arrays, zip(*(fact.tolist() for fact in facts), strict=True), strict=True
    ):
        if integral and size <= EXACT_INTEGERS:
            series = _integer_series(name, values, size, count < n_rows)
            low, high = int(low), int(high)
        else:
            series = pl.Series(name, values, nan_to_null=count < n_rows)
        profile: dict[str, Any] = {"min": low, "max": high, "mean": mean} if count else {}
        column = Column(
            name=name,
            kind="numeric",
            n_missing=n_rows - count,
            n_distinct=n_distinct,
            integral=integral,
            **profile,
        )
        yield Typed(series, column)


def _integer_series(name: str, values: np.ndarray, size: float, has_missing: bool) -> pl.Series:
    dtype = next(dtype for bound, dtype in _INTEGER_TYPES if size < bound)
    if has_missing:
        narrow = pl.Series(np.empty(0, dtype)).dtype
        return pl.Series(name, values, nan_to_null=True).cast(narrow)
    return pl.Series(name, values.astype(dtype))


def level_column(name: str, levels: pl.Series, codes: np.ndarray) -> Typed:
    """`codes` are positions in `levels`, or -1 for missing."""
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)
    n_missing, counts = int(counts[0]), counts[1:]
    if len(levels) > _MOST_ENUM_LEVELS:
        top = np.flatnonzero(counts >= np.partition(counts, -_TOP_LEVELS)[-_TOP_LEVELS])
        top = top[np.argsort(-counts[top], kind="stable")[:_TOP_LEVELS]]
        commonest = list(zip(levels[at(top)], counts[top].tolist(), strict=True))
    else:
        values = levels.to_list()
        commonest = list(zip(values, counts.tolist(), strict=True))
        if levels.dtype == pl.String:
            levels = levels.cast(pl.Enum(sorted(values)))
    commonest.sort(key=lambda item: (-item[1], item[0]))
    series = levels[pl.Series(codes).cast(pl.UInt32, strict=False)]  # -1 becomes null.
    column = Column(
        name=name,
        kind="categorical",
        n_missing=n_missing,
        n_distinct=int(np.count_nonzero(counts)),
        top_levels=[LevelCount(value=v, count=n) for v, n in commonest[:_TOP_LEVELS] if n],
    )
    return Typed(series.alias(name), column)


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
    time_kind: TimeKind = "timestamp"
    if time_of_day:
        series, time_kind = series.cast(pl.Time), "time"
    elif zoned:
        series = series.to_physical().cast(pl.Datetime("us", "UTC"))
    elif not (values[values != NO_TIME] % DAY).any():
        series, time_kind = series.cast(pl.Date), "date"
    ends: list[Any] = [series.min(), series.max()]
    low, high = (end if end is None else end.isoformat() for end in ends)
    column = Column(
        name=name,
        kind="datetime",
        n_missing=series.null_count(),
        n_distinct=series.n_unique() - series.has_nulls(),
        min=low,
        max=high,
        time_kind=time_kind,
        date_order=date_order,
    )
    return Typed(series.alias(name), column)
