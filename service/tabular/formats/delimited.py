"""CSV and TSV to cells."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.settings import Settings
from service.tabular.cells import Block, Grid
from service.tabular.formats.quoting import whole_rows
from service.tabular.formats.source import Source, threads_for
from service.tabular.formats.text import PIECE, text_pieces
from service.tabular.limits import check_columns
from service.tabular.options import ReadOptions
from service.threads import on_threads

_CANDIDATES = ",;\t|"
_SNIFFED_CHARACTERS = 20_000
_SNIFFED_LINES = 60
# The first block must show the header with some rows below it, however wide they are.
_FIRST_BLOCK_LINES = 8

_R_KEYWORDS = {"NA", "NaN", "Inf", "TRUE", "FALSE"}
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?\n')
_R_TABLE_HEADER = re.compile(r'"[^"\n]*"( "[^"\n]*")+\n')
_DECIMAL_COMMA_COLUMN = re.compile(r"[^,\n]+\n(?:(?:-?[0-9.]+(?:,[0-9]+)?|NA)?\n)++[^\n]*")


def delimited_grid(
    source: Source, options: ReadOptions, settings: Settings, bare_na: bool = True
) -> Grid:
    """With `bare_na`, an unquoted `NA` is missing in a file that quotes all of its text."""
    sample, n_lines = "", 0
    for piece in text_pieces(source, options.encoding):
        sample = sample or piece[:_SNIFFED_CHARACTERS]
        n_lines += _count_lines(piece.encode())
    delimiter = options.delimiter or ("\t" if options.format == "tsv" else _sniff(sample))
    bare_na = bare_na and _quotes_all_text(sample, delimiter)
    threads = threads_for(source.size, settings.threads)

    def blocks() -> Iterator[Block]:
        first = True
        portions = _portions(text_pieces(source, options.encoding), delimiter, settings)
        for block in on_threads(
            lambda portion: _split(*portion, delimiter, bare_na), portions, threads, threads
        ):
            yield block[1:] if first and _EXCEL_HINT.match(sample) else block
            first = False

    return Grid(blocks, n_lines, delimiter, starts_quoted=sample.startswith('"'))


def _quotes_all_text(sample: str, delimiter: str) -> bool:
    """As R's `write.csv` does, which leaves only numbers, dates and keywords bare."""
    if not sample.startswith('"') or '"' not in sample.partition("\n")[2]:
        return False
    bare = re.sub(r'"[^"]*+(?:"|\Z)', "", sample).rpartition("\n")[0]
    cells = set(re.split(f"[\n{re.escape(delimiter)}]", bare)) - _R_KEYWORDS
    return not any(cell[:1].isalpha() for cell in cells)


def _with_bare_na_missing(marked: bytes, delimiter: str) -> bytes:
    """Respells each unquoted `NA` cell as `\\N`, which is missing in any column."""
    text = np.frombuffer(marked, np.uint8).copy()
    at = np.flatnonzero(text[:-2] == ord("N"))
    edge = ord(delimiter)
    at = at[(text[at - 1] == edge) & (text[at + 1] == ord("A")) & (text[at + 2] == edge)]
    at = at[np.searchsorted(np.flatnonzero(text == ord('"')), at) % 2 == 0]
    text[at], text[at + 1] = b"\\N"
    return text.tobytes()


def _count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _sniff(sample: str) -> str:
    if hint := _EXCEL_HINT.match(sample):
        return hint[1]
    if _R_TABLE_HEADER.match(sample):
        return " "
    unquoted = re.sub(r'(?<![^,;\t|\n ])"[^"]*+(?:""[^"]*+)*+"', "q", sample)
    present = [mark for mark in _CANDIDATES if mark in unquoted]
    if present == [","] and _DECIMAL_COMMA_COLUMN.fullmatch(unquoted):
        return ";"
    if len(present) <= 1:
        return present[0] if present else ","
    lines = [line for line in unquoted.split("\n")[:-1] if line][:_SNIFFED_LINES] or [unquoted]
    # The sniffer takes many milliseconds, and most files leave it nothing to decide.
    steady = [
        mark
        for mark in present
        if mark in lines[0] and len({line.count(mark) for line in lines}) == 1
    ]
    # Beside another separator, commas that all have a space after them are punctuation.
    if len(steady) > 1 and all(line.count(",") == line.count(", ") for line in lines):
        steady = [mark for mark in steady if mark != ","]
    if len(steady) == 1:
        return steady[0]
    from clevercsv import Detector

    # The detector would try each other mark as a quote or an escape, so those are masked.
    bare = re.sub(r"[^\w\n,;\t|.: -]", "_", "\n".join(lines))
    dialect = Detector().detect(bare, delimiters=present)
    if dialect is not None and dialect.delimiter:
        return str(dialect.delimiter)
    return max(present, key=lambda mark: sum(mark in line for line in lines))


