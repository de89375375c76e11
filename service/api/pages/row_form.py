"""The form for one prediction: a field per column, filled with a typical value."""

import math
from typing import Any

from service.api.pages.fields import Field
from service.api.pages.forms import Form, literal
from service.api.pages.spelling import cell
from service.model.explanation import label_of
from service.model.model import Model
from service.tabular.encoding.schema import ColumnSpec

MOST_FIELDS, MOST_CHOICES = 200, 250


class RowForm:
    """The most important columns come first. Those past `MOST_FIELDS` keep their typical value."""

    def __init__(self, model: Model) -> None:
        self._columns = model.schema.columns
        self._typical = model.quantiles[:, 0].tolist()
        positions = {column.name: position for position, column in enumerate(self._columns)}
        leading = model.details.permutation.importances[:MOST_FIELDS]
        shown = [positions[each.feature] for each in leading]
        self._fields = {position: _field(position, self._columns[position]) for position in shown}
        self.fields = list(self._fields.values())
        self.n_hidden = len(self._columns) - len(shown)

    def typical(self) -> list[tuple[str, str]]:
        pairs = []
        for position, field in self._fields.items():
            code = self._typical[position]
            if not math.isnan(code):
                pairs.append(
                    (field.name, cell(int(code) if field.choices else self._usual(position)))
                )
        return pairs

    def row(self, form: Form) -> dict[str, Any]:
        return {
            column.name: self._typed(position, form)
            if position in self._fields
            else self._usual(position)
            for position, column in enumerate(self._columns)
        }

    def _usual(self, position: int) -> Any:
        value = self._typical[position]
        return None if math.isnan(value) else label_of(self._columns[position], value)

    def _typed(self, position: int, form: Form) -> Any:
        """What is not plainly a number or a level is left for the model's encoder to judge."""
        field = self._fields[position]
        text = form.get(field.name).strip()
        if not text:
            return None
        if text in field.choices:
            return self._columns[position].label(int(text))
        # Browsers send a number with a point, whatever the mark in the dataset was.
        value = literal(text) if field.kind == "number" else text
        return float(value) if type(value) in (int, float) else text


def _field(position: int, column: ColumnSpec) -> Field:
    name = f"column.{position}"
    if column.kind == "numeric":
        return Field(name, column.name, "", "number", "Unknown", bounds={"step": "any"})
    if column.levels is not None and len(column.levels) <= MOST_CHOICES:
        choices = {str(code): cell(level) for code, level in enumerate(column.levels)}
        return Field(name, column.name, "", "choice", choices=choices | {"": "(unknown)"})
    return Field(name, column.name, placeholder="Unknown")
