"""One pass over a grid's rows, which leaves each column as numbers or as codes of its texts.

Most cells of a large file are plain numbers, and those go straight into arrays. A column with any
other cell is kept as text for the typing rules, so this shortcut never decides a doubtful case.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from service.tabular.cells import (
    NATIVE,
    Block,
    Dictionary,
    Grid,
    at,
    dictionary_encoded,
    matches,
    mostly_distinct,
    plain,
    tidied,
)
from service.tabular.inference.decimal_mark import is_decisive, is_usual
from service.tabular.inference.profile import SMALL_MISSING, as_floats
from service.tabular.options import DecimalMark
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.numbers import AMBIGUOUS, CODE_MAGNITUDE, plain_numbers

# The forms that a column is held in. It only ever moves to a later one.
_SMALL, _FLOAT, _TEXT, _DISTINCT_TEXT = range(4)
_MANY_ROWS = 20_000
_DTYPES = (np.int16, np.float64, np.uint32)


@dataclass
class _Cohort:
    """Columns that took a form at the same time share an array, and are written in one step."""

    form: int
    columns: np.ndarray
    values: np.ndarray  # (columns, rows)
    first_row: int


class Collector:
    def __init__(
        self,
        grid: Grid,
        blocks: Iterable[Block],
        as_text: np.ndarray,
        missing: Missing,
        mark: DecimalMark | None,
    ) -> None:
        self._grid, self._blocks, self._missing = grid, blocks, missing
        self._forms = np.where(as_text, _TEXT, _SMALL)
        self._cohorts: list[_Cohort] = []
        self._homes: dict[int, np.ndarray] = {}
        self._texts: dict[int, list[pl.Series]] = {}
        self._has_number = np.zeros(len(as_text), bool)
        self._has_mark = np.zeros(len(as_text), bool)
        # The columns in which each spelling of a missing value, such as `NA`, was met.
        self._placeholders: dict[str, set[int]] = defaultdict(set)
        self.dictionary = Dictionary()
        self.mark: DecimalMark = mark or "."
        # Whether the user chose the mark, or some column has decided it.
        self.mark_is_certain = mark is not None
        self.n_rows = 0
        self.lines = np.empty(grid.max_rows, np.uint32)

        for block in blocks:
            if not self.n_rows and mark is None:
                self.mark = _likely_mark(block, grid)
            self._add(block)
        # With no number beside it, `NA` is text. If every mark may be a thousands separator, the
        # whole file has to decide.
        doubtful = ~self._has_number | (self._has_mark & (not self.mark_is_certain))
        self._move(np.flatnonzero(doubtful & (self._forms < _TEXT)), _TEXT, self.n_rows)
        self._reread()

    def numbers(self) -> dict[int, np.ndarray]:
        return self._columns(self._forms < _TEXT)

    def codes(self) -> dict[int, np.ndarray]:
        return self._columns(self._forms == _TEXT)

    def texts(self) -> dict[int, pl.Series]:
        return {column: pl.concat(parts) for column, parts in self._texts.items()}

    def placeholders(self) -> set[str]:
        """How the numeric columns spell a missing value."""
        numeric = self.numbers().keys()
        return {text for text, columns in self._placeholders.items() if columns & numeric}

    def _columns(self, chosen: np.ndarray) -> dict[int, np.ndarray]:
        return {c: self._homes[c][: self.n_rows] for c in np.flatnonzero(chosen).tolist()}

    def _add(self, block: Block) -> None:
        start, end = self.n_rows, self.n_rows + len(block)
        self.lines[start:end] = block.lines
        numeric = np.flatnonzero(self._forms < _TEXT)
        values, forms = self._read_numbers(block, numeric)
        needed = self._forms.copy()
        needed[numeric] = np.maximum(needed[numeric], forms)
        if not start and self._grid.max_rows > _MANY_ROWS and len(block) > 100:
            for column in np.flatnonzero(needed == _TEXT).tolist():
                if mostly_distinct(block.take(np.array([column]))):
                    self._forms[column] = needed[column] = _DISTINCT_TEXT
                    self._texts[column] = []
        for column, parts in self._texts.items():
            parts.append(block.take(np.array([column])))
        for form in (_SMALL, _FLOAT, _TEXT):
            moving = (needed == form) & ((self._forms != form) | (start == 0))
            self._move(np.flatnonzero(moving), form, start)
        for cohort in self._cohorts:
            if cohort.form == _TEXT:
                cohort.values[:, start:end] = self._codes(block, cohort.columns)
                continue
            staying = np.flatnonzero(self._forms[cohort.columns] == cohort.form)
            sources = np.searchsorted(numeric, cohort.columns[staying])
            part = values if len(sources) == len(values) else values[sources]
            if cohort.form == _SMALL:
                part[np.isnan(part)] = SMALL_MISSING
            cohort.values[staying, start:end] = part
        self.n_rows = end

    def _move(self, columns: np.ndarray, form: int, row: int) -> None:
        if not len(columns):
            return
        values = np.empty((len(columns), self._grid.max_rows), _DTYPES[form])
        for column, home in zip(columns.tolist(), values, strict=True):
            if form == _FLOAT and row:
                home[:row] = as_floats(self._homes[column][:row])
            self._homes[column] = home
        self._forms[columns] = form
        self._cohorts = [c for c in self._cohorts if (self._forms[c.columns] == c.form).any()]
        self._cohorts.append(_Cohort(form, columns, values, row))

    def _codes(self, block: Block, columns: np.ndarray) -> np.ndarray:
        return self.dictionary.codes(block.take(columns)).reshape(len(columns), -1)

    def _reread(self) -> None:
        """Fetches the earlier cells of columns that turned out to be text."""
        late = [cohort for cohort in self._cohorts if cohort.form == _TEXT and cohort.first_row]
        start = 0
        for block in self._blocks if late else ():
            for cohort in late:
                if start < cohort.first_row:
                    codes = self._codes(block, cohort.columns)
                    cohort.values[:, start : start + len(block)] = codes
            start += len(block)

    def _read_numbers(self, block: Block, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values as (columns, rows), and the form that each column needs."""
        shape = (len(columns), len(block))
        if not len(columns):
            return np.empty(shape), columns
        cells = block.take(columns)
        if self._grid.delimiter:
            values = plain_numbers(cells, self.mark)
            odd = _zero_led(cells) if block.leading_zeros else np.zeros(len(cells), bool)
        else:
            values = plain_numbers(plain(cells), ".")
            odd = ~cells.str.starts_with(NATIVE).to_numpy() & ~np.isnan(values)
        failed = np.flatnonzero(np.isnan(values))
        if len(failed):
            failed = failed[cells[at(failed)].str.len_bytes().to_numpy() > 0]
        if len(failed):
            values[failed], odd[failed] = self._second_try(cells[at(failed)])
            absent = failed[np.isnan(values[failed]) & ~odd[failed]]
            texts, codes = dictionary_encoded(tidied(cells[at(absent)]))
            for code, text in enumerate(texts):
                owners = np.bincount(absent[codes == code] // len(block)).nonzero()[0]
                self._placeholders[text].update(columns[owners].tolist())
        values = values.reshape(shape)
        unknown = ~self._has_number[columns]
        self._has_number[columns[unknown]] = ~np.isnan(values[unknown]).all(axis=1)
        values = self._missing.blanked(values)
        largest = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
        is_text = odd.reshape(shape).any(axis=1) | (largest >= CODE_MAGNITUDE)
        needs_float = (largest >= -SMALL_MISSING) | (self._forms[columns] == _FLOAT)
        small = values[~needs_float] if needs_float.any() else values
        needs_float[~needs_float] = (np.floor(small) < small).any(axis=1)
        if self._grid.delimiter and not self.mark_is_certain:
            self._weigh_marks(cells, columns, ~is_text)
        return values, np.select([is_text, needs_float], [_TEXT, _FLOAT], _SMALL)

    def _second_try(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Padded numbers and missing values; and which cells are neither."""
        texts = tidied(cells)
        values = plain_numbers(texts, self.mark)
        is_number = ~np.isnan(values) & ~_zero_led(texts) & bool(self._grid.delimiter)
        return values, ~is_number & ~self._missing.among_values(texts)

    def _weigh_marks(self, cells: pl.Series, columns: np.ndarray, numeric: np.ndarray) -> None:
        if (cells.str.len_bytes().to_numpy() < len("0.5")).all():
            return
        marked = cells.str.contains(self.mark, literal=True).to_numpy().reshape(len(columns), -1)
        marked = marked & numeric[:, None]
        if marked.any():
            self._has_mark[columns] |= marked.any(axis=1)
            texts = tidied(cells.filter(marked.ravel()))
            marked[marked] = ~matches(texts, AMBIGUOUS) & ~self._missing.anywhere(texts)
            best, delimiter = int(marked.sum(axis=1).argmax()), self._grid.delimiter
            telling = cells.slice(best * marked.shape[1], marked.shape[1]).filter(marked[best])
            self.mark_is_certain = len(telling) > 0 and (
                is_usual(self.mark, delimiter)
                or is_decisive(tidied(telling), marked[best].mean(), delimiter)
            )


def _zero_led(cells: pl.Series) -> np.ndarray:
    """Cells that start as `007` does. Comparing is quicker than matching."""
    return ((cells >= "00") & (cells < "0:")).to_numpy(writable=True)


def _likely_mark(block: Block, grid: Grid) -> DecimalMark:
    """A guess that affects speed alone: columns with the other mark take the slower way."""
    if grid.delimiter is None:
        return "."
    sample = block.cells.slice(int(block.starts[0]), 2_000)
    commas = matches(sample, r"^-?[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})$|^-?0,[0-9]+$").sum()
    return "," if commas > matches(sample, r"^-?[0-9]+\.[0-9]+$").sum() else "."
