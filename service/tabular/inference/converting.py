"""A typed column as another kind, for a job that asks for it."""

import numpy as np
import polars as pl

from service.errors import InvalidInput
from service.tabular.cells import dictionary_encoded, row_place
from service.tabular.columns import ChosenKind, Column
from service.tabular.inference.kinds import Inference, TextColumn, survey
from service.tabular.inference.profile import Typed, number_columns
from service.tabular.inference.prose import as_text_column
from service.tabular.names import quoted
from service.tabular.options import Conventions, ReadOptions
from service.tabular.parsing.dates import SECOND, iso_time
from service.tabular.parsing.missing import Missing
from service.tabular.parsing.series import as_texts, as_times
from service.tabular.parsing.vocabulary import Vocabulary


def converted(
    series: pl.Series, column: Column, kind: ChosenKind, conventions: Conventions
) -> Typed:
    series, name = series.alias(""), column.name
    if column.kind == "datetime":
        times = series.unique().drop_nulls()
        seconds = (as_times(times, name, row_place) / SECOND).tolist()
        spellings = [iso_time(second, column.time_kind) for second in seconds]
        series = series.replace_strict(times, spellings, return_dtype=pl.String)
    texts, codes = dictionary_encoded(as_texts(series))
    missing = Missing(conventions.missing, conventions.case_sensitive, conventions.decimal)
    cells = survey(name, Vocabulary(texts, missing), codes)
    inference = Inference(ReadOptions(case_sensitive=conventions.case_sensitive), row_place)
    if kind == "numeric":
        return _numbers(cells, inference, conventions)
    series, described = inference.levels(cells)
    if kind == "text":
        return Typed(series, as_text_column(described))
    described.time_kind, described.date_order = column.time_kind, column.date_order
    return Typed(series, described)


def _numbers(cells: TextColumn, inference: Inference, conventions: Conventions) -> Typed:
    values = cells.own(cells.vocabulary.numbers.preferring(conventions.decimal))
    wrong = ~np.isfinite(values)
    if wrong.any():
        raise InvalidInput(
            "invalid_value",
            f"`kinds` makes {quoted(cells.name)} numeric, but {inference.cell(cells, wrong)} is "
            "not a number. Choose another kind, or upload the file with that value in `missing`.",
        )
    return number_columns([cells.name], [cells.spread(cells.used, values, np.nan)], row_place, 1)[0]