def _portions(
    pieces: Iterator[str], delimiter: str, settings: Settings
) -> Iterator[tuple[bytes, int, int]]:
    """Whole rows, with the number of their first line and how many lines they take."""
    line, rest = 1, b""
    for piece in pieces:
        parts = [rest, piece.encode()] if rest else [piece.encode()]
        # Doubling keeps the work linear when a quote stays open over many pieces.
        while (
            sum(map(len, parts)) < 2 * len(rest)
            or (line == 1 and sum(map(_count_lines, parts)) < _FIRST_BLOCK_LINES)
        ) and (piece := next(pieces, "")):
            parts.append(piece.encode())
        whole, rest, broken = whole_rows(b"".join(parts), delimiter)
        if whole:
            if len(whole) > 3 * PIECE:
                _check_width(whole, delimiter, settings)
            n_lines = _count_lines(whole)
            yield whole, line, n_lines
            line += n_lines
        if broken:
            break
    if rest:
        raise InvalidInput(
            "open_quote",
            f"The row on line {line} opens a quote that is not closed at the end of a cell. "
            'Close it, and write a quote inside quoted text twice ("").',
        )


def _check_width(rows: bytes, delimiter: str, settings: Settings) -> None:
    """Refuses an enormous row before it becomes cells, which take 16 bytes each."""
    unquoted = b"".join(rows.split(b'"', 4 * PIECE)[::2])
    widest = max(line.count(delimiter.encode()) for line in unquoted.split(b"\n"))
    check_columns(widest, settings)


def _split(rows: bytes, line: int, n_lines: int, delimiter: str, bare_na: bool) -> Block:
    """The cells of the `n_lines` lines that start on `line`.

    Polars is told that the delimiter ends a line, so it returns all cells as one column. Each real
    line end is first made a cell of its own, which shows where rows end, short and long ones too.
    """
    row_end = f"{delimiter}\n{delimiter}"
    # A first cell of our own keeps Polars from taking the file's for a byte order mark or for the
    # signature of a compressed stream.
    marked = (b"_\n" + rows).replace(b"\n", row_end.encode())
    if bare_na and b"NA" in marked:
        marked = _with_bare_na_missing(marked, delimiter)
    cells = (
        pl.read_csv(
            marked,
            has_header=False,
            separator="\0",
            eol_char=delimiter,
            schema={"": pl.String},
            empty_string_is_null=False,
        )
        .to_series()
        .rechunk()
    )
    ends = (cells == "\n").arg_true().to_numpy().astype(np.int64)
    starts = ends[:-1] + 1
    lines = line + np.arange(len(starts))
    if n_lines > len(starts):
        breaks = cells.str.count_matches("\n", literal=True).to_numpy()
        lines = line - 1 + np.cumsum(breaks, dtype=np.int64)[ends[:-1]]
        cells = cells.str.replace_all(row_end, "\n", literal=True)
    return Block(cells, starts, ends[1:] - starts, lines, _has_leading_zeros(marked, delimiter))


def _has_leading_zeros(marked: bytes, delimiter: str) -> bool:
    """Looking at the bytes is many times quicker than asking each cell. It may err towards True."""
    text = np.frombuffer(marked, np.uint8)
    before, first, second = text[:-2], text[1:-1], text[2:]
    found = before == ord(delimiter)
    found |= before == ord('"')
    found &= first == ord("0")
    found &= second >= ord("0")
    found &= second <= ord("9")
    return bool(found.any())
