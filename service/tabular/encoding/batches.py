"""A file to score, as batches of encoded rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from service.errors import Notice
from service.settings import Settings
from service.tabular.cells import Grid, plain
from service.tabular.encoding.encoder import Encoded, Encoder
from service.tabular.formats.delimited import delimited_grid
from service.tabular.formats.detection import find_format, no_rows
from service.tabular.formats.json_rows import json_batches, json_keys, text_series
from service.tabular.formats.parquet import ParquetFile
from service.tabular.formats.source import Content, Source
from service.tabular.formats.workbook import workbook_grid
from service.tabular.layout.body import Body
from service.tabular.layout.header import column_names, find_header
from service.tabular.limits import check_cells
from service.tabular.names import Names
from service.tabular.options import ReadOptions
from service.tabular.parsing.levels import spelled
from service.tabular.parsing.series import as_times
from service.tabular.parsing.vocabulary import Vocabulary

Batch = tuple[np.ndarray, pl.DataFrame]


def encode_file(
    encoder: Encoder,
    content: Content,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Encoded, pl.DataFrame]]:
    """Each batch comes with its rows of the `keep` columns. The last one has the warnings."""
    source = Source(content)
    format = find_format(source, options, content_type, filename)
    warnings: list[Notice] = []
    if format == "parquet":
        batches = _parquet(encoder, ParquetFile(source.read(), settings), options, keep, warnings)
    elif format in ("json", "jsonl"):
        batches = _json(encoder, source.read(), options, settings, keep, warnings)
    else:
        grid = (workbook_grid if format == "xlsx" else delimited_grid)(source, options, settings)
        check_cells(grid.max_rows, len(encoder.schema.columns), source.size, settings)
        batches = _grid(encoder, grid, options, keep, warnings)
    previous = None
    for batch in batches:
        if previous is not None:
            yield Encoded(previous[0], []), previous[1]
        previous = batch
    if previous is None:
        raise no_rows()
    yield Encoded(previous[0], warnings), previous[1]


def _kept(names: list[str], keep: Sequence[str]) -> dict[int, str]:
    return {position: names[position] for position in map(Names(names).require, keep)}


def _parquet(
    encoder: Encoder,
    file: ParquetFile,
    options: ReadOptions,
    keep: Sequence[str],
    warnings: list[Notice],
) -> Iterator[Batch]:
    positions, kept = encoder.locate(file.names), _kept(file.names, keep)
    wanted = list(dict.fromkeys([*positions, *kept]))
    reader, done = encoder.reader(options), 0

    def place(row: int) -> str:
        return f"row {done + row + 1}"

    for batch in file.batches(wanted):
        series = dict(zip(wanted, batch, strict=True))
        matrix = np.empty((len(batch[0]), len(positions)), order="F")
        for column, position in enumerate(positions):
            reader.series(column, series[position], place, matrix[:, column])
        for position, name in kept.items():
            if isinstance(series[position].dtype, pl.Date | pl.Datetime):
                as_times(series[position], name, place)  # Refuses dates that cannot be written.
        yield matrix, pl.DataFrame([series[p].alias(name) for p, name in kept.items()])
        done += len(matrix)
    warnings += reader.warnings()


def _grid(
    encoder: Encoder, grid: Grid, options: ReadOptions, keep: Sequence[str], warnings: list[Notice]
) -> Iterator[Batch]:
    header = find_header(grid, options.header_row, encoder.names)
    names, _ = column_names(header.cells)
    hint = " If the file has them, check `header_row` and `delimiter`."
    positions, kept = np.array(encoder.locate(names, hint)), _kept(names, keep)
    by_kind = defaultdict(list)
    for column, spec in enumerate(encoder.schema.columns):
        by_kind[spec.kind].append(column)
    reader = encoder.reader(options, grid.delimiter)
    first_kinds = {encoder.schema.columns[column].kind for column in np.flatnonzero(positions == 0)}

    def unscorable(first_cells: pl.Series) -> np.ndarray:
        """Mere words where the model needs a number or a date. Elsewhere they may be data."""
        is_words = Vocabulary(first_cells, reader.missing).traits == 0
        return is_words & bool(first_kinds - {"categorical"})

    body = Body(grid, header, unscorable)

    def place(row: int) -> str:
        return grid.place(block.lines[row])

    for block in body:
        matrix = np.empty((len(block), len(positions)), order="F")
        for columns in by_kind.values():
            matrix.T[columns] = reader.cells(columns, block.take(positions[columns]), place)
        texts = [plain(block.take(np.array([p]))).replace("", None) for p in kept]
        yield matrix, pl.DataFrame(dict(zip(kept.values(), texts, strict=True)))
    warnings += reader.warnings() + grid.warnings + header.warnings + body.warnings()


def _json(
    encoder: Encoder,
    data: bytes,
    options: ReadOptions,
    settings: Settings,
    keep: Sequence[str],
    warnings: list[Notice],
) -> Iterator[Batch]:
    # A key may first appear in the last row, so the keys are gathered before any row is scored.
    keys, n_rows = json_keys(data, options, settings)
    if not n_rows:
        return
    check_cells(n_rows, len(encoder.schema.columns), len(data), settings)
    encoder.require(map(encoder.names.find, keys), keys)
    kept = _kept(list(keys), keep).values()
    reader, done = encoder.reader(options), 0

    def place(row: int) -> str:
        return f"row {done + row + 1}"

    for rows in json_batches(data, options, settings):
        matrix = encoder.encode_file_rows(rows, reader, place)
        texts = {
            key: text_series([None if row.get(key) is None else spelled(row[key]) for row in rows])
            for key in kept
        }
        yield matrix, pl.DataFrame(texts)
        done += len(rows)
    warnings += reader.warnings()
