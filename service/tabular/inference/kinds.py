"""The rules that decide what a column of text holds."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.tabular.cells import Place, at, dictionary_encoded
from service.tabular.inference.profile import Typed, level_column, time_column
from service.tabular.inference.prose import as_text_column, is_prose, varies_like_prose
from service.tabular.names import listed, quoted
from service.tabular.options import DateOrder, DecimalMark, ReadOptions
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.dates import NO_TIME
from service.tabular.parsing.levels import merge_key
from service.tabular.parsing.numbers import Numbers, units_in
from service.tabular.parsing.vocabulary import Vocabulary

PROSE_IS_TEXT = False
_NO_VALUE = trait.ABSENT | trait.PLACEHOLDING
_MARK_TRAITS: dict[DecimalMark | None, np.uint16] = {
    ".": trait.POINT,
    ",": trait.COMMA,
    None: trait.POINT | trait.COMMA,
}
_ORDER_TRAITS: dict[DateOrder | None, np.uint16] = {
    "dmy": trait.DMY,
    "mdy": trait.MDY,
    None: trait.DMY | trait.MDY,
}
# A table over the whole vocabulary pays only while that is at most this many times the rows.
_SPARSE = 32
# Above this share of numbers or dates, the other cells are mistakes and not levels.
_STRAY_SHARE = 0.95
_STRAY_REMEDY = (
    "Correct the cell, or add its value to `missing`, or add the column to `categorical`."
)


@dataclass
class TextColumn:
    name: str
    vocabulary: Vocabulary
    codes: np.ndarray  # Each row's text, in the vocabulary.
    used: np.ndarray  # The distinct codes, less those that mean no value in a typed column.
    counts: np.ndarray
    traits: np.ndarray
    shared: int  # The traits that all of `used` have.
    placeholders: tuple[np.ndarray, np.ndarray]  # Codes and counts of `NA` and the like.

    def own(self, values: np.ndarray) -> np.ndarray:
        """From a value for each text of the vocabulary, those of `used`."""
        return values if len(self.used) == len(values) else values.take(self.used)

    def texts(self, used: np.ndarray) -> pl.Series:
        texts = self.vocabulary.texts
        return texts if used is self.used and len(used) == len(texts) else texts[at(used)]

    def spread(self, used: np.ndarray, values: np.ndarray, none: float) -> np.ndarray:
        """Each row's value, given that of each text in `used`, and `none` for the others."""
        if used is self.codes:
            return values
        if len(self.vocabulary) <= _SPARSE * len(self.codes):
            lookup = np.full(len(self.vocabulary), none, values.dtype)
            lookup[used] = values
            return lookup.take(self.codes)
        order = np.argsort(used)
        found = np.append(order, -1)[np.searchsorted(used[order], self.codes)]
        found[np.append(used, 0)[found] != self.codes] = -1
        return np.append(values, values.dtype.type(none))[found]


def survey(name: str, vocabulary: Vocabulary, codes: np.ndarray | None = None) -> TextColumn:
    """Without `codes`, the vocabulary is the column itself."""
    if codes is None:
        used = codes = np.arange(len(vocabulary), dtype=np.uint32)
        counts: np.ndarray = np.ones(len(codes), np.uint8)
    elif len(vocabulary) <= _SPARSE * len(codes):
        counts = np.bincount(codes)
        used = counts.nonzero()[0]
        counts = counts[used]
    else:
        used, counts = np.unique(codes, return_counts=True)
    traits = vocabulary.traits if used is codes else vocabulary.traits.take(used)
    soft = traits & _NO_VALUE == trait.PLACEHOLDING
    placeholders = used[soft], counts[soft]
    valued = traits & _NO_VALUE == 0
    if not valued.all():
        used, counts, traits = used[valued], counts[valued], traits[valued]
    shared = int(np.bitwise_and.reduce(traits)) if len(used) else 0
    return TextColumn(name, vocabulary, codes, used, counts, traits, shared, placeholders)


