"""Two models on the same rows, paired row by row."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np
from pydantic import Field

from service.errors import InvalidInput, Notice
from service.model.interface import Interface, other_question
from service.model.reports import Reported
from service.settings import Settings
from service.tabular.table import StoredTable
from service.training.examples import Examples
from service.training.production.evaluation import Entrant, grouped

# Two equally good models get a winner about this often.
FALSE_WINS = 0.01
# Rows seen in training are left out only if this many others remain.
LEAST_UNSEEN_ROWS = 30


class Comparison(Reported):
    model_ids: list[str]
    metric: Literal["roc_auc", "accuracy", "r2"]
    n_rows: int = Field(description="The rows that both were scored on.")
    scores: list[float] = Field(description="In the order of `model_ids`. Higher is better.")
    difference: float = Field(description="The first score minus the second.")
    std_error: float | None = Field(description="Of the difference, over rows or groups.")
    margin: float | None = Field(description="What the difference must pass to name a winner.")
    winner: str | None = Field(
        description="A model's id; null within the margin, or if the one ahead is `flattered`."
    )
    flattered: list[str] = Field(description="Models that were scored on their own training rows.")
    warnings: list[Notice]


def compare(
    entrants: Sequence[Entrant],
    dataset: StoredTable,
    settings: Settings,
    positions: np.ndarray | None = None,
) -> Comparison:
    """`positions` are the dataset's rows to use, if not all."""
    summaries = [entrant.model.summary for entrant in entrants]
    check_comparable(*(Interface.of(dict(summary)) for summary in summaries))
    weight_column, warnings = summaries[0].weight_column, []
    if weight_column != summaries[1].weight_column:
        message = "The models were trained with different weights, so the rows count equally."
        weight_column, warnings = None, [Notice("unweighted_scores", message)]
    both = []
    for entrant in entrants:
        examples, _, notices = entrant.rows_of(dataset, weight_column)
        both.append(examples)
        warnings += notices
    shared = np.ones(dataset.n_rows, bool) if positions is None else among(positions, dataset)
    for examples in both:
        shared &= among(examples.positions[examples.weights > 0], dataset)
    if not shared.any():
        raise InvalidInput(
            "invalid_target", "No row has a class that both models know.", "dataset_id"
        )
    both = [only(examples, shared[examples.positions]) for examples in both]
    both, flattered, seen = without_seen_rows(entrants, both, settings.threads)
    # A model whose backtest leads comes first, so that the order of the two changes nothing.
    lead = int(entrants[0].model.details.source != "backtest")
    models = [entrants[lead].model, entrants[1 - lead].model]
    both[0] = both[0]._replace(groups=grouped(both[lead], dataset, models, warnings).groups)

    first, second = (each.scorer(rows, settings) for each, rows in zip(entrants, both, strict=True))
    a, b = first.headline(), second.headline()
    if a.value is None or b.value is None:
        raise InvalidInput(
            "constant_target",
            "The target is the same in all of these rows, so they cannot tell the models apart.",
            "dataset_id",
        )
    difference = a.value - b.value
    error = first.standard_error(first.influences - second.influences)
    # Two seeds of one forest really differ, by about the error on as many rows as they trained on.
    widening = (1 + fmean(first.n_rows / summary.n_rows for summary in summaries)) ** 0.5
    margin = None if error is None else error * widening * critical_t(both[0].n_units - 1)
    is_tie = margin is None or abs(difference) <= max(margin, 1e-12)
    leader = entrants[difference < 0].id
    return Comparison(
        model_ids=[entrant.id for entrant in entrants],
        metric=a.metric,
        n_rows=first.n_rows,
        scores=[a.value, b.value],
        difference=difference,
        std_error=error,
        margin=margin,
        winner=None if is_tie or leader in flattered else leader,
        flattered=flattered,
        warnings=list(dict.fromkeys([*seen, *warnings])),
    )


def check_comparable(first: Interface, second: Interface) -> None:
    """Multiclass models may differ in their classes, since a later one may have met a new one."""
    if min(len(first.classes or ()), len(second.classes or ())) > 2:
        second = second._replace(classes=first.classes)
    if reason := other_question(first, second):
        raise InvalidInput(
            "not_comparable",
            f"The second model cannot be compared with the first: {reason}.",
            "model_ids",
        )


def among(positions: np.ndarray, dataset: StoredTable) -> np.ndarray:
    return np.bincount(positions, minlength=dataset.n_rows) > 0


def only(examples: Examples, chosen: np.ndarray) -> Examples:
    return examples if chosen.all() else examples.take(chosen)


def without_seen_rows(
    entrants: Sequence[Entrant], both: list[Examples], threads: int
) -> tuple[list[Examples], list[str], list[Notice]]:
    """A model's own training rows would flatter it. Returns also the models that they still do."""
    n_rows = both[0].n_rows
    overlaps = {
        entrant.id: overlap
        for entrant, examples in zip(entrants, both, strict=True)
        if (overlap := entrant.seen_among(examples, threads))
    }
    unseen = np.ones(n_rows, bool)
    for overlap in overlaps.values():
        if overlap.rows is not None:
            unseen &= ~overlap.rows
    if np.count_nonzero(unseen) < LEAST_UNSEEN_ROWS:
        unseen[:] = True
    flattered = [id for id, overlap in overlaps.items() if overlap.rows is None or unseen.all()]
    warnings = [
        overlap.notice(f"Model {id}", n_rows, "dataset", are_scored=id in flattered)
        for id, overlap in overlaps.items()
    ]
    return [only(examples, unseen) for examples in both], flattered, warnings


def critical_t(freedom: int) -> float:
    """Student's quantile. It differs from the normal one where groups are few."""
    from scipy.special import stdtrit  # slow to import, and seldom needed

    return -float(stdtrit(freedom, FALSE_WINS / 2))
