"""The column that a model predicts, and its values as numbers."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from service.errors import InvalidInput
from service.model.params import Task
from service.model.reports import Label
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import Schema
from service.tabular.names import Names, quoted
from service.tabular.parsing.levels import spelled
from service.tabular.table import Table

# Sums of squared errors must not overflow.
LARGEST_TARGET = 1e100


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

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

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
