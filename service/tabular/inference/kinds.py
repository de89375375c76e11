"""The rules that decide whether a column of text holds numbers, dates or times."""

from collections import defaultdict
from typing import NoReturn

import numpy as np

from service.errors import InvalidInput, Notice
from service.tabular.cells import Place
from service.tabular.inference.profile import Typed, time_column
from service.tabular.inference.survey import TextColumn
from service.tabular.names import listed, quoted
from service.tabular.options import DateOrder, DecimalMark, ReadOptions
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.dates import NO_TIME
from service.tabular.parsing.numbers import units_in
from service.tabular.parsing.units import FRACTION, PERCENT, in_unit, without_unit

MARK_TRAITS: dict[DecimalMark | None, np.uint16] = {
    ".": trait.POINT,
    ",": trait.COMMA,
    None: trait.POINT | trait.COMMA,
}
_ORDER_TRAITS: dict[DateOrder | None, np.uint16] = {
    "dmy": trait.DMY,
    "mdy": trait.MDY,
    None: trait.DMY | trait.MDY,
}
# Above this share of numbers or dates, the other cells are mistakes and not levels.
_STRAY_SHARE = 0.95
_MOST_HEADER_ROWS = 3
_STRAY_REMEDY = (
    "Correct the cell, or add its value to `missing`, or add the column to `categorical`."
)


