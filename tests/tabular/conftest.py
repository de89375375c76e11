import io
import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from service.errors import ServiceError
from service.settings import Settings
from service.tabular.encoding.batches import encode_file
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.tabular.table import StoredTable

SETTINGS = Settings(threads=2)


def as_bytes(content):
    """In text, ` / ` separates lines."""
    return content if isinstance(content, bytes) else content.replace(" / ", "\n").encode()


@pytest.fixture
def read():
    def read(content, settings=SETTINGS, **options):
        return read_table(as_bytes(content), ReadOptions(**options), settings)

    return read


@pytest.fixture
def columns(read):
    """The file as {name: values}, after a trip through storage."""

    def columns(content, **options):
        stored = StoredTable(read(content, **options).to_parquet())
        rows = stored.rows(0, stored.n_rows)
        return {column.name: [row[column.name] for row in rows] for column in stored.columns}

    return columns


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(ServiceError) as caught:
            read(content, **options)
        return caught.value

    return refusal


@pytest.fixture
def encoder_for(read):
    """An encoder of all of a file's columns, as a model has it after a restart."""

    def encoder_for(content, **options):
        table = StoredTable(read(content, **options).to_parquet()).select()
        schema = Schema.from_table(table, [column.name for column in table.columns])
        return Encoder(Schema.model_validate_json(schema.model_dump_json()))

    return encoder_for


@pytest.fixture
def score():
    """A file's matrix, warnings and kept columns."""

    def score(encoder, content, keep=(), **options):
        batches = list(
            encode_file(encoder, as_bytes(content), ReadOptions(**options), SETTINGS, keep=keep)
        )
        return (
            np.vstack([encoded.matrix for encoded, _ in batches]),
            [warning for encoded, _ in batches for warning in encoded.warnings],
            pl.concat([kept for _, kept in batches]),
        )

    return score


class Files:
    """Writes {name: values} in each binary format."""

    @staticmethod
    def parquet(columns, **options):
        file = io.BytesIO()
        pq.write_table(pa.table(columns), file, **options)
        return file.getvalue()

    @staticmethod
    def xlsx(columns, top=0):
        file = io.BytesIO()
        with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            sheet = book.add_worksheet("data")
            for position, (name, values) in enumerate(columns.items()):
                sheet.write_column(top, position, [name, *values])
        return file.getvalue()

    @staticmethod
    def rows(columns):
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def json(self, columns):
        return json.dumps(self.rows(columns), indent=1, default=str).encode()

    def jsonl(self, columns):
        return "\n".join(json.dumps(row, default=str) for row in self.rows(columns)).encode()


@pytest.fixture
def files():
    return Files()


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a small file span many blocks, as a large one does."""
    monkeypatch.setattr("service.tabular.formats.text.PIECE", 200)


@pytest.fixture
def messy(real_data):
    return lambda name: (real_data / "messy" / name).read_bytes()
