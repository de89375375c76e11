"""Which texts are numbers, under each decimal mark."""

from typing import NamedTuple

import numpy as np
import polars as pl

from service.tabular.cells import NATIVE, at, matches
from service.tabular.options import DecimalMark

# Up to here a float64 holds every whole number.
EXACT_INTEGERS = 2**53
# Whole numbers from here on have 16 digits.
CODE_MAGNITUDE = 1e15
CODE = r"^(?:0[0-9]+|[+-]?[0-9]{16,})$"
UNIT = r"(?:[A-Z]{0,2}[$¢£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|kr|zł|Kč|%)"

_SPACE = r"[ \xa0\u202f\u2009]"
_SIGN = r"[+\-\u2212\u2013]"
# How a spreadsheet's accounting format shows 0.
_ZERO = f"{UNIT}{_SPACE}*-|-{_SPACE}*{UNIT}"


def _pattern(mark: str, group: str) -> str:
    whole = (
        f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{3}})+"
        rf"|(?:(?:{_SPACE}|['\u2019])[0-9]{{3}})+)"
        f"|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}})"
    )
    if group == ".":
        whole = whole.rpartition("|")[0] + ")"  # Lakhs and crores are grouped by commas only.
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    before, after = f"(?:{UNIT}{_SPACE}*)?", f"(?:{_SPACE}*{UNIT})?"
    return (
        f"^(?:(?:{_SIGN}{before}|{before}{_SIGN}?){digits}{after}"
        rf"|{before}\({before}{digits}{after}\)|{digits}-|{_ZERO})$"
    )


NUMBER: dict[DecimalMark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# A cell such as `1,234` or `$1.234`, which has one value for each mark.
AMBIGUOUS = r"^[^0-9.,\x00]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
_NEGATIVE = r"^[^0-9]*[\-\u2212\u2013(]|-$"
_DECORATION = r"^[^0-9.,]+|[^0-9.,]+$|[^0-9.,eE+\-]"


class Numbers(NamedTuple):
    """Each text's value with a decimal point and with a decimal comma; NaN where it has none."""

    point: np.ndarray
    comma: np.ndarray

    def under(self, mark: DecimalMark | None) -> np.ndarray:
        return self.comma if mark == "," else self.point

    def ambiguous(self) -> np.ndarray:
        """Texts such as `1,234`, which have two values."""
        return (self.point < self.comma) | (self.point > self.comma)

    def preferring(self, mark: DecimalMark | None) -> np.ndarray:
        values = self.under(mark)
        return np.where(np.isnan(values), np.fmax(self.point, self.comma), values)


def plain_numbers(texts: pl.Series, mark: DecimalMark) -> np.ndarray:
    """The quick part of the rule: numbers with no grouping, unit or padding. Else NaN."""
    if mark == ".":
        return texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    values = plain_numbers(texts.str.replace(",", ".", literal=True), ".")
    values[texts.str.contains(".", literal=True).to_numpy()] = np.nan
    return values


def read_numbers(texts: pl.Series, raw: pl.Series | None = None) -> Numbers:
    """`texts` are tidied. `raw` is the same before tidying, and shows the native numbers."""
    point = plain_numbers(texts, ".")
    fits_point, fits_comma = matches(texts, NUMBER["."]), matches(texts, NUMBER[","])
    if not (fits_point.any() or fits_comma.any()):
        return Numbers(point, point)
    decorated = fits_point & np.isnan(point)
    # Without a point, or held as a number by its format, a plain number has one value.
    settled = ~np.isnan(point)
    settled[settled] = ~texts.filter(settled).str.contains(".", literal=True).to_numpy()
    if raw is not None and raw is not texts:
        settled |= raw.str.starts_with(NATIVE).to_numpy()
    comma = np.where(settled, point, np.nan)
    point[decorated] = _decorated(texts.filter(decorated), ".")
    comma[fits_comma & ~settled] = _decorated(texts.filter(fits_comma & ~settled), ",")
    return Numbers(point, comma)


def units_in(texts: pl.Series) -> pl.Series:
    """The distinct currency and percent signs of some numbers, and null if any has none."""
    first = texts.head(1).str.extract(UNIT, 0)
    # Matching is many times quicker than extracting, so only the unusual cells are taken apart.
    usual = f"^[-0-9., ]*{pl.escape_regex(''.join(first.drop_nulls()))}[-0-9., ]*$"
    return pl.concat([first, texts.filter(~matches(texts, usual)).str.extract(UNIT, 0)]).unique()


def _decorated(texts: pl.Series, mark: DecimalMark) -> np.ndarray:
    if not len(texts):
        return np.empty(0)
    digits = texts.str.replace_all("," if mark == "." else ".", "", literal=True)
    values = plain_numbers(digits.str.strip_chars("$€£% "), mark)
    rest = np.flatnonzero(np.isnan(values))
    if len(rest):
        digits = digits[at(rest)]
        magnitudes = plain_numbers(digits.str.replace_all(_DECORATION, ""), mark)
        values[rest] = np.where(matches(digits, _NEGATIVE), -magnitudes, magnitudes)
        values[rest[matches(digits, f"^(?:{_ZERO})$")]] = 0
    return values
