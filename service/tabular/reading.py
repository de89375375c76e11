"""Bytes to a typed table: the steps in order, the same for every format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.settings import Settings
from service.tabular.cells import Block, Dictionary, Grid, Place, mostly_distinct, row_place
from service.tabular.formats.delimited import delimited_grid
from service.tabular.formats.detection import find_format, no_rows
from service.tabular.formats.json_rows import json_grid
from service.tabular.formats.parquet import ParquetFile
from service.tabular.formats.source import Content, Source, threads_for
from service.tabular.formats.workbook import workbook_grid
from service.tabular.inference.collecting import Collector
from service.tabular.inference.identifiers import is_identifier
from service.tabular.inference.kinds import Inference, TextColumn, survey
from service.tabular.inference.profile import Typed, number_columns, time_column
from service.tabular.layout.body import Body
from service.tabular.layout.header import column_names, find_header
from service.tabular.layout.totals import holds_sums
from service.tabular.limits import check_cells
from service.tabular.names import Names, listed, quoted, tidy
from service.tabular.options import Conventions, DecimalMark, ReadOptions
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.tabular.parsing.series import as_numbers, as_texts, as_times, is_number
from service.tabular.parsing.vocabulary import Vocabulary
from service.tabular.table import Table
from service.threads import on_threads


@dataclass
class _Draft:
    """A file's columns by position: some already numbers or times, the rest still text."""

    names: list[str]
    unnamed: set[int]
    place: Place
    missing: Missing
    warnings: list[Notice]
    categorical: set[int]
    threads: int
    dictionary: Dictionary = field(default_factory=Dictionary)
    codes: dict[int, np.ndarray] = field(default_factory=dict)
    texts: dict[int, pl.Series] = field(default_factory=dict)
    numbers: dict[int, np.ndarray] = field(default_factory=dict)
    typed: dict[int, Typed] = field(default_factory=dict)
    mark: DecimalMark | None = None
    delimiter: str | None = None


def read_table(
    content: Content,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
) -> Table:
    source = Source(content)
    format = find_format(source, options, content_type, filename)
    threads = threads_for(source.size, settings.threads)
    if format == "parquet":
        file = ParquetFile(source, settings)
        return _typed(_parquet_draft(file, options, threads), options)
    if format in ("json", "jsonl"):
        grid, keys = json_grid(source.read(), options, settings)
        return _typed(_grid_draft(grid, keys, grid, options, threads), options)

    grid = (workbook_grid if format == "xlsx" else delimited_grid)(source, options, settings)
    header = find_header(grid, options.header_row)
    check_cells(grid.max_rows, len(header.cells), source.size, settings)
    body = Body(grid, header)
    table = _typed(_grid_draft(grid, header.cells, body, options, threads), options)
    if body.total is not None:
        names, mark = column_names(header.cells)[0], table.conventions.decimal
        if holds_sums(body.total.row(0), names, table.columns, table.n_rows, mark):
            message = f"The row of totals on {grid.place(body.total.lines[0])} was skipped."
            table.warnings.append(Notice("skipped_total", message))
        else:
            body.hold_total = False
            del table
            table = _typed(_grid_draft(grid, header.cells, body, options, threads), options)
    table.warnings[:0] = header.warnings + body.warnings()
    return table


def _categorical(names: list[str], options: ReadOptions) -> set[int]:
    known = Names(names)
    return {known.require(name, "categorical") for name in options.categorical}


def _grid_draft(
    grid: Grid, cells: list[str], blocks: Iterable[Block], options: ReadOptions, threads: int
) -> _Draft:
    names, warnings = column_names(cells)
    categorical = _categorical(names, options)
    missing = Missing(options.missing, options.case_sensitive, options.decimal)
    as_text = np.isin(np.arange(len(names)), list(categorical))
    collector = Collector(grid, blocks, as_text, missing, options.decimal)
    if not collector.n_rows:
        raise no_rows()
    lines = collector.lines
    return _Draft(
        names,
        {position for position, cell in enumerate(cells) if not tidy(cell)},
        lambda row: grid.place(lines[row]),
        missing,
        grid.warnings + warnings,
        categorical,
        # In a wide table the work is Python's own, and threads would only queue for the GIL.
        threads if collector.n_rows > len(names) else 1,
        collector.dictionary,
        collector.codes(),
        collector.texts(),
        collector.numbers(),
        mark=collector.mark if collector.mark_is_certain else None,
        delimiter=grid.delimiter,
    )


