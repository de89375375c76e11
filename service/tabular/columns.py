"""A typed column's description."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from service.tabular.options import DateOrder

Kind = Literal["numeric", "categorical", "datetime", "text"]
# The kinds that a job can ask for.
ChosenKind = Literal["numeric", "categorical", "text"]
TimeKind = Literal["date", "timestamp", "time"]

# A longer text is never a level or a class.
LONGEST_LEVEL = 500
_LONGEST_SHOWN = 100


class LevelCount(BaseModel):
    value: bool | str
    count: int

    @field_validator("value")
    @classmethod
    def _cut_short(cls, value: bool | str) -> bool | str:
        too_long = isinstance(value, str) and len(value) > _LONGEST_SHOWN
        return str(value)[: _LONGEST_SHOWN - 3] + "..." if too_long else value


class Column(BaseModel):
    name: str
    kind: Kind
    n_missing: int
    n_distinct: int
    identifier: bool = Field(False, description="Names its row, so jobs leave it out by default.")
    integral: bool = Field(False, description="Numeric, and every value is whole.")
    unit: str | None = Field(
        None,
        description="What the numbers were written in: `%`, `fraction` (0.12 shown as 12%), "
        "`duration` (seconds), or a suffix such as `kg`.",
    )
    min: int | float | str | None = Field(None, description="Dates and times are in ISO 8601.")
    max: int | float | str | None = None
    mean: float | None = None
    top_levels: list[LevelCount] | None = Field(
        None, description="The commonest values, cut to 100 characters."
    )
    time_kind: TimeKind | None = Field(None, description="What a `datetime` column holds.")
    date_order: DateOrder | None = Field(None, description="How its dates were spelled.")
