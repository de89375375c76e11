"""A stored table with a file's rows added below its own."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.settings import Settings
from service.tabular.cells import row_place
from service.tabular.columns import Column
from service.tabular.formats.source import Content, Source
from service.tabular.inference.converting import surveyed
from service.tabular.inference.kinds import Inference
from service.tabular.inference.levels import drop_placeholders, levels
from service.tabular.inference.profile import Typed, number_columns, time_column
from service.tabular.limits import check_cells
from service.tabular.names import Names, listed, quoted
from service.tabular.options import Conventions, ReadOptions
from service.tabular.parsing.missing import Missing, is_placeholder
from service.tabular.parsing.series import as_numbers, as_texts, as_times
from service.tabular.parsing.units import needs_rescaling, rescaled
from service.tabular.reading import read_table
from service.tabular.table import StoredTable, Table


def appended_table(
    stored: StoredTable,
    content: Content,
    options: ReadOptions,
    settings: Settings,
    *,
    content_type: str | None = None,
    filename: str | None = None,
) -> Table:
    """The file is read with the table's types and options, except for those set in `options`."""
    inherits_mark, options = options.decimal is None, _inherited(stored, options)
    old = list(map(Typed, stored.select().frame, stored.columns))
    new = read_table(
        content,
        options,
        settings,
        content_type=content_type,
        filename=filename,
        like=old,
        inherits_mark=inherits_mark,
    )
    size = stored.size_bytes + Source(content).size
    check_cells(stored.n_rows + new.n_rows, len(stored.columns), size, settings)
    positions, warnings = _locate(stored.columns, new.columns)
    conventions = stored.conventions.model_copy(
        update={
            "decimal": stored.conventions.decimal or new.conventions.decimal,
            "case_sensitive": options.case_sensitive,
            "missing": options.missing,
        }
    )
    inference = Inference(options, row_place)
    new_series = new.frame.get_columns()
    typed = [
        _joined(first, Typed(new_series[p], new.columns[p]), inference, conventions)
        for first, p in zip(old, positions, strict=True)
    ]
    return replace(
        new,
        frame=pl.DataFrame([series for series, _ in typed]),
        columns=[column for _, column in typed],
        warnings=[*new.warnings, *warnings, *inference.warnings()],
        conventions=conventions,
    )


def _inherited(stored: StoredTable, options: ReadOptions) -> ReadOptions:
    given = options.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
    conventions = stored.conventions
    # The file shows its own format.
    own = {
        "format": None,
        "decimal": conventions.decimal,
        "case_sensitive": conventions.case_sensitive,
        "missing": list(dict.fromkeys([*conventions.missing, *given.pop("missing", ())])),
    }
    return stored.options.model_copy(update=own | given)


def _locate(wanted: list[Column], found: list[Column]) -> tuple[list[int], list[Notice]]:
    names = Names(column.name for column in found)
    positions = {column.name: names.find(column.name) for column in wanted}
    if absent := [name for name, position in positions.items() if position is None]:
        raise InvalidInput(
            "missing_column",
            f"The dataset in `append_to` has {listed(map(quoted, absent), 10)}, which the file "
            f"lacks. Add each, empty if it is unknown. {names.suggest(absent[0])}",
            "append_to",
        )
    used = [position for position in positions.values() if position is not None]
    extra = [names.names[position] for position in sorted(set(range(len(found))) - set(used))]
    message = f"Columns that the dataset lacks were left out: {listed(map(quoted, extra))}."
    return used, [Notice("extra_columns", message)] if extra else []


def _joined(old: Typed, new: Typed, inference: Inference, conventions: Conventions) -> Typed:
    # A column that has been empty so far takes its type from the file.
    like = old.column if old.column.n_distinct else new.column
    if new.column.n_distinct and _holds(new.column) != _holds(like):
        _refuse(like, _holds(like), _holds(new.column))
    # A part without values has no type of its own.
    pattern = (old if like is old.column else new).series
    parts = [
        (series if column.n_distinct else pattern.clear(len(series))).alias("")
        for series, column in (old, new)
    ]
    if like.kind == "numeric":
        numbers = [as_numbers(part) for part in parts]
        if needs_rescaling(like.name, new.column.unit, like.unit):
            numbers[1] = rescaled(numbers[1], like.unit)
        missing = Missing(conventions.missing, conventions.case_sensitive, conventions.decimal)
        values = missing.blanked(np.concatenate(numbers))
        (typed,) = number_columns([like.name], [values], row_place, 1)
    elif like.kind == "datetime":
        typed = time_column(
            like.name,
            np.concatenate([as_times(part, like.name, row_place) for part in parts]),
            time_of_day=like.time_kind == "time",
            zoned=any(getattr(part.dtype, "time_zone", None) for part in parts),
            date_order=like.date_order or new.column.date_order,
        )
    else:
        before, added = map(as_texts, parts)
        cells = surveyed(like.name, pl.concat([before, added]), conventions)
        if old.column.n_missing:
            # The file alone may not show that its `NA` is what the dataset read as missing.
            spellings = set(filter(is_placeholder, cells.texts(cells.placeholders[0])))
            unknown = {text for text in spellings - {"-"} if not (before == text).any()}
            drop_placeholders(inference, cells, unknown)
        typed = levels(inference, cells, quietly=like.kind == "text")
        if pattern.dtype == pl.Boolean and typed.series.dtype != pl.Boolean:
            _refuse(like, "true and false", "other values")
    name = old.column.name
    kept = {"name": name, "kind": like.kind, "identifier": like.identifier, "unit": like.unit}
    return Typed(typed.series.alias(name), typed.column.model_copy(update=kept))


def _refuse(column: Column, wanted: str, found: str) -> NoReturn:
    raise InvalidInput(
        "column_type_differs",
        f"Column {quoted(column.name)} holds {wanted} in the dataset of `append_to`, but {found} "
        "in this file. Correct its values.",
        "append_to",
    )


def _holds(column: Column) -> str:
    if column.kind == "datetime":
        return "times of day" if column.time_kind == "time" else "dates"
    return "numbers" if column.kind == "numeric" else "text"
