"""Refusing what is too large or damaged, before it costs much."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from service.errors import InvalidInput, ServiceError, TooLarge
from service.settings import MIB, Settings

BYTES_PER_CELL = 8
# Any file may decode to this much, however well it was compressed.
_FREE_EXPANSION = 512 * MIB

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")] = 1
_DEPTH_CHANGE[list(b"]}")] = -1


def check_columns(count: int, settings: Settings) -> None:
    if count > settings.max_columns:
        raise InvalidInput(
            "too_many_columns",
            f"The file has {count:,} columns or more, and the limit is {settings.max_columns:,}. "
            "Leave some out, or raise FOREST_MAX_COLUMNS.",
        )


def check_decoded(size: float, cause: str, file_size: int, settings: Settings) -> None:
    if size > settings.max_decoded_bytes:
        limit, setting = f"{settings.max_decoded_bytes:,} bytes", "FOREST_MAX_DECODED_BYTES"
    elif size > max(_FREE_EXPANSION, settings.max_expansion * file_size):
        limit = f"{settings.max_expansion:,} times the file's size"
        setting = "FOREST_MAX_EXPANSION (FOREST_MAX_DECODED_BYTES also applies)"
    else:
        return
    raise TooLarge(
        "decoded_too_large",
        f"The file would decode to {size:,.0f} bytes or more ({cause}), and the limit is {limit}. "
        f"Send less, or raise {setting}.",
    )


def check_cells(n_rows: int, n_columns: int, file_size: int, settings: Settings) -> None:
    check_columns(n_columns, settings)
    cause = f"{n_rows:,} rows by {n_columns:,} columns"
    check_decoded(n_rows * n_columns * BYTES_PER_CELL, cause, file_size, settings)


def check_json_depth(data: bytes, settings: Settings) -> None:
    """Refuses deep nesting without parsing. Brackets inside strings do not count."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    # An empty pair of quotes encloses no bracket. Removing those pairs leaves few quotes.
    marks = data.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    # Objects and lists without children add two levels at most.
    inner = marks.replace(b"[]", b"").replace(b"{}", b"")
    if min(len(marks), len(inner) + 2) <= settings.max_json_depth:
        return
    depth = in_string = 0
    for start in range(0, len(marks), MIB):
        piece = np.frombuffer(marks[start : start + MIB], np.uint8)
        hidden = (np.cumsum(piece == ord('"')) + in_string) & 1
        depths = np.cumsum(np.where(hidden, 0, _DEPTH_CHANGE[piece])) + depth
        if depths.max() > settings.max_json_depth:
            raise InvalidInput(
                "json_too_deep",
                f"The JSON is nested more than {settings.max_json_depth} levels deep. "
                "Send flat rows, or raise FOREST_MAX_JSON_DEPTH.",
            )
        depth, in_string = depths[-1], hidden[-1]


@contextmanager
def refusing_damage(format_name: str) -> Iterator[None]:
    """Around a library's decoder, which fails on damaged bytes in ways that it does not list."""
    try:
        yield
    except (ServiceError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust code is not an Exception.
        cause = ascii(str(error).partition("\n")[0][:200])
        raise InvalidInput(
            "unreadable_file",
            f"The file cannot be read as {format_name}: {cause}. It may be damaged or cut short; "
            "save it again, or name its real `format`.",
            "format",
        ) from error
