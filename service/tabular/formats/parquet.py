"""Users' Parquet files to Series.

PyArrow decodes them, because it shows the sizes in the footer and raises on damaged bytes where
Polars can abort the process.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from service.budget import checkpoint
from service.settings import MIB, Settings
from service.tabular.cells import CELLS_PER_BLOCK, Dictionary
from service.tabular.formats.arrow_types import (
    WriterNotes,
    as_series,
    is_plain,
    is_text,
    plain_type,
    text_bytes,
)
from service.tabular.formats.detection import nested_columns, no_rows
from service.tabular.formats.source import Source
from service.tabular.layout.header import column_names, repeated_names
from service.tabular.limits import (
    BYTES_PER_CELL,
    check_cells,
    check_columns,
    check_decoded,
    refusing_damage,
)

_FEWEST_BATCH_ROWS = 512
_MANY_ROWS = 100_000
# A larger file is read from disk, through a buffer for each column.
_HELD_WHOLE, _BUFFER = 16 * MIB, 16 * 1024
# In nanoseconds, Spark's 9999-12-31 would overflow.
_INT96_UNIT = "us"


class ParquetFile:
    """`names` lists the columns that hold plain values; positions below refer to it.

    `version` is that of the rules to read by; see `Conventions`.
    """

    def __init__(self, source: Source, settings: Settings, version: int = 2) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._size, self._settings = source.size, settings
        self._file = (
            pa.BufferReader(source.read()) if source.size < _HELD_WHOLE else source.stream()
        )
        with refusing_damage("Parquet"):
            file = pq.ParquetFile(self._file, coerce_int96_timestamp_unit=_INT96_UNIT)
            self._metadata = file.metadata
            check_columns(self._metadata.num_columns, settings)
            # Row groups only: asking PyArrow about a damaged column chunk aborts the process.
            groups = [self._metadata.row_group(i) for i in range(self._metadata.num_row_groups)]
            self.n_rows = sum(max(group.num_rows, 0) for group in groups)
            self._unpacked = sum(max(group.total_byte_size, 0) for group in groups)
            schema = file.schema_arrow
            given, kinds = schema.names, schema.types
            names, self.warnings = column_names(given)
            self.repeated_names = repeated_names(given)
            usable = [index for index, kind in enumerate(kinds) if is_plain(kind)]
            # Nested columns take several of the file's leaves each.
            leaves = np.cumsum([0, *map(_n_leaves, kinds)])
            self._leaves = leaves[usable].tolist()
            self._is_text = [is_text(kinds[index]) for index in usable]
            notes = WriterNotes(self._metadata.metadata or {})
        kept = [given[index] for index in usable]
        self.declared_levels = {p for p, name in enumerate(kept) if name in notes.categories}
        self.indexes = {p for p, name in enumerate(kept) if name in notes.indexes}
        self._periods = [notes.periods.get(name) if version > 1 else None for name in kept]
        self.names = [names[index] for index in usable]
        self.warnings += nested_columns(sorted(set(names) - set(self.names)))

    def columns(self, dictionary: Dictionary) -> list[pl.Series | np.ndarray]:
        """Every column whole; booleans and text that repeats as their codes in `dictionary`.

        Codes and floats are gathered in one array each, so that none is held twice.
        """
        batches = self.batches(list(range(len(self.names))))
        if (first := next(batches, None)) is None:
            raise no_rows()
        coded = {p for p, series in enumerate(first) if series.dtype in (pl.Enum, pl.Boolean)}
        floats = {p for p, series in enumerate(first) if series.dtype in (pl.Float32, pl.Float64)}
        arrays: dict[int, np.ndarray] = {}
        parts: dict[int, list[pl.Series]] = defaultdict(list)
        end = 0
        for batch in chain([first], batches):
            start, end = end, end + len(batch[0])
            for position, series in enumerate(batch):
                if position in coded or position in floats:
                    values = dictionary.codes(series) if position in coded else series.to_numpy()
                    if not start:
                        arrays[position] = np.empty(self.n_rows, values.dtype)
                    arrays[position][start:end] = values
                elif series.dtype in (pl.Int32, pl.Int64) and self.n_rows > _MANY_ROWS:
                    parts[position].append(_narrowed(series))
                else:
                    parts[position].append(plain_type(series))
        whole = {p: arrays[p][:end] if p in coded else pl.Series(arrays[p][:end]) for p in arrays}
        return [whole[p] if p in whole else _joined(parts.pop(p)) for p in range(len(first))]

    def batches(self, positions: list[int]) -> Iterator[list[pl.Series]]:
        """The columns at these distinct positions, some rows at a time. The Series are unnamed."""
        ordered = sorted(positions)
        texts = [position for position in ordered if self._is_text[position]]
        size = 0.0
        with refusing_damage("Parquet"):
            self._check_footer(len(ordered))
            for batch in self._record_batches(ordered, texts):
                checkpoint()
                batch.validate(full=True)
                columns = {
                    position: as_series(array, self._periods[position])
                    for position, array in zip(ordered, batch.columns, strict=True)
                }
                size += batch.num_rows * len(ordered) * BYTES_PER_CELL
                for position in texts:
                    size += text_bytes(columns[position])
                check_decoded(size, "its cells and their text", self._size, self._settings)
                if batch.num_rows:
                    yield [columns[position] for position in positions]

    def _check_footer(self, n_columns: int) -> None:
        check_cells(self.n_rows, n_columns, self._size, self._settings)
        check_decoded(self._unpacked, "its pages, unpacked", self._size, self._settings)

    def _record_batches(self, positions: list[int], texts: list[int]) -> Iterator[Any]:
        """Text comes as dictionaries, so that a long one is not copied for each row that has it."""
        step = min(max(4 * CELLS_PER_BLOCK // len(positions), _FEWEST_BATCH_ROWS), 131_072)
        done = 0
        try:
            for batch in self._decode(positions, texts, step):
                yield batch
                done += batch.num_rows
        except OSError as error:
            if "Not yet implemented" not in str(error):
                raise
            # Delta-encoded text cannot be read in that way, so small batches bound it instead.
            for batch in self._decode(positions, [], _FEWEST_BATCH_ROWS):
                yield batch.slice(min(done, batch.num_rows))
                done = max(done - batch.num_rows, 0)

    def _decode(self, positions: list[int], as_dictionaries: list[int], step: int) -> Iterator[Any]:
        import pyarrow.parquet as pq

        reader = pq.ParquetReader()
        reader.open(
            self._file,
            buffer_size=_BUFFER if self._size >= _HELD_WHOLE else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit=_INT96_UNIT,
            metadata=self._metadata,
            read_dictionary=[self._leaves[position] for position in as_dictionaries],
        )
        leaves = [self._leaves[position] for position in positions]
        yield from reader.iter_batches(step, range(self._metadata.num_row_groups), leaves)


def _narrowed(series: pl.Series) -> pl.Series:
    """Integers at two bytes each, if they fit."""
    small = series.cast(pl.Int16, strict=False)
    return small if small.null_count() == series.null_count() else series


def _joined(parts: list[pl.Series]) -> pl.Series:
    """Undoes `_narrowed`, unless it held for all."""
    dtype = next((part.dtype for part in parts if part.dtype != pl.Int16), pl.Int16)
    return reduce(pl.Series.append, (p if p.dtype == dtype else p.cast(dtype) for p in parts))


def _n_leaves(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_n_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1
