"""Cross-validation of the params that a model ended with."""

from typing import Any

import numpy as np

from service.forest.votes import VoteSums
from service.model.params import ModelParams
from service.model.reports import CrossValidation, Scores
from service.training.examples import Examples, shuffled_units
from service.training.fitting import FitContext, Fitter
from service.training.selection import brief_scores

FOLD_DRAW = 2


def folds_of(examples: Examples, by_class: bool, seed: int, n_folds: int) -> np.ndarray:
    """Each row's fold. Folds keep groups whole and the classes in proportion."""
    return shuffled_units(examples, by_class, seed, FOLD_DRAW) % n_folds


def cross_validate(
    context: FitContext, examples: Examples, params: ModelParams, n_folds: int, seed: int
) -> CrossValidation:
    fold_of_row = folds_of(examples, context.target.n_classes > 0, seed, n_folds)
    folds = []
    for fold in range(n_folds):
        aside = examples.take(fold_of_row == fold)
        fitter = Fitter(context, examples.take(fold_of_row != fold), aside)
        vote_sums = VoteSums.empty(aside.n_rows, fitter.width)
        for result in fitter.fit_members(params):
            vote_sums.add(result.aside)
        folds.append(brief_scores(fitter, vote_sums, aside) or Scores(n_rows=0, coverage=0))
    return CrossValidation.model_validate(combined(folds) | {"folds": folds})


def combined(folds: list[Scores]) -> dict[str, object]:
    """Scores are averaged over the folds that have them. Counts are added up."""

    def merge(items: list[dict[str, object]]) -> dict[str, object]:
        merged: dict[str, object] = {}
        for name in items[0]:
            values: list[Any] = [item[name] for item in items if item[name] is not None]
            if not values or name == "label":
                merged[name] = items[0][name]
            elif name == "per_class":
                merged[name] = [merge(list(each)) for each in zip(*values, strict=True)]
            elif name in ("n_rows", "confusion_matrix"):
                merged[name] = np.sum(values, axis=0).tolist()
            else:
                merged[name] = float(np.mean(values))
        return merged

    return merge([fold.model_dump() for fold in folds])
