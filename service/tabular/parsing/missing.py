"""Which cells mean that there is no value."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from service.tabular.cells import matches
from service.tabular.names import tidy
from service.tabular.options import DecimalMark
from service.tabular.parsing.levels import case_variants
from service.tabular.parsing.numbers import read_numbers

_ALWAYS = {"", "?", "\\N"}
# Missing only among numbers, dates and booleans, since `NA` is also Namibia.
_PLACEHOLDERS = ("na", "n/a", "nan", "-nan", "null", "#n/a", "<na>", "nat", "-")
PLACEHOLDER = f"^(?i-u:{'|'.join(_PLACEHOLDERS)})$"


def is_placeholder(text: str) -> bool:
    return text.lower() in _PLACEHOLDERS


class Missing:
    """The built-in spellings, and those of the `missing` option."""

    def __init__(
        self, extra: Iterable[str], case_sensitive: bool, mark: DecimalMark | None = None
    ) -> None:
        extra = [tidy(text) for text in extra]
        self.texts = _ALWAYS.union(extra, *([] if case_sensitive else map(case_variants, extra)))
        self.has_extra = bool(extra)
        # `-200` also stands for `-200.0` and `-200,0`.
        self.numbers = np.empty(0)
        if extra:
            numbers = read_numbers(pl.Series(extra, dtype=pl.String)).preferring(mark)
            self.numbers = numbers[~np.isnan(numbers)]

    def names(self, text: str, among_values: bool) -> bool:
        """For one tidied text."""
        return text in self.texts or (among_values and is_placeholder(text))

    def anywhere(self, texts: pl.Series) -> np.ndarray:
        return texts.is_in(list(self.texts)).to_numpy(writable=True)

    def among_values(self, texts: pl.Series) -> np.ndarray:
        return self.anywhere(texts) | matches(texts, PLACEHOLDER)

    def blanked(self, values: np.ndarray, stored_as: object = None) -> np.ndarray:
        """`stored_as` is the Polars type that held the values: no float32 is exactly -99.9."""
        if not len(self.numbers):
            return values
        numbers = self.numbers
        if stored_as in (pl.Float32, pl.Float16):
            with np.errstate(over="ignore"):
                numbers = numbers.astype(np.float32 if stored_as == pl.Float32 else np.float16)
        return np.where(np.isin(values, numbers), np.nan, values)
