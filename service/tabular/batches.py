"""A file to score, as batches of encoded rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from service.settings import Settings
from service.tabular.encoding import Encoded, Encoder
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table


def encode_file(
    encoder: Encoder,
    data: bytes,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Encoded, pl.DataFrame]]:
    table = read_table(data, options, settings, content_type=content_type, filename=filename)
    yield encoder.encode_table(table), table.frame.select(keep)
