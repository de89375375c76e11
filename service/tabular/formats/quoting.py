"""Making quotes regular.

The CSV parser takes every quote as opening or closing a cell. Real files also hold `5" nail`,
a space before the opening quote, and the `\\"` of R and MySQL. Those cells are rewritten here.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_QUOTE, _NEWLINE = b'"\n'


class QuotedRows(NamedTuple):
    whole: bytes  # Whole rows, quoted as in RFC 4180.
    rest: bytes  # The start of a row whose quote is still open.
    broken: bool  # No further text can close that quote properly.


def whole_rows(text: bytes, delimiter: str) -> QuotedRows:
    if b'"' not in text:
        return QuotedRows(text, b"", False)
    tail, broken = b"", False
    quotes = _positions(text, _QUOTE)
    if not _regular(text, quotes, delimiter):
        text, tail, broken = _rewrite(text, delimiter)
        quotes = _positions(text, _QUOTE)
    if not tail and len(quotes) % 2 == 0:
        return QuotedRows(text, b"", False)
    ends = _positions(text, _NEWLINE)
    ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    cut = ends[-1] + 1 if len(ends) else 0
    return QuotedRows(text[:cut], text[cut:] + tail, broken)


def _positions(text: bytes, byte: int) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == byte)


def _regular(text: bytes, quotes: np.ndarray, delimiter: str) -> bool:
    # The text ends in a newline, which also serves as the byte before the first.
    array = np.frombuffer(text, np.uint8)
    is_edge = np.zeros(256, bool)
    is_edge[[_QUOTE, _NEWLINE, ord(delimiter)]] = True
    return bool(is_edge[array[quotes[::2] - 1]].all() and is_edge[array[quotes[1::2] + 1]].all())


@lru_cache
def _cell_with_quote(delimiter: str) -> re.Pattern[bytes]:
    edge = re.escape(delimiter) + r"\n"
    space = "" if delimiter == " " else " *+"
    end = f"{space}(?=[{edge}])"
    return re.compile(
        (
            f"(?<![^{edge}])(?:"
            rf'{space}"(?P<doubled>(?:[^"]++|"")*+)"{end}'
            rf'|{space}"(?P<escaped>(?:[^"\\]++|\\.)*+)"{end}'
            rf'|(?P<unfinished>{space}"(?:[^"\\]++|""|\\"?)*+\Z)'
            rf'|(?P<bare>{space}(?:[^"{edge}]++|"[^"{edge}]*+)"[^{edge}]*+)'
            rf'|(?P<broken>{space}"))'
        ).encode(),
        re.DOTALL,
    )


def _rewrite(text: bytes, delimiter: str) -> tuple[bytes, bytes, bool]:
    """The text up to the first quote that does not close, the text from there, and `broken`."""
    parts, done = [], 0
    for match in _cell_with_quote(delimiter).finditer(text):
        parts.append(text[done : match.start()])
        kind = str(match.lastgroup)
        if kind in ("unfinished", "broken"):
            return b"".join(parts), text[match.start() :], kind == "broken"
        cell = match[kind]
        if kind == "escaped":
            cell = re.sub(rb'\\(["\\])', rb"\1", cell)
        parts.append(b'"%b"' % (cell if kind == "doubled" else cell.replace(b'"', b'""')))
        done = match.end()
    return b"".join([*parts, text[done:]]), b"", False
