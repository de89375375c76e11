"""Series that already have a type, from Parquet or a stored table, as numbers, times or text."""

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import Place
from service.tabular.names import quoted
from service.tabular.parsing.dates import DAY, FIRST_TIME, LAST_TIME, NO_TIME

_MICROSECONDS = {"ms": 1_000, "us": 1}


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.Duration | pl.Null)


def as_numbers(series: pl.Series) -> np.ndarray:
    """Numbers as float64, and durations as seconds. The result may be read-only."""
    dtype = series.dtype
    if isinstance(dtype, pl.Duration):
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
        return series.to_physical().cast(pl.Float64).to_numpy() / per_second
    if dtype == pl.Float64:
        return series.to_numpy()
    if dtype.is_decimal():
        series = series.cast(pl.String)  # Rounds as the same digits do in a CSV file.
    return series.cast(pl.Float64).to_numpy()


def as_times(series: pl.Series, name: str, place: Place) -> np.ndarray:
    """Dates, timestamps and times of day as microseconds, or NO_TIME."""
    dtype = series.dtype
    ticks = series.to_physical().cast(pl.Int64).fill_null(0).to_numpy()
    unit = dtype.time_unit if isinstance(dtype, pl.Datetime) else "ns"
    if dtype == pl.Date:
        scale = DAY
    elif unit == "ns":
        ticks, scale = ticks // 1_000, 1
    else:
        scale = _MICROSECONDS[unit]
    outside = (ticks < FIRST_TIME // scale) | (ticks > LAST_TIME // scale)
    if outside.any():
        raise InvalidInput(
            "invalid_value",
            f"Column {quoted(name)} holds a date outside the years 1 to 9999 on "
            f"{place(int(outside.argmax()))}. Replace it with a null.",
        )
    return np.where(series.is_null().to_numpy(), NO_TIME, ticks * scale)


def as_texts(series: pl.Series) -> pl.Series:
    """Any column as cells of text; whole floats are spelled as integers."""
    if series.dtype == pl.Duration:
        series = pl.Series(as_numbers(series))
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return series.cast(pl.String).fill_null("")
