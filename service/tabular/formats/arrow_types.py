"""Arrow's types, and what pandas adds to them, as plain Series."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from service.tabular.cells import by_level, gathered

_PERIOD = re.compile(r"period\[[0-9]*([YAQMWDBhHT]|min|[mun]?s|S)(?:-([A-Z]{3}))?\]")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_NUMPY_UNITS = {"H": "h", "T": "m", "min": "m", "S": "s"}
_MOST_DECIMAL_DIGITS = 38


class WriterNotes:
    """What a file's writer noted of its columns, by name. Notes that are damaged say nothing."""

    def __init__(self, metadata: dict[bytes, bytes]) -> None:
        import pyarrow as pa

        self.categories: set[str] = set()
        self.indexes: set[str] = set()
        self.periods: dict[str, re.Match[str] | None] = {}
        with suppress(KeyError, ValueError, OSError):
            # PyArrow itself restores only the dictionaries of text.
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
            self.categories = {f.name for f in schema if pa.types.is_dictionary(f.type)}
        with suppress(KeyError, ValueError, TypeError, RecursionError):
            notes = json.loads(metadata[b"pandas"])
            self.indexes = {name for name in notes["index_columns"] if isinstance(name, str)}
            for column in notes["columns"]:
                self.periods[column["field_name"]] = _PERIOD.fullmatch(column["numpy_type"])
                if column["pandas_type"] == "categorical":
                    self.categories.add(column["field_name"])


def is_text(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_plain(kind: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(kind):
        kind = kind.value_type
    simple = types.is_primitive(kind) or types.is_decimal(kind) or types.is_null(kind)
    return simple or is_text(kind) or _extension(kind) in ("arrow.uuid", "pandas.period")


def _extension(kind: Any) -> str | None:
    return getattr(kind, "extension_name", None)


def text_bytes(series: pl.Series) -> float:
    if isinstance(series.dtype, pl.Enum):
        lengths = by_level(series, series.dtype.categories.extend_constant("", 1).str.len_bytes())
    else:
        lengths = series.str.len_bytes().fill_null(0)
    return float(lengths.to_numpy().sum(dtype=np.int64))


def plain_type(series: pl.Series) -> pl.Series:
    """For joining or writing batches, whose Enums differ."""
    return series.cast(pl.String) if isinstance(series.dtype, pl.Enum) else series


def as_series(array: Any, period: re.Match[str] | None) -> pl.Series:
    import pyarrow as pa

    kind = array.type
    if _extension(kind) == "arrow.uuid":
        digits = pl.Series(array.storage.cast(pa.binary())).bin.encode("hex")
        return digits.str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if _extension(kind):
        return as_series(array.storage, period)
    if period and kind == pa.int64():
        return _period_starts(pl.Series(array), *period.groups())
    if pa.types.is_dictionary(kind):
        values, codes = pl.Series(array.dictionary), pl.Series(array.indices)
        if _are_few_levels(values, len(codes)):
            values = values.cast(pl.Enum(values))
        return gathered(values, codes)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pl.Series(array.view(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_decimal(kind) and kind.precision <= _MOST_DECIMAL_DIGITS:
        return pl.Series(array.cast(pa.decimal128(kind.precision, kind.scale)))
    if pa.types.is_decimal(kind):
        # Whole numbers stay text, which is read as a code where a float would round it.
        digits = pl.Series(array.cast(pa.string()))
        return digits.cast(pl.Float64) if kind.scale else digits
    return pl.Series(array)


def _are_few_levels(values: pl.Series, n_rows: int) -> bool:
    """Such text stays coded, as an Enum, which saves looking up each row's text again."""
    few = values.dtype == pl.String and 20 * len(values) + 1_000 < n_rows
    return few and not values.has_nulls() and values.n_unique() == len(values)


def _period_starts(series: pl.Series, unit: str, last: str | None) -> pl.Series:
    """pandas counts periods from 1970. `last` is the month or weekday on which they end."""
    counts = series.fill_null(0).to_numpy()
    if unit in "YAQ":
        early = 11 - _MONTHS.index(last) if last in _MONTHS else 0
        counts, unit = counts * (3 if unit == "Q" else 12) - early, "M"
    elif unit == "W":
        end = (_WEEKDAYS.index(last) + 1) % 7 if last in _WEEKDAYS else 0
        counts, unit = 7 * counts + end - 10, "D"
    elif unit == "B":
        counts, unit = (counts + 3) // 5 * 7 + (counts + 3) % 5 - 3, "D"
    starts = counts.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]").astype("datetime64[us]")
    return pl.Series(np.where(series.is_null().to_numpy(), np.datetime64("NaT"), starts))
