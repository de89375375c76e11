"""What a model stores of itself, in the shapes that users receive. An undefined number is None."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, computed_field

from service.errors import Notice
from service.model.labels import Name, Tags
from service.model.params import GridValue, Learner, ModelParams, Preset, Task

Label = bool | int | float | str
# The rows that a model's choices were made on.
Estimate = Literal["oob", "backtest"]
Method = Literal["permutation", "impurity"]

MEASURES: dict[Method, str] = {
    "permutation": "How much one member's Brier score or squared error rises when the column is "
    "shuffled, averaged over members. The whole model's error rises by less, so compare columns "
    "by `share`.",
    "impurity": "The column's share of what the trees' splits gained on their training rows.",
}
IMPURITY_CAVEAT = Notice(
    "impurity_bias",
    "Impurity is measured on training rows, and favours columns with many values even when they "
    "are noise. To judge a column, use permutation importance.",
)


class Reported(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ClassScores(Reported):
    label: Label
    n_rows: int = Field(description="Scored rows of this class.")
    coverage: float | None = Field(description="The share of the class's rows that were scored.")
    precision: float | None
    recall: float | None
    pr_auc: float | None = Field(None, description="Average precision, against the other classes.")


class Scores(Reported):
    """Scores on some rows. Those of the other task are null."""

    n_rows: int = Field(description="The rows that were scored.")
    coverage: float = Field(description="Their share of all rows; OOB skips rows never left out.")
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = Field(None, description="Multiclass: the one-vs-rest mean.")
    pr_auc: float | None = Field(
        None,
        description="Average precision for `positive_class`; multiclass: the mean over classes.",
    )
    positive_class: Label | None = Field(None, description="Binary: the class that is looked for.")
    log_loss: float | None = None
    brier: float | None = Field(
        None, description="Binary: on one class; multiclass: summed over the classes."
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


class Period(Scores):
    """A later period, predicted from the rows before it."""

    start: Label = Field(description="Its first time, as a date or number.")
    end: Label = Field(description="Its last time.")
    n_training_rows: int


class Backtest(Scores):
    """Scores over the later periods together. `r2` is against each period's own mean."""

    folds: list[Period]


class Headline(Reported):
    """The one score to quote."""

    source: Estimate | Literal["holdout"] = Field("oob", description="Its key in `metrics`.")
    metric: Literal["roc_auc", "accuracy", "r2"]
    value: float | None
    std_error: float | None = Field(description="Over rows, groups or stretches of time.")
    baseline: float | None


class Metrics(Reported):
    oob: Scores | None
    oob_unavailable: str | None = Field(None, description="Why `oob` is null.")
    backtest: Backtest | None = None
    headline: Headline | None
    baseline: Scores = Field(description="Always predicting the class shares, or the mean.")
    holdout: Scores | None
    train: Scores | None
    cv: CrossValidation | None


class Timings(Reported):
    fit_seconds: float = Field(description="From the table to all members and OOB predictions.")
    total_seconds: float


class BlendPart(Reported):
    learner: Learner
    weight: float = Field(gt=0, le=1, description="Its share of the vote. The shares sum to 1.")
    metric: str | None = Field(description="As in the headline.")
    score: float | None = Field(description="Of this part alone, by the leading estimate.")
    params: ModelParams


class Summary(Reported):
    name: Name | None = None
    tags: Tags = {}
    dataset_name: Name | None = None
    dataset_sha256: str | None = Field(None, max_length=64)
    task: Task
    target: str
    classes: list[Label] | None = Field(description="Sorted.")
    positive_class: Label | None = Field(None, description="Binary: the class that is looked for.")
    threshold: float | None = Field(None, description="Binary: the probability that flags a row.")
    calibrated: bool = Field(False, description="If not, probabilities are the members' votes.")
    features: list[str] = Field(description="The columns that a caller sends.")
    n_rows: int = Field(description="The rows that the model was trained on.")
    weight_column: str | None
    group_column: str | None
    time_column: str | None = Field(None, description="What ordered the backtest's rows.")
    half_life: float | None = Field(
        None, description="The age, in days or `time_column`'s units, at which a row counts half."
    )
    params: ModelParams = Field(description="Every value as resolved.")
    preset: Preset = "forest"
    parts: list[BlendPart] | None = Field(
        None, description="Of a blend. Their members follow one another, under their own params."
    )
    metrics: Metrics
    timings: Timings
    warnings: list[Notice]


