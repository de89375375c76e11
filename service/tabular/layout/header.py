"""Finding the row of column names among the first rows of a grid."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from service.errors import InvalidInput, Notice
from service.tabular.cells import Block, Grid, matches, tidied
from service.tabular.names import Names, listed, quoted, tidy
from service.tabular.options import ReadOptions
from service.tabular.parsing.dates import DATE_OR_TIME
from service.tabular.parsing.missing import PLACEHOLDER
from service.tabular.parsing.numbers import NUMBER

_HEAD_ROWS = 100
# Only so many columns are looked at to judge a row.
_HEAD_COLUMNS = 100
_MOST_EXTRA_ROWS = 3
_VALUE = f"{NUMBER['.']}|{NUMBER[',']}|{DATE_OR_TIME}"
_PERIOD = re.compile(r"(?:19|20)[0-9]{2}|.*[0-9A-Za-z][-/ ][0-9A-Za-z].*")


@dataclass(frozen=True)
class Header:
    cells: list[str]  # Tidied; empty for a column without a name.
    line: int  # 0 if the file has no header.
    # Rows may be this wide, if the cells past the header's are empty.
    widest_row: int
    warnings: list[Notice]
    shifted: bool = False  # R's row names come first, and have no cell in the header.
    skip_rows: int = 0


def column_names(cells: Iterable[str]) -> tuple[list[str], list[Notice]]:
    """Distinct names: `column_3` where there is none, and `x_2` for a second `x`."""
    given = [tidy(cell.replace("\0", "")) for cell in cells]
    taken, uses = set(given), Counter[str]()
    names, renamed = [], []
    for position, cell in enumerate(given, 1):
        name = base = cell or f"column_{position}"
        uses[base] += 1
        if uses[base] > 1 or (not cell and name in taken):
            while name in taken:
                name = f"{base}_{max(uses[base], 2)}"
                uses[base] += name in taken
            renamed.append(f"{quoted(base)} to {quoted(name)}")
        taken.add(name)
        names.append(name)
    message = f"Some names appear more than once, so these were renamed: {listed(renamed, 10)}."
    return names, [Notice("renamed_columns", message)] if renamed else []


def repeated_names(cells: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(map(tidy, cells)).items() if name and count > 1]


def find_header(grid: Grid, options: ReadOptions, wanted: Names | None = None) -> Header:
    """With `wanted`, a model's features, the header is the row that names most of them."""
    header_row, skip_rows = options.header_row, options.skip_rows or 0
    head, row = _Head(grid, header_row or 1), 0
    if header_row == 0:
        width = int(head.block.widths.max())
        return Header([""] * width, 0, width, [], skip_rows=skip_rows)
    if header_row is None:
        row = head.row_naming(wanted) if wanted else head.row_below_titles()
        if not wanted and head.looks_like_data(row):
            raise InvalidInput(
                "no_header",
                f"The first full row, on {grid.place(head.block.lines[row])}, looks like data and "
                f"not like column names: {listed(map(quoted, head.rows[row]))}. Set `header_row` "
                "to 0 if the file has no header, or else to the number of the line with the names.",
                "header_row",
            )
    elif head.block.lines[0] != header_row:
        message = f"No names begin on {grid.place(header_row)}. Check `header_row`."
        raise InvalidInput("no_header", message, "header_row")
    if options.skip_rows is None and not wanted:
        head.refuse_extra_header(row)
    return replace(head.header(row), skip_rows=skip_rows)


