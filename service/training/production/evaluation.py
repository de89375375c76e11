"""Scores a stored model on a dataset, and notices the rows that it was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from service.errors import Notice
from service.model.model import Model
from service.model.monitoring.fingerprints import Fingerprints, Overlap
from service.model.reports import Headline, Scores
from service.settings import Settings
from service.tabular.names import Names, quoted
from service.tabular.table import StoredTable
from service.training.assessment.scorer import Scorer
from service.training.assessment.scores import predicted_by
from service.training.dated.backtest import by_stretch
from service.training.examples import Examples, examples_to_score
from service.training.feasibility import check_room_for_votes


class Evaluation(Scores):
    model_id: str
    headline: Headline = Field(description="The score to quote, with its standard error.")
    warnings: list[Notice]


class Entrant(NamedTuple):
    """A model to be scored, with what is known of its training rows."""

    id: str
    model: Model
    # The exact keys, which only the service that trained it has.
    keys: bytes | None = None
    # How many of the dataset's first rows are those of the dataset that it was trained on.
    n_own_rows: int = 0

    def rows_of(
        self, dataset: StoredTable, weight_column: str | None
    ) -> tuple[Examples, float, list[Notice]]:
        model = self.model
        return examples_to_score(
            dataset, model.encoder, model.summary.features, model.target, weight_column, "dataset's"
        )

    def seen_among(self, examples: Examples, threads: int) -> Overlap | None:
        known = Fingerprints.from_bytes(self.keys) if self.keys else self.model.sketch
        found = known and known.overlap(examples.matrix, examples.targets, threads)
        if found is None and (own := examples.positions < self.n_own_rows).any():
            n_seen = min(int(own.sum()), self.model.summary.n_rows)
            return Overlap(n_seen, None if own.all() else own)
        return found

    def scorer(self, examples: Examples, settings: Settings) -> Scorer:
        model = self.model
        check_room_for_votes(examples.n_rows, model.target, settings)
        predicted = predicted_by(model.ensemble, examples, settings.threads)
        scorer = predicted.scorer(model.classes, model.output)
        assert scorer is not None  # every row has votes, and some have weight
        return scorer


def evaluate(entrant: Entrant, dataset: StoredTable, settings: Settings) -> Evaluation:
    summary = entrant.model.summary
    examples, coverage, warnings = entrant.rows_of(dataset, summary.weight_column)
    examples = grouped(examples, dataset, [entrant.model], warnings)
    if seen := entrant.seen_among(examples, settings.threads):
        warnings.insert(0, seen.notice("The model", examples.n_rows, "dataset"))
    scorer = entrant.scorer(examples, settings)
    found = {
        "model_id": entrant.id,
        "headline": scorer.headline().model_copy(update={"source": "holdout"}),
        "coverage": coverage,
        "warnings": warnings,
    }
    return Evaluation.model_validate(dict(scorer.scores(settings.threads)) | found)


def grouped(
    examples: Examples, dataset: StoredTable, models: Sequence[Model], warnings: list[Notice]
) -> Examples:
    """With the units that err together: groups, else stretches of time where time matters.

    `examples` are as the first model reads them. Rows without a group share one.
    """
    group_column = next(filter(None, (model.summary.group_column for model in models)), None)
    if group_column is None:
        summary = models[0].summary
        if models[0].details.source != "backtest" or summary.time_column not in summary.features:
            return examples
        times = examples.matrix[:, summary.features.index(summary.time_column)]
        is_dated = ~np.isnan(times)
        return by_stretch(examples._replace(times=times), is_dated) if is_dated.any() else examples
    if Names(column.name for column in dataset.columns).find(group_column) is None:
        message = (
            f"The dataset has no column {quoted(group_column)}, so the margin takes its rows as "
            "independent, and may be too narrow."
        )
        warnings.append(Notice("ungrouped_margin", message))
        return examples
    ranks = dataset.select([group_column]).frame.to_series().alias("").rank("dense").fill_null(0)
    groups = np.unique(ranks.to_numpy()[examples.positions], return_inverse=True)[1]
    return examples._replace(groups=groups)
