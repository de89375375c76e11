"""Named values to the matrix that a model takes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.tabular.schema import Schema
from service.tabular.table import Table


class Encoded(NamedTuple):
    matrix: np.ndarray
    warnings: list[Notice]


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def encode_table(self, table: Table) -> Encoded:
        matrix = np.empty((table.n_rows, len(self.schema.columns)), order="F")
        for index, spec in enumerate(self.schema.columns):
            series = table.frame[spec.name]
            if spec.levels is not None:
                series = series.replace_strict(spec.levels, range(len(spec.levels)), default=None)
            matrix[:, index] = series.cast(pl.Float64).to_numpy()
        return Encoded(matrix, [])

    def encode_rows(self, rows: list[dict[str, Any]]) -> Encoded:
        names = {name for row in rows for name in row}
        return self.encode_columns({name: [row.get(name) for row in rows] for name in names})

    def encode_data(self, columns: list[str], data: list[list[Any]]) -> Encoded:
        return self.encode_rows([dict(zip(columns, row, strict=False)) for row in data])

    def encode_columns(self, columns: dict[str, list[Any]]) -> Encoded:
        try:
            return self.encode_table(Table(pl.DataFrame(columns, strict=False), []))
        except pl.exceptions.PolarsError as error:
            raise InvalidInput("invalid_value", str(error)) from error
