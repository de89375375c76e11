"""The rows below the header: which are data, which are skipped and which are refused."""

import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.tabular.cells import NATIVE, Block, Grid, at, matches, tidied
from service.tabular.layout.header import Header
from service.tabular.layout.totals import is_labelled_total
from service.tabular.names import listed

_FOOTNOTE = re.compile(r"\([0-9]+ rows?( affected)?\)$|# |(sources?|notes?) ?:", re.IGNORECASE)
_MOST_CAPTION_ROWS = 10
# Two values could be the two names by chance.
_LEAST_NAMES_TO_REORDER = 3
_SKIPPED = {
    "blank_rows": "Blank rows were skipped",
    "repeated_header": "The header is repeated, and was skipped with any title above it",
    "skipped_rule": "The dashes under the header were skipped",
    "skipped_rows": "Rows under the header were skipped, as `skip_rows` asks",
    "merged_cells": "Cells that are merged side by side have their value in the first column only",
    "skipped_footer": "Notes below the table were skipped",
    "padded_rows": "Rows with too few cells were padded with missing values",
}


class Body:
    """Iterates over blocks of data rows, and remembers what it did to get them.

    Rows to score are never left out for what they hold: only empty lines, the header's
    underline and its repeats are, and a title above a repeat if `unscorable` says that its text
    cannot be a value of the first column.
    """

    def __init__(
        self,
        grid: Grid,
        header: Header,
        unscorable: Callable[[pl.Series], np.ndarray] | None = None,
    ) -> None:
        self.grid, self.header, self.scoring = grid, header, unscorable is not None
        self._unscorable = unscorable
        self.width = len(header.cells)
        # A last row with a label such as "Total" is held back until its sums can be checked.
        self.hold_total = not self.scoring
        self.total: Block | None = None
        self._names = header.cells[header.shifted :]
        self._named = np.flatnonzero([bool(name) for name in self._names])
        self._noted: dict[str, list[np.ndarray]] = {}

    def __iter__(self) -> Iterator[Block]:
        self._noted, self.total = {}, None
        previous, to_skip = None, self.header.skip_rows
        for block in self.grid.blocks():
            block = block[block.lines > self.header.line]
            skipped = np.arange(min(to_skip, len(block)))
            to_skip -= len(skipped)
            block = self._without_rule(self._without(block, skipped, "skipped_rows"))
            block = self._without_blanks(block)
            if not len(block):
                continue
            repeated = self._repeated_headers(block)
            if previous is not None:
                # A title may end one block, and its header start the next.
                if (self._captions_above(block, repeated[:1]) == repeated[:1]).any():
                    end = np.array([len(previous)])
                    previous = self._without_headers(previous, end, titled=repeated[0] > 0)
                yield from self._checked(previous)
            previous = self._without_headers(block, repeated)
        if previous is not None:
            yield from self._checked(previous if self.scoring else self._without_footer(previous))

    def warnings(self) -> list[Notice]:
        warnings = []
        for code, parts in self._noted.items():
            lines = np.concatenate(parts)
            rest = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
            places = listed(map(self.grid.place, lines[:5]))
            warnings.append(Notice(code, f"{_SKIPPED[code]}: {places}{rest}."))
        return warnings

    def _note(self, code: str, lines: np.ndarray) -> None:
        if len(lines):
            self._noted.setdefault(code, []).append(lines)

    def _without(self, block: Block, rows: np.ndarray, code: str) -> Block:
        if not len(rows):
            return block
        self._note(code, block.lines[rows])
        return block[np.delete(np.arange(len(block)), rows)]

    def _without_rule(self, block: Block) -> Block:
        """psql, sqlcmd and Markdown underline the header."""
        if self.width < 2 or not self.header.line or self.header.line + 1 not in block.lines[:1]:
            return block
        text = "".join(block.row(0))
        is_rule = "---" in text and not text.strip("-+: ")
        return self._without(block, np.flatnonzero([is_rule]), "skipped_rule")

    def _without_blanks(self, block: Block) -> Block:
        if self.scoring and self.width == 1:
            return block  # An empty line is how one column spells a missing value.
        rows = _rows_that_may_hold(block, 0, "")
        if self.scoring:
            rows = rows[block.widths[rows] == 1]
        rows = rows[block[rows].filled()[0] == 0]
        return self._without(block, rows, "blank_rows")

    def _repeated_headers(self, block: Block) -> np.ndarray:
        names, named = self._names, self._named
        # Values could equal one name, or names that are numbers, by chance.
        if len(named) < 2 or all(names[column][0].isdigit() for column in named):
            return np.empty(0, np.intp)
        self._refuse_reordered_header(block)
        rows = _rows_that_may_hold(block, named[0], names[named[0]])
        if len(rows):
            expected = pl.Series(names)[at(np.repeat(named, len(rows)))]
            same = (tidied(block[rows].take(named)) == expected).to_numpy()
            rows = rows[same.reshape(len(named), -1).all(axis=0)]
        return rows

    def _refuse_reordered_header(self, block: Block) -> None:
        """Files joined end to end with their columns in different orders would mix the columns."""
        names = [self._names[column] for column in self._named]
        if len(set(names)) < _LEAST_NAMES_TO_REORDER:
            return
        rows = np.flatnonzero(block.take(self._named[:1]).is_in(names).to_numpy())
        if not len(rows):
            return
        are_names = tidied(block[rows].take(self._named)).is_in(names).to_numpy()
        rows = rows[are_names.reshape(len(names), -1).all(axis=0)]
        # Where most rows hold the columns' names, as rankings do, they are data.
        for row in rows if 2 * len(rows) < len(block) else ():
            cells = tidied(block[row : row + 1].take(self._named)).to_list()
            if cells != names and sorted(cells) == sorted(names):
                raise InvalidInput(
                    "reordered_header",
                    f"The header comes again on {self.grid.place(block.lines[row])}, with its "
                    "columns in another order. Give every part of the file the same order or, if "
                    "that row is data, rename a column.",
                )

    def _captions_above(self, block: Block, rows: np.ndarray, titled: bool = False) -> np.ndarray:
        """How many rows just above each of `rows` hold nothing but a first cell of text.

        Blank rows that set those apart count too. `titled` says that `rows` are such captions.
        """
        counts = np.zeros(len(rows), np.intp)
        going = np.arange(0 if self.width < 2 else len(rows))
        for distance in range(1, _MOST_CAPTION_ROWS + 1):
            going = going[rows[going] >= distance]
            if not len(going):
                break
            above = block[rows[going] - distance]
            extents, first = above.filled()[1], above.take(np.array([0]))
            is_text = matches(first, "[A-Za-z]|[^ -~]")
            if self._unscorable:
                is_text &= self._unscorable(first)
            going = going[np.where(extents, is_text & (extents == 1), titled or distance > 1)]
            counts[going] = distance
        return counts

    def _without_headers(self, block: Block, repeated: np.ndarray, titled: bool = False) -> Block:
        if not len(repeated):
            return block
        counts = self._captions_above(block, repeated, titled)
        rows = np.concatenate([repeated[counts >= n] - n for n in range(counts.max() + 1)])
        return self._without(block, np.unique(rows[rows < len(block)]), "repeated_header")

    def _without_footer(self, block: Block) -> Block:
        (n_captions,) = self._captions_above(block, np.array([len(block)]))
        for row in range(max(len(block) - n_captions, 1), len(block)):
            # A lone cell is a note only after a blank line, or if it starts as notes do.
            text = block.row(row)[0].strip()
            apart = block.lines[row] - block.lines[row - 1] > 1 and " " in text
            if apart or _FOOTNOTE.match(text):
                block = self._without(block, np.arange(row, len(block)), "skipped_footer")
                break
        if self.hold_total and len(block) > 1 and is_labelled_total(block.row(-1)):
            self.total = block[-1:]
            return block[:-1]
        return block

    def _checked(self, block: Block) -> Iterator[Block]:
        long = block[block.widths > self.width]
        wrong = np.flatnonzero(
            (long.widths > self.header.widest_row) | (long.filled()[1] > self.width)
        )
        if len(wrong):
            first_row = "header" if self.header.line else "first rows"
            raise InvalidInput(
                "long_row",
                f"There are {long.widths[wrong[0]]} cells on "
                f"{self.grid.place(long.lines[wrong[0]])}, but {self.width} in the {first_row}. "
                f"Put quotes around text that holds {self.grid.delimiter!r}, or set `delimiter` "
                "or `header_row` if the file was misjudged.",
                "delimiter",
                "header_row",
            )
        self._note("padded_rows", block.lines[block.widths < self.width])
        self._note("merged_cells", block.lines[np.isin(block.lines, self.grid.merged_lines)])
        return block.bounded(self.width)


def _rows_that_may_hold(block: Block, column: int, text: str) -> np.ndarray:
    """The rows whose cell could equal `text` once tidied. Comparing is quicker than tidying."""
    cells = block.take(np.array([column]))
    possible = (cells < "!") | (cells > "~")
    if not re.match("[-0-9]", text):
        possible &= ~cells.str.starts_with(NATIVE)
    if text:
        # Only its ASCII start is sure to be spelled the same before normalising.
        start = re.split("[^ -~]", unicodedata.normalize("NFD", text), maxsplit=1)[0]
        start = start if text.isascii() else start[:-1]
        possible |= (cells >= start) & (cells <= start + "\U0010ffff")
    return np.flatnonzero(possible.to_numpy())
