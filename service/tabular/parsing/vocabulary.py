"""Texts, each read once in every way that a column might need."""

from functools import cached_property

import numpy as np
import polars as pl

from service.tabular.cells import at, matches, tidied
from service.tabular.parsing.dates import NO_TIME, Dates, read_dates
from service.tabular.parsing.missing import PLACEHOLDER, Missing
from service.tabular.parsing.numbers import CODE, Numbers, read_numbers

# What a text could be, as bits. A column is judged by the bits that all or any of its texts have.
ABSENT, PLACEHOLDING, POINT, COMMA, IS_CODE, TRUE, FALSE, DMY, MDY, TIME = (
    np.uint16(1 << bit) for bit in range(10)
)
_LONGEST_KEYWORD = len("false")


class Vocabulary:
    """Columns with few distinct texts share one. A column with many has its own, with repeats."""

    def __init__(self, raw: pl.Series, missing: Missing) -> None:
        self.raw, self.missing = raw, missing
        self.texts = texts = tidied(raw)
        self.dates: Dates = read_dates(texts)
        # No date is also a number, so a column of timestamps need not be tried as numbers.
        none = np.broadcast_to(np.nan, len(texts))
        all_dates = (self.dates.dmy != NO_TIME).all()
        self.numbers = Numbers(none, none) if all_dates else read_numbers(texts, raw)
        is_point, is_comma = (~np.isnan(values) for values in self.numbers)
        traits = missing.anywhere(texts) * ABSENT | is_point * POINT | is_comma * COMMA
        for trait, times in zip((DMY, MDY, TIME), self.dates, strict=False):
            traits |= (times != NO_TIME) * trait
        if is_point.any():
            traits |= matches(texts, CODE) * IS_CODE
        if len(missing.numbers):
            traits |= np.isin(self.numbers, missing.numbers).any(axis=0) * PLACEHOLDING
        short = np.flatnonzero(texts.str.len_bytes().to_numpy() <= _LONGEST_KEYWORD)
        words = texts[at(short)]
        traits[short] |= (
            matches(words, PLACEHOLDER) * PLACEHOLDING
            | matches(words, "^(?i-u:true)$") * TRUE
            | matches(words, "^(?i-u:false)$") * FALSE
        )
        self.traits: np.ndarray = traits

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def lookalikes(self) -> np.ndarray | None:
        """Equal for any two texts that may be one level, and 0 for a text that is like no other.

        None if that is so of all.
        """
        rough = self.texts.str.to_lowercase()
        if (self.traits & POINT).any():
            rough = rough.str.replace(r"\.0+$", "")
        hashes = rough.hash().to_numpy() | np.uint64(1)
        ordered = np.sort(hashes)
        shared = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(shared):
            return None
        return hashes * pl.Series(hashes).is_in(pl.Series(shared).implode()).to_numpy()
