"""Bytes to a typed table."""

import polars as pl

from service.errors import InvalidInput
from service.settings import Settings
from service.tabular.options import ReadOptions
from service.tabular.table import Column, Table


def read_table(
    data: bytes,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
) -> Table:
    try:
        if data[:4] == b"PAR1":
            frame = pl.read_parquet(data)
        else:
            frame = pl.read_csv(
                data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), infer_schema_length=None
            )
    except pl.exceptions.PolarsError as error:
        raise InvalidInput("unreadable_file", str(error)) from error
    if not frame.height:
        raise InvalidInput("no_rows", "The file has no rows.")
    frame = frame.with_columns(
        s.cast(pl.String)
        for s in frame
        if s.name in options.categorical or not (s.dtype.is_numeric() or s.dtype == pl.Boolean)
    )
    columns = [
        Column(
            name=s.name,
            kind="numeric" if s.dtype.is_numeric() else "categorical",
            n_missing=s.null_count(),
            n_distinct=s.drop_nulls().n_unique(),
            integral=s.dtype.is_integer(),
        )
        for s in frame
    ]
    return Table(frame, columns)
