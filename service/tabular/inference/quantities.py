"""Columns of numbers that all have one unit."""

import re

import polars as pl

from service.tabular.cells import matches
from service.tabular.inference.kinds import MARK_TRAITS, Inference
from service.tabular.inference.survey import TextColumn
from service.tabular.names import quoted
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.units import (
    CLOCK,
    DURATION,
    MULTIPLIERS,
    SPELLED_DURATION,
    SUFFIXED,
    without_unit,
)

_SAMPLE = 200
# A few values, such as `36 months` and `60 months`, serve as well as levels.
_FEW_VALUES = 10
_MONTH_AND_NUMBER = r"(?i)^(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ']+\d\d?$"
_NEARLY_A_VALUE = rf"^[$€£<>~]?\s?{SUFFIXED[1:]}|^(?:[0-9]+ ?[a-z]+ ?)+$|{_MONTH_AND_NUMBER}"


def unit_of(texts: pl.Series) -> str | None:
    """The one unit that all of these have. A zero needs none."""
    texts = texts.filter(texts != "0")
    if not len(texts):
        return None
    if texts.str.contains(CLOCK).all():
        # Beside `1:02:10`, `45:30` is minutes and seconds; alone it is hours and minutes.
        return DURATION if texts.str.count_matches(":").n_unique() == 1 else None
    suffix = texts.head(1).str.extract(SUFFIXED)[0]
    if suffix and (texts.str.extract(SUFFIXED).fill_null("") == suffix).all():
        return None if suffix in MULTIPLIERS else str(suffix)
    if not texts.str.contains(SPELLED_DURATION).all():
        return None
    # Beside days alone, `3m` may be months.
    unclear = texts.str.contains(r"(?i)m(?:[^a-z]|$)").any()
    return None if unclear and not texts.str.contains("(?i)[0-9] ?[hs]").any() else DURATION


def quantities(inference: Inference, column: TextColumn) -> TextColumn | None:
    """The column without its unit, if it is then numeric."""
    if column.shared & (trait.TIME | trait.DMY | trait.MDY) or not len(column.used):
        return None
    if not re.match("[-+\u2212]?[0-9]", column.vocabulary.texts[int(column.used[0])]):
        return None
    unit = unit_of(_sample(column))
    if unit is None:
        return None
    texts = column.texts(column.used)
    if unit_of(texts) != unit or not (_varies(column) or texts.str.contains(CLOCK).any()):
        return None
    bare = column.with_cells(without_unit(texts, unit), unit)
    if (bare.traits & trait.IS_CODE).any() or not bare.shared & MARK_TRAITS[
        inference.options.decimal
    ]:
        return None
    inference.remark(
        "read_with_unit",
        "Columns with one unit were read as numbers: {}. Add one to `categorical` if it is codes.",
        f"{quoted(column.name)} in {'seconds' if unit == DURATION else quoted(unit)}",
    )
    return bare


def warn_of_lost_order(inference: Inference, column: TextColumn) -> None:
    """For a column that stays levels, although most of it looks like amounts or months."""
    if len(column.used) <= _FEW_VALUES:
        return
    sample = _sample(column)
    nearly = matches(sample, f"{CLOCK}|{_NEARLY_A_VALUE}")
    if nearly.any() and (nearly | matches(sample, "^[$€£]?[0-9.,]+$")).mean() >= 0.9:
        inference.remark(
            "units_as_text",
            "Columns of amounts or dates without one unit or spelling were read as levels, which "
            "have no order: {}. Write them as plain numbers or full dates.",
            f"{quoted(column.name)}, as in {quoted(sample[int(nearly.argmax())])}",
        )


def _sample(column: TextColumn) -> pl.Series:
    return column.texts(column.used[:: len(column.used) // _SAMPLE + 1])


def _varies(column: TextColumn) -> bool:
    return len(column.used) > min(_FEW_VALUES, column.counts.sum() / 2)
