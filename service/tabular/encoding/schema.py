"""What a model remembers of its columns: enough to read any later input in the same way."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, StrictBool, StrictStr, model_validator

from service.tabular.names import Names
from service.tabular.options import Conventions, DateOrder
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.tabular.table import Kind, Table, TimeKind

_EPOCH = datetime(1970, 1, 1)


def iso_time(seconds: float, time_kind: TimeKind | None) -> str:
    moment = _EPOCH + timedelta(seconds=seconds)
    if time_kind == "date":
        return moment.date().isoformat()
    return moment.time().isoformat() if time_kind == "time" else moment.isoformat()


class ColumnSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: Kind
    # Sorted; a level's code is its position.
    levels: list[StrictStr | StrictBool] | None = None
    integral: bool = False
    time_kind: TimeKind | None = None
    date_order: DateOrder | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.levels is not None) != (self.kind == "categorical"):
            raise ValueError("a categorical column has levels, and no other does")
        if (self.time_kind is not None) != (self.kind == "datetime"):
            raise ValueError("a datetime column has a time_kind, and no other does")
        if self.levels and (
            len(set(map(type, self.levels))) > 1 or self.levels != sorted(set(self.levels))
        ):
            raise ValueError("levels must be of one type, distinct and sorted")
        return self

    def label(self, number: float) -> str | bool | int | float:
        """A matrix value as users write it."""
        number = float(number)
        if self.levels is not None:
            return self.levels[int(number)]
        if self.kind == "datetime":
            return iso_time(number, self.time_kind)
        exact = number.is_integer() and abs(number) <= EXACT_INTEGERS
        return int(number) if self.integral and exact else number


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: list[ColumnSpec]
    conventions: Conventions = Conventions()

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if len({column.name for column in self.columns}) != len(self.columns):
            raise ValueError("column names must be distinct")
        return self

    @classmethod
    def from_table(cls, table: Table, names: Sequence[str], *, max_levels: int = 65_534) -> Self:
        """Past `max_levels` the commonest levels are kept; the rest encode as missing."""
        known = Names(column.name for column in table.columns)
        specs = []
        for position in map(known.require, names):
            column = table.columns[position]
            levels = None
            if column.kind == "categorical":
                levels = _levels(table, position, max_levels)
            specs.append(
                ColumnSpec(
                    name=column.name,
                    kind=column.kind,
                    levels=levels,
                    integral=column.integral,
                    time_kind=column.time_kind,
                    date_order=column.date_order,
                )
            )
        return cls(columns=specs, conventions=table.conventions)


def _levels(table: Table, position: int, most: int) -> list[str | bool]:
    if position in table.enums and len(table.enums[position][0]) <= most:
        names, codes = table.enums[position]
        if codes.has_nulls():
            codes = codes.alias("").drop_nulls()
        # A table that is a part of a dataset may lack some of the levels.
        return sorted(names[code] for code in np.bincount(codes.to_numpy()).nonzero()[0].tolist())
    series = table.frame.to_series(position).alias("")
    levels = series.unique().drop_nulls()
    if len(levels) > most:
        counts = series.drop_nulls().cast(pl.String).alias("level").value_counts()
        levels = counts.sort("count", "level", descending=[True, False])["level"].head(most)
    return sorted(levels.to_list())
