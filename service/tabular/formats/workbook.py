"""One sheet of an xlsx workbook to cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import polars as pl

from service.budget import checkpoint
from service.errors import InvalidInput, Notice
from service.settings import Settings
from service.tabular.cells import CELLS_PER_BLOCK, NATIVE, NATIVE_PERCENT, Block, Grid, at
from service.tabular.formats.sheet_notes import AS_DURATION, AS_PERCENT, NOT_COMPUTED, sheet_notes
from service.tabular.formats.source import Source, threads_for
from service.tabular.formats.workbook_size import check_workbook
from service.tabular.limits import refusing_damage
from service.tabular.names import Names, listed, quoted
from service.tabular.options import ReadOptions
from service.tabular.parsing.units import DURATION, FRACTION
from service.threads import both

# How the decoder spells a numeric cell as text: to nine decimals at most.
_SPELLED_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]{0,8}[1-9])?$"
_MAY_BE_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
# The decoder spells a time of day with the date of the workbook's day 0.
_DAY_ZERO = "^1899-12-3[01] "
_DAY_ZERO_1904 = "^1904-01-01 "
_SECONDS_PER_DAY = 86_400
# About how many times larger a sheet is once it is unpacked.
_PACKING = 8


def workbook_grid(
    source: Source, options: ReadOptions, settings: Settings, version: int = 2
) -> Grid:
    """`version` is that of the rules to read by; see `Conventions`."""
    import fastexcel

    data, n_rows, first_column = source.read(), 0, 0
    with refusing_damage("xlsx"):
        check_workbook(data, settings)
        reader = fastexcel.read_excel(data)
        sheets = reader.sheet_names
        position = _sheet_position(sheets, options.sheet)
        notes = sheet_notes(data, position, errors_only=version == 1)
        del reader

        def load(dtype: Literal["string", "float", "datetime"]) -> pl.Series:
            nonlocal n_rows, first_column
            reader = fastexcel.read_excel(notes.workbook)  # One cannot be shared by threads.
            sheet = reader.load_sheet(position, header_row=None, skip_rows=0, dtypes=dtype)
            frame = sheet.to_polars()
            n_rows = frame.height
            if frame.is_empty():
                raise InvalidInput(
                    "empty_file",
                    f"The sheet {quoted(sheets[position])} is empty. The workbook has "
                    f"{listed(map(quoted, sheets))}; choose one with `sheet`.",
                    "sheet",
                )
            first_column = sheet.selected_columns[0].absolute_index
            return pl.concat(frame.get_columns()).alias("")

        threads = threads_for(_PACKING * len(data), settings.threads)
        texts, numbers = both(lambda: load("string").fill_null(""), lambda: load("float"), threads)
        native = texts.str.contains(_SPELLED_NUMBER) & numbers.is_not_null()
        if notes.has_grouped_text and texts.str.contains(_MAY_BE_GROUPED).any():
            # Of the decoder's conversions, only this one takes numeric cells and refuses text.
            native &= ~texts.str.contains(_MAY_BE_GROUPED) | load("datetime").is_not_null()
    # Text may be a code too long for a float; a number's text may have lost decimals.
    exact = texts.zip_with(
        (numbers.abs() >= 1e15).fill_null(False), numbers.cast(pl.String).str.strip_suffix(".0")
    )
    day_zero = _DAY_ZERO_1904 if notes.starts_in_1904 else _DAY_ZERO
    cells = (NATIVE + exact).zip_with(native, texts.str.replace(day_zero, ""))
    width = len(cells) // n_rows
    cells, units, warnings = _without_markers(cells, native.to_numpy(), n_rows, first_column)
    merged = [(a, b - first_column, c, d - first_column) for a, b, c, d in notes.merged]
    cells = _filled_down(cells, merged, n_rows)
    merged_lines = tuple(top + 1 for top, left, _, right in merged if right > left)

    def blocks() -> Iterator[Block]:
        n_blocks = max(min(len(cells) // CELLS_PER_BLOCK, n_rows // 20), 1)
        for rows in np.array_split(np.arange(n_rows), n_blocks):
            checkpoint()
            index = rows[:, None] + np.arange(width) * n_rows
            yield Block.rectangular(cells[at(index.ravel())], len(rows), int(rows[0]) + 1)

    if len(sheets) > 1 and options.sheet is None:
        message = (
            f"Only the first sheet, {quoted(sheets[0])}, was read. Set `sheet` to read one of "
            f"{listed(map(quoted, sheets[1:]))}."
        )
        warnings.append(Notice("other_sheets", message))
    return Grid(blocks, n_rows, warnings=warnings, units=units, merged_lines=merged_lines)


@contextmanager
def naming_other_sheets(grid: Grid) -> Iterator[None]:
    """The first sheet is often a cover page, so a refusal of it says what else there is."""
    try:
        yield
    except InvalidInput as error:
        for warning in grid.warnings:
            if warning.code == "other_sheets":
                detail = f"{error.detail} {warning.message}"
                raise InvalidInput(error.code, detail, *error.fields, "sheet") from error
        raise


def _without_markers(
    cells: pl.Series, native: np.ndarray, n_rows: int, first_column: int
) -> tuple[pl.Series, dict[int, str], list[Notice]]:
    """The cells, the units of the columns whose numbers mostly have one, and any warning."""
    units, warnings = {}, []
    for marker, unit in ((AS_PERCENT, FRACTION), (AS_DURATION, DURATION)):
        marked = cells.str.starts_with(marker)
        if not marked.any():
            continue
        numbers = cells.str.strip_prefix(marker).cast(pl.Float64, strict=False)
        if unit == DURATION:
            numbers = (numbers * _SECONDS_PER_DAY).round(3)
        texts = numbers.cast(pl.String).str.strip_suffix(".0")
        texts = (NATIVE_PERCENT if unit == FRACTION else NATIVE) + texts
        cells = texts.fill_null("").zip_with(marked, cells)
        counts = [mask.reshape(-1, n_rows).sum(axis=1) for mask in (marked.to_numpy(), native)]
        units.update(dict.fromkeys(np.flatnonzero(counts[0] > counts[1]).tolist(), unit))
    empty = (cells == NOT_COMPUTED).arg_true()
    if len(empty):
        column, row = divmod(empty[0], n_rows)
        message = (
            f"{len(empty):,} formulas have no stored value and were read as missing, first on row "
            f"{row + 1} of column {first_column + column + 1}. Open the workbook in a spreadsheet "
            "program, and save it again."
        )
        warnings.append(Notice("formulas_not_computed", message))
        cells = cells.replace(NOT_COMPUTED, "")
    return cells, units, warnings


def _filled_down(
    cells: pl.Series, merged: list[tuple[int, int, int, int]], n_rows: int
) -> pl.Series:
    """Gives each row of a merged range the range's value."""
    tall = [
        (left * n_rows + top, left * n_rows + min(bottom + 1, n_rows))
        for top, left, bottom, _ in merged
        if 0 <= top < min(bottom, n_rows) and 0 <= left < len(cells) // n_rows
    ]
    if not tall:
        return cells
    sources, done = np.arange(len(cells)), 0
    for start, end in sorted(tall):
        if start >= done:  # Ranges overlap only in a damaged file.
            sources[start:end], done = start, end
    return cells[at(sources)]


def _sheet_position(sheets: list[str], wanted: str | None) -> int:
    if wanted is None:
        return 0
    position = Names(sheets).find(wanted)
    if position is None:
        position = Names(str(n + 1) for n in range(len(sheets))).find(wanted)
    if position is None:
        raise InvalidInput(
            "unknown_sheet",
            f"There is no sheet {quoted(wanted)}. Set `sheet` to one of "
            f"{listed(map(quoted, sheets), 20)}.",
            "sheet",
        )
    return position
