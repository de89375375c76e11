"""Named values to the matrix that a model takes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf, nan
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.tabular.cells import Place, matches, row_place
from service.tabular.columns import Column
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.encoding.values import ValueReader
from service.tabular.names import Names, listed, quoted
from service.tabular.options import ReadOptions
from service.tabular.parsing.levels import LevelIndex, number_key
from service.tabular.parsing.missing import PLACEHOLDER, Missing
from service.tabular.parsing.numbers import CODE, read_numbers
from service.tabular.parsing.units import DURATION, needs_rescaling, rescaled
from service.tabular.parsing.words import WordIndex
from service.tabular.table import Table

_LARGEST_INTEGER = 10**308


class _MatrixAndWarnings(NamedTuple):
    matrix: np.ndarray
    warnings: list[Notice]


class Encoded(_MatrixAndWarnings):
    """`matrix` is float64 (rows, `Schema.width`). NaN is missing or unseen; a level is its code;
    a date is seconds since 1970 in UTC; a time of day is seconds since midnight; text is its
    length, and has its words in `Schema.word_cells`."""

    # By column, how many of the NaN are unseen levels.
    unseen: Mapping[int, int] = MappingProxyType({})

    @classmethod
    def by(cls, reader: ValueReader, matrix: np.ndarray, others: Sequence[Notice] = ()) -> Self:
        """With all that `reader` has met, and these other warnings."""
        encoded = cls(matrix, [*reader.warnings(), *others])
        encoded.unseen = reader.remarks.n_unseen
        return encoded


class Encoder:
    """Built once per model, and safe to share between threads."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        conventions = schema.conventions
        self.names = Names(spec.name for spec in schema.columns)
        self._missing = Missing(
            conventions.missing, conventions.case_sensitive, conventions.decimal
        )
        self._indexes = [_index_for(schema, column) for column in range(len(schema.columns))]
        # For each column, the code of each exactly spelled level; None for a numeric column.
        self._lookups: list[dict[object, float] | None] = [
            index.exact if isinstance(index, LevelIndex) else None if spec.kind == "numeric" else {}
            for spec, index in zip(schema.columns, self._indexes, strict=True)
        ]
        self._by_name = list(zip(self.names.names, self._lookups, strict=True))
        self.width = schema.width
        self._n_word_cells = self.width - len(schema.columns)
        self._in_order = list(enumerate(self._lookups))
        self._numeric = [i for i, lookup in enumerate(self._lookups) if lookup is None]

    def reader(
        self, options: ReadOptions | None = None, delimiter: str | None = None
    ) -> ValueReader:
        if options is None:
            return ValueReader(self.schema, self._indexes, self._missing)
        conventions = self.schema.conventions
        missing = Missing(
            conventions.missing + options.missing,
            conventions.case_sensitive,
            options.decimal or conventions.decimal,
        )
        return ValueReader(self.schema, self._indexes, missing, options, delimiter)

    def locate(self, names: Sequence[str], *options: str) -> list[int]:
        """Where each of the model's columns is among `names`, which these options decided."""
        found = self._match(names)
        self.require(found, names, *options)
        return [found[column] for column in range(len(self._lookups))]

    def refuse_repeats(self, names: Iterable[str]) -> None:
        """For the names that a file has twice. They are allowed where its training file did too."""
        allowed = Names(self.schema.conventions.repeated_names)
        for name in names:
            known = allowed.find(name) is not None or self.names.find(f"{name}_2") is not None
            if self.names.find(name) is not None and not known:
                message = f"The file has more than one column {quoted(name)}. Send it once."
                raise InvalidInput("duplicate_column", message)

    def _match(self, names: Sequence[str]) -> dict[int, int]:
        claims = defaultdict(list)
        for position, name in enumerate(names):
            claims[self.names.find(name)].append(position)
        found = {}
        for column, positions in claims.items():
            if column is None:
                continue
            if len(positions) > 1:
                wanted = self.names.names[column]
                exact = [position for position in positions if names[position] == wanted]
                if len(exact) != 1:
                    raise InvalidInput(
                        "duplicate_column",
                        f"{listed(quoted(names[p]) for p in positions)} all name the column "
                        f"{quoted(wanted)}. Send it once.",
                    )
                positions = exact
            found[column] = positions[0]
        return found

    def require(self, found: Iterable[int | None], names: Iterable[str], *options: str) -> None:
        """Refuses input that lacks some of the model's columns, and has these `names`."""
        absent = sorted(set(range(len(self._lookups))).difference(found))
        if not absent:
            return
        wanted = [self.names.names[column] for column in absent]
        nearest = Names(name for name in names if self.names.find(name) is None).nearest(wanted[0])
        check = " and ".join(f"`{option}`" for option in options)
        hint = f" If the file has them, check {check}." if options else ""
        if nearest is not None:
            hint = f" Is {quoted(nearest)} meant to be {quoted(wanted[0])}?"
        raise InvalidInput(
            "missing_column",
            f"The model needs {listed(map(quoted, wanted), 10)}, which no row has. Add each, "
            f"empty or null where the value is unknown.{hint}",
            *options,
        )

    def encode_table(self, table: Table) -> Encoded:
        """A dataset was typed on its own, so its columns are converted only where that is exact."""
        positions = self.locate([column.name for column in table.columns])
        reader, all_series = self.reader(), table.frame.get_columns()
        matrix = np.empty((table.n_rows, self.width), order="F")
        for index, (spec, position) in enumerate(zip(self.schema.columns, positions, strict=True)):
            column = table.columns[position]
            if column.kind != spec.kind and column.n_distinct:
                _require_exact(column, spec)
            if spec.levels is not None and position in table.enums:
                reader.coded(index, *table.enums[position], matrix[:, index])
            elif column.kind == spec.kind == "numeric" and not reader.missing.has_extra:
                # A table's numbers are finite, so nothing is left to check.
                matrix[:, index] = all_series[position].to_numpy()
            else:
                reader.series(index, all_series[position], row_place, matrix)
            if spec.kind == "numeric" and needs_rescaling(spec.name, column.unit, spec.unit):
                matrix[:, index] = rescaled(matrix[:, index], spec.unit)
        return Encoded.by(reader, matrix)

    def encode_rows(self, rows: list[dict[str, Any]]) -> Encoded:
        try:
            return self._encode(rows, self._by_name)
        except KeyError:
            keys = dict.fromkeys(key for row in rows for key in row)
            self.require(map(self.names.find, keys), keys)
            return self._encode(self._completed(rows), self._in_order)

    def encode_data(self, columns: list[str], data: list[list[Any]]) -> Encoded:
        if not {len(columns)}.issuperset(map(len, data)):
            row = next(i for i, values in enumerate(data) if len(values) != len(columns))
            raise InvalidInput(
                "wrong_row_length",
                f"There are {len(data[row])} values on {row_place(row)}, but {len(columns)} "
                "columns. Send null for a missing value.",
            )
        return self._encode(data, self._by_position(columns))

    def encode_columns(self, columns: dict[str, list[Any]]) -> Encoded:
        names, used = list(columns), columns
        if names != self.names.names:
            exact = all(map(columns.__contains__, self.names.names))
            chosen = self.names.names if exact else [names[p] for p in self.locate(names)]
            used = {name: columns[name] for name in chosen}
        try:
            rows = list(zip(*used.values(), strict=True))
        except ValueError:
            lengths = {len(values): name for name, values in used.items()}
            raise InvalidInput(
                "wrong_row_length",
                "Every column needs one value for each row, but "
                f"{listed(f'{quoted(name)} has {n}' for n, name in lengths.items())}.",
            ) from None
        return self._encode(rows, self._in_order)

    def encode_file_rows(
        self, rows: list[dict[str, Any]], reader: ValueReader, place: Place
    ) -> np.ndarray:
        """Some of a JSON file's rows, which may lack columns. `reader` gets the warnings."""
        return self._encode(self._completed(rows), self._in_order, reader, place).matrix

    def _completed(self, rows: list[dict[str, Any]]) -> list[list[Any]]:
        """Rows whose keys vary or are spelled otherwise, as lists in the schema's order."""
        layouts: dict[tuple[str, ...], list[tuple[int, str]]] = {}
        complete = []
        for row in rows:
            keys = tuple(row)
            if keys not in layouts:
                found = self._match(keys)
                layouts[keys] = [(column, keys[position]) for column, position in found.items()]
            values = [None] * len(self._lookups)
            for column, key in layouts[keys]:
                values[column] = row[key]
            complete.append(values)
        return complete

    def _by_position(self, names: list[str]) -> list[tuple[int, dict[object, float] | None]]:
        positions = range(len(names)) if names == self.names.names else self.locate(names)
        return list(zip(positions, self._lookups, strict=True))

    def _encode(
        self,
        rows: Sequence[Any],
        plan: Sequence[tuple[Any, dict[object, float] | None]],
        reader: ValueReader | None = None,
        place: Place = row_place,
    ) -> Encoded:
        """Numbers and exact levels go straight to the matrix; only other values meet the rules."""
        numbers: list[float] = []
        append = numbers.append
        others: list[tuple[int, Any]] = []
        for row in rows:
            for key, lookup in plan:
                value = row[key]
                kind = type(value)
                if lookup is None:
                    if (kind is float and -inf < value < inf) or (
                        kind is int and -_LARGEST_INTEGER < value < _LARGEST_INTEGER
                    ):
                        append(value)
                        continue
                elif (kind is str or kind is bool) and value in lookup:
                    append(lookup[value])
                    continue
                if value is not None:
                    others.append((len(numbers), value))
                append(nan)
        matrix = np.fromiter(numbers, np.float64, len(numbers)).reshape(len(rows), len(plan))
        if self._n_word_cells:
            matrix = np.concatenate([matrix, np.zeros((len(rows), self._n_word_cells))], axis=1)
        missing = reader.missing if reader else self._missing
        if missing.has_extra:
            matrix[:, self._numeric] = missing.blanked(matrix[:, self._numeric])
        if not others:
            return Encoded(matrix, [])
        reader = reader or self.reader()
        by_column = defaultdict(list)
        for cell, value in others:
            by_column[cell % len(plan)].append((cell // len(plan), value))
        for column, cells in by_column.items():
            at_rows, values = map(list, zip(*cells, strict=True))
            reader.json_values(column, values, place, matrix, at_rows)
        return Encoded.by(reader, matrix)


def _index_for(schema: Schema, column: int) -> LevelIndex | WordIndex | None:
    spec, case_sensitive = schema.columns[column], schema.conventions.case_sensitive
    if spec.words is not None:
        return WordIndex(spec.words, schema.word_cells(column))
    return None if spec.levels is None else LevelIndex(spec.levels, case_sensitive)


def _require_exact(column: Column, spec: ColumnSpec) -> None:
    """Refuses a conversion that needs the spelling which a stored number or date has lost."""
    if column.kind in ("categorical", "text", spec.levels_of) or spec.kind == "text":
        return
    if column.time_kind == "time" and spec.unit == DURATION:
        return
    if column.kind == "numeric" and spec.levels and _spelled_one_way(spec.levels, column):
        return
    remedy = "Upload it with that column in `categorical`."
    raise InvalidInput(
        "column_type_differs",
        f"Column {quoted(column.name)} is {column.kind} in this dataset, but {spec.kind} in the "
        f"model. {remedy if spec.levels else 'Correct its values, and upload it again.'}",
        *(["categorical"] if spec.levels else []),
    )


def _spelled_one_way(levels: list[str | bool], column: Column) -> bool:
    """Whether each number in the column can have come from one of these levels only."""
    if isinstance(levels[0], bool):
        return column.integral and {column.min, column.max} <= {0, 1}
    texts = pl.Series(levels)
    if column.n_missing and matches(texts, PLACEHOLDER).any():
        return False
    is_number = ~np.isnan(read_numbers(texts).preferring(None)) & ~matches(texts, CODE)
    keys = [number_key(text) for text in texts.filter(is_number)]
    could_match = bool(keys) or bool(matches(texts, CODE).any())
    return could_match and None not in keys and len(set(keys)) == len(keys)
