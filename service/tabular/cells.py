"""Cells of text in rows: what CSV, xlsx and JSON have in common before anything is typed.

Cells lie in one long Series, not one per column, so that a step costs the same few Polars calls
for 5 columns as for 50,000.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from service.errors import Notice
from service.tabular.names import BLANKS

# Starts a cell that its format holds as a number, so that no decimal convention applies to it.
NATIVE = "\0"
# Starts a native number that a workbook shows as a percentage: 0.12 for 12%.
NATIVE_PERCENT = 2 * NATIVE
FILLED = f"[^{BLANKS}]"
CELLS_PER_BLOCK = 500_000

# Names a row, given its position, for a message: "line 7".
Place = Callable[[int], str]


def row_place(position: int) -> str:
    return f"row {position + 1}"


def at(positions: np.ndarray) -> pl.Series:
    """For `series[at(positions)]`, which costs a tenth as much per call as `series.gather`."""
    return pl.Series(positions.astype(np.uint32, copy=False))


def gathered(values: pl.Series, positions: pl.Series) -> pl.Series:
    """Null where the position is. Polars gathers four times as slowly if it meets nulls itself."""
    positions = positions.cast(pl.UInt32, wrap_numerical=True)
    if not (positions.has_nulls() and len(values)):
        return values[positions]
    present = positions.is_not_null()
    filled = positions.zip_with(present, at(np.zeros(1)))
    return values[filled].zip_with(present, values.clear(1))


def by_level(series: pl.Series, values: pl.Series) -> pl.Series:
    """For each row of an Enum or of booleans, its level's value. The last value is for nulls."""
    codes = series.to_physical().cast(pl.UInt32)
    return values[codes.zip_with(codes.is_not_null(), at(np.array([len(values) - 1])))]


def plain(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars_start(NATIVE)


def tidied(cells: pl.Series) -> pl.Series:
    """`names.tidy` for a Series."""
    if cells.str.contains("^(?:[!-~](?:[ -~]*[!-~])?)?$").all():
        return cells
    cells = cells.str.strip_chars(BLANKS + NATIVE)
    return cells.str.normalize("NFC") if cells.str.contains(r"[^\x00-\xff]").any() else cells


def matches(cells: pl.Series, pattern: str) -> np.ndarray:
    return cells.str.contains(pattern).to_numpy(writable=True)


class Dictionary:
    """Gives each distinct text a code, the same in every call."""

    def __init__(self) -> None:
        # Polars forgets the texts once no Series of this type is left.
        self._anchor = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self._size = 0

    def codes(self, cells: pl.Series) -> np.ndarray:
        """Of text, an Enum or booleans. A null is the empty text."""
        if cells.dtype == pl.String:
            texts = cells.fill_null("") if cells.has_nulls() else cells
            codes = texts.cast(self._anchor.dtype).to_physical().to_numpy()
            if len(codes):
                self._size = max(self._size, int(codes.max()) + 1)
            return codes
        levels = getattr(cells.dtype, "categories", pl.Series(["false", "true"]))
        return by_level(cells, at(self.codes(levels.extend_constant("", 1)))).to_numpy()

    def texts(self) -> pl.Series:
        codes = pl.Series(np.arange(self._size, dtype=np.uint32))
        return codes.cat.to(self._anchor.dtype).cast(pl.String)


def mostly_distinct(cells: pl.Series) -> bool:
    """Whether a dictionary of such cells would cost more than it saves."""
    sample = cells.head(4_000)
    return len(sample) >= 500 and 2 * sample.n_unique() > len(sample)


def dictionary_encoded(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    dictionary = Dictionary()
    codes = dictionary.codes(cells)
    return dictionary.texts(), codes


@dataclass(frozen=True)
class Block:
    """Some rows. Row `i` is `widths[i]` cells from `starts[i]` on, and begins on `lines[i]`."""

    cells: pl.Series
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray
    # False if it is known that no cell starts as `007` does.
    leading_zeros: bool = True

    @classmethod
    def rectangular(cls, cells: pl.Series, n_rows: int, first_line: int) -> Self:
        rows, width = np.arange(n_rows), len(cells) // n_rows
        return cls(cells, rows * width, np.full(n_rows, width), rows + first_line)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(
            self, starts=self.starts[rows], widths=self.widths[rows], lines=self.lines[rows]
        )

    def take(self, columns: np.ndarray) -> pl.Series:
        """The cells of these columns, one column after another. Short rows are padded."""
        columns = columns.astype(np.uint32)[:, None]
        index = self.starts.astype(np.uint32) + columns
        if not index.size or columns.max() < self.widths.min():
            return self.cells[at(index.ravel())]
        index[columns >= self.widths] = len(self.cells)
        return self.cells.extend_constant("", 1)[at(index.ravel())]

    def row(self, row: int) -> pl.Series:
        return self.cells.slice(int(self.starts[row]), int(self.widths[row]))

    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how many cells hold something, and where the last of those ends."""
        ends = np.cumsum(self.widths)
        if not len(self):
            return ends, ends
        firsts = ends - self.widths
        columns = np.arange(ends[-1]) - np.repeat(firsts, self.widths)
        filled = matches(self.cells[at(np.repeat(self.starts, self.widths) + columns)], FILLED)
        return np.add.reduceat(filled, firsts), np.maximum.reduceat(filled * (columns + 1), firsts)

    def bounded(self, width: int) -> Iterator[Self]:
        """In parts that stay small even when short rows are padded to `width`."""
        step = max(2 * CELLS_PER_BLOCK // max(width, 1), 1)
        return (self[start : start + step] for start in range(0, len(self), step))


@dataclass(frozen=True)
class Grid:
    """A file's rows. `blocks` starts again from the top each time it is called."""

    blocks: Callable[[], Iterator[Block]]
    max_rows: int
    # None for xlsx and JSON, which have rows in place of lines, and native numbers.
    delimiter: str | None = None
    starts_quoted: bool = False
    warnings: list[Notice] = field(default_factory=list)
    # What a workbook's formats say of its columns, by position; see `Column.unit`.
    units: dict[int, str] = field(default_factory=dict)
    # Rows in which a workbook merges cells side by side.
    merged_lines: tuple[int, ...] = ()

    def __iter__(self) -> Iterator[Block]:
        return self.blocks()

    def place(self, line: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {line}"
