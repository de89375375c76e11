"""What a user can say about a file when its content leaves room for doubt."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Format = Literal["csv", "tsv", "parquet", "xlsx", "json", "jsonl"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Format | None = Field(
        None, description="By default known from the first bytes, content type or file name."
    )
    delimiter: str | None = Field(
        None,
        description="The character between cells, or `tab` or `space`. "
        "By default found among comma, semicolon, tab and `|`.",
    )
    encoding: str | None = Field(
        None, description="The text encoding, such as `cp1252` or `utf-16`. By default UTF-8."
    )
    decimal: DecimalMark | None = Field(
        None, description="The decimal mark. By default the file's numbers decide."
    )
    date_order: DateOrder | None = Field(
        None, description="Whether 01/02/2024 has the day (`dmy`) or the month (`mdy`) first."
    )
    header_row: int | None = Field(
        None,
        ge=0,
        description="The line that holds the column names, counted from 1; 0 if there is none.",
    )
    skip_rows: int | None = Field(
        None, ge=0, description="How many rows under the header are not data, such as units."
    )
    sheet: str | None = Field(
        None, description="The xlsx sheet, by name or by position from 1. By default the first."
    )
    case_sensitive: bool = Field(
        False, description="Keep `Oslo`, `oslo` and `OSLO` as three levels."
    )
    missing: list[str] = Field(
        default_factory=list, description="More values that mean missing, such as `-999`."
    )
    categorical: list[str] = Field(
        default_factory=list, description="Columns to read as levels, whatever they hold."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = _DELIMITER_NAMES.get(value, value)
        if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n\0':
            raise ValueError("give one ASCII character, not a letter, digit, quote or line end")
        return value


class Conventions(BaseModel):
    """How a dataset was read. Its models read their input in the same way."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # None if no number in the file told the two marks apart.
    decimal: DecimalMark | None = None
    case_sensitive: bool = False
    missing: list[str] = []
    # Names that the file had more than once, so that a file to score may too.
    repeated_names: list[str] = []
    # The rules that read it. A model reads by those of its dataset, so its answers never change.
    version: Literal[1, 2] = 1
