"""The JSON of predictions and explanations.

Cells are not validated here but by the model's encoder, which knows each column. Answers are
written straight from arrays; their classes here make the OpenAPI document.
"""

from abc import abstractmethod
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema
from typing_extensions import TypeAliasType

from service.api.costs import RowCost, check_explanation, prediction_cost, text_values, with_reasons
from service.errors import Notice
from service.model.model import Model
from service.model.reports import Label
from service.settings import Settings
from service.tabular.encoding.encoder import Encoded, Encoder
from service.training.request import StrictRequest

# Each member's prediction becomes a Python object.
MEMBERS_EFFORT = 10
CELL_SCHEMA = {"anyOf": [{"type": kind} for kind in ("number", "string", "boolean", "null")]}


def uncopied(kind: type, json_schema: dict[str, Any]) -> GetPydanticSchema:
    """Checks a container's type alone. Pydantic would copy it, cell by cell."""
    return GetPydanticSchema(
        lambda *_: core_schema.custom_error_schema(
            core_schema.is_instance_schema(kind), f"{kind.__name__}_type"
        ),
        lambda *_: dict(json_schema),
    )


Row = TypeAliasType(
    "Row",
    Annotated[
        dict[str, Any], uncopied(dict, {"type": "object", "additionalProperties": CELL_SCHEMA})
    ],
)
Cells = Annotated[list[Any], uncopied(list, {"type": "array", "items": CELL_SCHEMA})]
Interval = Annotated[float, Field(gt=0, lt=1)]
INTERVAL_MEANING = "Regression: the share of outcomes that an interval should hold, such as 0.9."
# A row for the model that the README trains.
EXAMPLE_ROW: dict[str, Any] = {
    "tenure": 3,
    "plan": "basic",
    "monthly_fee": 29.85,
    "support_calls": 4,
    "autopay": False,
    "region": "north",
}
Threshold = Annotated[float, Field(ge=0, le=1)]
THRESHOLD_MEANING = "Binary: flag a row from this probability up, in place of the model's own."
ReasonCount = Annotated[int, Field(ge=0, le=100)]
REASONS_MEANING = "Add each row's strongest columns, for the positive class or else the prediction."
EXAMPLE = ConfigDict(json_schema_extra={"examples": [{"rows": [EXAMPLE_ROW]}]})


class RowsRequest(StrictRequest):
    """A request that holds rows, in whatever layout."""

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    def row_cost(self, model: Model) -> RowCost:
        return prediction_cost(model)

    def check_limits(self, model: Model, settings: Settings) -> None:
        """Those beside the limits on its cost."""

    @abstractmethod
    def encode(self, encoder: Encoder) -> Encoded: ...


class ExplainRequest(RowsRequest):
    """Rows by column name: either `rows`, or `columns` with `data`. Null is a missing value."""

    model_config = EXAMPLE

    # Failing fast, or a long list of wrong rows would make as many errors.
    rows: Annotated[list[Row], Field(min_length=1, fail_fast=True)] | None = None
    columns: Annotated[list[str], Field(fail_fast=True)] | None = None
    data: Annotated[list[Cells], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="One list per row, in the order of `columns`."
    )

    @model_validator(mode="after")
    def require_one_layout(self) -> Self:
        has_rows = self.rows is not None
        if (self.columns is None) != has_rows or (self.data is None) != has_rows:
            raise ValueError("give either 'rows', or both 'columns' and 'data'")
        return self

    @property
    def n_rows(self) -> int:
        return len(self.rows or self.data or ())

    def encode(self, encoder: Encoder) -> Encoded:
        if self.rows is not None:
            return encoder.encode_rows(self.rows)
        return encoder.encode_data(self.columns or [], self.data or [])


class PredictRequest(ExplainRequest):
    """Rows by column name: either `rows`, or `columns` with `data`. Null is a missing value."""

    interval: Interval | None = Field(None, description=INTERVAL_MEANING)
    threshold: Threshold | None = Field(None, description=THRESHOLD_MEANING)
    reasons: ReasonCount | None = Field(None, description=REASONS_MEANING)
    members: bool | None = Field(
        False, description="Add each member's prediction. Needs a full key."
    )

    def row_cost(self, model: Model) -> RowCost:
        cost = prediction_cost(model)
        if self.members:
            seconds = cost.seconds * MEMBERS_EFFORT
            cost = cost.plus(seconds, model.n_members * (1 + text_values(model.classes)))
        return with_reasons(cost, model, self.reasons, self.n_rows)

    def check_limits(self, model: Model, settings: Settings) -> None:
        if self.reasons:
            check_explanation(model, self.n_rows, settings)


class Reason(BaseModel):
    column: str
    contribution: float = Field(description="What the column adds to the probability or number.")
    words: list[str] | None = Field(None, description="Of a text: its words that push that way.")


class Prediction(BaseModel):
    model_id: str
    predictions: list[Label]
    classes: list[Label] | None
    probabilities: list[list[float]] | None = Field(description="[row][class]")
    intervals: list[list[float]] | None = Field(None, description="[row][low, high], if asked for.")
    reasons: list[list[Reason]] | None = Field(None, description="[row], if asked for.")
    members: list[list[Label]] | None = Field(None, description="[row][member], if asked for.")
    warnings: list[Notice]


class Explanation(BaseModel):
    """SHAP values. An output is a class's probability, or the one prediction of a regression."""

    model_id: str
    features: list[str]
    classes: list[Label] | None
    base_values: list[float] = Field(description="[output]")
    contributions: list[list[list[float]]] = Field(
        description="[row][feature][output]. With the base value they add up to the prediction."
    )
    warnings: list[Notice]
