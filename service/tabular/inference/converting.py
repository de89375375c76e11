"""A typed column as another kind, for a job that asks for it; and as a job's classes."""

import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import dictionary_encoded, row_place
from service.tabular.columns import LONGEST_LEVEL, ChosenKind, Column
from service.tabular.inference.kinds import MARK_TRAITS, Inference
from service.tabular.inference.levels import levels
from service.tabular.inference.profile import Typed, number_columns
from service.tabular.inference.prose import as_text_column
from service.tabular.inference.quantities import unit_of
from service.tabular.inference.survey import TextColumn, survey
from service.tabular.names import listed, quoted
from service.tabular.options import Conventions, ReadOptions
from service.tabular.parsing.dates import SECOND, iso_time
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.series import as_texts, as_times
from service.tabular.parsing.vocabulary import Vocabulary

# A target with more distinct numbers than this, and few other values, is meant as an amount.
_MOST_NUMBERED_CLASSES = 20


def surveyed(name: str, series: pl.Series, conventions: Conventions) -> TextColumn:
    texts, codes = dictionary_encoded(as_texts(series.alias("")))
    missing = Missing(conventions.missing, conventions.case_sensitive, conventions.decimal)
    return survey(name, Vocabulary(texts, missing), codes)


def converted(
    series: pl.Series, column: Column, kind: ChosenKind, conventions: Conventions
) -> Typed:
    series, name = series.alias(""), column.name
    if column.kind == "datetime":
        times = series.unique().drop_nulls()
        seconds = (as_times(times, name, row_place) / SECOND).tolist()
        spellings = [iso_time(second, column.time_kind) for second in seconds]
        series = series.replace_strict(times, spellings, return_dtype=pl.String)
    cells = surveyed(name, series, conventions)
    inference = Inference(ReadOptions(case_sensitive=conventions.case_sensitive), row_place)
    if kind == "numeric":
        cells.unit = unit_of(cells.texts(cells.used))
        cells = inference.require_numbers(cells, f"`kinds` makes {quoted(name)} numeric")
        (typed,) = number_columns(
            [name], [inference.numbers(cells, conventions.decimal)], row_place, 1
        )
        typed.column.unit = cells.unit
        return typed
    series, described = levels(inference, cells)
    if kind == "text":
        return Typed(series, as_text_column(described))
    described.time_kind, described.date_order = column.time_kind, column.date_order
    described.unit = column.unit
    return Typed(series, described)


def check_classes(series: pl.Series, conventions: Conventions, chosen: bool) -> None:
    """Refuses levels that cannot be a target's classes. `chosen` says that they are meant to be."""
    labels = series.alias("").unique().drop_nulls().cast(pl.String)
    few_numbers = chosen or labels.str.contains("[0-9]").sum() <= _MOST_NUMBERED_CLASSES
    if few_numbers and not (labels.str.len_chars() > LONGEST_LEVEL).any():
        return  # as nearly always, and far sooner than a survey could say so
    name = quoted(series.name)
    cells = surveyed(series.name, series, conventions)
    inference, texts = Inference(ReadOptions(), row_place), cells.texts(cells.used)
    too_long = texts.str.len_chars().to_numpy() > LONGEST_LEVEL
    if too_long.any():
        raise InvalidInput(
            "invalid_target",
            f"A class may have {LONGEST_LEVEL} characters at most, but "
            f"{inference.cell(cells, too_long)} has more. Shorten it.",
            "target",
        )
    odd = cells.traits & MARK_TRAITS[None] == 0
    if odd.any() and (~odd).sum() > max(_MOST_NUMBERED_CLASSES, 2 * odd.sum()) and not chosen:
        raise InvalidInput(
            "invalid_target",
            f"The target {name} holds numbers, but {cells.counts[odd].sum():,} of its cells are "
            f"not: {listed(map(quoted, texts.filter(odd)))}, first {inference.cell(cells, odd)}. "
            "Replace them with numbers, or upload the file with them in `missing`. If every value "
            "is a class, set `task` to 'classification'.",
            "target",
            "task",
        )
