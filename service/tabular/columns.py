"""A typed column's description."""

from typing import Literal

from pydantic import BaseModel, Field

from service.tabular.options import DateOrder

Kind = Literal["numeric", "categorical", "datetime", "text"]
# The kinds that a job can ask for.
ChosenKind = Literal["numeric", "categorical", "text"]
TimeKind = Literal["date", "timestamp", "time"]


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
