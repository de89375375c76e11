"""What a model remembers of its columns: enough to read any later input in the same way."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, StrictBool, StrictStr, model_validator

from service.errors import Notice
from service.tabular.columns import LONGEST_LEVEL, Kind, TimeKind
from service.tabular.names import Names, listed, quoted
from service.tabular.options import Conventions, DateOrder
from service.tabular.parsing.dates import iso_time
from service.tabular.parsing.numbers import EXACT_INTEGERS
from service.tabular.parsing.words import MOST_WORDS, cells_for, commonest_words
from service.tabular.table import Table

# A column's words are chosen from about this many rows at most.
_ROWS_FOR_WORDS = 50_000
MOST_LEVELS = 65_534
# Where this many rows, and this share of them, have a level of their own, new rows will too.
# Pooling those levels with missing shows the trees what to predict for a level that is new.
_MANY_LONE_ROWS, _LONE_SHARE = 20, 0.1


class ColumnSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: Kind
    # Sorted; a level's code is its position.
    levels: list[StrictStr | StrictBool] | None = None
    # How many of the training table's levels are not among `levels`, and count as missing.
    n_pooled: int = 0
    unit: str | None = None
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
    def from_table(
        cls, table: Table, names: Sequence[str], *, max_levels: int | None = None
    ) -> Self:
        """Rare levels are pooled with missing, unless `max_levels` is given, as for a target."""
        known = Names(column.name for column in table.columns)
        specs = []
        for position in map(known.require, names):
            column = table.columns[position]
            levels, words, levels_of, n_pooled = None, None, None, 0
            if column.kind == "categorical":
                levels, n_pooled = _levels(table, position, max_levels)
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
                    n_pooled=n_pooled,
                    unit=column.unit,
                    levels_of=levels_of,
                    integral=column.integral or column.kind == "text",
                    time_kind=column.time_kind,
                    date_order=column.date_order,
                )
            )
        return cls(columns=specs, conventions=table.conventions)

    def warnings(self) -> list[Notice]:
        """For the job that chose these levels."""
        pooled = [f"{s.n_pooled:,} in {quoted(s.name)}" for s in self.columns if s.n_pooled]
        message = (
            f"Some levels count as missing: {listed(pooled)}. A column keeps its {MOST_LEVELS:,} "
            f"commonest levels, none of more than {LONGEST_LEVEL} characters, and none that is in "
            "one row only if many are."
        )
        return [Notice("rare_levels", message)] if pooled else []


def _levels(table: Table, position: int, most: int | None) -> tuple[list[str | bool], int]:
    """The levels to keep, and how many others there are."""
    if position in table.enums:
        names, codes = table.enums[position]
        if codes.has_nulls():
            codes = codes.alias("").drop_nulls()
        counts = np.bincount(codes.to_numpy(), minlength=len(names))
    else:
        found = table.frame.to_series(position).alias("level").drop_nulls().value_counts()
        found = found.sort("level")
        names, counts = found["level"].to_list(), found["count"].to_numpy()
    # A table that is a part of a dataset may lack some of the levels.
    kept = np.flatnonzero(counts)
    n_levels, n_lone = len(kept), np.count_nonzero(counts == 1)
    if most is None:
        if n_lone >= max(_MANY_LONE_ROWS, _LONE_SHARE * counts.sum()):
            kept = np.flatnonzero(counts > 1)
        kept = kept[[len(str(names[code])) <= LONGEST_LEVEL for code in kept.tolist()]]
    kept = kept[np.argsort(-counts[kept].astype(np.int64), kind="stable")[: most or MOST_LEVELS]]
    return sorted(names[code] for code in kept.tolist()), n_levels - len(kept)
