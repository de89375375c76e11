"""A file to score, as batches of encoded rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from service.errors import Notice
from service.settings import Settings
from service.tabular.cells import Grid, plain, row_place
from service.tabular.encoding.encoder import Encoded, Encoder
from service.tabular.encoding.values import ValueReader
from service.tabular.formats.arrow_types import plain_type
from service.tabular.formats.delimited import delimited_grid
from service.tabular.formats.detection import find_format, no_rows
from service.tabular.formats.json_rows import json_batches, json_keys, text_series
from service.tabular.formats.parquet import ParquetFile
from service.tabular.formats.source import Content, Source
from service.tabular.formats.workbook import naming_other_sheets, workbook_grid
from service.tabular.layout.body import Body
from service.tabular.layout.header import column_names, find_header, repeated_names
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
    keep_if_present: Sequence[str] = (),
    expect_rows: Callable[[int], None] = lambda n_rows: None,
) -> Iterator[tuple[Encoded, pl.DataFrame]]:
    """Each batch comes with its rows of the kept columns. The last has the whole file's
    warnings and counts of unseen levels.

    `expect_rows` is told how many rows there are at most, before any is encoded.
    """
    source = Source(content)
    format = find_format(source, options, content_type, filename)
    file = _FileEncoder(encoder, source, options, settings, keep, keep_if_present, expect_rows)
    if format == "parquet":
        batches = file.parquet()
    elif format in ("json", "jsonl"):
        batches = file.json()
    else:
        batches = file.workbook() if format == "xlsx" else file.delimited()
    previous = None
    for batch in batches:
        if previous is not None:
            yield Encoded(previous[0], []), previous[1]
        previous = batch
    if previous is None:
        raise no_rows()
    yield Encoded.by(file.reader, previous[0], file.warnings), previous[1]


@dataclass
class _FileEncoder:
    encoder: Encoder
    source: Source
    options: ReadOptions
    settings: Settings
    keep: Sequence[str]
    keep_if_present: Sequence[str]
    expect_rows: Callable[[int], None]
    warnings: list[Notice] = field(default_factory=list)
    rows_done: int = 0
    reader: ValueReader = field(init=False)

    @property
    def _version(self) -> int:
        return self.encoder.schema.conventions.version

    def _kept(self, names: list[str]) -> dict[int, str]:
        known = Names(names)
        positions = [known.require(name, "keep") for name in self.keep]
        positions += [p for p in map(known.find, self.keep_if_present) if p is not None]
        return {position: names[position] for position in positions}

    def _check_size(self, n_rows: int) -> None:
        check_cells(n_rows, len(self.encoder.schema.columns), self.source.size, self.settings)
        self.expect_rows(n_rows)

    def _place(self, row: int) -> str:
        return row_place(self.rows_done + row)

    def parquet(self) -> Iterator[Batch]:
        encoder, file = self.encoder, ParquetFile(self.source, self.settings, self._version)
        encoder.refuse_repeats(file.repeated_names)
        positions, kept = encoder.locate(file.names), self._kept(file.names)
        wanted = list(dict.fromkeys([*positions, *kept]))
        self._check_size(file.n_rows)
        reader = self.reader = encoder.reader(self.options)
        for batch in file.batches(wanted):
            series = dict(zip(wanted, batch, strict=True))
            matrix = np.empty((len(batch[0]), encoder.width), order="F")
            for column, position in enumerate(positions):
                reader.series(column, series[position], self._place, matrix)
            for position, name in kept.items():
                if isinstance(series[position].dtype, pl.Date | pl.Datetime):
                    # Refuses dates that cannot be written.
                    as_times(series[position], name, self._place)
            yield matrix, pl.DataFrame([plain_type(series[p]).alias(n) for p, n in kept.items()])
            self.rows_done += len(matrix)

    def workbook(self) -> Iterator[Batch]:
        grid = workbook_grid(self.source, self.options, self.settings, self._version)
        with naming_other_sheets(grid):
            yield from self._grid(grid)

    def delimited(self) -> Iterator[Batch]:
        # A bare `NA` needs telling from a quoted one only where that is a level.
        specs = self.encoder.schema.columns
        bare_na = self._version > 1 and any("NA" in (spec.levels or ()) for spec in specs)
        return self._grid(delimited_grid(self.source, self.options, self.settings, bare_na))

    def _grid(self, grid: Grid) -> Iterator[Batch]:
        encoder, specs = self.encoder, self.encoder.schema.columns
        self._check_size(grid.max_rows)
        header = find_header(grid, self.options, encoder.names)
        encoder.refuse_repeats(repeated_names(header.cells))
        names, _ = column_names(header.cells)
        positions = np.array(encoder.locate(names, "header_row", "delimiter"))
        kept = self._kept(names)
        by_kind = defaultdict(list)
        for column, spec in enumerate(specs):
            by_kind[spec.kind, spec.unit].append(column)
        prose = by_kind.pop(("text", None), [])
        reader = self.reader = encoder.reader(self.options, grid.delimiter)
        first_kinds = {specs[column].kind for column in np.flatnonzero(positions == 0)}

        def unscorable(first_cells: pl.Series) -> np.ndarray:
            """Words where the model needs a number or a date. In other columns they may be data."""
            is_words = Vocabulary(first_cells, reader.missing).traits == 0
            return is_words & bool(first_kinds - {"categorical", "text"})

        body = Body(grid, header, unscorable)

        def place(row: int) -> str:
            return grid.place(block.lines[row])

        for block in body:
            matrix = np.empty((len(block), encoder.width), order="F")
            for columns in by_kind.values():
                matrix.T[columns] = reader.cells(columns, block.take(positions[columns]), place)
            for column in prose:
                reader.series(column, plain(block.take(positions[[column]])), place, matrix)
            texts = [plain(block.take(np.array([p]))).replace("", None) for p in kept]
            yield matrix, pl.DataFrame(dict(zip(kept.values(), texts, strict=True)))
        self.warnings += grid.warnings + header.warnings + body.warnings()

    def json(self) -> Iterator[Batch]:
        encoder, data = self.encoder, self.source.read()
        # A key may first appear in the last row, so the keys are gathered before any row is scored.
        keys, n_rows = json_keys(data, self.options, self.settings)
        if not n_rows:
            return
        self._check_size(n_rows)
        encoder.require(map(encoder.names.find, keys), keys)
        kept = self._kept(list(keys)).values()
        reader = self.reader = encoder.reader(self.options)
        for rows in json_batches(data, self.options, self.settings):
            matrix = encoder.encode_file_rows(rows, reader, self._place)
            texts = {
                key: text_series([None if r.get(key) is None else spelled(r[key]) for r in rows])
                for key in kept
            }
            yield matrix, pl.DataFrame(texts)
            self.rows_done += len(rows)