def _parquet_draft(file: ParquetFile, options: ReadOptions, threads: int) -> _Draft:
    if not file.names:
        raise InvalidInput("no_columns", "The file has no column of numbers, text or dates.")
    categorical = _categorical(file.names, options)
    batches = list(file.batches(list(range(len(file.names)))))
    if not batches:
        raise no_rows()
    missing = Missing(options.missing, options.case_sensitive, options.decimal)
    draft = _Draft(
        file.names,
        set(),
        row_place,
        missing,
        file.warnings,
        categorical,
        threads,
    )
    codes = []
    for position, parts in enumerate(zip(*batches, strict=True)):
        name, series = file.names[position], parts[0]
        for part in parts[1:]:
            series.append(part)
        if file.declared_levels[position]:
            categorical.add(position)
        if position not in categorical and is_number(series.dtype):
            values = as_numbers(series)
            if not _has_long_integers(series, values):
                draft.numbers[position] = missing.blanked(values)
                continue
            categorical.add(position)
            codes.append(quoted(name))
        if position not in categorical and series.dtype.is_temporal():
            draft.typed[position] = time_column(
                name,
                as_times(series, name, draft.place),
                time_of_day=series.dtype == pl.Time,
                zoned=bool(getattr(series.dtype, "time_zone", None)),
            )
        elif mostly_distinct(texts := as_texts(series)):
            draft.texts[position] = texts.rechunk()
        else:
            draft.codes[position] = draft.dictionary.codes(texts)
    if codes:
        message = f"Integers too long to be held exactly were read as codes in {listed(codes)}."
        draft.warnings.append(Notice("long_integers", message))
    return draft


def _has_long_integers(series: pl.Series, values: np.ndarray) -> bool:
    whole = series.dtype.is_integer() or getattr(series.dtype, "scale", None) == 0
    return whole and bool((np.abs(values) >= EXACT_INTEGERS).any())


def _typed(draft: _Draft, options: ReadOptions) -> Table:
    if draft.codes or draft.texts:
        _type_texts(draft, options)
    names = [draft.names[position] for position in draft.numbers]
    typed = number_columns(names, list(draft.numbers.values()), draft.place, draft.threads)
    draft.typed.update(zip(draft.numbers, typed, strict=True))

    empty = sorted(p for p in draft.unnamed if not draft.typed[p].column.n_distinct)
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
    has_index = kept[0] in draft.unnamed and len(unnamed) < len(kept)
    for index, column in enumerate(columns):
        if is_identifier(column, frame.height, has_index and index == 0):
            column.identifier = True
    conventions = Conventions(
        decimal=options.decimal or draft.mark,
        case_sensitive=options.case_sensitive,
        missing=options.missing,
    )
    return Table(frame, columns, draft.warnings, conventions)


def _type_texts(draft: _Draft, options: ReadOptions) -> None:
    inference = Inference(options, draft.place)
    shared = Vocabulary(draft.dictionary.texts(), draft.missing) if draft.codes else None

    def judge(position: int) -> Typed | TextColumn:
        """Numbers have to wait for the file's decimal mark."""
        name = draft.names[position]
        if shared is not None and position in draft.codes:
            column = survey(name, shared, draft.codes.pop(position))
        else:
            column = survey(name, Vocabulary(draft.texts.pop(position), draft.missing))
        if position in draft.categorical:
            return inference.levels(column)
        if inference.is_numeric(column):
            return column
        return inference.times(column) or inference.prose(column) or inference.levels(column)

    positions = sorted([*draft.codes, *draft.texts])
    numeric = {}
    for position, result in zip(
        positions, list(on_threads(judge, positions, draft.threads)), strict=True
    ):
        if isinstance(result, TextColumn):
            numeric[position] = result
        else:
            draft.typed[position] = result
    mark = draft.mark = inference.decimal_mark(list(numeric.values()), draft.mark, draft.delimiter)
    values = list(
        on_threads(lambda column: inference.numbers(column, mark), numeric.values(), draft.threads)
    )
    draft.numbers.update(zip(numeric, values, strict=True))
    draft.warnings += inference.warnings()