class Inference:
    def __init__(self, options: ReadOptions, place: Place) -> None:
        self.options, self.place = options, place
        self._remarks: dict[tuple[str, str], list[str]] = defaultdict(list)

    def warnings(self) -> list[Notice]:
        return [
            Notice(code, message.format(listed(sorted(items))))
            for (code, message), items in sorted(self._remarks.items())
        ]

    def _remark(self, code: str, message: str, item: str) -> None:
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
            raise InvalidInput(
                "stray_text",
                f"{self.cell(column, ~fits)} is not {what}, but nearly all of the column is. "
                + _STRAY_REMEDY,
            )
        # Among many different values, a word such as `None` is suspect however often it occurs.
        many_values = fits.sum() > (5 if share > 0.5 else 20)
        if many_values and column.texts(column.used[~fits]).n_unique() <= 3:
            self._remark(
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
        )

    # Numbers

    def is_numeric(self, column: TextColumn) -> bool:
        if not len(column.used):
            # Numbers that `missing` names still show what the column is.
            traits = column.vocabulary.traits[column.placeholders[0]]
            return not len(traits) or bool((traits & _MARK_TRAITS[None]).any())
        seen = int(np.bitwise_or.reduce(column.traits))
        if seen & trait.IS_CODE or not seen & _MARK_TRAITS[None]:
            return False
        wanted = _MARK_TRAITS[self.options.decimal]
        if column.shared & wanted:
            return True
        self._refuse_strays(column, wanted, "a number")
        if (column.traits & _MARK_TRAITS[None]).all():
            if self.options.decimal is None:
                self._refuse_mixture(column, trait.POINT, trait.COMMA, "Use one decimal mark")
            self._remark(
                "other_decimal_mark",
                "Columns whose numbers do not fit `decimal` were read as text: {}.",
                quoted(column.name),
            )
        return False

    def decimal_mark(
        self, columns: list[TextColumn], known: DecimalMark | None, delimiter: str | None
    ) -> DecimalMark | None:
        """The file's convention. `known` is what its plain numbers have already shown."""
        if self.options.decimal:
            return self.options.decimal
        for column in columns:
            if column.shared & _MARK_TRAITS[None] not in (trait.POINT, trait.COMMA):
                continue
            mark: DecimalMark = "." if column.shared & trait.POINT else ","
            if known not in (None, mark):
                raise InvalidInput(
                    "mixed_conventions",
                    f"{self.cell(column, column.traits & _MARK_TRAITS[known] == 0)} needs "
                    f"{mark!r} as the decimal mark, but another column needs {known!r}. Set "
                    "`decimal`, or add the column that is not numbers to `categorical`.",
                )
            known = mark
        for column in columns if known is None else ():
            ambiguous = self._numbers(column).ambiguous()
            if ambiguous.any() and delimiter == ";":
                raise InvalidInput(
                    "ambiguous_decimal",
                    f"{self.cell(column, ambiguous)} may have a decimal mark or a thousands "
                    "separator, and no other number in the file shows which. Set `decimal` to "
                    "'.' or ','.",
                )
            if ambiguous.any():
                return "."
        return known

    def _numbers(self, column: TextColumn) -> Numbers:
        return Numbers(*map(column.own, column.vocabulary.numbers))

    def numbers(self, column: TextColumn, mark: DecimalMark | None) -> np.ndarray:
        units = units_in(column.texts(column.used))
        # A currency sign on some cells only is harmless; `12%` beside `0.12` is not.
        if len(units.drop_nulls()) > 1 or (len(units) > 1 and "%" in units):
            self._remark(
                "mixed_units",
                "Currency and percent signs are dropped, not converted, and they vary within {}.",
                quoted(column.name),
            )
        return column.spread(column.used, column.own(column.vocabulary.numbers.under(mark)), np.nan)

    # Dates and times

    def times(self, column: TextColumn) -> Typed | None:
        dates, order = column.vocabulary.dates, self.options.date_order
        if not (column.traits & (_ORDER_TRAITS[None] | trait.TIME)).any():
            return None
        fitting = column.shared & _ORDER_TRAITS[order]
        # `18.00.00` can only be a time; `10.03.04` is far more often a date.
        if column.shared & trait.TIME and not column.shared & _ORDER_TRAITS[None]:
            values = column.spread(column.used, column.own(dates.time_of_day), NO_TIME)
            return time_column(column.name, values, time_of_day=True)
        if not fitting:
            self._refuse_misfit_dates(column)
            return None
        differing = column.own(dates.dmy != dates.mdy)
        if fitting == _ORDER_TRAITS[None] and differing.any():
            raise InvalidInput(
                "ambiguous_date",
                f"{self.cell(column, differing)} may have the day or the month first, and no "
                "other date in the column shows which. Set `date_order` to `dmy` or `mdy`.",
            )
        if order is None and differing.any():
            order = "dmy" if fitting == trait.DMY else "mdy"
        if column.own(dates.short_year).any():
            self._remark(
                "two_digit_years",
                "The last two digits of the dates in {} were read as a year from 1969 to 2068.",
                quoted(column.name),
            )
        values = column.spread(column.used, column.own(dates.under(order)), NO_TIME)
        zoned = bool(column.own(dates.zoned).any())
        return time_column(column.name, values, zoned=zoned, date_order=order)

    def _refuse_misfit_dates(self, column: TextColumn) -> None:
        order = self.options.date_order
        if (column.traits & _ORDER_TRAITS[None]).all():
            if order is None:
                self._refuse_mixture(column, trait.DMY, trait.MDY, "Use one order of day and month")
            raise InvalidInput(
                "wrong_date_order",
                f"{self.cell(column, column.traits & _ORDER_TRAITS[order] == 0)} is no date with "
                f"`date_order={order}`. Change that option, or correct the cell.",
            )
        self._refuse_strays(column, _ORDER_TRAITS[None], "a date")
        self._refuse_strays(column, trait.TIME, "a time")

    # Levels and text

    def prose(self, column: TextColumn) -> Typed | None:
        n_present = int(column.counts.sum())
        if not (PROSE_IS_TEXT and varies_like_prose(len(column.used), n_present)):
            return None
        if not is_prose(column.name, column.texts(column.used)):
            return None
        series, described = self.levels(column, quietly=True)
        return Typed(series, as_text_column(described))

    def levels(self, column: TextColumn, quietly: bool = False) -> Typed:
        if len(column.used) and (column.traits & (trait.TRUE | trait.FALSE)).all():
            truth = (column.traits & trait.TRUE != 0).astype(np.uint32)
            counts = np.bincount(truth, column.counts, 2).astype(np.int64)
            codes = column.spread(column.used, truth, 2)
            return level_column(column.name, pl.Series([False, True]), counts, codes)
        used, counts = column.used, column.counts
        if len(column.placeholders[0]):
            used = np.concatenate([used, column.placeholders[0]])
            counts = np.concatenate([counts, column.placeholders[1]])
        levels, level_of_text = column.texts(used), np.arange(len(used), dtype=np.uint32)
        if (leaders := self._leaders(column, used, counts, quietly)) is not None:
            is_leader = leaders == level_of_text
            levels = levels.filter(is_leader)
            level_of_text = (np.cumsum(is_leader, dtype=np.uint32) - 1).take(leaders)
            counts = np.bincount(level_of_text, counts).astype(np.int64)
        codes = column.spread(used, level_of_text, len(levels))
        return level_column(column.name, levels, counts, codes)

    def _leaders(
        self, column: TextColumn, used: np.ndarray, counts: np.ndarray, quietly: bool
    ) -> np.ndarray | None:
        """For each text, the position of its level's commonest spelling. None if none are alike."""
        if column.vocabulary.lookalikes is None:
            return None
        likeness = column.vocabulary.lookalikes.take(used)
        positions = np.flatnonzero(likeness)
        if len(positions) < 2 or len(np.unique(likeness[positions])) == len(positions):
            return None
        # Equal texts first, which may be very many; then the few that differ in spelling.
        texts, spelling = dictionary_encoded(column.texts(used[positions]))
        totals = np.bincount(spelling, counts[positions])
        example = np.empty(len(texts), np.int32)
        example[spelling] = positions
        differing = np.flatnonzero(pl.Series(likeness[example]).is_duplicated().to_numpy())
        groups = defaultdict(list)
        for code, text in zip(differing.tolist(), texts[at(differing)], strict=True):
            groups[merge_key(text, self.options.case_sensitive)].append((-totals[code], text, code))
        for (_, best, leader), *others in map(sorted, groups.values()):
            for _, text, code in others:
                example[code] = example[leader]
                if quietly:
                    continue
                self._remark(
                    "merged_levels",
                    "Spellings of one level were merged: {}. "
                    "Set `case_sensitive` if case tells levels apart.",
                    f"{quoted(text)} into {quoted(best)} in column {quoted(column.name)}",
                )
        leaders = np.arange(len(used), dtype=np.uint32)
        leaders[positions] = example[spelling]
        return leaders
