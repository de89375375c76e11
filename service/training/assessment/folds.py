"""Cross-validation of the params that a model ended with."""

from typing import Any

import numpy as np

from service.model.params import Decision, ModelParams, Preset
from service.model.reports import CrossValidation, Scores
from service.training.examples import Examples, shuffled_units
from service.training.fitting import Fitter
from service.training.selection import Selection

FOLD_DRAW = 2


def folds_of(examples: Examples, by_class: bool, seed: int, n_folds: int) -> np.ndarray:
    """Each row's fold. Folds keep groups whole and the classes in proportion."""
    return shuffled_units(examples, by_class, seed, FOLD_DRAW) % n_folds


def cross_validate(
    whole: Fitter,
    params: ModelParams,
    preset: Preset,
    decision: Decision | None,
    n_folds: int,
    seed: int,
) -> CrossValidation:
    """Each fold's model takes its blend, calibration and threshold from its own OOB rows."""
    context, examples = whole.context, whole.examples
    fold_of_row = folds_of(examples, whole.n_classes > 0, seed, n_folds)
    folds = []
    for fold in range(n_folds):
        aside = examples.take(fold_of_row == fold)
        fitter = Fitter(context, whole.features, examples.take(fold_of_row != fold), aside)
        fit = Selection(fitter, None, decision).fit_one(params, preset)
        scores = fit.holdout and fit.holdout.brief_scores(
            context.target.classes, fit.output, whole.threads
        )
        folds.append(scores or Scores(n_rows=0, coverage=0))
    return CrossValidation.model_validate(combined(folds) | {"folds": folds})


def combined(folds: list[Scores]) -> dict[str, object]:
    """Scores are averaged over the folds that have them. Counts are added up."""

    def merge(items: list[dict[str, object]]) -> dict[str, object]:
        merged: dict[str, object] = {}
        for name in items[0]:
            values: list[Any] = [item[name] for item in items if item[name] is not None]
            if not values or name in ("label", "positive_class"):
                merged[name] = values[0] if values else None
            elif name == "per_class":
                merged[name] = [merge(list(each)) for each in zip(*values, strict=True)]
            elif name in ("n_rows", "confusion_matrix"):
                merged[name] = np.sum(values, axis=0).tolist()
            else:
                merged[name] = float(np.mean(values))
        return merged

    return merge([fold.model_dump() for fold in folds])
