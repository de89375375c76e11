"""A typed table with its description, in memory and as stored."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import polars as pl
import polars.selectors as cs
from pydantic import BaseModel, Field

from service.errors import Notice
from service.tabular.names import Names
from service.tabular.options import Conventions, DateOrder

Kind = Literal["numeric", "categorical", "datetime"]
TimeKind = Literal["date", "timestamp", "time"]

_METADATA_KEY = "forest_service"
_WIDE = 1_000
_CELLS_PER_ROW_GROUP = 2_000_000


class LevelCount(BaseModel):
    value: bool | str
    count: int


class Column(BaseModel):
    name: str
    kind: Kind
    n_missing: int
    n_distinct: int
    identifier: bool = Field(False, description="Names its row, so jobs leave it out by default.")
    integral: bool = Field(False, description="Numeric, and every value is whole.")
    min: int | float | str | None = Field(None, description="Dates and times are in ISO 8601.")
    max: int | float | str | None = None
    mean: float | None = None
    top_levels: list[LevelCount] | None = Field(None, description="The commonest levels.")
    time_kind: TimeKind | None = Field(None, description="What a `datetime` column holds.")
    date_order: DateOrder | None = Field(None, description="How its dates were spelled.")


class _Description(BaseModel):
    n_rows: int
    columns: list[Column]
    conventions: Conventions


@dataclass(frozen=True)
class Table:
    """`frame` holds numbers as Float64 or as integers of any width; levels as Boolean, Enum or
    String; and dates and times as Date, Time or Datetime (microseconds, UTC)."""

    frame: pl.DataFrame
    columns: list[Column]
    warnings: list[Notice] = field(default_factory=list)
    conventions: Conventions = field(default_factory=Conventions)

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
        description = _Description(
            n_rows=self.n_rows, columns=self.columns, conventions=self.conventions
        )
        metadata = {_METADATA_KEY: description.model_dump_json(exclude_defaults=True)}
        file = io.BytesIO()
        if self.frame.width > _WIDE:
            _write_wide(self.frame, file, metadata)
        else:
            self.frame.write_parquet(
                file,
                compression="lz4",
                statistics=False,
                row_group_size=max(_CELLS_PER_ROW_GROUP // self.frame.width, 16_384),
                metadata=metadata,
            )
        return file.getvalue()

    def rows(self, offset: int, limit: int) -> list[dict[str, Any]]:
        return _json_rows(self.frame.slice(min(offset, self.n_rows), limit))


class StoredTable:
    """The result of `Table.to_parquet`. Opening it reads the description alone."""

    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        metadata = pl.read_parquet_metadata(io.BytesIO(blob))
        description = _Description.model_validate_json(metadata[_METADATA_KEY])
        self.columns = description.columns
        self.n_rows = description.n_rows
        self.conventions = description.conventions

    @cached_property
    def _names(self) -> Names:
        return Names(column.name for column in self.columns)

    def column(self, name: str) -> Column:
        return self.columns[self._names.require(name)]

    def select(self, names: list[str] | None = None) -> Table:
        positions = list(
            range(len(self.columns))
            if names is None
            else dict.fromkeys(map(self._names.require, names))
        )
        frame = pl.read_parquet(self._blob, columns=positions)
        columns = [self.columns[position] for position in positions]
        return Table(frame, columns, [], self.conventions)

    def rows(self, offset: int, limit: int) -> list[dict[str, Any]]:
        offset = min(offset, self.n_rows)
        return _json_rows(pl.scan_parquet(self._blob).slice(offset, limit).collect())


def _write_wide(frame: pl.DataFrame, file: io.BytesIO, metadata: dict[str, str]) -> None:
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
