"""What a model remembers of its columns: enough to read any later input in the same way."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, StrictBool, StrictStr, model_validator

from service.tabular.columns import Kind, TimeKind
from service.tabular.names import Names
from service.tabular.options import Conventions, DateOrder
from service.tabular.parsing.dates import iso_time
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.tabular.parsing.words import MOST_WORDS, cells_for, commonest_words
from service.tabular.table import Table

# A column's words are chosen from about this many rows at most.
_ROWS_FOR_WORDS = 50_000


class ColumnSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: Kind
    # Sorted; a level's code is its position.
    levels: list[StrictStr | StrictBool] | None = None
    integral: bool = False
    time_kind: TimeKind | None = None
    date_order: DateOrder | None = None
    # A text column's vocabulary, the commonest first.
    words: list[StrictStr] | None = None
    # Set if the levels were made of numbers or dates, so that every spelling of one finds it.
    levels_of: Literal["numeric", "datetime"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.levels is not None) != (self.kind == "categorical"):
            raise ValueError("a categorical column has levels, and no other does")
        if (self.time_kind is not None) != ("datetime" in (self.kind, self.levels_of)):
            raise ValueError("a column of dates or times has a time_kind, and no other does")
        if (self.words is not None) != (self.kind == "text"):
            raise ValueError("a text column has words, and no other does")
        if self.words and not len(set(self.words)) == len(self.words) <= MOST_WORDS:
            raise ValueError(f"words must be distinct, and at most {MOST_WORDS}")
        if self.levels and (
            len(set(map(type, self.levels))) > 1 or self.levels != sorted(set(self.levels))
        ):
            raise ValueError("levels must be of one type, distinct and sorted")
        return self

    def label(self, number: float) -> str | bool | int | float:
        """Any finite matrix value as users write it. For text, that is its length."""
        number = float(number)
        if self.levels:
            return self.levels[min(max(int(number), 0), len(self.levels) - 1)]
        if self.kind == "datetime":
            return iso_time(number, self.time_kind)
        exact = number.is_integer() and abs(number) < EXACT_INTEGERS
        return int(number) if self.integral and exact else number


class Schema(BaseModel):
    """The encoded matrix has a column for each of `columns`, and then the word flags of each text
    column, packed as `WordIndex` describes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: list[ColumnSpec]
    conventions: Conventions = Conventions()

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if len({column.name for column in self.columns}) != len(self.columns):
            raise ValueError("column names must be distinct")
        return self

    @property
    def width(self) -> int:
        """The number of columns in the encoded matrix."""
        return self.word_cells(len(self.columns) - 1).stop if self.columns else 0

    def word_cells(self, column: int) -> slice:
        """The matrix columns that hold this column's word flags."""
        cells = [cells_for(len(spec.words)) if spec.words else 0 for spec in self.columns]
        start = len(cells) + sum(cells[:column])
        return slice(start, start + cells[column])

    @classmethod
    def from_table(cls, table: Table, names: Sequence[str], *, max_levels: int = 65_534) -> Self:
        """Past `max_levels` the commonest levels are kept; the rest encode as missing."""
        known = Names(column.name for column in table.columns)
        specs = []
        for position in map(known.require, names):
            column = table.columns[position]
            levels = words = levels_of = None
            if column.kind == "categorical":
                levels = _levels(table, position, max_levels)
                uploaded = table.uploaded_kinds.get(column.name)
                if uploaded == "numeric" or uploaded == "datetime":
                    levels_of = uploaded
            elif column.kind == "text":
                texts = table.frame.to_series(position).alias("").drop_nulls()
                sample = texts.gather_every(len(texts) // _ROWS_FOR_WORDS + 1)
                words = commonest_words(sample.cast(pl.String))
            specs.append(
                ColumnSpec(
                    name=column.name,
                    kind=column.kind,
                    levels=levels,
                    words=words,
                    levels_of=levels_of,
                    integral=column.integral or column.kind == "text",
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
