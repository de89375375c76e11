"""Rows with the votes that members gave them, ready to be scored."""

from typing import NamedTuple

import numpy as np

from service.forest.votes import VoteSums
from service.model.ensemble import Ensemble
from service.model.output import Output
from service.model.reports import Label, Scores
from service.threads import blocks
from service.training.assessment.class_scores import ClassScorer
from service.training.assessment.scorer import NumberScorer, Scorer
from service.training.examples import Examples

# Past this many classes, a trial or a fold leaves out its table of them.
MOST_CLASSES_IN_DETAIL = 30
VALUES_PER_BLOCK = 1 << 16


class Predicted(NamedTuple):
    votes: VoteSums
    examples: Examples
    periods: np.ndarray | None = None  # each row's, in a backtest

    def copy(self, rows: slice | np.ndarray = slice(None)) -> "Predicted":
        """Of the votes, and of what scoring needs of the examples."""
        votes = VoteSums(self.votes.sums[rows].copy(), self.votes.counts[rows].copy())
        if len(votes.counts) == self.examples.n_rows:
            return self._replace(votes=votes)
        return Predicted(votes, self.examples.to_score(rows))

    def scorer(self, classes: list[Label] | None, output: Output) -> Scorer | None:
        """None if no row of any weight has a vote."""
        arguments = outputs_of(self.votes, output), self.votes.counts > 0, self.examples, output
        scorer = ClassScorer(*arguments, classes) if classes else NumberScorer(*arguments)
        scorer.periods = self.periods
        return scorer if scorer.weight else None

    def brief_scores(
        self, classes: list[Label] | None, output: Output, threads: int
    ) -> Scores | None:
        if (scorer := self.scorer(classes, output)) is None:
            return None
        scores = scorer.scores(threads)
        if output.n_classes > MOST_CLASSES_IN_DETAIL:
            return scores.model_copy(update={"confusion_matrix": None, "per_class": None})
        return scores


def outputs_of(votes: VoteSums, output: Output) -> np.ndarray:
    """A row with no vote gets a finite output that means nothing."""
    counts = np.maximum(votes.counts, 1)[:, None]
    outputs = np.empty((len(counts), max(output.n_classes, 1)))
    for rows in blocks(len(outputs), VALUES_PER_BLOCK // outputs.shape[1]):
        outputs[rows] = output.outputs(votes.sums[rows], counts[rows])
    return outputs


def votes_of(ensemble: Ensemble, matrix: np.ndarray, threads: int) -> VoteSums:
    counts = np.full(len(matrix), ensemble.params.n_estimators, np.int32)
    return VoteSums(ensemble.sums(matrix, threads), counts)


def predicted_by(ensemble: Ensemble, examples: Examples, threads: int) -> Predicted:
    return Predicted(votes_of(ensemble, examples.matrix, threads), examples)


def baseline_scores(examples: Examples, classes: list[Label] | None, positive: int = 1) -> Scores:
    """The scores of always predicting the mean, or the class shares."""
    weights, targets = examples.weights, examples.targets
    output = Output(n_classes=len(classes or ()), positive=positive)
    if classes is None:
        means = np.full((examples.n_rows, 1), np.average(targets, weights=weights))
        scores = NumberScorer(means, weights > 0, examples, output).scores()
        return scores.model_copy(update={"r2": None if scores.r2 is None else 0.0})
    # All rows of a class get the same prediction, so one row of their whole weight scores the same.
    labels = targets.astype(np.intp)
    totals, counts = (np.bincount(labels, each, len(classes)) for each in (weights, weights > 0))
    shares = np.tile(totals / totals.sum(), (len(classes), 1))
    merged = examples._replace(targets=np.arange(float(len(classes))), weights=totals, groups=None)
    scores = ClassScorer(shares, totals > 0, merged, output, classes).scores()
    per_class = [
        each.model_copy(update={"n_rows": int(count)})
        for each, count in zip(scores.per_class or [], counts, strict=True)
    ]
    return scores.model_copy(update={"n_rows": int(counts.sum()), "per_class": per_class})
