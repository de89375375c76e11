"""Users' Parquet files to Series.

PyArrow decodes them, because it shows the sizes in the footer and raises on damaged bytes where
Polars can abort the process.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from service.settings import Settings
from service.tabular.cells import CELLS_PER_BLOCK
from service.tabular.formats.detection import nested_columns
from service.tabular.formats.source import Source
from service.tabular.layout.header import column_names
from service.tabular.limits import (
    BYTES_PER_CELL,
    check_cells,
    check_columns,
    check_decoded,
    refusing_damage,
)

_FEWEST_BATCH_ROWS = 512


class ParquetFile:
    """`names` lists the columns that hold plain values; positions below refer to it."""

    def __init__(self, source: Source, settings: Settings) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        data = source.read()
        self._data, self._settings = data, settings
        with refusing_damage("Parquet"):
            file = pq.ParquetFile(pa.BufferReader(data))
            self._metadata = file.metadata
            check_columns(self._metadata.num_columns, settings)
            # Row groups only: asking PyArrow about a damaged column chunk aborts the process.
            groups = [self._metadata.row_group(i) for i in range(self._metadata.num_row_groups)]
            self.n_rows = sum(max(group.num_rows, 0) for group in groups)
            self._unpacked = sum(max(group.total_byte_size, 0) for group in groups)
            fields = list(file.schema_arrow)
            names, self.warnings = column_names(field.name for field in fields)
            usable = [index for index, field in enumerate(fields) if _is_plain(field.type)]
            # Nested columns take several of the file's leaves each.
            leaves = np.cumsum([0, *(_n_leaves(field.type) for field in fields)])
            self._leaves = leaves[usable].tolist()
            self._is_text = [_is_text(fields[index].type) for index in usable]
            self.declared_levels = [pa.types.is_dictionary(fields[i].type) for i in usable]
        self.names = [names[index] for index in usable]
        self.warnings += nested_columns(sorted(set(names) - set(self.names)))

    def batches(self, positions: list[int]) -> Iterator[list[pl.Series]]:
        """The columns at these distinct positions, some rows at a time. The Series are unnamed."""
        ordered = sorted(positions)
        texts = [position for position in ordered if self._is_text[position]]
        size = 0.0
        with refusing_damage("Parquet"):
            self._check_footer(len(ordered))
            for batch in self._record_batches(ordered, texts):
                batch.validate(full=True)
                columns = dict(zip(ordered, _series(batch), strict=True))
                size += batch.num_rows * len(ordered) * BYTES_PER_CELL
                for position in texts:
                    size += float(columns[position].str.len_bytes().cast(pl.Float64).sum())
                check_decoded(size, "its cells and their text", len(self._data), self._settings)
                if batch.num_rows:
                    yield [columns[position] for position in positions]

    def _check_footer(self, n_columns: int) -> None:
        check_cells(self.n_rows, n_columns, len(self._data), self._settings)
        check_decoded(self._unpacked, "its pages, unpacked", len(self._data), self._settings)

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
        import pyarrow as pa
        import pyarrow.parquet as pq

        reader = pq.ParquetReader()
        reader.open(
            pa.BufferReader(self._data),
            metadata=self._metadata,
            read_dictionary=[self._leaves[position] for position in as_dictionaries],
        )
        leaves = [self._leaves[position] for position in positions]
        yield from reader.iter_batches(step, range(self._metadata.num_row_groups), leaves)


def _is_text(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_plain(kind: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(kind):
        kind = kind.value_type
    simple = types.is_primitive(kind) or types.is_decimal(kind) or types.is_null(kind)
    return simple or _is_text(kind)


def _n_leaves(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_n_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _series(batch: Any) -> Iterator[pl.Series]:
    import pyarrow as pa

    for array in batch.columns:
        kind = array.type
        if pa.types.is_dictionary(kind):
            yield pl.Series(array.dictionary).gather(pl.Series(array.indices))
        elif pa.types.is_timestamp(kind) and kind.tz:
            yield pl.Series(array.view(pa.timestamp(kind.unit, "UTC")))
        elif pa.types.is_decimal(kind) and kind.bit_width != 128:
            yield pl.Series(array.cast(pa.string())).cast(pl.Float64)
        else:
            yield pl.Series(array)
