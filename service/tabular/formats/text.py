"""Bytes to text, a piece at a time."""

from collections.abc import Iterator

from service.errors import InvalidInput
from service.tabular.formats.source import Source
from service.tabular.names import quoted

# Small enough to stay in the cache, and for no call on it to hold the GIL for long.
PIECE = 1 << 20
_REMEDY = "Name its `encoding`, such as `cp1252` or `utf-16`, or save it as UTF-8."


def text_pieces(source: Source, encoding: str | None) -> Iterator[str]:
    """Whole lines, each ending in `\\n`. The last piece is long enough to hold any footer."""
    encoding = encoding or "utf-8-sig"
    try:
        stream = source.text(encoding)
    except (LookupError, ValueError) as error:
        message = f"There is no text encoding called {quoted(encoding)}. {_REMEDY}"
        raise InvalidInput("unknown_encoding", message, "encoding") from error
    try:
        piece = (stream.read(PIECE) + stream.readline()).removeprefix("\ufeff")
        while len(following := stream.read(PIECE)) == PIECE:
            yield _checked(piece)
            piece = following + stream.readline()
        piece += following
        yield _checked(piece if piece.endswith("\n") else piece + "\n")
    except UnicodeError as error:
        raise InvalidInput(
            "wrong_encoding",
            f"The file is not {encoding.removesuffix('-sig')} text"
            f"{_where(source.read(), encoding)}. {_REMEDY}",
            "encoding",
        ) from error


def _checked(piece: str) -> str:
    if "\0" in piece:
        raise InvalidInput(
            "wrong_encoding",
            f"The file holds NUL bytes, so it is binary or UTF-16. {_REMEDY}",
            "encoding",
        )
    if not piece.isascii():
        piece.encode()  # Raises on the lone surrogates that some codecs let through.
    return piece


def _where(data: bytes, encoding: str) -> str:
    try:
        data.decode(encoding)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line = 1 + max(error.object.count(end, 0, error.start) for end in (b"\n", b"\r"))
            return f": line {line} has the byte 0x{error.object[error.start]:02x}"
    return ""
