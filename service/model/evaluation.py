"""Scores a stored model on another dataset."""

from service.model.examples import examples_to_score
from service.model.model import Model
from service.model.report import Evaluation
from service.model.scores import judge
from service.tabular.table import StoredTable


def evaluate(model: Model, dataset: StoredTable, threads: int) -> Evaluation:
    summary = model.summary
    examples, coverage, warnings = examples_to_score(
        dataset, model.encoder, summary.features, model.target, summary.weight_column, "dataset's"
    )
    judgement = judge(model.ensemble.tally(examples.matrix, threads), examples, model.classes)
    assert judgement is not None  # every row has votes, and some have weight
    scores = judgement.scores(threads)
    return Evaluation.model_validate(dict(scores) | {"coverage": coverage, "warnings": warnings})
