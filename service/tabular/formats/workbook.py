"""One sheet of an xlsx workbook to cells."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.settings import Settings
from service.tabular.cells import CELLS_PER_BLOCK, NATIVE, Block, Grid, at
from service.tabular.formats.source import Source
from service.tabular.formats.workbook_size import check_workbook
from service.tabular.limits import refusing_damage
from service.tabular.names import Names, listed, quoted
from service.tabular.options import ReadOptions

# How the decoder spells a numeric cell as text: to nine decimals at most.
_SPELLED_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]{0,8}[1-9])?$"
_MAY_BE_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
# A time of day is a moment on the day before Excel's calendar starts.
_DAY_ZERO = "^1899-12-3[01] "


def workbook_grid(source: Source, options: ReadOptions, settings: Settings) -> Grid:
    import fastexcel

    data, n_rows = source.read(), 0
    with refusing_damage("xlsx"):
        check_workbook(data, settings)
        reader = fastexcel.read_excel(data)
        sheets = reader.sheet_names
        position = _sheet_position(sheets, options.sheet)

        def load(dtype: Literal["string", "float", "datetime"]) -> pl.Series:
            nonlocal n_rows
            sheet = reader.load_sheet(position, header_row=None, skip_rows=0, dtypes=dtype)
            frame = sheet.to_polars()
            n_rows = frame.height
            if frame.is_empty():
                raise InvalidInput(
                    "empty_file",
                    f"The sheet {quoted(sheets[position])} is empty. The workbook has "
                    f"{listed(map(quoted, sheets))}; choose one with `sheet`.",
                )
            return pl.concat(frame.get_columns()).alias("")

        texts, numbers = load("string").fill_null(""), load("float")
        native = texts.str.contains(_SPELLED_NUMBER) & numbers.is_not_null()
        if texts.str.contains(_MAY_BE_GROUPED).any():
            # Of the decoder's conversions, only this one takes numeric cells and refuses text.
            native &= ~texts.str.contains(_MAY_BE_GROUPED) | load("datetime").is_not_null()
    # Text may be a code too long for a float; a number's text may have lost decimals.
    exact = texts.zip_with(
        (numbers.abs() >= 1e15).fill_null(False), numbers.cast(pl.String).str.strip_suffix(".0")
    )
    cells = (NATIVE + exact).zip_with(native, texts.str.replace(_DAY_ZERO, ""))
    width = len(cells) // n_rows

    def blocks() -> Iterator[Block]:
        n_blocks = max(min(len(cells) // CELLS_PER_BLOCK, n_rows // 20), 1)
        for rows in np.array_split(np.arange(n_rows), n_blocks):
            index = rows[:, None] + np.arange(width) * n_rows
            yield Block.rectangular(cells[at(index.ravel())], len(rows), int(rows[0]) + 1)

    warnings = []
    if len(sheets) > 1 and options.sheet is None:
        message = (
            f"Only the first sheet, {quoted(sheets[0])}, was read. Set `sheet` to read one of "
            f"{listed(map(quoted, sheets[1:]))}."
        )
        warnings.append(Notice("other_sheets", message))
    return Grid(blocks, n_rows, warnings=warnings)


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
        )
    return position
