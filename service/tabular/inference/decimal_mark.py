"""A file's decimal mark, which settles whether `1,234` is above a thousand."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import matches
from service.tabular.inference.kinds import MARK_TRAITS, Inference
from service.tabular.inference.survey import TextColumn
from service.tabular.options import DecimalMark
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.numbers import AMBIGUOUS

_MANY_VALUES = 5


def is_usual(mark: DecimalMark, delimiter: str | None) -> bool:
    """A point is taken without evidence, except between semicolons."""
    return mark == "." and delimiter != ";"


def is_decisive(texts: pl.Series, share: float, delimiter: str | None) -> bool:
    """Whether a column's cells that fit only one mark may decide it for other columns too.

    `share` is their part of the column. A few odd cells may not, nor lists of answers like `1,3`
    and `3,1`, in which none comes twice.
    """
    texts = texts.unique()
    if delimiter == ";" and share >= 0.5:
        return True
    pairs = texts.str.extract_groups("^([1-9][0-9]?),([1-9][0-9]?)$").struct.unnest()
    first, second = (part.cast(pl.Int8) for part in pairs)
    are_lists = (first != second).fill_null(False).all()
    return not are_lists and (share >= 0.5 or len(texts) >= _MANY_VALUES)


def decimal_mark(
    inference: Inference,
    columns: list[TextColumn],
    known: DecimalMark | None,
    delimiter: str | None,
) -> DecimalMark | None:
    """`known` is what the file's plain numbers have already decided."""
    if inference.options.decimal:
        return inference.options.decimal
    decided = known is not None
    for column in columns:
        if column.shared & MARK_TRAITS[None] not in (trait.POINT, trait.COMMA):
            continue
        mark: DecimalMark = "." if column.shared & trait.POINT else ","
        telling = column.traits & MARK_TRAITS[None] == MARK_TRAITS[mark]
        if known not in (None, mark):
            raise InvalidInput(
                "mixed_conventions",
                f"{inference.cell(column, telling)} needs {mark!r} as the decimal mark, but "
                f"another column needs {known!r}. Set `decimal`, or add the column that is not "
                "numbers to `categorical`.",
                "decimal",
                "categorical",
            )
        known, share = mark, column.counts[telling].sum() / column.counts.sum()
        decided = (
            decided
            or is_usual(mark, delimiter)
            or is_decisive(column.texts(column.used[telling]), share, delimiter)
        )
    for column in () if decided else columns:
        if column.shared & MARK_TRAITS[None] != MARK_TRAITS[None]:
            continue
        ambiguous = matches(column.texts(column.used, raw=True), AMBIGUOUS)
        if ambiguous.any():
            if not is_usual(known or ".", delimiter):
                _refuse(inference.cell(column, ambiguous))
            return "."
    return known


def check_inherited_mark(
    inference: Inference,
    columns: list[TextColumn],
    plain: Iterable[np.ndarray],
    delimiter: str | None,
) -> None:
    """A dataset's mark makes `1.234` a thousand and more only in a file that is likely to share it.

    `plain` are the columns that were read with no thousands separator.
    """
    mark = inference.options.decimal
    if mark is None or is_usual(".", delimiter) == (mark == "."):
        return
    if any(column.shared & MARK_TRAITS[None] == MARK_TRAITS[mark] for column in columns):
        return
    if delimiter and any((values % 1 > 0).any() for values in plain):
        return
    for column in columns:
        numbers = column.vocabulary.numbers
        grouped = column.own(np.abs(numbers.under(mark)) > np.fmin(*map(np.abs, numbers)))
        if grouped.any():
            _refuse(inference.cell(column, grouped))


def _refuse(cell: str) -> NoReturn:
    raise InvalidInput(
        "ambiguous_decimal",
        f"{cell} may have a decimal mark or a thousands separator, and the file's other numbers "
        "do not settle which. Set `decimal` to '.' or ','.",
        "decimal",
    )
