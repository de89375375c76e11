"""Scores a stored model on another dataset."""

from service.model.examples import examples_to_score
from service.model.model import Model
from service.model.report import Evaluation, Scores
from service.model.scores import judge
from service.tabular.table import StoredTable


def evaluate(model: Model, dataset: StoredTable, threads: int) -> Evaluation:
    summary = model.summary
    examples, coverage, warnings = examples_to_score(
        dataset, model.encoder, summary.features, model.target, summary.weight_column, "dataset's"
    )
    judgement = judge(model.ensemble.tally(examples.matrix, threads), examples, model.classes)
    scores = judgement.scores(threads) if judgement else Scores(n_rows=0, coverage=0)
    return Evaluation.model_validate(dict(scores) | {"coverage": coverage, "warnings": warnings})
