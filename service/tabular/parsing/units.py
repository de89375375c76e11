"""Numbers that are written with a unit: `12%`, `141.9 bhp`, `3:05:10`, `2h 50m`."""

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import NATIVE, NATIVE_PERCENT, matches, tidied
from service.tabular.names import quoted

# `12%` is 12 in a column of PERCENT, and 0.12 in one of FRACTION.
PERCENT, FRACTION, DURATION = "%", "fraction", "duration"

_WORD = r"[\p{L}°][\p{L}°²³.]*[23]?"
SUFFIXED = rf"^[-+\u2212]?[0-9][0-9.,' ]*\s?({_WORD}(?:[/ ]{_WORD})?|/{_WORD})$"
# `1.2k` is 1,200, and not 1.2 of something.
MULTIPLIERS = {"k", "K", "M", "B", "mn", "bn", "thousand", "million", "billion"}
CLOCK = (
    r"^(?P<minus>-)?(?:(?P<d>[0-9]+) days?,? )?(?P<h>[0-9]+):(?P<m>[0-5][0-9])"
    r"(?::(?P<s>[0-5][0-9](?:[.,][0-9]+)?))?$"
)
_PARTS = {"d": "d|days?", "h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?"}
SPELLED_DURATION = "(?i)^(?P<minus>-)?{}$".format(
    "".join(rf"(?:(?P<{p}>[0-9]+(?:\.[0-9]+)?) ?(?:{word}),? ?)?" for p, word in _PARTS.items())
)
_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def without_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    """Cells in this unit become plain numbers. The others stay as they are."""
    if unit is None or unit in (PERCENT, FRACTION):
        return cells
    texts = tidied(cells)
    if unit != DURATION:
        bare = texts.str.replace(rf"([0-9])\s?{pl.escape_regex(unit)}$", "$1")
        return bare.zip_with(bare != texts, cells)
    for pattern in (CLOCK, SPELLED_DURATION):
        fits = texts.str.contains(pattern) & texts.str.contains("[0-9]")
        if fits.any():
            parts = texts.str.extract_groups(pattern).struct.unnest()
            seconds = pl.sum_horizontal(
                pl.col(part).str.replace(",", ".").cast(pl.Float64) * size
                for part, size in _SECONDS.items()
            )
            signed = pl.when(pl.col("minus").is_null()).then(seconds).otherwise(-seconds)
            cells = (NATIVE + parts.select(signed.cast(pl.String)).to_series()).zip_with(
                fits, cells
            )
    return cells


def in_unit(values: np.ndarray, cells: pl.Series, unit: str | None) -> np.ndarray:
    """The values of these cells, with percentages on the scale that their column has."""
    if unit not in (PERCENT, FRACTION):
        return values
    other = matches(cells, f"^{NATIVE_PERCENT}" if unit == PERCENT else "%")
    return np.where(other, rescaled(values, unit), values) if other.any() else values


def rescaled(values: np.ndarray, unit: str | None) -> np.ndarray:
    """To PERCENT from FRACTION or the reverse. Moving the point keeps 0.07 exactly 7."""
    power = 2 if unit == PERCENT else -2
    moved = (pl.Series(values).cast(pl.String) + f"e{power}").cast(pl.Float64, strict=False)
    return moved.fill_null(pl.Series(values) * 10.0**power).to_numpy()


def needs_rescaling(name: str, unit: str | None, wanted: str | None) -> bool:
    """For numbers in `unit` that go where `wanted` ones do. Refuses units that do not convert."""
    if unit is None or wanted is None or unit == wanted:
        return False
    if {unit, wanted} == {PERCENT, FRACTION}:
        return True
    raise InvalidInput(
        "column_type_differs",
        f"Column {quoted(name)} is in {quoted(unit)} here, but needs to be in {quoted(wanted)}. "
        "Convert its values, and upload it again.",
    )
