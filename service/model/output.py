"""The one step from the members' sums to probabilities or numbers, and from those to classes.

Serving, scores, SHAP and ONNX all go through it. ONNX export traces `outputs`, so that method may
use only the NumPy functions that `file/onnx_graph.py` knows.
"""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.model.reports import Label

# Added to each share before its log-odds are taken, so that no probability is exactly 0 or 1.
SHARE_PADDING = 0.005
STEEPEST_SLOPE = 5


class Calibration(BaseModel):
    """A probability is the sigmoid, or softmax, of `slope` times the votes' log-odds."""

    model_config = ConfigDict(frozen=True)

    slope: Annotated[float, Field(gt=0, le=STEEPEST_SLOPE)]
    intercepts: list[Annotated[float, Field(ge=-100, le=100)]]

    def scores(self, shares: Any) -> Any:
        return self.slope * log_odds(shares) + np.array(self.intercepts)


class Output(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    n_classes: int
    # Binary: the code of the class that is looked for, and the probability that flags a row as it.
    positive: Annotated[int, Field(ge=0, le=1)] = 1
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    calibration: Calibration | None = None
    # Regression: the range of a forest's leaves, which rounding could pass, or a floor of 0.
    limits: tuple[float, float] | None = None

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        n_intercepts = self.n_classes if self.n_classes > 2 else self.n_classes // 2
        if (
            (self.threshold is not None and self.n_classes != 2)
            or (self.limits and self.n_classes)
            or (self.calibration and not 0 < len(self.calibration.intercepts) == n_intercepts)
        ):
            raise ValueError("the output step does not fit the task")
        return self

    def positive_class(self, classes: list[Label] | None) -> Label | None:
        return classes[self.positive] if classes and self.n_classes == 2 else None

    @property
    def shown_threshold(self) -> float | None:
        return 0.5 if self.n_classes == 2 and self.threshold is None else self.threshold

    def outputs(self, sums: Any, n_votes: Any) -> Any:
        """Probabilities shaped (rows, classes), or numbers shaped (rows, 1)."""
        values = sums / n_votes
        if self.limits is not None:
            values = np.minimum(np.maximum(values, self.limits[0]), self.limits[1])
        if self.calibration is not None:
            values = probabilities_of(self.calibration.scores(values), self.n_classes)
        return with_first_class(values, self.n_classes)

    def codes(self, outputs: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """The positive class from the threshold up; else the likeliest, of equals the first."""
        threshold = self.threshold if threshold is None else threshold
        if threshold is None:
            return outputs.argmax(axis=1)
        return np.where(outputs[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def contributions(self, base: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Amounts that take the mean vote from `base` to a row's, as amounts of its outputs.

        Each function on the way is replaced by its secant between the two points, so the results
        add up exactly. `amounts` is shaped (rows, anything, width).
        """
        if self.limits is not None:
            change = amounts.sum(axis=1, keepdims=True)
            start, end = np.clip(base, *self.limits), np.clip(base + change, *self.limits)
            is_cut = ((start != base) | (end != base + change)) & (change != 0)
            return amounts * np.divide(end - start, change, out=np.ones_like(change), where=is_cut)
        if self.calibration is None:
            return with_first_class(amounts, self.n_classes, whole=0.0)
        shares = (base + amounts.sum(axis=1)).clip(0, 1)
        slopes = sum(
            1 / logarithmic_mean(start + SHARE_PADDING, end + SHARE_PADDING)
            for start, end in ((base, shares), (1 - base, 1 - shares))
        )
        scores = amounts * (self.calibration.slope * np.asarray(slopes))[:, None]
        return probability_changes(scores, self.outputs(base[None], 1), self.outputs(shares, 1))


def probability_changes(amounts: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Amounts of log-odds, as amounts that take every class's probability from `start` to `end`.

    A probability changes by its logarithmic mean times the change in its logarithm, which is its
    score's change less a part common to all classes. The changes sum to 0.
    """
    if amounts.shape[2] == 1:
        amounts = np.concatenate([np.zeros_like(amounts), amounts], axis=2)
    means = logarithmic_mean(start, end)[:, None]
    common = (means * amounts).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return means * (amounts - common)


def log_odds(shares: Any) -> Any:
    return np.log((shares + SHARE_PADDING) / (1 + SHARE_PADDING - shares))


def probabilities_of(scores: Any, n_classes: int) -> Any:
    """The sigmoid of a binary model's one score, or else the softmax."""
    if n_classes == 2:
        return 1 / (1 + np.exp(-scores))
    odds = np.exp(scores)
    return odds / np.sum(odds, axis=-1, keepdims=True)


def with_first_class(values: Any, n_classes: int, whole: float = 1.0) -> Any:
    """Binary members give the second class's share alone. This puts the first's before it."""
    return np.concatenate((whole - values, values), axis=-1) if n_classes == 2 else values


def logarithmic_mean(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The difference of two positive numbers over that of their logarithms."""
    one, other = np.maximum(one, 1e-300), np.maximum(other, 1e-300)
    gap = np.log(other / one)
    return one * np.divide(np.expm1(gap), gap, out=np.ones_like(gap), where=gap != 0)
