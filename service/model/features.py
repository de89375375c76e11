"""From columns, which callers send and read about, to features, which trees split.

A feature is a column and a transform: the column as it is, a calendar part, or a word.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np

from service.forest.binning import Matrix
from service.model.calendar import CYCLES, CalendarPart
from service.tabular.encoding.schema import Schema
from service.tabular.parsing.words import WORDS_PER_CELL

AS_IT_IS = 0
TRANSFORM_OF_PART: dict[CalendarPart, int] = {part: 1 + i for i, part in enumerate(CYCLES)}
PART_OF_TRANSFORM = {transform: part for part, transform in TRANSFORM_OF_PART.items()}
# The transform of a text column's n-th word is this plus n.
FIRST_WORD = 100


class Features:
    """Those of text columns come last, since the grower draws them from a pool of their own."""

    def __init__(self, schema: Schema, columns: np.ndarray, transforms: np.ndarray) -> None:
        self.schema, self.columns, self.transforms = schema, columns, transforms
        self.n_columns = len(schema.columns)
        self.are_words = transforms >= FIRST_WORD
        self.first_word = len(columns) - int(self.are_words.sum())
        texts = [column for column, spec in enumerate(schema.columns) if spec.kind == "text"]
        self.n_of_text = int(np.isin(columns, texts).sum())
        self.are_columns = not transforms.any() and np.array_equal(columns, np.arange(schema.width))

    @classmethod
    def of(cls, schema: Schema, parts: list[tuple[int, CalendarPart]] | None = None) -> Self:
        """Every column as it is, those calendar parts of those columns, and every word."""
        pairs = [(column, AS_IT_IS) for column in range(len(schema.columns))]
        pairs += [(column, TRANSFORM_OF_PART[part]) for column, part in parts or ()]
        pairs.sort(key=lambda pair: schema.columns[pair[0]].kind == "text")
        for column, spec in enumerate(schema.columns):
            pairs += [(column, FIRST_WORD + word) for word in range(len(spec.words or ()))]
        return cls(schema, *np.array(pairs, np.int32).reshape(-1, 2).T.copy())

    def __len__(self) -> int:
        return len(self.columns)

    def only(self, kept: np.ndarray) -> "Features":
        return Features(self.schema, self.columns[kept], self.transforms[kept])

    def without(self, dropped: list[int]) -> tuple["Features", np.ndarray]:
        """Under a schema that lacks those unused columns. Also which matrix columns remain."""
        kept = np.ones(self.schema.width, np.bool_)
        for column in dropped:
            kept[column] = kept[self.schema.word_cells(column)] = False
        specs = [spec for column, spec in enumerate(self.schema.columns) if kept[column]]
        columns = (np.cumsum(kept) - 1)[self.columns].astype(np.int32)
        schema = self.schema.model_copy(update={"columns": specs})
        return Features(schema, columns, self.transforms), kept

    @cached_property
    def n_levels(self) -> np.ndarray:
        return n_levels_of(self.schema)[self.columns]

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix column that each feature is computed from and, for a word, its bit there."""
        cells, bits = self.columns.astype(np.intp), np.zeros(len(self), np.int64)
        for column in np.unique(self.columns[self.are_words]).tolist():
            own = self.are_words & (self.columns == column)
            cell, bits[own] = np.divmod(self.transforms[own] - FIRST_WORD, WORDS_PER_CELL)
            cells[own] = self.schema.word_cells(column).start + cell
        return cells, bits

    @cached_property
    def parts(self) -> dict[int, CalendarPart]:
        """The features that are calendar parts."""
        derived = np.flatnonzero((self.transforms != AS_IT_IS) & ~self.are_words).tolist()
        return {feature: PART_OF_TRANSFORM[self.transforms[feature]] for feature in derived}

    def expand(self, matrix: np.ndarray) -> Matrix:
        return matrix if self.are_columns else Expanded(self, matrix)

    def part_name(self, feature: int) -> str:
        """What a feature takes from its column: a word, a calendar part, `length` or `value`."""
        spec = self.schema.columns[self.columns[feature]]
        if self.are_words[feature]:
            return (spec.words or [])[self.transforms[feature] - FIRST_WORD]
        return self.parts.get(feature, "length" if spec.kind == "text" else "value")

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """Amounts per feature on the last axis, added up per column."""
        if self.are_columns:
            return amounts
        sums = np.zeros((*amounts.shape[:-1], self.n_columns))
        np.add.at(sums.T, self.columns, amounts.T)
        return sums

    def check(self) -> None:
        """For features read from a file. Raises ValueError."""
        specs = self.schema.columns
        sound = (
            0 < len(self) <= 65_535
            and 0 <= self.columns.min() <= self.columns.max() < len(specs)
            and self.are_words[self.first_word :].all()
            and all(
                transform - FIRST_WORD < len(specs[column].words or ())
                if transform >= FIRST_WORD
                else transform in PART_OF_TRANSFORM and specs[column].kind == "datetime"
                for column, transform in zip(self.columns, self.transforms.tolist(), strict=True)
                if transform != AS_IT_IS
            )
        )
        if not sound:
            raise ValueError("its features do not fit its columns")


class Expanded:
    """The features of some rows, computed a block at a time: whole, words would be too large."""

    def __init__(self, features: Features, matrix: np.ndarray) -> None:
        self.features, self.matrix = features, matrix
        self.shape = len(matrix), len(features)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, wanted = key if isinstance(key, tuple) else (key, slice(None))
        features = self.features
        start, stop, _ = wanted.indices(len(features))
        cells, bits = features.cells
        block = self.matrix[rows].T[cells[start:stop]]
        for feature, part in features.parts.items():
            if start <= feature < stop:
                block[feature - start] = CYCLES[part].of(block[feature - start])
        if (first := max(features.first_word, start)) < stop:
            words = block[first - start :]
            words[:] = (words.astype(np.int64) >> bits[first:stop, None]) & 1
        return block.T


def n_levels_of(schema: Schema) -> np.ndarray:
    """Per column; 0 for one that holds no levels."""
    counts = [0 if spec.levels is None else max(len(spec.levels), 1) for spec in schema.columns]
    return np.array(counts, np.int32)
