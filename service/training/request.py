"""What a user asks of a training job."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from service.errors import InvalidInput
from service.model.labels import Name, Tags
from service.model.params import (
    LARGEST_SAMPLE_RATIO,
    Decision,
    GridValue,
    ModelParams,
    Preset,
    Task,
)
from service.model.reports import Label
from service.settings import NAME_PATTERN
from service.tabular.columns import ChosenKind

DEFAULT_CHAINS = 10


class StrictRequest(BaseModel):
    """A typo or a value of the wrong type is refused, never ignored or converted."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Params(ModelParams, StrictRequest):
    """How the members of a model are sampled, grown and combined."""

    @model_validator(mode="before")
    @classmethod
    def limit_default_chains(cls, values: Any) -> Any:
        learners = values.get("learners") if isinstance(values, dict) else None
        if not isinstance(learners, list) or "boosted" not in learners:
            return values
        n_members = DEFAULT_CHAINS * len(learners) // learners.count("boosted")
        return {"n_estimators": min(n_members, ModelParams().n_estimators)} | values

    @field_validator("max_features", mode="before")
    @classmethod
    def refuse_float(cls, value: Any) -> Any:
        if isinstance(value, float):
            raise ValueError(
                "give a whole count, 'sqrt', 'log2', 'third', 'half' or 'all'; "
                "for a share of the features, use `max_features_fraction`"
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
            raise ValueError("give `max_features` or `max_features_fraction`, not both")
        if not self.bootstrap and self.max_samples > 1:
            raise InvalidInput(
                "invalid_request",
                "`max_samples` is a ratio of the rows: without `bootstrap`, at most 1.",
                "params.max_samples",
                "params.bootstrap",
            )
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
    kinds: dict[str, ChosenKind] | None = Field(
        None, description="How this job treats a column, whatever the upload decided."
    )
    preset: Preset = Field(
        "forest", description="`best` blends a forest and boosted members, and needs no params."
    )
    positive_class: Label | None = Field(
        None, description="Binary: the class looked for. By default 1, true or yes, else the rarer."
    )
    decision: Decision | None = Field(None, description="Binary: when a row is flagged.")
    validation: Literal["auto", "oob", "time"] = Field(
        "auto", description="Which estimate leads, and makes the job's choices."
    )
    time_column: str | None = Field(
        None, description="The date or number that orders the rows. It makes `auto` mean `time`."
    )
    backtest_folds: int = Field(3, ge=1, le=50, description="How many later periods to predict.")
    horizon_days: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None, description="The length of each period. By default an eighth of the rows."
    )
    weight_column: str | None = Field(None, description="Weights for the loss and the scores.")
    group_column: str | None = Field(None, description="A group's rows are sampled together.")
    holdout_dataset_id: str | None = None
    holdout_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    cv_folds: Annotated[int, Field(ge=2, le=100)] | None = None
    grid: dict[str, list[GridValue]] | None = Field(
        None, description="Values to try per param. The model is the trial with the best score."
    )
    variance_repeats: Annotated[int, Field(ge=2, le=100)] | None = Field(
        None, description="Adds the variance study, on this many disjoint parts of the rows."
    )
    alias: Annotated[str, Field(pattern=NAME_PATTERN)] | None = Field(
        None, description="Points this alias at the model on success."
    )
    promote: Literal["if_sound", "if_better", "always"] = Field(
        "if_sound", description="When the model takes an `alias` that is in use."
    )
    name: Name | None = Field(None, description="A label for people. It passes to the model.")
    tags: Tags | None = Field(None, description="Labels for programs. They pass too.")
    params: ModelParams = Field(default_factory=ModelParams)

    @property
    def leading(self) -> Literal["auto", "oob", "time"]:
        named = self.time_column is not None and self.validation == "auto"
        return "time" if named else self.validation


class DecisionRequest(Decision, StrictRequest):
    """When a binary model flags a row: give `threshold`, or `top`, or both costs."""

    @model_validator(mode="after")
    def require_one_rule(self) -> Self:
        given = [name for name, value in self if value is not None]
        if given not in (["threshold"], ["top"], ["cost_false_positive", "cost_false_negative"]):
            raise ValueError(
                "give `threshold`, `top`, or both `cost_false_positive` and `cost_false_negative`"
            )
        return self


class JobRequest(JobSpec, StrictRequest):
    """A training job."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset_id": "ds_3f2a9c", "target": "churn"}]}
    )

    decision: DecisionRequest | None = Field(None, description="Binary: when a row is flagged.")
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
    def refuse_studies_of_a_blend(self) -> Self:
        for name in ("grid", "variance_repeats") if self.preset == "best" else ():
            if getattr(self, name) is not None:
                raise InvalidInput(
                    "invalid_request",
                    f"`{name}` studies the params that you give, and `preset` 'best' chooses its "
                    "own. Drop one of the two.",
                    name,
                    "preset",
                )
        return self

    @model_validator(mode="after")
    def refuse_two_holdouts(self) -> Self:
        if self.holdout_dataset_id is not None and self.holdout_fraction is not None:
            raise InvalidInput(
                "invalid_request",
                "Give `holdout_dataset_id` or `holdout_fraction`, not both.",
                "holdout_fraction",
                "holdout_dataset_id",
            )
        return self
