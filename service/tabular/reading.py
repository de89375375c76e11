"""Bytes to a typed table: the steps in order, the same for every format."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.settings import Settings
from service.tabular.cells import Block, Grid, Place, mostly_distinct, row_place
from service.tabular.formats.delimited import delimited_grid
from service.tabular.formats.detection import find_format, no_rows
from service.tabular.formats.json_columns import json_columns
from service.tabular.formats.json_rows import json_grid
from service.tabular.formats.parquet import ParquetFile
from service.tabular.formats.source import Content, Source, threads_for
from service.tabular.formats.workbook import naming_other_sheets, workbook_grid
from service.tabular.inference.collecting import Collector
from service.tabular.inference.draft import Draft, type_columns
from service.tabular.inference.identifiers import is_identifier
from service.tabular.inference.profile import SMALL_MISSING, Typed, small_if_whole, time_column
from service.tabular.layout.body import Body
from service.tabular.layout.header import column_names, find_header, repeated_names
from service.tabular.layout.totals import holds_sums
from service.tabular.limits import check_cells
from service.tabular.names import Names, listed, quoted, tidy
from service.tabular.options import Conventions, ReadOptions
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.tabular.parsing.series import as_numbers, as_texts, as_times, is_number
from service.tabular.parsing.units import DURATION
from service.tabular.table import Table

_LONGEST_NAME = 2_000
# What a spreadsheet adds to each line when it saves a file that has another delimiter.
_PADDING = "^[,;]+$"


def read_table(
    content: Content,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
    like: Sequence[Typed] = (),
    inherits_mark: bool = False,
) -> Table:
    """A column with the name of one in `like` is read as that kind, where it can be."""
    source = Source(content)
    format = find_format(source, options, content_type, filename)
    reader = _Reader(options, like, inherits_mark, threads_for(source.size, settings.threads))
    if format == "parquet":
        return reader.parquet(ParquetFile(source, settings))
    if format in ("json", "jsonl"):
        return reader.json(source.read(), settings)

    grid = (workbook_grid if format == "xlsx" else delimited_grid)(source, options, settings)
    with naming_other_sheets(grid):
        header = find_header(grid, options)
        check_cells(grid.max_rows, len(header.cells), source.size, settings)
        body = Body(grid, header)
        table = reader.grid(grid, header.cells, body)
        if body.total is not None:
            names, mark = column_names(header.cells)[0], table.conventions.decimal
            if holds_sums(body.total.row(0), names, table.columns, table.n_rows, mark):
                message = f"The row of totals on {grid.place(body.total.lines[0])} was skipped."
                table.warnings.append(Notice("skipped_total", message))
            else:
                body.hold_total = False
                del table
                table = reader.grid(grid, header.cells, body)
    table.warnings[:0] = header.warnings + body.warnings()
    return table


class _Reader:
    def __init__(
        self, options: ReadOptions, like: Sequence[Typed], inherits_mark: bool, threads: int
    ) -> None:
        self.inherits_mark = inherits_mark
        self.options, self.like, self.threads = options, like, threads

    def _draft(self, cells: list[str], place: Place, warnings: list[Notice]) -> Draft:
        options, (names, renamed) = self.options, column_names(cells)
        if len(longest := max(names, key=len)) > _LONGEST_NAME:
            raise InvalidInput(
                "long_name",
                f"The column name {quoted(longest)} has more than {_LONGEST_NAME:,} characters. "
                "Shorten it, or check `header_row` and `delimiter`.",
                "header_row",
                "delimiter",
            )
        known = Names(names)
        found = ((known.find(t.column.name), t) for t in self.like if t.column.n_distinct)
        expected = {position: typed for position, typed in found if position is not None}
        categorical = {known.require(name, "categorical") for name in options.categorical}
        categorical |= {p for p, t in expected.items() if t.column.kind in ("categorical", "text")}
        return Draft(
            names,
            {position for position, cell in enumerate(cells) if not tidy(cell)},
            place,
            Missing(options.missing, options.case_sensitive, options.decimal),
            warnings + renamed,
            categorical,
            expected,
            self.threads,
            inherits_mark=self.inherits_mark,
            repeated_names=repeated_names(cells),
        )

    def grid(self, grid: Grid, cells: list[str], blocks: Iterable[Block]) -> Table:
        return _table(self._collected(grid, cells, blocks), self.options)

    def _collected(self, grid: Grid, cells: list[str], blocks: Iterable[Block]) -> Draft:
        draft = self._draft(cells, lambda row: grid.place(lines[row]), grid.warnings)
        as_text = np.isin(np.arange(len(cells)), list(draft.categorical))
        collector = Collector(grid, blocks, as_text, draft.missing, self.options.decimal)
        if not collector.n_rows:
            raise no_rows()
        lines = collector.lines
        if collector.n_rows <= len(cells):
            draft.threads = 1  # The work is then Python's, and threads would wait for the GIL.
        draft.dictionary, draft.codes = collector.dictionary, collector.codes()
        draft.texts, draft.numbers = collector.texts(), collector.numbers()
        draft.placeholders, draft.units = collector.placeholders(), dict(grid.units)
        draft.mark = collector.mark if collector.mark_is_certain else None
        draft.delimiter = grid.delimiter
        return draft

    def json(self, data: bytes, settings: Settings) -> Table:
        columns = None if self.options.encoding else json_columns(data, settings, self.threads)
        if columns:
            draft = self._draft(list(columns), row_place, [])
            numeric = {p for p, series in enumerate(columns.values()) if series.dtype.is_float()}
            # A number's level is its spelling, which only the cells keep.
            if not numeric & draft.categorical:
                for position, key in enumerate(list(columns)):
                    if position in numeric:
                        values = draft.missing.blanked(columns.pop(key).to_numpy())
                        draft.numbers[position] = small_if_whole(values)
                    else:
                        _add_texts(draft, position, columns.pop(key))
                return _table(draft, self.options)
        del columns
        grid, keys = json_grid(data, self.options, settings)
        return self.grid(grid, keys, grid)

    def parquet(self, file: ParquetFile) -> Table:
        if not file.names:
            raise InvalidInput("no_columns", "The file has no column of numbers, text or dates.")
        draft = self._draft(file.names, row_place, file.warnings)
        draft.repeated_names, draft.indexes = file.repeated_names, file.indexes
        draft.categorical |= {
            position for position in file.declared_levels if position not in draft.expected
        }
        codes = []
        for position, series in enumerate(file.columns(draft.dictionary)):
            if isinstance(series, np.ndarray):
                draft.codes[position] = series
                continue
            name, is_level = file.names[position], position in draft.categorical
            if not is_level and is_number(series.dtype):
                values = _compact(series, draft.missing)
                if not _has_long_integers(series, values):
                    draft.numbers[position] = draft.missing.blanked(values, series.dtype)
                    if series.dtype == pl.Duration:
                        draft.units[position] = DURATION
                    continue
                is_level = True
                draft.categorical.add(position)
                codes.append(quoted(name))
            if not is_level and series.dtype.is_temporal():
                draft.typed[position] = time_column(
                    name,
                    as_times(series, name, draft.place),
                    time_of_day=series.dtype == pl.Time,
                    zoned=bool(getattr(series.dtype, "time_zone", None)),
                )
            else:
                _add_texts(draft, position, series)
        if codes:
            message = f"Integers too long to be held exactly were read as codes in {listed(codes)}."
            draft.warnings.append(Notice("long_integers", message))
        return _table(draft, self.options)


def _add_texts(draft: Draft, position: int, series: pl.Series) -> None:
    if mostly_distinct(texts := as_texts(series)):
        draft.texts[position] = texts.rechunk()
    else:
        draft.codes[position] = draft.dictionary.codes(texts)


def _compact(series: pl.Series, missing: Missing) -> np.ndarray:
    """Numbers in the smallest form that `number_columns` takes."""
    if series.dtype == pl.Float32:
        return series.to_numpy()
    if series.dtype.is_integer() and not missing.has_extra:
        small = series.cast(pl.Int16, strict=False)
        if small.null_count() == series.null_count() and small.min() != SMALL_MISSING:
            return small.fill_null(SMALL_MISSING).to_numpy()
    return as_numbers(series)


def _has_long_integers(series: pl.Series, values: np.ndarray) -> bool:
    whole = series.dtype.is_integer() or getattr(series.dtype, "scale", None) == 0
    return whole and values.dtype != np.int16 and bool((np.abs(values) >= EXACT_INTEGERS).any())


def _is_padding(typed: Typed, unnamed: bool) -> bool:
    series, column = typed
    if not (unnamed or re.match(_PADDING, column.name)):
        return False
    if column.kind != "categorical":
        return not column.n_distinct
    return bool(as_texts(series.alias("").drop_nulls()).str.contains(_PADDING).all())


def _table(draft: Draft, options: ReadOptions) -> Table:
    type_columns(draft, options)
    empty = sorted(p for p, typed in draft.typed.items() if _is_padding(typed, p in draft.unnamed))
    if empty:
        message = f"Empty columns without a name were dropped: {listed(p + 1 for p in empty)}."
        draft.warnings.append(Notice("dropped_columns", message))
    kept = sorted(draft.typed.keys() - set(empty))
    if not kept:
        raise no_rows()
    if unnamed := [draft.names[position] for position in kept if position in draft.unnamed]:
        message = f"Columns without a name were called {listed(map(quoted, unnamed))}."
        draft.warnings.append(Notice("unnamed_columns", message))

    frame = pl.DataFrame([draft.typed[position].series for position in kept])
    columns = [draft.typed[position].column for position in kept]
    index = kept[0] if kept[0] in draft.unnamed and len(unnamed) < len(kept) else None
    for position, column in zip(kept, columns, strict=True):
        if is_identifier(column, frame.height, position == index, position in draft.indexes):
            column.identifier = True
    conventions = Conventions(
        decimal=options.decimal or draft.mark,
        case_sensitive=options.case_sensitive,
        missing=options.missing,
        repeated_names=draft.repeated_names,
        version=2,
    )
    given = ReadOptions(**options.model_dump(include=set(ReadOptions.model_fields)))
    return Table(frame, columns, draft.warnings, conventions, options=given)
