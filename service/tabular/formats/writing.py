"""Tables out: CSV that is safe to open in a spreadsheet, or exact Parquet."""

import itertools
from collections.abc import Iterable, Iterator
from typing import IO, Literal

import polars as pl

from service.tabular.parsing.series import as_numbers

# A spreadsheet runs text that starts with one of these. Signed numbers and bare signs are harmless.
_FORMULA = r"^(?:[\t\r]|\s*[=@+\-])"
_HARMLESS = r"^\s*(?:[+\-]+|[=@]|[+\-][$€£]?[0-9.,]+(?:[eE][+\-]?[0-9]+)?%?)\s*$"


def write_table(
    frames: Iterable[pl.DataFrame], file: IO[bytes], format: Literal["csv", "parquet"]
) -> None:
    """Writes one or more frames of the same schema as one table."""
    if format == "parquet":
        _write_parquet(iter(frames), file)
        return
    for index, frame in enumerate(frames):
        _defused(frame).write_csv(file, include_header=index == 0)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(frames)
    # Scores rarely repeat or shrink, and trying costs more than writing them.
    texts = [name for name, dtype in first.schema.items() if not dtype.is_float()]
    with pq.ParquetWriter(
        file, first.to_arrow().schema, use_dictionary=texts, write_statistics=False
    ) as writer:
        for frame in itertools.chain([first], frames):
            writer.write_table(frame.to_arrow())


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    names = _defused_text(pl.Series(frame.columns, dtype=pl.String))
    columns = zip(names, frame, strict=True)
    return pl.DataFrame([_for_csv(series.alias("")).alias(name) for name, series in columns])


def _for_csv(series: pl.Series) -> pl.Series:
    if series.dtype in (pl.String, pl.Enum, pl.Categorical):
        return _defused_text(series.cast(pl.String))
    return (
        pl.Series(as_numbers(series), nan_to_null=True) if series.dtype == pl.Duration else series
    )


def _defused_text(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA)
    if not runs.any():
        return text
    return ("'" + text).zip_with(runs & ~text.str.contains(_HARMLESS), text)
