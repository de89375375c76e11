"""What a user asks of a training job."""

import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from service.model.params import LARGEST_SAMPLE_RATIO, GridValue, ModelParams, Task
from service.settings import NAME_PATTERN


class StrictRequest(BaseModel):
    """A typo or a value of the wrong type is refused, never ignored or converted."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Params(ModelParams, StrictRequest):
    """How the members of a model are sampled, grown and combined."""

    @field_validator("max_features", mode="before")
    @classmethod
    def refuse_float(cls, value: Any) -> Any:
        if isinstance(value, float):
            raise ValueError(
                "give a whole count, 'sqrt', 'log2', 'third', 'half' or 'all'; "
                "for a share of the features, use max_features_fraction"
            )
        return value

    @field_validator("max_samples", mode="before")
    @classmethod
    def refuse_count(cls, value: Any) -> Any:
        if isinstance(value, int | float) and value > LARGEST_SAMPLE_RATIO:
            raise ValueError(
                f"give a ratio of the rows, such as 0.5, up to {LARGEST_SAMPLE_RATIO}; not a count"
            )
        return value

    @model_validator(mode="after")
    def refuse_contradictions(self) -> Self:
        if self.max_features is not None and self.max_features_fraction is not None:
            raise ValueError("give max_features or max_features_fraction, not both")
        if not self.bootstrap and self.max_samples > 1:
            raise ValueError("max_samples is a ratio of the rows: without bootstrap, at most 1")
        return self


class JobSpec(BaseModel):
    """A job as it was asked for. Whatever a release has stored must stay valid here."""

    model_config = ConfigDict(frozen=True)

    dataset_id: str
    target: str = Field(description="The column to predict. Rows without it are left out.")
    task: Task | None = Field(None, description="Inferred from the target, where that is clear.")
    features: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="The columns to use. By default, all but identifiers."
    )
    exclude: list[str] | None = Field(None, description="Columns to leave out.")
    weight_column: str | None = Field(None, description="Weights for the loss and the scores.")
    group_column: str | None = Field(None, description="A group's rows are sampled together.")
    holdout_dataset_id: str | None = None
    holdout_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    cv_folds: Annotated[int, Field(ge=2, le=100)] | None = None
    grid: dict[str, list[GridValue]] | None = Field(
        None, description="Values to try per param. The model is the trial with the best OOB score."
    )
    variance_repeats: Annotated[int, Field(ge=2, le=100)] | None = Field(
        None, description="Adds the variance study, on this many disjoint parts of the rows."
    )
    alias: Annotated[str, Field(pattern=NAME_PATTERN)] | None = Field(
        None, description="Points this alias at the model on success."
    )
    params: ModelParams = Field(default_factory=ModelParams)


class JobRequest(JobSpec, StrictRequest):
    """A training job."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset_id": "ds_3f2a9c", "target": "churn"}]}
    )

    params: Params = Field(default_factory=Params)

    @field_validator("params", mode="before", json_schema_input_type=Params | None)
    @classmethod
    def take_null_as_defaults(cls, value: Any) -> Any:
        return Params() if value is None else value

    @field_validator("alias", mode="before")
    @classmethod
    def explain_alias(cls, value: Any) -> Any:
        if isinstance(value, str) and not re.fullmatch(NAME_PATTERN, value):
            raise ValueError(
                "use up to 100 letters, digits, dots, dashes and underscores, "
                "starting with a letter or digit"
            )
        return value

    @model_validator(mode="after")
    def refuse_two_holdouts(self) -> Self:
        if self.holdout_dataset_id is not None and self.holdout_fraction is not None:
            raise ValueError("give holdout_dataset_id or holdout_fraction, not both")
        return self
