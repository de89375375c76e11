"""The column that a model predicts, and its values as numbers."""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, model_validator

from service.errors import InvalidInput, Notice
from service.model.params import Task
from service.model.reports import Label
from service.settings import Settings
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.names import Names, quoted
from service.tabular.parsing.levels import spelled
from service.tabular.table import Column, Table

MOST_CLASS_LIKE_INTEGERS = 20
LARGEST_WHOLE_CLASS = 2**53
# Sums of squared errors must neither overflow nor vanish.
LARGEST_TARGET, NARROWEST_TARGET = 1e100, 1e-100


class Target(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    column: Schema
    classes: list[Label] | None

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        (spec,) = self.column.columns
        if spec.levels is not None:
            sound = self.classes == spec.levels
        else:
            numbers = [
                label
                for label in self.classes or []
                if type(label) is (int if spec.integral else float)
            ]
            sound = spec.kind == "numeric" and sorted(set(numbers)) == (self.classes or [])
        if not sound or (self.classes is not None and len(self.classes) < 2):
            raise ValueError("the classes do not fit the target")
        return self

    @property
    def name(self) -> str:
        return self.column.columns[0].name

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    def encode(self, table: Table) -> np.ndarray:
        """Numbers, or class codes. NaN where the value is missing or is none of the classes."""
        position = Names(column.name for column in table.columns).require(self.name)
        alone = replace(
            table,
            frame=table.frame.to_series(position).to_frame(),
            columns=[table.columns[position]],
        )
        values = Encoder(self.column).encode_table(alone).matrix[:, 0]
        if self.classes is None:
            if (np.abs(values) > LARGEST_TARGET).any():
                raise InvalidInput(
                    "invalid_target",
                    f"The target {quoted(self.name)} holds numbers beyond {LARGEST_TARGET:g}. "
                    "Rescale it.",
                )
        elif self.column.columns[0].levels is None:
            classes = np.array(self.classes, np.float64)
            codes = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
            values = np.where(classes[codes] == values, codes, np.nan)
        return values

    def code_of(self, spelling: str) -> int | None:
        """The class that a JSON object's key names."""
        for code, label in enumerate(self.classes or ()):
            if spelled(label) == spelling:
                return code
        try:
            cell = Encoder(self.column).encode_columns({self.name: [spelling]}).matrix[0, 0]
        except InvalidInput:
            return None
        read = None if np.isnan(cell) else self.column.columns[0].label(cell)
        return self.classes.index(read) if self.classes and read in self.classes else None


def values_of(table: Table, name: str) -> pl.Series:
    """Without its name, which Polars' methods would take for a pattern if it is like `^x$`."""
    return table.frame.get_column(name).alias("")


def task_for(column: Column, asked: Task | None, n_rows: int, settings: Settings) -> Task:
    name = quoted(column.name)
    if column.kind == "datetime":
        raise InvalidInput(
            "invalid_target",
            f"The target {name} holds dates or times. Turn it into a number, such as a count of "
            "days, or upload with `categorical` to treat its values as classes.",
        )
    if column.n_distinct < 2:
        held = "only one value" if column.n_distinct else "no values"
        raise InvalidInput(
            "constant_target", f"The target {name} has {held}, so there is nothing to learn."
        )
    task = asked or inferred_task(column)
    if task == "regression" and column.kind != "numeric":
        raise InvalidInput(
            "invalid_target",
            f"Regression needs numbers, and the target {name} holds levels. "
            "Set task to 'classification', or choose another target.",
        )
    if task == "classification":
        hint = "Did you mean task 'regression'?" if column.kind == "numeric" else "Is it an id?"
        if column.n_distinct > settings.max_classes:
            raise InvalidInput(
                "too_many_classes",
                f"The target {name} has {column.n_distinct:,} distinct values; the limit is "
                f"{settings.max_classes:,} classes (FOREST_MAX_CLASSES). {hint}",
            )
        if column.n_distinct > max(0.9 * (n_rows - column.n_missing), MOST_CLASS_LIKE_INTEGERS):
            raise InvalidInput(
                "too_many_classes",
                f"The target {name} differs in nearly every row, so it has no classes to learn. "
                f"{hint}",
            )
    return task


def inferred_task(column: Column) -> Task:
    if column.kind == "categorical" or column.n_distinct == 2:
        return "classification"
    if not column.integral or column.n_distinct > MOST_CLASS_LIKE_INTEGERS:
        return "regression"
    raise InvalidInput(
        "ambiguous_task",
        f"The target {quoted(column.name)} holds {column.n_distinct} distinct whole numbers, which "
        "could be classes or amounts. Set task to 'classification' or 'regression'.",
    )


def target_of(table: Table, name: str, task: Task) -> Target:
    column = Schema.from_table(table, [name], max_levels=65_535)
    spec = column.columns[0]
    if spec.levels is not None:
        return Target(column=column, classes=list(spec.levels))
    numbers = values_of(table, name).cast(pl.Float64).to_numpy()
    if task == "regression":
        if float(numbers.max()) - float(numbers.min()) < NARROWEST_TARGET:
            raise InvalidInput(
                "invalid_target",
                f"The values of the target {quoted(name)} are too close together to compute with. "
                "Rescale it, or subtract their common part.",
            )
        return Target(column=column, classes=None)
    if spec.integral and np.abs(numbers).max() >= LARGEST_WHOLE_CLASS:
        raise InvalidInput(
            "invalid_target",
            f"The target {quoted(name)} holds whole numbers too long to tell apart as numbers. "
            "Upload it with that column in `categorical`.",
        )
    values = np.unique(numbers) + 0.0  # -0.0 becomes 0.0
    return Target(column=column, classes=[spec.label(value) for value in values])


def rows_with_target(table: Table, name: str, role: str) -> tuple[Table, np.ndarray, list[Notice]]:
    """The rows that have a target, their positions in the table, and a warning for the rest."""
    present = values_of(table, name).is_not_null()
    positions = np.flatnonzero(present.to_numpy())
    n_missing = table.n_rows - len(positions)
    if not n_missing:
        return table, positions, []
    message = f"{n_missing:,} of the {role} rows have no {quoted(name)}, and were left out."
    kept = replace(table, frame=table.frame.filter(present))
    return kept, positions, [Notice("missing_target", message)]
