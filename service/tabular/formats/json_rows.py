"""JSON and JSON Lines to row objects, and those to cells."""

import json
import re
from collections.abc import Iterator
from itertools import chain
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
_ROW_END = {True: re.compile(r"\}(?=\s*,\s*\{)"), False: re.compile(r"\}(?=\n\{)")}
_RUN_CHARACTERS = 1 << 16
_ROWS_PER_BATCH = 2_000
_AS_VALUES = json.JSONDecoder()
# Numbers go straight to native cells, since parsing and spelling them again costs more.
_AS_CELLS = json.JSONDecoder(
    parse_float=NATIVE.__add__,
    parse_int=NATIVE.__add__,
    parse_constant=lambda name: f"{NATIVE}{float(name)}",
)


def json_batches(
    data: bytes, options: ReadOptions, settings: Settings, decoder: json.JSONDecoder = _AS_VALUES
) -> Iterator[list[Row]]:
    """With the standard library, which takes Python's `NaN` and keeps long integers exact. Each
    call to it is short, so that other threads run between them."""
    text = "".join(text_pieces(Source(data), options.encoding))
    batch: list[Row] = []
    try:
        for start, end, rows in _runs(text, decoder):
            if text.count("{", start, end) + text.count("[", start, end) >= settings.max_json_depth:
                check_json_depth(b"[" + text[start:end].encode(), settings)
            batch += rows
            if len(batch) >= _ROWS_PER_BATCH or len(batch) * len(rows[0]) > CELLS_PER_BLOCK:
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


def _runs(text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, int, list[Row]]]:
    """Some rows at a time, with where they start and end."""

    def skip_space(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    position, tried_to = skip_space(0), 0
    in_list = text.startswith("[", position)
    if in_list:
        position = skip_space(position + 1)
        if text.startswith("]", position):
            return
    while in_list or position < len(text):
        rows = None
        if position >= tried_to:
            tried_to, rows = _many_rows(text, position, in_list, decoder)
        if rows:
            end = tried_to
        else:
            row, end = decoder.raw_decode(text, position)
            if not isinstance(row, dict):
                raise json.JSONDecodeError("Expecting an object", text, position)
            rows = [row]
        yield position, end, rows
        if not in_list:
            position = skip_space(end)
            continue
        after = _AFTER_ROW.match(text, end)
        if after is None or (after[1] == "]" and after.end() < len(text)):
            raise json.JSONDecodeError("Expecting ',' or a final ']'", text, end)
        position, in_list = after.end(), after[1] == ","


def _many_rows(
    text: str, start: int, in_list: bool, decoder: json.JSONDecoder
) -> tuple[int, list[Row] | None]:
    """Decodes up to what looks like the end of a row. If it is none, or there is a fault on the
    way, that stretch is left to be read row by row."""
    cut = _ROW_END[in_list].search(text, start + _RUN_CHARACTERS)
    if cut is None:
        return len(text), None
    run = text[start : cut.end()]
    try:
        rows = decoder.decode(f"[{run if in_list else _ROW_END[False].sub('},', run)}]")
    except ValueError:
        return cut.end(), None
    return cut.end(), rows if set(map(type, rows)) == {dict} else None


def json_keys(data: bytes, options: ReadOptions, settings: Settings) -> tuple[dict[str, bool], int]:
    """Every key, with whether it ever holds a list or an object; and the number of rows."""
    seen: Row = {}
    nested: set[str] = set()
    n_rows = 0
    for batch in json_batches(data, options, settings):
        seen.update(dict.fromkeys(chain.from_iterable(batch)))
        if not {list, dict}.isdisjoint(map(type, chain.from_iterable(map(dict.values, batch)))):
            cells = chain.from_iterable(map(dict.items, batch))
            nested.update(key for key, value in cells if isinstance(value, list | dict))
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
        for batch in json_batches(data, options, settings, _AS_CELLS):
            for start in range(0, len(batch), step):
                rows = batch[start : start + step]
                values = list(chain.from_iterable(map(row.get, keys) for row in rows))
                if bool in map(type, values):
                    values = list(map(json_cell, values))
                cells = text_series(values).fill_null("")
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