class _Head:
    """The first rows that are not blank."""

    def __init__(self, grid: Grid, first_line: int) -> None:
        self.grid = grid
        for block in grid.blocks():
            block = block[block.lines >= first_line]
            filled = block[:1].filled()[0]
            if not filled.any():
                filled = block.filled()[0]
            if filled.any():
                self._keep(block[int((filled > 0).argmax()) :][: 2 * _HEAD_ROWS])
                return
        where = f" from {grid.place(first_line)} (`header_row`) on" if first_line > 1 else ""
        message = f"The file is blank{where}. Send a header and rows."
        raise InvalidInput("empty_file", message, *(["header_row"] if where else []))

    def _keep(self, block: Block) -> None:
        filled, extents = block.filled()
        rows = np.flatnonzero(filled)[:_HEAD_ROWS]
        self.positions = rows  # Among all rows, blank ones too.
        self.block, self.filled, self.extents = block[rows], filled[rows], extents[rows]
        # Weighted by extent, so that many short lines of preamble do not outvote a few rows.
        self.extent = int(np.bincount(self.extents, self.extents).argmax())
        n_columns = min(int(self.extents.max()), _HEAD_COLUMNS)
        self.cells = tidied(self.block.take(np.arange(n_columns)))
        texts = self.cells.to_list()
        self.rows: list[list[str]] = [texts[row :: len(rows)] for row in range(len(rows))]

    @cached_property
    def is_value(self) -> np.ndarray:
        return matches(self.cells, _VALUE).reshape(-1, len(self.block)).T

    @cached_property
    def is_word(self) -> np.ndarray:
        empty = matches(self.cells, rf"^\??$|{PLACEHOLDER}").reshape(-1, len(self.block)).T
        return ~self.is_value & ~empty

    def _values_below(self, row: int) -> np.ndarray:
        return self.is_value[row + 1 :].sum(axis=0) > 2 * self.is_word[row + 1 :].sum(axis=0)

    def _names_values(self, row: int) -> bool:
        """Whether the row has words above most columns of numbers or dates."""
        values = self._values_below(row)
        return bool(2 * (self.is_word[row] & values).sum() > values.sum())

    def row_naming(self, wanted: Names) -> int:
        best, most = 0, 0
        for row in range(len(self.block)):
            if self.filled[row] > most:
                names, _ = column_names(self.block.row(row))
                found = len({wanted.find(name) for name in names} - {None})
                if found > most:
                    best, most = row, found
            if 2 * most > len(wanted.names) and self.extents[best] >= self.extent - 1:
                break
        return best

    def row_below_titles(self) -> int:
        n_rows = len(self.block)
        first = next((row for row in range(n_rows) if not self._is_caption(row)), 0)
        # A title of several cells is skipped only if a row of names follows it.
        gap_below = np.diff(self.block.lines, append=0) > 1
        for row in range(first, n_rows - 1):
            full = self.extents[row] >= self.extent and 2 * self.filled[row] > self.extent
            if full and not (gap_below[row] and self._starts_table(row + 1, row)):
                apart = row > first and gap_below[row - 1] and not gap_below[row]
                return row if apart or self._names_values(row) else first
        return first

    def _starts_table(self, row: int, above: int) -> bool:
        return (
            self.rows[row] != self.rows[above]
            and self._names_values(row)
            and not self.is_value[row].any()
        )

    def _is_caption(self, row: int) -> bool:
        if self.rows[row][0].startswith("#") and self.extents[row] < self.extent:
            return True
        # One column saved with its row names is `,x` from pandas and `"x"` from R.
        indexed = self.extent == 2 and (not self.rows[row][0] or self._has_row_names(row))
        return bool(self.filled[row] == 1 and self.extent > 1 and not indexed)

    def looks_like_data(self, row: int) -> bool:
        cells, is_value = self.rows[row], self.is_value[row]
        values_below = self._values_below(row)
        if (self.is_word[row] & values_below).any():
            return False
        below = [other for other in self.rows[row + 1 :] if other != cells]
        recurring = sum(
            any(other[column] == cells[column] for other in below)
            for column in np.flatnonzero(self.is_word[row])
        )
        if not is_value.any():
            return bool(recurring >= 2 and 2 * recurring > self.filled[row].clip(max=len(cells)))
        if recurring:
            return True
        columns = np.flatnonzero(is_value)
        values = [cells[column] for column in columns]
        if values == [str(n) for n in range(len(values))] and (len(values) > 1 or not cells[0]):
            return False
        # Years or dates name the columns of a table whose cells are something else.
        periods_below = any(
            below and all(_PERIOD.fullmatch(other[column]) for other in below if other[column])
            for column in columns[values_below[columns]]
        )
        named = self.is_word[row].any() or not cells[0]
        return periods_below or not (named and all(map(_PERIOD.fullmatch, values)))

    def refuse_extra_header(self, row: int) -> None:
        """Survey exports and loggers put questions, codes or units between names and data."""
        for last in range(min(row + _MOST_EXTRA_ROWS, len(self.rows) - 4), row, -1):
            if all(self._describes_columns(extra, last) for extra in range(row + 1, last + 1)):
                count = self.positions[last] - self.positions[row]
                cells = listed(map(quoted, filter(None, self.rows[row + 1])))
                raise InvalidInput(
                    "extra_header",
                    f"The header seems to go on, on {self.grid.place(self.block.lines[row + 1])}: "
                    f"{cells}. Set `skip_rows` to {count} to skip that, or to 0 if it is data.",
                    "skip_rows",
                )

    def _describes_columns(self, row: int, last: int) -> bool:
        """Whether a row has only words, which are unlike what their columns hold below `last`."""
        if self.is_value[row].any() or self.rows[row] in self.rows[:row]:
            return False
        named = np.flatnonzero(self.is_word[row])
        below = {c: Counter(cells[c] for cells in self.rows[last + 1 :] if cells[c]) for c in named}
        if not len(named) or "".join(self.rows[row]).strip("-+: ") == "":
            return False  # An underline is skipped.
        new = [column for column in named if self.rows[row][column] not in below[column]]
        closed = sum(2 <= len(below[column]) <= below[column].total() / 2 for column in new)
        # A survey's second header is empty above the respondent's id. It repeats the answer of
        # each check box, but `Response` is no answer.
        ids = (~self.is_value[last + 1 :]).sum(axis=0) == 0
        if closed and ids[0] and not self.rows[row][0] and not ids[named].any():
            return True
        if len(new) < len(named):
            return False
        values = (self.is_value[last + 1 :].sum(axis=0) > 0) & (
            self.is_word[last + 1 :].sum(axis=0) == 0
        )
        if values[named].any():
            return len(named) >= 2 or (named[0] > 0 and values.sum() >= 2)
        # Without numbers to go by, it takes several columns of a few recurring answers.
        alike = len({self.rows[row][column] for column in named}) < len(named)
        return closed >= 2 and (alike or all(" " in self.rows[row][column] for column in named))

    def _has_row_names(self, row: int) -> bool:
        """R's `write.table` leaves the first column out of the header."""
        widths, width = self.block.widths[row + 1 :], self.block.widths[row]
        if not len(widths) or (widths != width + 1).any() or self.extents[row + 1 :].max() <= width:
            return False
        names = [cells[0] for cells in self.rows[row + 1 :]]
        if len(set(names)) < len(names):
            return False
        if width == 1:
            return self.grid.starts_quoted and names[0] == "1"
        # Unquoted, this is also how a stray comma in every row looks.
        counted = names == [str(n + 1) for n in range(len(names))]
        unmistakable = counted or (self.grid.delimiter != "," and not self.is_value[-1, 0])
        return self.grid.starts_quoted or (len(names) > 1 and unmistakable)

    def header(self, row: int) -> Header:
        cells = tidied(self.block.row(row)).to_list()
        line, warnings = int(self.block.lines[row]), []
        if row:
            titles = listed((quoted(next(filter(None, r), "")) for r in self.rows[:row]), 3)
            message = (
                f"The names were taken from {self.grid.place(line)}, and what is above was "
                f"skipped: {titles}. Set `header_row` if that is wrong."
            )
            warnings.append(Notice("skipped_title", message))
        shifted = self._has_row_names(row)
        if shifted:
            cells.insert(0, "")
            message = "The header is one name short, so the first column was taken as row names."
            warnings.append(Notice("row_names", message))
        usual = int(np.bincount(self.block.widths[row + 1 :], minlength=1).argmax())
        return Header(cells, line, max(len(cells), usual), warnings, shifted)
