"""From a file's columns, some of them still text, to typed columns."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from service.errors import Notice
from service.tabular.cells import Dictionary, Place
from service.tabular.inference.decimal_mark import check_inherited_mark, decimal_mark
from service.tabular.inference.kinds import Inference
from service.tabular.inference.levels import drop_placeholders, levels, prose
from service.tabular.inference.profile import Typed, number_columns
from service.tabular.inference.quantities import quantities, warn_of_lost_order
from service.tabular.inference.survey import TextColumn, survey
from service.tabular.names import quoted
from service.tabular.options import DecimalMark, ReadOptions
from service.tabular.parsing.missing import Missing, is_placeholder
from service.tabular.parsing.series import as_texts
from service.tabular.parsing.vocabulary import Vocabulary
from service.threads import for_each


@dataclass
class Draft:
    """A file's columns by position. Each is in one of `codes`, `texts`, `numbers` and `typed`."""

    names: list[str]
    unnamed: set[int]
    place: Place
    missing: Missing
    warnings: list[Notice]
    categorical: set[int]
    # The columns of the dataset that these rows are added to.
    expected: dict[int, Typed]
    threads: int
    dictionary: Dictionary = field(default_factory=Dictionary)
    codes: dict[int, np.ndarray] = field(default_factory=dict)
    texts: dict[int, pl.Series] = field(default_factory=dict)
    numbers: dict[int, np.ndarray] = field(default_factory=dict)
    typed: dict[int, Typed] = field(default_factory=dict)
    units: dict[int, str] = field(default_factory=dict)
    # How the columns of numbers and dates spell a missing value.
    placeholders: set[str] = field(default_factory=set)
    mark: DecimalMark | None = None
    # Whether `decimal` comes from the dataset that these rows are added to, and not from the user.
    inherits_mark: bool = False
    delimiter: str | None = None
    repeated_names: list[str] = field(default_factory=list)
    # Columns that pandas saved as its index.
    indexes: set[int] = field(default_factory=set)


def type_columns(draft: Draft, options: ReadOptions) -> None:
    """Moves every column to `draft.typed`."""
    if draft.codes or draft.texts:
        _type_texts(draft, Inference(options, draft.place))
    names = [draft.names[position] for position in draft.numbers]
    typed = number_columns(names, list(draft.numbers.values()), draft.place, draft.threads)
    for position, (series, column) in zip(draft.numbers, typed, strict=True):
        if position in draft.units:
            column.unit = draft.units[position]
        draft.typed[position] = Typed(series, column)


def _type_texts(draft: Draft, inference: Inference) -> None:
    shared = Vocabulary(draft.dictionary.texts(), draft.missing) if draft.codes else None
    # Numbers wait for the file's decimal mark, and levels for its spellings of a missing value.
    numeric: dict[int, TextColumn] = {}
    others: dict[int, TextColumn] = {}

    def judge(position: int) -> None:
        name = draft.names[position]
        expected = draft.expected[position].column if position in draft.expected else None
        if shared is not None and position in draft.codes:
            column = survey(name, shared, draft.codes.pop(position))
        else:
            column = survey(name, Vocabulary(draft.texts.pop(position), draft.missing))
        column.unit = draft.units.get(position)
        if position in draft.categorical:
            others[position] = column
            return
        if expected and expected.kind == "numeric":
            column.unit = expected.unit or column.unit
            numeric[position] = inference.require_numbers(column, f"{quoted(name)} is numeric")
        elif bare := quantities(inference, column):
            numeric[position] = bare
        elif inference.is_numeric(column):
            numeric[position] = column
        elif times := inference.times(column, expected.date_order if expected else None):
            draft.typed[position] = times
        else:
            others[position] = column
            return
        if len(column.placeholders[0]):
            draft.placeholders.update(column.texts(column.placeholders[0]).unique())

    def as_levels(position: int) -> None:
        column = others.pop(position)
        own = spellings
        if spellings and position in draft.expected:
            # What is a level in the dataset stays one.
            own = spellings - set(as_texts(draft.expected[position].series.alias("").unique()))
        drop_placeholders(inference, column, own)
        typed = None
        if position not in draft.categorical and not (typed := prose(inference, column)):
            warn_of_lost_order(inference, column)
        draft.typed[position] = typed or levels(inference, column)

    def as_numbers(position: int) -> None:
        column = numeric.pop(position)
        draft.numbers[position] = inference.numbers(column, draft.mark)
        if column.unit:
            draft.units[position] = column.unit

    for_each(judge, sorted([*draft.codes, *draft.texts]), draft.threads)
    # A dash is too often a level, such as a sign.
    spellings = {text for text in draft.placeholders - {"-"} if is_placeholder(text)}
    for_each(as_levels, sorted(others), draft.threads)
    in_order = [numeric[position] for position in sorted(numeric)]
    if draft.inherits_mark:
        check_inherited_mark(inference, in_order, draft.numbers.values(), draft.delimiter)
    draft.mark = decimal_mark(inference, in_order, draft.mark, draft.delimiter)
    for_each(as_numbers, sorted(numeric), draft.threads)
    draft.warnings += inference.warnings()
