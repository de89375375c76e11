"""Values to matrix numbers under a model's schema. Nothing here is inferred from other rows."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from service.budget import checkpoint
from service.errors import InvalidInput, Notice
from service.tabular.cells import (
    NATIVE_PERCENT,
    Place,
    at,
    dictionary_encoded,
    matches,
    plain,
    tidied,
)
from service.tabular.encoding.remarks import Remarks
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.formats.json_rows import json_cell, text_series
from service.tabular.names import quoted, tidy
from service.tabular.options import DecimalMark, ReadOptions
from service.tabular.parsing.dates import NO_TIME, SECOND, Dates, iso_instant, iso_time, read_dates
from service.tabular.parsing.levels import LevelIndex, spelled
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.numbers import AMBIGUOUS, plain_numbers, read_numbers
from service.tabular.parsing.series import as_numbers, as_texts, as_times, is_number
from service.tabular.parsing.units import in_unit, without_unit
from service.tabular.parsing.words import WordIndex
from service.threads import blocks

_TEXTS_AT_A_TIME = 100_000
_DEFAULTS = ReadOptions()
_SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")


class _Cell(NamedTuple):
    text: str  # Its column, value and place, for a message.
    field: str


# Names a cell, given its position among the cells.
Describe = Callable[[int], _Cell]


class ValueReader:
    """Reads one request or file, and gathers its warnings. Columns are positions in the schema.

    Methods that take `cells` get those of several columns, one column after another, and return
    an array of (columns, rows).
    """

    def __init__(
        self,
        schema: Schema,
        indexes: Sequence[LevelIndex | WordIndex | None],
        missing: Missing,
        options: ReadOptions = _DEFAULTS,
        delimiter: str | None = None,
    ) -> None:
        self._specs, self._indexes, self.missing = schema.columns, indexes, missing
        self._options = options
        self._mark = options.decimal or schema.conventions.decimal
        # If this input seems to have another decimal mark, `1,234` is refused, and not reread.
        self._other_mark_seen = False
        self._other_mark_likely = (delimiter, self._mark) in ((";", None), (",", ","))
        self._ambiguous_cell: _Cell | None = None
        self._version = schema.conventions.version
        self.remarks = Remarks()

    def warnings(self) -> list[Notice]:
        return self.remarks.warnings(self._specs)

    def _codes(self, column: int, values: Sequence[object], counts: Sequence[int]) -> list[float]:
        """The level of each distinct value, which that many cells hold."""
        index = self._indexes[column]
        assert isinstance(index, LevelIndex)
        codes = [index.find(value) for value in values]
        if None not in codes:
            return cast(list[float], codes)
        unknown = [i for i, code in enumerate(codes) if code is None]
        if self._specs[column].levels_of:
            spellings = self._respelled(self._specs[column], [values[i] for i in unknown])
            for i, spelling in zip(unknown, spellings, strict=True):
                codes[i] = index.find(spelling)
        # Where `NA` is no level, it is missing.
        typed = index.boolean or self._version > 1
        for i in unknown:
            value = values[i]
            absent = value != value or self.missing.names(tidy(spelled(value)), typed)
            if codes[i] is None and not absent:
                self.remarks.unseen(column, value, counts[i])
        return [math.nan if code is None else code for code in codes]

    def _respelled(self, spec: ColumnSpec, values: list[object]) -> list[str]:
        """Numbers or dates as the levels that were made of them are spelled."""
        raw = without_unit(text_series([json_cell(value) for value in values]), spec.unit)
        texts = tidied(raw)
        if spec.levels_of == "numeric":
            numbers = in_unit(read_numbers(texts, raw).preferring(self._mark), raw, spec.unit)
            return as_texts(pl.Series(numbers)).to_list()
        seconds = _seconds(self._instants(spec, read_dates(texts), np.arange(len(texts)))[0])
        return [iso_time(s, spec.time_kind) if s == s else "" for s in seconds.tolist()]

    def words(
        self, column: int, values: Iterable[object], matrix: np.ndarray, rows: slice | list[int]
    ) -> None:
        """Writes a text column's lengths and word flags into these rows."""
        index = self._indexes[column]
        assert isinstance(index, WordIndex)
        texts = [tidy(spelled(value)) if value == value else "" for value in values]
        lengths, flags = index.encode(["" if t in self.missing.texts else t for t in texts])
        matrix[rows, column], matrix[rows, index.cells] = lengths, flags

    def json_values(
        self, column: int, values: list[object], place: Place, matrix: np.ndarray, rows: list[int]
    ) -> None:
        """Writes the values of a request that are neither plain numbers nor exact levels."""
        spec = self._specs[column]
        for row, value in zip(rows, values, strict=True):
            if isinstance(value, list | dict):
                raise _refusal(_cell(spec, value, place(row)), "a single value")
        if spec.kind == "text":
            self.words(column, values, matrix, rows)
        else:
            matrix[rows, column] = self._json_values(column, values, lambda i: place(rows[i]))

    def _json_values(self, column: int, values: list[object], place: Place) -> Sequence[float]:
        spec = self._specs[column]
        if spec.kind == "categorical":
            # By type as well, since True equals 1.
            distinct = Counter(zip(map(type, values), values, strict=True))
            found = self._codes(column, [value for _, value in distinct], list(distinct.values()))
            codes = dict(zip(distinct, found, strict=True))
            return [codes[type(value), value] for value in values]
        texts = [json_cell(value) for value in values]
        # The commonest texts need no Polars, whose threads may be busy with an upload.
        if spec.kind == "numeric" and self._mark != "," and not self.missing.has_extra:
            numbers = [float(text) for text in texts if _SIMPLE_NUMBER.fullmatch(text)]
            if len(numbers) == len(texts):
                return numbers
        if spec.time_kind in ("date", "timestamp") and not self.missing.has_extra:
            instants = [instant for instant in map(iso_instant, texts) if instant is not None]
            if len(instants) == len(texts):
                return [float(instant) / SECOND for instant in instants]
        return self.cells([column], text_series(texts), place)[0].tolist()

    def series(self, column: int, series: pl.Series, place: Place, matrix: np.ndarray) -> None:
        """Writes a column that already has a type."""
        spec, dtype, out = self._specs[column], series.dtype, matrix[:, column]
        # Many of Polars' methods would take a name such as `^a$` for a pattern.
        series = series.alias("")
        if spec.kind == "text":
            for rows in blocks(len(series), _TEXTS_AT_A_TIME):
                checkpoint()
                self.words(column, as_texts(series[rows]).to_list(), matrix, rows)
            return
        if spec.kind == "numeric" and is_number(dtype):
            # By chunks, since joining them first would be a second copy.
            start, finite = 0, True
            for chunk in series.get_chunks():
                values = self.missing.blanked(
                    as_numbers(chunk), dtype if self._version > 1 else None
                )
                finite = finite and (dtype.is_integer() or not np.isinf(values).any())
                out[start : start + len(values)] = values
                start += len(values)
            if finite:
                return
        elif spec.kind == "datetime" and isinstance(dtype, pl.Date | pl.Datetime | pl.Time):
            if (dtype == pl.Time) == (spec.time_kind == "time"):
                out[:] = _seconds(as_times(series, spec.name, place))
                return
        elif spec.kind == "categorical" and isinstance(dtype, pl.Boolean):
            self.coded(column, [False, True], series, out)
            return
        elif spec.kind == "categorical" and isinstance(dtype, pl.Enum):
            self.coded(column, dtype.categories.to_list(), series.to_physical(), out)
            return
        out[:] = self.cells([column], as_texts(series), place)[0]

    def coded(self, column: int, levels: list[Any], codes: pl.Series, out: np.ndarray) -> None:
        """A categorical column as positions in its own `levels`, written into `out`."""
        if codes.has_nulls():
            codes = codes.alias("").cast(pl.UInt32).fill_null(len(levels))
        if levels == self._specs[column].levels:
            numbers = np.append(np.arange(len(levels), dtype=float), np.nan)
            numbers.take(codes.to_numpy(), out=out, mode="clip")
        else:
            levels = [*levels, ""]
            out[:] = self._levels(
                column, levels.__getitem__, len(levels), codes.cast(pl.UInt32).to_numpy()
            )

    def cells(self, columns: list[int], cells: pl.Series, place: Place) -> np.ndarray:
        """Cells of columns of one kind, which is not text, and of one unit."""
        n_rows = len(cells) // len(columns)
        kind = self._specs[columns[0]].kind
        if kind == "categorical":
            texts, codes = dictionary_encoded(cells)
            text = plain(texts).to_list().__getitem__
            parts = zip(columns, codes.reshape(len(columns), n_rows), strict=True)
            return np.array([self._levels(c, text, len(texts), part) for c, part in parts])

        def describe(cell: int) -> _Cell:
            spec = self._specs[columns[cell // n_rows]]
            return _cell(spec, plain(cells.slice(cell, 1))[0], place(cell % n_rows))

        if kind == "numeric":
            unit = self._specs[columns[0]].unit
            values, irregular = self._numbers(without_unit(cells, unit), describe)
            if unit is None and self._version > 1 and len(irregular):
                percentages = irregular[matches(cells[at(irregular)], f"%|^{NATIVE_PERCENT}")]
                self.remarks.percentages.update(
                    columns[i] for i in np.unique(percentages // n_rows)
                )
            return in_unit(values, cells, unit).reshape(len(columns), n_rows)
        return self._times(columns, cells, describe).reshape(len(columns), n_rows)

    def _levels(
        self, column: int, text: Callable[[int], str], n_texts: int, codes: np.ndarray
    ) -> np.ndarray:
        if n_texts > 8 * len(codes):
            used, counts = np.unique(codes, return_counts=True)
        else:
            used = (counts := np.bincount(codes)).nonzero()[0]
            counts = counts[used]
        numbers = np.empty(n_texts)
        numbers[used] = self._codes(column, list(map(text, used.tolist())), counts.tolist())
        return numbers.take(codes)

    def _numbers(self, cells: pl.Series, describe: Describe) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the positions of the cells that are not plain numbers."""
        mark = self._mark or "."
        values = plain_numbers(cells, mark)
        rest = np.flatnonzero(np.isnan(values))
        if len(rest):
            raw, codes = dictionary_encoded(cells[at(rest)])
            texts = tidied(raw)
            numbers = read_numbers(texts, raw)
            strict = self._options.decimal is not None
            found = numbers.under(mark) if strict else numbers.preferring(mark)
            absent = self.missing.among_values(texts)
            wrong = np.isnan(found) & ~absent
            if wrong.any():
                wanted = f"a number with the `decimal` mark {mark!r}" if strict else "a number"
                cell = describe(int(rest[wrong[codes].argmax()]))
                raise _refusal(cell, wanted, *(["decimal"] if strict else []))
            values[rest] = np.where(absent, np.nan, found)[codes]
            if (np.isnan(numbers.under(mark)) & ~absent).any():
                self._other_mark_seen = True
        if not self._options.decimal:
            self._check_ambiguity(cells, mark, describe)
        values = self.missing.blanked(values)
        if np.isinf(values).any():
            raise _refusal(describe(int(np.isinf(values).argmax())), "a finite number")
        return values, rest

    def _check_ambiguity(self, cells: pl.Series, mark: DecimalMark, describe: Describe) -> None:
        if self._ambiguous_cell is None:
            ambiguous = matches(cells, AMBIGUOUS)
            if ambiguous.any():
                self._ambiguous_cell = describe(int(ambiguous.argmax()))
        if self._other_mark_likely:
            certain = f"[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})[^0-9.,]*$"
            self._other_mark_likely = not cells.str.contains(certain).any()
        if self._ambiguous_cell and (self._other_mark_seen or self._other_mark_likely):
            raise InvalidInput(
                "ambiguous_decimal",
                f"{self._ambiguous_cell.text}, which may have a decimal mark or a thousands "
                f"separator: the model takes {mark!r} as the decimal mark, but this input seems "
                "not to. Set `decimal` for a file, or send JSON numbers.",
                "decimal",
                self._ambiguous_cell.field,
            )

    def _times(self, columns: list[int], cells: pl.Series, describe: Describe) -> np.ndarray:
        raw, all_codes = dictionary_encoded(cells)
        texts = tidied(raw)
        dates, absent = read_dates(texts), self.missing.among_values(texts)
        parts: list[np.ndarray] = []
        for column, codes in zip(columns, all_codes.reshape(len(columns), -1), strict=True):
            spec = self._specs[column]
            values, wanted = self._instants(spec, dates, codes)
            wrong = (values == NO_TIME) & ~absent[codes]
            if wrong.any():
                cell = describe(len(parts) * len(codes) + int(wrong.argmax()))
                raise _refusal(cell, wanted, *([] if spec.time_kind == "time" else ["date_order"]))
            parts.append(np.where(absent[codes], np.nan, _seconds(values)))
        return np.concatenate(parts)

    def _instants(
        self, spec: ColumnSpec, dates: Dates, codes: np.ndarray
    ) -> tuple[np.ndarray, str]:
        """The chosen texts as this column reads them, and what to ask for in place of NO_TIME."""
        if spec.time_kind == "time":
            return dates.time_of_day[codes], "a time of day such as 14:30:00"
        wanted = "a date such as 2024-01-31"
        if order := self._options.date_order or spec.date_order:
            return dates.under(order)[codes], f"{wanted}, or one that fits `date_order` {order}"
        dmy, mdy = dates.dmy[codes], dates.mdy[codes]
        two_ways = (dmy != mdy) & (np.minimum(dmy, mdy) != NO_TIME)
        return (
            np.where(two_ways, NO_TIME, np.maximum(dmy, mdy)),
            f"{wanted} (if day and month could be swapped, a file needs `date_order`)",
        )


def _cell(spec: ColumnSpec, value: object, place: str) -> _Cell:
    text = f"Column {quoted(spec.name)} has {quoted(value)} on {place}"
    return _Cell(text, f"rows.{spec.name}")


def _refusal(cell: _Cell, wanted: str, *options: str) -> InvalidInput:
    return InvalidInput(
        "invalid_value",
        f"{cell.text}, but needs {wanted}. Correct it, or leave it empty or null if it is missing.",
        cell.field,
        *options,
    )


def _seconds(microseconds: np.ndarray) -> np.ndarray:
    return np.where(microseconds == NO_TIME, np.nan, microseconds / SECOND)
