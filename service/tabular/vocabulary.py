"""The distinct texts of a file, each read once in every way that a column might need."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import polars as pl

from service.tabular.cells import matches, tidied
from service.tabular.dates import NO_TIME, Dates, read_dates
from service.tabular.levels import merge_key
from service.tabular.missing import PLACEHOLDER, Missing
from service.tabular.numbers import CODE, Numbers, read_numbers

# What a text could be, as bits. A column is judged by the bits that all or any of its texts have.
ABSENT, PLACEHOLDING, POINT, COMMA, IS_CODE, TRUE, FALSE, DMY, MDY, TIME = (
    1 << bit for bit in range(10)
)


class Vocabulary:
    def __init__(self, raw: pl.Series, missing: Missing, case_sensitive: bool) -> None:
        self.texts = texts = tidied(raw)
        self._case_sensitive = case_sensitive
        self.numbers: Numbers = read_numbers(texts, raw)
        self.dates: Dates = read_dates(texts)
        self.traits = np.zeros(len(texts), np.uint16)
        placeholding = matches(texts, PLACEHOLDER)
        for values in self.numbers:
            placeholding |= np.isin(values, missing.numbers)
        for trait, has_it in (
            (ABSENT, missing.anywhere(texts)),
            (PLACEHOLDING, placeholding),
            (POINT, ~np.isnan(self.numbers.point)),
            (COMMA, ~np.isnan(self.numbers.comma)),
            (IS_CODE, matches(texts, CODE)),
            (TRUE, matches(texts, "^(?i-u:true)$")),
            (FALSE, matches(texts, "^(?i-u:false)$")),
            (DMY, self.dates.dmy != NO_TIME),
            (MDY, self.dates.mdy != NO_TIME),
            (TIME, self.dates.time_of_day != NO_TIME),
        ):
            self.traits[has_it] |= trait

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def twins(self) -> np.ndarray:
        """A number shared by the texts that are one level if they meet in a column; else -1."""
        twins = np.full(len(self), -1, np.int32)
        rough = self.texts.str.to_lowercase().str.replace(r"\.0+$", "").hash().to_numpy()
        ordered = np.sort(rough)
        shared = ordered[1:][ordered[1:] == ordered[:-1]]
        if len(shared):
            codes = np.flatnonzero(np.isin(rough, shared))
            groups = defaultdict(list)
            for code, text in zip(codes.tolist(), self.texts.gather(codes), strict=True):
                groups[merge_key(text, self._case_sensitive)].append(code)
            for group in groups.values():
                if len(group) > 1:
                    twins[group] = group[0]
        return twins
