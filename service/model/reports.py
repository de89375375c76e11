"""What is known about a model, in the shapes that users receive. An undefined number is None."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Notice
from service.model.params import GridValue, ModelParams, Task

Label = bool | int | float | str


class Reported(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ClassScores(Reported):
    label: Label
    n_rows: int = Field(description="Scored rows of this class.")
    coverage: float | None = Field(description="The share of the class's rows that were scored.")
    precision: float | None
    recall: float | None


class Scores(Reported):
    """Scores on some rows. Those of the other task are null."""

    n_rows: int = Field(description="The rows that were scored.")
    coverage: float = Field(description="Their share of all rows; OOB skips rows never left out.")
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = Field(None, description="Past two classes, the one-vs-rest mean.")
    pr_auc: float | None = Field(None, description="Average precision, averaged like `roc_auc`.")
    log_loss: float | None = None
    brier: float | None = Field(
        None, description="Of two classes, on the second; past two, summed over the classes."
    )
    confusion_matrix: list[list[int | float]] | None = Field(
        None, description="[actual][predicted], in the order of `classes`."
    )
    per_class: list[ClassScores] | None = None
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None


class CrossValidation(Scores):
    """The mean scores over the folds."""

    folds: list[Scores]


class Headline(Reported):
    """The one OOB score to quote."""

    metric: Literal["roc_auc", "accuracy", "r2"]
    value: float | None
    std_error: float | None = Field(description="Over rows, or over groups where there are any.")
    baseline: float | None


class Metrics(Reported):
    oob: Scores | None
    oob_unavailable: str | None = Field(None, description="Why `oob` is null.")
    headline: Headline | None
    baseline: Scores = Field(description="Always predicting the class shares, or the mean.")
    holdout: Scores | None
    train: Scores | None
    cv: CrossValidation | None


class Timings(Reported):
    fit_seconds: float = Field(description="From the table to all members and OOB predictions.")
    total_seconds: float


class Summary(Reported):
    task: Task
    target: str
    classes: list[Label] | None = Field(description="Sorted; of two, the second is positive.")
    features: list[str]
    n_rows: int = Field(description="The rows that the model was trained on.")
    weight_column: str | None
    group_column: str | None
    params: ModelParams = Field(description="Every value as resolved.")
    metrics: Metrics
    timings: Timings
    warnings: list[Notice]


class Importance(Reported):
    feature: str
    importance: float | None
    std_error: float | None = Field(description="Variation over members; not a test.")


class Importances(Reported):
    method: Literal["permutation", "impurity"]
    importances: list[Importance] = Field(description="Largest first.")
    warnings: list[Notice] = []


class OobPoint(Reported):
    """OOB scores of the first `n_estimators` members."""

    n_estimators: int
    coverage: float
    accuracy: float | None = None
    roc_auc: float | None = Field(None, description="For two classes.")
    log_loss: float | None = None
    brier: float | None = None
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None


class OobCurve(Reported):
    points: list[OobPoint]


class RocCurve(Reported):
    auc: float | None
    fpr: list[float]
    tpr: list[float]


class Roc(Reported):
    """Of two classes, the second's curve; past two, the mean of the one-vs-rest curves."""

    oob: RocCurve | None
    holdout: RocCurve | None
    train: RocCurve | None


class ReliabilityBin(Reported):
    predicted: float
    observed: float
    n_rows: int


class Reliability(Reported):
    """OOB probabilities against outcomes: of the second class or, past two, the likeliest."""

    bins: list[ReliabilityBin]


class ActualAgainstPredicted(Reported):
    """Regression: the target's spread within equal-sized bins of the OOB prediction."""

    predicted: list[float]
    actual_mean: list[float]
    actual_low: list[float] = Field(description="The 10th percentile.")
    actual_high: list[float] = Field(description="The 90th percentile.")


class Trial(Reported):
    params: dict[str, GridValue] = Field(description="This trial's values from the grid.")
    min_samples_split: int = Field(description="As resolved.")
    oob: Scores | None
    holdout: Scores | None


class Sweep(Reported):
    metric: Literal["roc_auc", "brier", "rmse"]
    best: int = Field(description="An index into `trials`.")
    trials: list[Trial]


class VariancePoint(Reported):
    n_estimators: int
    variance: float


class Variance(Reported):
    """Variance over training sets of `n_training_rows` rows, averaged over rows kept aside."""

    tree_variance: float
    correlation: float | None
    forest_variance: float
    bias_squared_plus_noise: float
    curve: list[VariancePoint]
    repeats: int
    n_training_rows: int
    n_test_rows: int


class Details(Reported):
    """The findings that each have a route of their own. None where one does not apply."""

    permutation: Importances
    impurity: Importances
    oob_curve: OobCurve
    roc: Roc | None
    reliability: Reliability | None
    actual_against_predicted: ActualAgainstPredicted | None
    sweep: Sweep | None
    variance: Variance | None


class Evaluation(Scores):
    warnings: list[Notice]


class PartialDependence(Reported):
    feature: str
    grid: list[Label] = Field(description="Numbers, dates in ISO 8601, or levels.")
    classes: list[Label] | None
    values: list[list[float]] = Field(description="[grid point][class]; regression has one output.")


class MemberCurves(Reported):
    """Predictions along one feature, the others held at typical values."""

    feature: str
    label: Label | None = Field(
        description="Whose probability this is: the second class or, past two, the one that peaks "
        "highest. Null for regression."
    )
    grid: list[Label]
    bagged: list[float]
    members: list[list[float]] = Field(description="[member][grid point], for the first members.")


class TreeNode(Reported):
    id: int
    depth: int
    weight: float = Field(description="Sampled rows that reached the node, by their weights.")
    value: list[float] = Field(description="Class shares, or the mean.")
    prediction: Label
    leaf: bool
    rule: str | None = Field(None, description="In words, which rows go left.")
    feature: str | None = None
    threshold: float | None = Field(None, description="Values up to this one go left.")
    levels: list[Label] | None = Field(None, description="The levels that go left.")
    missing: Literal["left", "right"] | None = None
    left: int | None = Field(None, description="A node's id; null at a leaf or the depth limit.")
    right: int | None = None


class ReadableTree(Reported):
    index: int
    n_leaves: int
    nodes: list[TreeNode] = Field(description="The root comes first; `id` is the position.")
    text: str
