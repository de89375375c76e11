"""Numbers and scores as people read them."""

import math
from typing import Any, NamedTuple

from service.tabular.parsing.levels import spelled

ABSENT = "\N{EN DASH}"


class Score(NamedTuple):
    name: str
    meaning: str
    higher_is_better: bool


SCORES = {
    "roc_auc": Score("ROC AUC", "How well rows are ranked; 0.5 is chance, 1 is perfect", True),
    "accuracy": Score("Accuracy", "The share of rows given the right class", True),
    "balanced_accuracy": Score("Balanced accuracy", "Accuracy if every class counts alike", True),
    "pr_auc": Score("PR AUC", "Average precision; telling for a rare class", True),
    "brier": Score("Brier score", "Squared error of the probabilities", False),
    "log_loss": Score("Log loss", "A few confident mistakes can outweigh the rest", False),
    "r2": Score("R²", "The share of the variation that is explained", True),
    "rmse": Score("RMSE", "The typical error, large ones weighing more", False),
    "mae": Score("MAE", "The average error", False),
}
# The rows that a score comes from, by their key in a model's metrics.
SOURCES = {
    "oob": "Out of bag",
    "backtest": "Backtest",
    "holdout": "Holdout",
    "cv": "Cross-validation",
    "train": "Training",
    "baseline": "Guessing",
}


def number(value: float | None, digits: int = 4) -> str:
    """To so many significant digits, but with the whole part in full."""
    if value is None:
        return ABSENT
    if value and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    if value == round(value):
        return f"{round(value):,}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{max(decimals, 0)}f}"


def score(value: float | None, metric: str = "") -> str:
    if value is None or metric in ("rmse", "mae") or abs(value) >= 1_000:
        return number(value)
    # Only a perfect score reads as one.
    return f"{min(value, 0.999) if value < 1 else value:z.3f}"


def percent(share: float | None) -> str:
    """Only none and all read as 0% and 100%."""
    if share is None:
        return ABSENT
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{100 * share:z,.1f}".removesuffix(".0") + "%"


def cell(value: Any) -> str:
    """A value of a table. Years and codes are not grouped in thousands."""
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) >= 1e7 else f"{value:.7g}"
    return ABSENT if value is None else spelled(value)


def moment(value: Any) -> str:
    """A value of a time column, to the minute, or to the day at midnight."""
    if not isinstance(value, str):
        return cell(value)
    return value[:16].replace("T", " ").removesuffix(" 00:00")


def setting(value: Any) -> str:
    """The value of a job's param."""
    if isinstance(value, dict):
        return ", ".join(f"{label}: {cell(weight)}" for label, weight in value.items())
    if isinstance(value, list):
        return " + ".join(map(str, value))
    return "none" if value is None else cell(value)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(n_bytes: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= scale:
            return f"{number(n_bytes / scale, 2)} {unit}"
    return counted(n_bytes, "byte")
