"""The params as they are stored, in a model and in a job's row.

Whatever a release has stored must stay valid here, so a new rule for users' input belongs in
`training/request.py`.
"""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["classification", "regression"]
Criterion = Literal["gini", "entropy", "squared_error"]
Learner = Literal["tree", "linear", "boosted"]
Preset = Literal["forest", "best"]
FeatureRule = Literal["sqrt", "log2", "third", "half", "all"]

LARGEST_COUNT = 2**31 - 1
Count = Annotated[int, Field(ge=1, le=LARGEST_COUNT)]
GridValue = bool | int | float | str | list[str] | dict[str, float] | None

LARGEST_SAMPLE_RATIO = 10
# Whatever `max_depth` says. Only contrived rows grow a tree this deep.
DEEPEST_TREE = 20_000
CHAIN_DEPTH, MOST_ROUNDS = 6, 20_000
Cost = Annotated[float, Field(gt=0, le=1e100)]


class ModelParams(BaseModel):
    """How the members of a model are sampled, grown and combined."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    n_estimators: Count = Field(
        100, description="The number of members. By default 100, or fewer so that 10 are `boosted`."
    )
    criterion: Criterion | None = Field(
        None, description="By default `gini` for classes and `squared_error` for regression."
    )
    max_features: Count | FeatureRule | None = Field(
        None, description="Features per draw. By default `sqrt` for classes, else `half`."
    )
    max_features_fraction: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="`max_features` as a share of the features."
    )
    feature_sampling: Literal["split", "tree"] = Field(
        "split", description="Draw features anew at each node, or once per member."
    )
    feature_replacement: bool = Field(False, description="Draw features with replacement.")
    bootstrap: bool = Field(True, description="Draw rows with replacement.")
    max_samples: float = Field(
        1.0,
        gt=0,
        le=LARGEST_SAMPLE_RATIO,
        description="Rows drawn per member, as a ratio of the rows.",
    )
    stratify: bool = Field(False, description="Keep the class shares in each sample.")
    max_depth: Count | None = Field(
        None, description=f"By default none for a tree, and {CHAIN_DEPTH} in a `boosted` member."
    )
    min_samples_split: Annotated[int, Field(ge=2, le=LARGEST_COUNT)] | Literal["auto"] = Field(
        "auto", description="Distinct rows that a node needs to be split. `auto` asks the OOB rows."
    )
    min_samples_leaf: Count = Field(1, description="Distinct rows that a leaf must hold.")
    random_cuts: Annotated[int, Field(ge=1, le=7)] | None = Field(
        None, description="Try each feature at only this many random cuts. 1 gives extra trees."
    )
    voting: Literal["soft", "hard"] = Field(
        "soft", description="Average the members' probabilities, or count their votes."
    )
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(ge=0)]] | None = Field(
        None, description="`balanced`, or a weight per label; labels left out weigh 1."
    )
    learners: list[Learner] = Field(
        ["tree"], min_length=1, max_length=100, description="Members take turns through this list."
    )
    degree: int = Field(1, ge=1, le=30, description="The polynomial degree of `linear` members.")
    alpha: Annotated[float, Field(ge=0, le=1e12)] | None = Field(
        None, description="The L2 penalty of `linear` members: 1 for classes, 0 for regression."
    )
    learning_rate: float = Field(
        0.1, gt=0, le=1, description="The share of each tree's step that a `boosted` member takes."
    )
    max_rounds: int = Field(
        1_000, ge=1, le=MOST_ROUNDS, description="The most trees in a `boosted` member."
    )
    calibration: Literal["auto", "none"] = Field(
        "auto", description="`auto` turns votes into true probabilities, where that clearly helps."
    )
    random_state: int = Field(0, ge=0, le=2**53 - 1)


class Decision(BaseModel):
    """When a binary model flags a row: give `threshold`, or `top`, or both costs."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="The least probability of the positive class that is flagged."
    )
    top: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The share of rows to flag."
    )
    cost_false_positive: Cost | None = Field(None, description="What a false alarm costs.")
    cost_false_negative: Cost | None = Field(None, description="What a miss costs.")

    @property
    def nominal_threshold(self) -> float:
        """The one given, or the cheapest for true probabilities."""
        if self.cost_false_positive and self.cost_false_negative:
            return self.cost_false_positive / (self.cost_false_positive + self.cost_false_negative)
        return 0.5 if self.threshold is None else self.threshold


def learners_in(params: ModelParams) -> list[Learner]:
    """Those that have members, in a fixed order: sums round by their order."""
    return [learner for learner in get_args(Learner) if count_members(params, learner)]


def learner_of(params: ModelParams, index: int) -> Learner:
    return params.learners[index % len(params.learners)]


def count_members(params: ModelParams, learner: Learner) -> int:
    turns, rest = divmod(params.n_estimators, len(params.learners))
    return turns * params.learners.count(learner) + params.learners[:rest].count(learner)