class Inference:
    def __init__(self, options: ReadOptions, place: Place) -> None:
        self.options, self.place = options, place
        self._remarks: dict[tuple[str, str], list[str]] = defaultdict(list)

    def warnings(self) -> list[Notice]:
        return [
            Notice(code, message.format(listed(sorted(items))))
            for (code, message), items in sorted(self._remarks.items())
        ]

    def remark(self, code: str, message: str, item: str) -> None:
        self._remarks[code, message].append(item)

    def cell(self, column: TextColumn, chosen: np.ndarray) -> str:
        """The first cell among the `chosen` of `column.used`, for a message."""
        row = int(np.isin(column.codes, column.used[chosen]).argmax())
        text = column.vocabulary.texts[int(column.codes[row])]
        return f"{quoted(text)} on {self.place(row)} of column {quoted(column.name)}"

    def _refuse_strays(self, column: TextColumn, wanted: np.uint16, what: str) -> None:
        fits = column.traits & wanted != 0
        if fits.all() or not fits.any():
            return
        share = column.counts[fits].sum() / column.counts.sum()
        if share >= _STRAY_SHARE:
            remedy, fields = _STRAY_REMEDY, ["missing", "categorical"]
            if not np.isin(column.codes[_MOST_HEADER_ROWS:], column.used[~fits]).any():
                remedy += " If that row is not data, set `skip_rows`."
                fields.append("skip_rows")
            raise InvalidInput(
                "stray_text",
                f"{self.cell(column, ~fits)} is not {what}, but nearly all of the column is. "
                + remedy,
                *fields,
            )
        # Among many different values, a word such as `None` is suspect however often it occurs.
        many_values = fits.sum() > (5 if share > 0.5 else 20)
        if many_values and column.texts(column.used[~fits]).n_unique() <= 3:
            self.remark(
                "read_as_text",
                "Columns that otherwise hold numbers or dates were read as text because of {}. "
                "If that means no value, add it to `missing`.",
                self.cell(column, ~fits),
            )

    def _refuse_mixture(
        self, column: TextColumn, one: np.uint16, other: np.uint16, remedy: str
    ) -> NoReturn:
        raise InvalidInput(
            "mixed_conventions",
            f"{self.cell(column, column.traits & other == 0)} and "
            f"{self.cell(column, column.traits & one == 0)} are spelled in different ways. "
            f"{remedy}, or add the column to `categorical`.",
            "categorical",
        )

    # Numbers

    def is_numeric(self, column: TextColumn) -> bool:
        if not len(column.used):
            # Numbers that `missing` names still show what the column is.
            traits = column.vocabulary.traits[column.placeholders[0]]
            return not len(traits) or bool((traits & MARK_TRAITS[None]).any())
        seen = int(np.bitwise_or.reduce(column.traits))
        if seen & trait.IS_CODE or not seen & MARK_TRAITS[None]:
            return False
        wanted = MARK_TRAITS[self.options.decimal]
        if column.shared & wanted:
            return True
        self._refuse_strays(column, wanted, "a number")
        if (column.traits & MARK_TRAITS[None]).all():
            if self.options.decimal is None:
                self._refuse_mixture(column, trait.POINT, trait.COMMA, "Use one decimal mark")
            self.remark(
                "other_decimal_mark",
                "Columns whose numbers do not fit `decimal` were read as text: {}.",
                quoted(column.name),
            )
        return False

    def numbers(self, column: TextColumn, mark: DecimalMark | None) -> np.ndarray:
        """Also sets the column's unit, if that is percent."""
        texts = column.texts(column.used)
        units = units_in(texts)
        if column.unit is None and PERCENT in units:
            column.unit = PERCENT
        # A currency sign on some cells only is harmless; `12%` beside `0.12` is not.
        if len(units.drop_nulls()) > 1 or (len(units) > 1 and column.unit == PERCENT):
            self.remark(
                "mixed_units",
                "Currency and percent signs are dropped, not converted, and they vary within {}.",
                quoted(column.name),
            )
        values = column.own(column.vocabulary.numbers.preferring(mark))
        if column.unit in (PERCENT, FRACTION):
            values = in_unit(values, column.texts(column.used, raw=True), column.unit)
        return column.spread(column.used, values, np.nan)

    def require_numbers(self, column: TextColumn, demand: str, *fields: str) -> TextColumn:
        """For a column that has to be numeric, whatever it looks like. `demand` says why."""
        if column.unit:
            cells = without_unit(column.texts(column.used, raw=True), column.unit)
            column = column.with_cells(cells, column.unit)
        wrong = column.traits & MARK_TRAITS[self.options.decimal] == 0
        if wrong.any():
            raise InvalidInput(
                "invalid_value",
                f"{demand}, but {self.cell(column, wrong)} is not a number. Correct the cell, or "
                "upload the file with its value in `missing`, or with another `decimal`.",
                *fields,
                "missing",
                "decimal",
            )
        return column

    # Dates and times

    def times(self, column: TextColumn, order: DateOrder | None = None) -> Typed | None:
        dates, order = column.vocabulary.dates, self.options.date_order or order
        if not (column.traits & (_ORDER_TRAITS[None] | trait.TIME)).any():
            return None
        fitting = column.shared & _ORDER_TRAITS[order]
        # `18.00.00` can only be a time; `10.03.04` is far more often a date.
        if column.shared & trait.TIME and not column.shared & _ORDER_TRAITS[None]:
            values = column.spread(column.used, column.own(dates.time_of_day), NO_TIME)
            return time_column(column.name, values, time_of_day=True)
        if not fitting:
            self._refuse_misfit_dates(column, order)
            return None
        differing = column.own(dates.dmy != dates.mdy)
        if fitting == _ORDER_TRAITS[None] and differing.any():
            raise InvalidInput(
                "ambiguous_date",
                f"{self.cell(column, differing)} may have the day or the month first, and no "
                "other date in the column shows which. Set `date_order` to dmy or mdy.",
                "date_order",
            )
        if order is None and differing.any():
            order = "dmy" if fitting == trait.DMY else "mdy"
        if column.own(dates.short_year).any():
            self.remark(
                "two_digit_years",
                "The last two digits of the dates in {} were read as a year from 1969 to 2068.",
                quoted(column.name),
            )
        values = column.spread(column.used, column.own(dates.under(order)), NO_TIME)
        zoned = bool(column.own(dates.zoned).any())
        return time_column(column.name, values, zoned=zoned, date_order=order)

    def _refuse_misfit_dates(self, column: TextColumn, order: DateOrder | None) -> None:
        if (column.traits & _ORDER_TRAITS[None]).all():
            if order is None:
                self._refuse_mixture(column, trait.DMY, trait.MDY, "Use one order of day and month")
            raise InvalidInput(
                "wrong_date_order",
                f"{self.cell(column, column.traits & _ORDER_TRAITS[order] == 0)} is no date with "
                f"`date_order` set to {order}. Change that option, or correct the cell.",
                "date_order",
            )
        self._refuse_strays(column, _ORDER_TRAITS[None], "a date")
        self._refuse_strays(column, trait.TIME, "a time")
