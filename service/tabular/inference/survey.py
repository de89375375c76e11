"""A column of text as its distinct cells, with their counts and what each could be."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from service.tabular.cells import CELLS_PER_BLOCK, at
from service.tabular.parsing import vocabulary as trait
from service.tabular.parsing.vocabulary import Vocabulary
from service.threads import blocks

_NO_VALUE = trait.ABSENT | trait.PLACEHOLDING
# A table over the whole vocabulary pays only while that is at most this many times the rows.
_SPARSE = 32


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
    unit: str | None = None

    def own(self, values: np.ndarray) -> np.ndarray:
        """From a value for each text of the vocabulary, those of `used`."""
        return values if len(self.used) == len(values) else values.take(self.used)

    def texts(self, used: np.ndarray, raw: bool = False) -> pl.Series:
        texts = self.vocabulary.raw if raw else self.vocabulary.texts
        return texts if used is self.used and len(used) == len(texts) else texts[at(used)]

    def with_cells(self, cells: pl.Series, unit: str) -> "TextColumn":
        """The same rows, with these cells in place of `used`."""
        vocabulary = Vocabulary(cells.extend_constant("", 1), self.vocabulary.missing)
        codes = self.spread(self.used, np.arange(len(cells), dtype=np.uint32), len(cells))
        return replace(survey(self.name, vocabulary, codes), unit=unit)

    def spread(self, used: np.ndarray, values: np.ndarray, none: float) -> np.ndarray:
        """Each row's value, given that of each text in `used`, and `none` for the others."""
        if used is self.codes:
            return values
        if len(self.vocabulary) <= _SPARSE * len(self.codes):
            lookup = np.full(len(self.vocabulary), none, values.dtype)
            lookup[used] = values
            return pl.Series(lookup)[at(self.codes)].to_numpy()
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
        # In blocks, as NumPy first copies the codes to 64 bits.
        parts = blocks(len(codes), max(CELLS_PER_BLOCK, len(vocabulary)))
        counts = reduce(np.add, (np.bincount(codes[p], minlength=len(vocabulary)) for p in parts))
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
