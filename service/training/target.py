"""Decides the task, the classes and the positive class from a target column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.model.params import Task
from service.model.reports import Label
from service.model.target import Target
from service.settings import Settings
from service.tabular.encoding.schema import Schema
from service.tabular.names import listed, quoted
from service.tabular.parsing.levels import spelled
from service.tabular.table import Column, Table

MOST_CLASS_LIKE_INTEGERS = 20
LARGEST_WHOLE_CLASS = 2**53
# Sums of squared errors must not vanish.
NARROWEST_TARGET = 1e-100
# In lower case: a negative label, and then its positive.
NO_AND_YES = [("0", "1"), ("-1", "1"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y")]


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
            "target",
        )
    if column.kind == "text":
        raise InvalidInput(
            "invalid_target",
            f"The target {name} holds free text. Choose another or, if its values are classes, "
            "make it categorical in `kinds`.",
            "target",
            "kinds",
        )
    if column.n_distinct < 2:
        held = "only one value" if column.n_distinct else "no values"
        raise InvalidInput(
            "constant_target",
            f"The target {name} has {held}, so there is nothing to learn.",
            "target",
        )
    task = asked or inferred_task(column)
    if task == "regression" and column.kind != "numeric":
        raise InvalidInput(
            "invalid_target",
            f"Regression needs numbers, and the target {name} holds levels. "
            "Set `task` to 'classification', or choose another target.",
            "task",
            "target",
        )
    if task == "classification":
        hint = "Did you mean `task` 'regression'?" if column.kind == "numeric" else "Is it an id?"
        if column.n_distinct > settings.max_classes:
            raise InvalidInput(
                "too_many_classes",
                f"The target {name} has {column.n_distinct:,} distinct values; the limit is "
                f"{settings.max_classes:,} classes (FOREST_MAX_CLASSES). {hint}",
                "target",
                "task",
            )
        if column.n_distinct > max(0.9 * (n_rows - column.n_missing), MOST_CLASS_LIKE_INTEGERS):
            raise InvalidInput(
                "too_many_classes",
                f"The target {name} differs in nearly every row, so it has no classes to learn. "
                f"{hint}",
                "target",
                "task",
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
        "could be classes or amounts. Set `task` to 'classification' or 'regression'.",
        "task",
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
                "target",
            )
        return Target(column=column, classes=None)
    if spec.integral and np.abs(numbers).max() >= LARGEST_WHOLE_CLASS:
        raise InvalidInput(
            "invalid_target",
            f"The target {quoted(name)} holds whole numbers too long to tell apart as numbers. "
            "Upload it with that column in `categorical`.",
            "target",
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


def positive_of(target: Target, asked: Label | None, codes: np.ndarray) -> int:
    """The code of a binary target's positive class. `codes` are the rows' classes."""
    classes = target.classes or []
    if asked is None:
        return default_positive(classes, np.bincount(codes.astype(np.intp), minlength=2).tolist())
    if (code := target.code_of(spelled(asked))) is None:
        raise InvalidInput(
            "invalid_param",
            f"`positive_class` is {quoted(spelled(asked))}, which is not a class of "
            f"{quoted(target.name)}: {listed([spelled(label) for label in classes])}.",
            "positive_class",
        )
    return code


def default_positive(classes: Sequence[Label], counts: Sequence[float]) -> int:
    """Of two classes, the one that says yes; otherwise the rarer, and of equals the second."""
    words = tuple(spelled(label).lower().removesuffix(".0") for label in classes)
    if words in NO_AND_YES or words[::-1] in NO_AND_YES:
        return int(words in NO_AND_YES)
    return int(counts[1] <= counts[0])
