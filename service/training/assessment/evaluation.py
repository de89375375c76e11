"""Scores a stored model on another dataset."""

from service.model.model import Model
from service.model.reports import Evaluation
from service.settings import Settings
from service.tabular.table import StoredTable
from service.training.assessment.scores import scorer_of
from service.training.examples import examples_to_score
from service.training.feasibility import check_room_for_votes


def evaluate(model: Model, dataset: StoredTable, settings: Settings) -> Evaluation:
    summary, threads = model.summary, settings.threads
    examples, coverage, warnings = examples_to_score(
        dataset, model.encoder, summary.features, model.target, summary.weight_column, "dataset's"
    )
    check_room_for_votes(examples.n_rows, model.target, settings)
    scorer = scorer_of(model.ensemble.vote_sums(examples.matrix, threads), examples, model.classes)
    assert scorer is not None  # every row has votes, and some have weight
    scores = scorer.scores(threads)
    return Evaluation.model_validate(dict(scores) | {"coverage": coverage, "warnings": warnings})
