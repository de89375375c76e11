"""JSON and JSON Lines to row objects, and those to cells."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from service.budget import checkpoint
from service.errors import InvalidInput
from service.settings import Settings
from service.tabular.cells import CELLS_PER_BLOCK, NATIVE, Block, Grid
from service.tabular.formats.detection import nested_columns
from service.tabular.formats.source import Source
from service.tabular.formats.text import text_pieces
from service.tabular.limits import check_cells, check_columns, check_json_depth, refusing_damage
from service.tabular.options import ReadOptions
from service.tabular.parsing.levels import spelled

Row = dict[str, Any]

_SHAPE = 'Send a list of row objects, [{"x": 1}, {"x": 2}], or one object on each line.'
_SPACE = re.compile(r"\s*")
_AFTER_ROW = re.compile(r"\s*([,\]])\s*")
_ROWS_PER_BATCH = 2_000


def json_batches(data: bytes, options: ReadOptions, settings: Settings) -> Iterator[list[Row]]:
    """Row by row with the standard library: it takes Python's `NaN`, keeps long integers exact,
    and lets other threads run between rows."""
    text = "".join(text_pieces(Source(data), options.encoding))
    batch: list[Row] = []
    try:
        for start, end, row in _values(text):
            if not isinstance(row, dict):
                raise json.JSONDecodeError("Expecting an object", text, start)
            if text.count("{", start, end) + text.count("[", start, end) >= settings.max_json_depth:
                check_json_depth(b"[" + text[start:end].encode(), settings)
            batch.append(row)
            if len(batch) == _ROWS_PER_BATCH or len(batch) * len(row) > CELLS_PER_BLOCK:
                checkpoint()
                yield batch
                batch = []
    except (RecursionError, ValueError) as error:
        check_json_depth(text.encode(), settings)
        raise InvalidInput(
            "invalid_json", f"The JSON cannot be read as rows. {error}. {_SHAPE}"
        ) from error
    if batch:
        yield batch


def _values(text: str) -> Iterator[tuple[int, int, Any]]:
    def skip_space(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    decode = json.JSONDecoder().raw_decode
    position = skip_space(0)
    in_list = text.startswith("[", position)
    if in_list:
        position = skip_space(position + 1)
        if text.startswith("]", position):
            return
    while in_list or position < len(text):
        value, end = decode(text, position)
        yield position, end, value
        if not in_list:
            position = skip_space(end)
            continue
        after = _AFTER_ROW.match(text, end)
        if after is None or (after[1] == "]" and after.end() < len(text)):
            raise json.JSONDecodeError("Expecting ',' or a final ']'", text, end)
        position, in_list = after.end(), after[1] == ","


def json_keys(data: bytes, options: ReadOptions, settings: Settings) -> tuple[dict[str, bool], int]:
    """Every key, with whether it ever holds a list or an object; and the number of rows."""
    seen: Row = {}
    nested: set[str] = set()
    n_rows = 0
    for batch in json_batches(data, options, settings):
        for row in batch:
            seen.update(row)
            if not {list, dict}.isdisjoint(map(type, row.values())):
                nested.update(key for key, value in row.items() if isinstance(value, list | dict))
        n_rows += len(batch)
        check_columns(len(seen), settings)
    return {key: key in nested for key in text_series(list(seen))}, n_rows


def json_grid(data: bytes, options: ReadOptions, settings: Settings) -> tuple[Grid, list[str]]:
    """The cells, and the keys that name their columns."""
    is_nested, n_rows = json_keys(data, options, settings)
    keys = [key for key, nested in is_nested.items() if not nested]
    if not keys:
        raise InvalidInput("no_rows", f"The JSON holds no rows of plain values. {_SHAPE}")
    check_cells(n_rows, len(keys), len(data), settings)

    def blocks() -> Iterator[Block]:
        first, step = 1, max(CELLS_PER_BLOCK // 10 // len(keys), 1)
        for batch in json_batches(data, options, settings):
            for start in range(0, len(batch), step):
                rows = batch[start : start + step]
                cells = text_series([json_cell(row.get(key)) for row in rows for key in keys])
                yield Block.rectangular(cells, len(rows), first)
                first += len(rows)

    return Grid(
        blocks, n_rows, warnings=nested_columns([k for k in is_nested if is_nested[k]])
    ), keys


def json_cell(value: object) -> str:
    kind = type(value)
    if kind is float or kind is int:
        return f"{NATIVE}{value!r}"
    return "" if value is None else spelled(value)


def text_series(texts: list[str] | list[str | None]) -> pl.Series:
    # JSON can spell half of a surrogate pair, which is not text.
    with refusing_damage("JSON"):
        return pl.Series(texts, dtype=pl.String)
