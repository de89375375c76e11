"""Flat JSON rows whose keys each hold one type, decoded by PyArrow straight to columns.

This is several times quicker than `json_rows`, which reads every other file and words every error.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from service.settings import Settings
from service.tabular.limits import check_cells
from service.tabular.parsing.numbers import CODE_MAGNITUDE
from service.threads import on_threads

_TYPES = {int: "double", float: "double", str: "string", bool: "bool", type(None): "null"}
_LIST_START, _LIST_END = re.compile(rb"[ \t\r\n]*\["), re.compile(rb"\][ \t\r\n]*\Z")
_BETWEEN_ROWS = {
    True: re.compile(rb"\}([ \t\r\n]*,[ \t\r\n]*)\{"),
    False: re.compile(rb"\}(\r?\n)\{"),
}
# The first run is short, as Python reads it for its types. PyArrow refuses a line of 1 MB.
_FIRST_RUN_BYTES, _RUN_BYTES = 1 << 16, 1 << 19
# Each run costs an array for each key, so wider rows are quicker to read in Python.
_MOST_KEYS = 1_000
# A tab is white space between values, and a fault within text, as a line break is.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"\t\t")


def json_columns(data: bytes, settings: Settings, threads: int) -> dict[str, pl.Series] | None:
    """Each key's values, as Float64, String or Boolean. None if the file is not of this kind, or
    has a number whose spelling matters."""
    import pyarrow as pa

    if b"\0" in data or settings.max_json_depth < 2:
        return None
    # PyArrow refuses all but these, so that no nesting and no unknown key costs it memory.
    types: dict[str, str] = {}

    def attempt(run: bytes) -> tuple[bytes, Any]:
        return run, _decoded(run, types)

    tables = []
    for run, table in on_threads(attempt, _runs(data.removeprefix(codecs.BOM_UTF8)), threads):
        if table is None and (table := _decoded(run, types)) is None:
            types = _widened(types, run)
            if not 0 < len(types) <= min(settings.max_columns, _MOST_KEYS):
                return None
            if (table := _decoded(run, types)) is None:
                return None
        tables.append(table)
    if not tables:
        return None
    check_cells(sum(map(len, tables)), len(types), len(data), settings)
    whole = pa.concat_tables(tables, promote_options="default")
    columns = {key: pl.Series(whole.column(key)) for key in types}
    numbers = [series for series in columns.values() if series.dtype == pl.Float64]
    # Polars orders NaN above every number.
    if numbers and (pl.concat(numbers).abs() >= CODE_MAGNITUDE).any():
        return None
    return columns


def _runs(data: bytes) -> Iterator[bytes]:
    """Some rows at a time, as one line: `{"rows": [...]}`. A run that was cut anywhere but
    between two rows is not JSON."""
    start, end, size = 0, len(data), _FIRST_RUN_BYTES
    if opening := _LIST_START.match(data):
        if not (ending := _LIST_END.match(data, max(data.rfind(b"]"), 0))):
            return
        start, end = opening.end(), ending.start()
    while start < end:
        cut = _BETWEEN_ROWS[bool(opening)].search(data, start + size, end)
        stop, following = cut.span(1) if cut else (end, end)
        rows = data[start:stop]
        if not opening:
            if _BETWEEN_ROWS[True].search(rows):
                rows = b""  # Without brackets, a list is not JSON.
            rows = rows.replace(b"\r\n", b"\n").replace(b"}\n{", b"},\t{")
        if b"\n" in rows or b"\r" in rows:
            rows = rows.translate(_ON_ONE_LINE)
        yield b'{"rows":[%b]}\n' % rows
        start, size = following, _RUN_BYTES


def _widened(types: dict[str, str], run: bytes) -> dict[str, str]:
    """With the keys and types of these rows too. Empty if they are not flat rows."""
    wider = dict(types)
    try:
        for row in json.loads(run)["rows"]:
            for key, value in row.items():
                if wider.get(key, "null") == "null":
                    wider[key] = _TYPES[type(value)]
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        return {}
    return wider


def _decoded(run: bytes, types: dict[str, str]) -> Any:
    """An Arrow table, or None if the rows do not fit these types or have few of the keys."""
    import pyarrow as pa
    from pyarrow import json as arrow_json

    if not 0 < run.count(b"{") * len(types) <= len(run):
        return None
    try:
        row = pa.struct([(key, pa.type_for_alias(name)) for key, name in types.items()])
        schema = pa.schema({"rows": pa.list_(row)})
        table = arrow_json.read_json(
            pa.BufferReader(run),
            arrow_json.ReadOptions(use_threads=False, block_size=len(run) + 1),
            arrow_json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, OverflowError, pa.ArrowException):
        return None
    rows = table.column(0).chunk(0).flatten()
    is_whole = len(table) == 1 and len(rows) and not rows.null_count
    return pa.Table.from_struct_array(rows) if is_whole else None
