"""Scores a stored model on another dataset."""

from service.model.examples import examples_to_score
from service.model.feasibility import check_room_for_votes
from service.model.model import Model
from service.model.report import Evaluation
from service.model.scores import judge
from service.settings import Settings
from service.tabular.table import StoredTable


def evaluate(model: Model, dataset: StoredTable, settings: Settings) -> Evaluation:
    summary, threads = model.summary, settings.threads
    examples, coverage, warnings = examples_to_score(
        dataset, model.encoder, summary.features, model.target, summary.weight_column, "dataset's"
    )
    check_room_for_votes(examples.n_rows, model.target, settings)
    judgement = judge(model.ensemble.tally(examples.matrix, threads), examples, model.classes)
    assert judgement is not None  # every row has votes, and some have weight
    scores = judgement.scores(threads)
    return Evaluation.model_validate(dict(scores) | {"coverage": coverage, "warnings": warnings})
