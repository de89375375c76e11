"""Why a model predicts what it does for a row: SHAP values, and the strongest of them."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.errors import InvalidInput, TooLarge
from service.forest.forest import Forest
from service.forest.shapley import shapley_work
from service.model.model import Model
from service.threads import blocks

# SHAP holds about 150 bytes for each output at each depth of a tree.
MOST_PATH_VALUES = 2_000_000
VALUES_PER_BLOCK = 1 << 21
WORDS_PER_REASON = 3


def forests_of(model: Model, method: str) -> list[Forest]:
    """Each part's trees, for methods that read the splits of every member."""
    if len(model.ensemble.of_trees) < len(model.ensemble.members):
        raise InvalidInput(
            "not_applicable",
            f"{method} applies to trees, and this model has linear members. "
            'Train it with `learners` ["tree"].',
        )
    return [members.forest for members in model.ensemble.of_trees]


def explanation_work(model: Model, n_rows: int) -> int:
    """Roughly the nanoseconds that `explain` takes on one thread."""
    return sum(shapley_work(forest, n_rows) for forest in forests_of(model, "SHAP"))


def contributions_of(
    model: Model, matrix: np.ndarray, threads: int, groups: np.ndarray | None
) -> np.ndarray:
    """Shaped (rows, groups of features, outputs)."""
    for forest in forests_of(model, "SHAP"):
        if int(forest.depths.max()) * forest.width > MOST_PATH_VALUES:
            raise TooLarge(
                "explanation_too_long",
                "The trees are too deep to explain for so many classes. Train with a `max_depth`.",
            )
    amounts = model.ensemble.mean(lambda members: members.contributions(matrix, threads, groups))
    return model.output.contributions(model.mean_vote, amounts)


def explain(model: Model, matrix: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Base values, and contributions shaped (rows, columns, outputs). They add up to `predict`."""
    found = contributions_of(model, matrix, threads, model.features.columns)
    if n_unused := model.features.n_columns - found.shape[1]:
        found = np.pad(found, ((0, 0), (0, n_unused), (0, 0)))
    return model.output.outputs(model.mean_vote[None], 1)[0], found


class Reasons(NamedTuple):
    """Each row's strongest columns, the strongest first."""

    columns: np.ndarray  # (rows, reasons)
    contributions: np.ndarray
    words: dict[tuple[int, int], list[str]]  # by row and reason, for a text

    def rows(self, names: list[str], part: slice = slice(None)) -> list[list[dict[str, Any]]]:
        columns, amounts = self.columns[part].tolist(), self.contributions[part].tolist()
        rows = [
            [{"column": names[c], "contribution": amount} for c, amount in zip(*row, strict=True)]
            for row in zip(columns, amounts, strict=True)
        ]
        for row, reasons in enumerate(rows if self.words else (), part.start or 0):
            for place, reason in enumerate(reasons):
                if (words := self.words.get((row, place))) is not None:
                    reason["words"] = words
        return rows

    def table(self, names: list[str], with_words: bool) -> list[pl.Series]:
        found = []
        for place, (columns, amounts) in enumerate(
            zip(self.columns.T, self.contributions.T, strict=True)
        ):
            found.append(pl.Series(f"reason_{place + 1}", names).gather(columns))
            found.append(pl.Series(f"contribution_{place + 1}", amounts))
            if with_words:
                words = [
                    " ".join(self.words.get((row, place), ())) or None
                    for row in range(len(columns))
                ]
                found.append(pl.Series(f"words_{place + 1}", words, pl.String))
        return found


def reasons_for(
    model: Model, matrix: np.ndarray, outputs: np.ndarray, n_reasons: int, threads: int
) -> Reasons:
    """For the positive class, or else for each row's prediction."""
    features, n_classes = model.features, model.target.n_classes
    shape = len(matrix), min(n_reasons, features.n_columns)
    found = Reasons(np.empty(shape, np.intp), np.empty(shape), {})
    explained = np.full(len(matrix), model.output.positive)
    if n_classes != 2:
        explained = model.output.codes(outputs)
    for rows in blocks(len(matrix), VALUES_PER_BLOCK // (len(features) * max(n_classes, 1))):
        amounts = contributions_of(model, matrix[rows], threads, None)
        amounts = amounts[np.arange(len(amounts)), :, explained[rows]]
        by_column = features.by_column(amounts)
        strongest = np.argsort(-np.abs(by_column), axis=1, kind="stable")[:, : shape[1]]
        found.columns[rows] = strongest
        found.contributions[rows] = np.take_along_axis(by_column, strongest, axis=1)
        if features.are_words.any():
            name_words(model, found, rows, amounts * (features.expand(matrix[rows])[:] == 1))
    return found


def name_words(model: Model, found: Reasons, rows: slice, amounts: np.ndarray) -> None:
    """The words in a text that push hardest the way that its column does."""
    features = model.features
    for column in np.unique(features.columns[features.are_words]):
        words = np.flatnonzero(features.are_words & (features.columns == column))
        at, places = np.nonzero(found.columns[rows] == column)
        pushes = amounts[np.ix_(at, words)] * np.sign(found.contributions[rows][at, places, None])
        leading = np.argsort(-pushes, axis=1, kind="stable")[:, :WORDS_PER_REASON]
        for row, place, own, picks in zip(
            at.tolist(), places.tolist(), pushes, leading, strict=True
        ):
            named = [features.part_name(words[pick]) for pick in picks if own[pick] > 0]
            found.words[rows.start + row, place] = named
