"""Measuring an xlsx file before it is decoded.

The decoder builds the full rectangle around a sheet's cells, and copies a shared string for each
cell that uses it, so a file of a few kilobytes can ask for more memory than there is.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from service.budget import checkpoint
from service.errors import InvalidInput, ServiceError
from service.settings import Settings
from service.tabular.cells import at, matches
from service.tabular.formats.sheet_notes import column_number
from service.tabular.formats.text import PIECE
from service.tabular.limits import check_columns, check_decoded

# What the decoder and our columns take for each cell of the rectangle, empty or not.
_BYTES_PER_CELL = 100
_PREFIX = r"^(?:[^\s:>/]+:)?"
_REFERENCE = r"""\sr\s*=\s*["']([A-Za-z]*[0-9]+)"""
_PREFIXED_CELL = re.compile(r":c[\s>/]")
_STATED_EXTENT = re.compile(r'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([1-9][0-9]{0,6})"')


def check_workbook(data: bytes, settings: Settings) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        # The decoder would also open xls, xlsb and ods files, which are not measured here.
        names = {part.filename.lower().rpartition("/")[2] for part in parts}
        other = names & {"workbook.bin", "content.xml"} or not data.startswith(b"PK")
        if other or "workbook.xml" not in names:
            raise InvalidInput(
                "unsupported_format",
                "The file is a zip archive, but not an xlsx workbook. Unpack it, or save the "
                "table as xlsx or CSV.",
            )
        unpacked = sum(part.file_size for part in parts)
        check_decoded(unpacked, "its parts, unpacked", len(data), settings)
        lengths = np.zeros(1)
        for part in parts:
            if part.filename.lower().endswith("sharedstrings.xml"):
                lengths = _string_lengths(_pieces(archive, part))
        # Every part, since a sheet may have any name. Reading one also proves its stated size.
        for part in parts:
            if not _fits_as_stated(_pieces(archive, part), lengths, len(data), settings):
                _check_part(_pieces(archive, part), lengths, len(data), settings)


def _pieces(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[str]:
    with archive.open(part) as file:
        rest = ""
        while piece := file.read(max(PIECE, len(rest))).decode("latin-1"):
            checkpoint()
            # A piece ends before a cell, to keep that with its value.
            text = rest + piece
            cut = text.rfind("<c ")
            cut = cut if cut > 0 else max(text.rfind("<"), 0)
            rest = text[cut:]
            if cut:
                yield text[:cut]
        yield rest


def _tags(piece: str) -> pl.Series:
    """Each tag with the text that follows it, less the opening `<`."""
    return pl.Series([piece]).str.split("<")[0]


def _fits_as_stated(
    pieces: Iterator[str], lengths: np.ndarray, file_size: int, settings: Settings
) -> bool:
    """Most sheets state their extent. Finding no cell outside it takes a quarter of the time that
    measuring does. False says only that the sheet has to be measured."""
    first = next(pieces)
    if not (stated := _STATED_EXTENT.search(first)):
        return False
    letters, digits = stated.groups()
    inside = f'r="{_at_most(letters, "A", "Z")}{_at_most(digits, "0", "9")}"'
    stray = re.compile(rf'<c(?! {inside}(?: s="\d+")?(?: t="\w+")?/?>)[\s>/]')
    n_shared = 0
    for piece in chain([first], pieces):
        if stray.search(piece) or _PREFIXED_CELL.search(piece) or "uniqueCount" in piece:
            return False
        n_shared += piece.count(' t="s"')
    try:
        text = n_shared * lengths.max()
        _check_extent(int(digits), column_number(letters), text, file_size, settings)
    except ServiceError:
        return False
    return True


def _at_most(limit: str, low: str, high: str) -> str:
    """A pattern for the numbers up to `limit`, whose digits run from `low` to `high`."""
    digit, n = f"[{low}-{high}]", len(limit)
    shorter = [f"{digit}{{1,{n - 1}}}"] if n > 1 else []
    lower = [
        f"{limit[:i]}[{low}-{chr(ord(limit[i]) - 1)}]{digit}{{{n - i - 1}}}"
        for i in range(n)
        if limit[i] > low
    ]
    return f"(?:{'|'.join([*lower, *shorter, limit])})"


def _string_lengths(pieces: Iterator[str]) -> np.ndarray:
    starts, total = [], 0
    for tags in map(_tags, pieces):
        ends = total + np.cumsum(tags.str.len_bytes().to_numpy(), dtype=np.int64)
        starts.append(ends[matches(tags, _PREFIX + r"si[\s>/]")])
        total = int(ends[-1])
    return np.append(np.diff(np.concatenate(starts), append=total), 0)


def _check_part(
    pieces: Iterator[str], lengths: np.ndarray, file_size: int, settings: Settings
) -> None:
    row = column = height = width = text = 0.0
    for tags in map(_tags, pieces):
        # The decoder sets aside room for as many shared strings as the file claims to have.
        claims = tags.filter(tags.str.contains("uniqueCount", literal=True))
        claimed = _number(claims.str.extract(r"uniqueCount\s*=[^0-9>]*([0-9]+)").drop_nulls())
        size = claimed.max(initial=0) * _BYTES_PER_CELL
        check_decoded(size, "its shared strings", file_size, settings)

        tags = tags.filter(matches(tags, _PREFIX + r"(?:c|row|v)[\s>/]"))
        if not len(tags):
            continue
        is_row, is_cell = matches(tags, _PREFIX + "row"), matches(tags, _PREFIX + "c")
        reference = tags.str.extract(_REFERENCE).fill_null("")
        # A row or cell without a reference comes next after the one before it.
        rows = _count_on(_number(reference.str.extract("[0-9]+", 0)), is_row, row)
        stated = np.where(is_row, 0, _column_numbers(reference))
        columns = _count_on(stated, is_cell, column)
        row, column = rows[-1], columns[-1]
        # Cells with a style and no value do not count.
        filled = is_cell & ~matches(tags, r"^[^>]*/>")
        height, width = rows[filled].max(initial=height), columns[filled].max(initial=width)

        shared = np.flatnonzero(is_cell & matches(tags, r"""\st\s*=\s*["']s["']"""))
        values = tags[at(np.minimum(shared + 1, len(tags) - 1))]
        index = np.nan_to_num(_number(values.str.extract(r">\s*([0-9]+)")))
        text += lengths[np.minimum(index, len(lengths) - 1).astype(np.intp)].sum()
        _check_extent(height, width, text, file_size, settings)


def _check_extent(
    height: float, width: float, text: float, file_size: int, settings: Settings
) -> None:
    cause = f"a sheet with cells as far as row {height:,.0f} and column {width:,.0f}"
    check_decoded(height * width * _BYTES_PER_CELL, cause, file_size, settings)
    check_decoded(text, "the text in its cells", file_size, settings)
    check_columns(int(width), settings)


def _number(digits: pl.Series) -> np.ndarray:
    return digits.cast(pl.Float64).to_numpy().clip(max=1e18)


def _column_numbers(references: pl.Series) -> np.ndarray:
    letters = references.str.strip_chars_end("0123456789").str.to_uppercase()
    numbers = {name: float(column_number(name)) for name in letters.unique()}
    values = letters.replace_strict(numbers, return_dtype=pl.Float64).to_numpy()
    return np.where(values > 0, values, np.nan)


def _count_on(stated: np.ndarray, steps: np.ndarray, start: float) -> np.ndarray:
    """Each stated number, and between them one more at each step."""
    stated, counted = np.append(start, stated), np.append(0, np.cumsum(steps))
    last = np.maximum.accumulate(np.where(np.isnan(stated), 0, np.arange(len(stated))))
    return (stated[last] + counted - counted[last])[1:]
