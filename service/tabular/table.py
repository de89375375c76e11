"""A typed table with its description, in memory and as stored."""

import copy
import io
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any, Self

import polars as pl
import polars.selectors as cs
from pydantic import BaseModel

from service.errors import InvalidInput, Notice
from service.tabular.columns import ChosenKind, Column, Kind
from service.tabular.formats.source import Content, Source
from service.tabular.inference.converting import check_classes, converted
from service.tabular.inference.prose import SAMPLE_ROWS, as_text_column, is_prose, varies_like_prose
from service.tabular.names import Names
from service.tabular.options import Conventions, ReadOptions

_METADATA_KEY = "forest_service"
_WIDE = 1_000
_CELLS_PER_ROW_GROUP = 2_000_000


class _Description(BaseModel):
    n_rows: int
    columns: list[Column]
    conventions: Conventions
    options: ReadOptions = ReadOptions()


@dataclass(frozen=True)
class Table:
    """`frame` holds numbers as floats or integers of any width; levels and text as Boolean, Enum or
    String; and dates and times as Date, Time or Datetime (microseconds, UTC)."""

    frame: pl.DataFrame
    columns: list[Column]
    warnings: list[Notice] = field(default_factory=list)
    conventions: Conventions = field(default_factory=Conventions)
    # For columns that `with_kinds` named, the kind that they were uploaded as.
    uploaded_kinds: Mapping[str, Kind] = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def n_rows(self) -> int:
        return self.frame.height

    @cached_property
    def enums(self) -> dict[int, tuple[list[str], pl.Series]]:
        """The levels and codes of each Enum column by position, in one query for them all."""
        levels = {
            position: dtype.categories.to_list()
            for position, dtype in enumerate(self.frame.dtypes)
            if isinstance(dtype, pl.Enum)
        }
        codes = self.frame.select(cs.enum().to_physical()).get_columns() if levels else []
        return dict(zip(levels, zip(levels.values(), codes, strict=True), strict=True))

    def to_parquet(self) -> bytes:
        file = io.BytesIO()
        self.write_parquet(file)
        return file.getvalue()

    def write_parquet(self, file: IO[bytes]) -> None:
        description = _Description(
            n_rows=self.n_rows,
            columns=self.columns,
            conventions=self.conventions,
            options=self.options,
        )
        metadata = {_METADATA_KEY: description.model_dump_json(exclude_defaults=True)}
        if self.frame.width > _WIDE:
            _write_wide(self.frame, file, metadata)
            return
        with _Sink(file) as sink:
            self.frame.write_parquet(
                sink,
                compression="lz4",
                statistics=False,
                row_group_size=max(_CELLS_PER_ROW_GROUP // self.frame.width, 16_384),
                metadata=metadata,
            )

    def rows(self, offset: int, limit: int) -> list[dict[str, Any]]:
        return _json_rows(self.frame.slice(min(offset, self.n_rows), limit))


class StoredTable:
    """The result of `Table.to_parquet`. Opening it reads the description alone.

    A file is closed once this table and those made from it are gone.
    """

    def __init__(self, blob: Content) -> None:
        self._source = Source(blob)
        self.size_bytes = self._source.size
        if not isinstance(blob, bytes):
            weakref.finalize(self._source, blob.close)
        metadata = pl.read_parquet_metadata(self._source.stream())
        description = _Description.model_validate_json(metadata[_METADATA_KEY])
        self.columns = description.columns
        self.n_rows = description.n_rows
        self.conventions = description.conventions
        self.options = description.options
        self._converted: dict[int, pl.Series] = {}
        self._uploaded_kinds: dict[str, Kind] = {}
        if self.conventions.version == 1:
            self._find_prose()

    def _find_prose(self) -> None:
        """Version 1 stored free text as levels."""
        positions = [
            position
            for position, column in enumerate(self.columns)
            if column.kind == "categorical"
            and varies_like_prose(column.n_distinct, self.n_rows - column.n_missing)
        ]
        if positions:
            head = pl.read_parquet(self._source.stream(), columns=positions, n_rows=SAMPLE_ROWS)
            for position, series in zip(positions, head, strict=True):
                if is_prose(series.name, series.alias("").cast(pl.String).drop_nulls()):
                    self.columns[position] = as_text_column(self.columns[position])

    def with_kinds(self, kinds: Mapping[str, ChosenKind]) -> Self:
        """The same rows, with the named columns converted. None of those is an identifier."""
        table = copy.copy(self)
        table.columns = list(self.columns)
        table._converted = dict(self._converted)
        table._uploaded_kinds = dict(self._uploaded_kinds)
        try:
            wanted = {self._names.require(name): kind for name, kind in kinds.items()}
            changing = [p for p, kind in wanted.items() if self.columns[p].kind != kind]
            for position in wanted:
                column = self.columns[position]
                table._uploaded_kinds.setdefault(column.name, column.kind)
            for position, series in zip(changing, self._read(changing), strict=True):
                column = self.columns[position]
                typed = converted(series, column, wanted[position], self.conventions)
                table._converted[position], table.columns[position] = typed
        except InvalidInput as error:
            raise InvalidInput(error.code, error.detail, "kinds") from error
        for position in wanted:
            table.columns[position] = table.columns[position].model_copy(
                update={"identifier": False}
            )
        return table

    def with_target(self, name: str, task: str | None) -> Self:
        """Readies a column to be predicted, or refuses it. Call it after `with_kinds`."""
        column = self.column(name)
        if column.time_kind == "time" and column.kind == "datetime":
            return self.with_kinds({name: "numeric"})  # `3:05:10` is then a duration.
        if column.kind == "text" and column.name not in self._uploaded_kinds:
            return self.with_kinds({name: "categorical"}).with_target(name, task)
        if column.kind == "categorical":
            chosen = (
                task == "classification"
                or column.name in self._uploaded_kinds
                or Names(self.options.categorical).find(column.name) is not None
            )
            check_classes(self.select([name]).frame.to_series(), self.conventions, chosen)
        return self

    def _read(self, positions: list[int]) -> pl.DataFrame:
        stored = [position for position in positions if position not in self._converted]
        frame = pl.read_parquet(self._source.stream(), columns=stored) if stored else pl.DataFrame()
        if len(stored) == len(positions):
            return frame
        series = self._converted | dict(zip(stored, frame, strict=True))
        return pl.DataFrame([series[position] for position in positions])

    @cached_property
    def _names(self) -> Names:
        return Names(column.name for column in self.columns)

    def column(self, name: str, *fields: str) -> Column:
        return self.columns[self._names.require(name, *fields)]

    def select(self, names: list[str] | None = None) -> Table:
        positions = list(
            range(len(self.columns))
            if names is None
            else dict.fromkeys(map(self._names.require, names))
        )
        columns = [self.columns[position] for position in positions]
        return Table(self._read(positions), columns, [], self.conventions, self._uploaded_kinds)

    def rows(
        self, offset: int, limit: int, expect_bytes: Callable[[int], None] = lambda size: None
    ) -> list[dict[str, Any]]:
        """As uploaded. `expect_bytes` is told the size of their text before it is copied."""
        frame = (
            pl.scan_parquet(self._source.stream()).slice(min(offset, self.n_rows), limit).collect()
        )
        lengths = (cs.string() | cs.enum()).cast(pl.String).str.len_bytes().cast(pl.Int64)
        expect_bytes(int(frame.select(lengths.sum()).to_numpy().sum()))
        return _json_rows(frame)


class _Sink:
    """Raises a file's own error, such as a full disk, which Polars turns into one of its own."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._error: OSError | None = None

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self._error = error
            raise

    def flush(self) -> None:
        """That is left to the file's owner."""


def _write_wide(frame: pl.DataFrame, file: IO[bytes], metadata: dict[str, str]) -> None:
    """Polars holds buffers for all columns at once; PyArrow writes one column after another."""
    import pyarrow.parquet as pq

    table = frame.to_arrow()
    repetitive = [name for name, dtype in frame.schema.items() if not dtype.is_float()]
    with pq.ParquetWriter(
        file, table.schema, compression="lz4", use_dictionary=repetitive, write_statistics=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata)


def _json_rows(frame: pl.DataFrame) -> list[dict[str, Any]]:
    rows = frame.to_dicts()
    for name in [name for name, dtype in frame.schema.items() if dtype.is_temporal()]:
        for row in rows:
            row[name] = None if row[name] is None else row[name].isoformat()
    return rows