class PartImportance(Reported):
    name: str = Field(description="A calendar part, a word, `value` or `length`.")
    importance: float


class Importance(Reported):
    feature: str
    importance: float | None
    std_error: float | None = Field(description="Variation over members; not a test.")
    share: float = Field(description="Of all columns' importance, with those below 0 taken as 0.")
    parts: list[PartImportance] | None = Field(
        None, description="Of a date or a text: its leading calendar parts or words."
    )


class Importances(Reported):
    method: Method
    importances: list[Importance] = Field(description="Largest first.")
    warnings: list[Notice] = []

    @computed_field(description="What `importance` is.")  # type: ignore[prop-decorator]
    @property
    def measure(self) -> str:
        return MEASURES[self.method]


class OobPoint(Reported):
    """OOB scores of the first `n_estimators` members."""

    n_estimators: int
    coverage: float
    accuracy: float | None = None
    roc_auc: float | None = Field(None, description="Binary only.")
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
    """Binary: the positive class's curve. Multiclass: the mean of the one-vs-rest curves."""

    positive_class: Label | None = None
    oob: RocCurve | None
    backtest: RocCurve | None = None
    holdout: RocCurve | None
    train: RocCurve | None


class ReliabilityBin(Reported):
    predicted: float
    observed: float
    n_rows: int


class Reliability(Reported):
    """Probabilities against outcomes: of the positive class or, if multiclass, the likeliest."""

    positive_class: Label | None = None
    bins: list[ReliabilityBin]


class ActualAgainstPredicted(Reported):
    """Regression: the target's spread within equal-sized bins of the prediction."""

    predicted: list[float]
    actual_mean: list[float]
    actual_low: list[float] = Field(description="The 10th percentile.")
    actual_high: list[float] = Field(description="The 90th percentile.")


class Trial(Reported):
    params: dict[str, GridValue] = Field(description="This trial's values from the grid.")
    min_samples_split: int = Field(description="As resolved.")
    oob: Scores | None
    backtest: Scores | None = None
    holdout: Scores | None


class Sweep(Reported):
    source: Estimate = Field("oob", description="The trials' scores that chose the best.")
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


class ThresholdCounts(Reported):
    """Per threshold, ascending from 0, the positives and the negatives that it flags."""

    thresholds: list[float]
    hits: list[int | float]
    false_alarms: list[int | float]


class Details(Reported):
    """The reports that each have a route of their own. None where one does not apply."""

    # Of the reliability, the thresholds, and the actual against the predicted.
    source: Estimate = "oob"
    threshold_counts: ThresholdCounts | None = None
    permutation: Importances
    impurity: Importances
    oob_curve: OobCurve
    roc: Roc | None
    reliability: Reliability | None
    actual_against_predicted: ActualAgainstPredicted | None
    sweep: Sweep | None
    variance: Variance | None


def all_scores(summary: Summary, details: Details) -> list[Scores]:
    metrics = summary.metrics
    found = [metrics.oob, metrics.baseline, metrics.holdout, metrics.train, metrics.cv]
    found += metrics.cv.folds if metrics.cv else []
    found += [metrics.backtest, *metrics.backtest.folds] if metrics.backtest else []
    for trial in details.sweep.trials if details.sweep else []:
        found += [trial.oob, trial.backtest, trial.holdout]
    return [scores for scores in found if scores is not None]


def shares_of(importances: np.ndarray) -> list[float]:
    gains = np.nan_to_num(importances).clip(0)
    gains = gains / (gains.max(initial=0) or 1)
    return (gains / (gains.sum() or 1)).tolist()
