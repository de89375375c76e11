"""Scores a stored model on another dataset."""

from service.budget import afford
from service.model.model import Model
from service.model.reports import Evaluation
from service.settings import Settings
from service.tabular.table import StoredTable
from service.training.assessment.scores import predicted_by
from service.training.examples import examples_to_score
from service.training.feasibility import check_room_for_votes


def evaluate(model: Model, dataset: StoredTable, settings: Settings) -> Evaluation:
    summary, threads = model.summary, settings.threads
    examples, coverage, warnings = examples_to_score(
        dataset, model.encoder, summary.features, model.target, summary.weight_column, "dataset's"
    )
    check_room_for_votes(examples.n_rows, model.target, settings)
    afford(model.work(examples.n_rows) * 10e-9, examples.n_rows)
    scorer = predicted_by(model.ensemble, examples, threads).scorer(model.classes, model.output)
    assert scorer is not None  # every row has votes, and some have weight
    scores = scorer.scores(threads)
    return Evaluation.model_validate(dict(scores) | {"coverage": coverage, "warnings": warnings})
