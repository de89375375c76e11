"""The form for one prediction: a field per column, filled with a typical value."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from service.api.pages.fields import Field
from service.api.pages.forms import Form
from service.api.pages.spelling import cell
from service.api.pages.typed import number_in
from service.errors import InvalidInput
from service.model.model import Model
from service.tabular.encoding.schema import ColumnSpec

MOST_FIELDS, MOST_CHOICES = 200, 250
UNITS = {"fraction": "As a fraction, or with a % sign.", "duration": "In seconds, or as 2h 50m."}


class RowForm:
    """The most important columns come first. Those past `MOST_FIELDS` keep their typical value."""

    def __init__(self, model: Model) -> None:
        self._columns = model.schema.columns
        self._mark = model.schema.conventions.decimal
        # What is typical of a text is only its length.
        self._typical = [
            math.nan if column.kind == "text" else value
            for column, value in zip(self._columns, model.quantiles[:, 0].tolist(), strict=True)
        ]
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
                text = cell(int(code) if field.choices else self._usual(position))
                if field.reads == "value" and self._mark == ",":
                    text = text.replace(".", ",") + "0" * (text[-4:-3] == ".")
                pairs.append((field.name, text))
        return pairs

    def row(self, form: Form) -> dict[str, Any]:
        return {
            column.name: self._typed(position, form)
            if position in self._fields
            else self._usual(position)
            for position, column in enumerate(self._columns)
        }

    @contextmanager
    def naming_fields(self) -> Iterator[None]:
        """The encoder refuses a cell as `rows.NAME`; its field here is named by position."""
        try:
            yield
        except InvalidInput as error:
            names = {f"rows.{field.label}": field.name for field in self.fields}
            fields = [names.get(name, name) for name in error.fields]
            raise InvalidInput(error.code, error.detail, *fields) from None

    def _usual(self, position: int) -> Any:
        value = self._typical[position]
        return None if math.isnan(value) else self._columns[position].label(value)

    def _typed(self, position: int, form: Form) -> Any:
        """What is not plainly a number or a level is left for the model's encoder to judge."""
        field = self._fields[position]
        text = form.get(field.name).strip()
        if not text:
            return None
        if text in field.choices:
            return self._columns[position].label(int(text))
        number = number_in(field.name, text, self._mark) if field.reads == "value" else None
        if number is None:
            return text
        return self._columns[position].label(number)


def _field(position: int, column: ColumnSpec) -> Field:
    name = f"column.{position}"
    if column.kind == "numeric":
        hint = UNITS.get(column.unit, f"In {column.unit}.") if column.unit else ""
        return Field(name, column.name, hint, placeholder="Unknown", reads="value")
    if column.kind == "text":
        return Field(name, column.name, control="lines")
    if column.levels is not None and len(column.levels) <= MOST_CHOICES:
        choices = {str(code): cell(level) for code, level in enumerate(column.levels)}
        return Field(name, column.name, "", "choice", choices=choices | {"": "(unknown)"})
    return Field(name, column.name, placeholder="Unknown")
