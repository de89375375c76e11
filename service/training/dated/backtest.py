"""Predicts later periods from the rows before them, with a job's own params."""

from typing import NamedTuple

import numpy as np

from service.forest.votes import VoteSums
from service.model.params import ModelParams
from service.tabular.encoding.schema import ColumnSpec
from service.training.assessment.scores import Predicted
from service.training.dated.time_column import RowSplit, start_of_latest
from service.training.examples import Examples
from service.training.fitting import Fitter
from service.training.members import sum_votes

# About as many as predict a row out of bag in a default forest.
BACKTEST_MEMBERS = 32
# Errors close in time go together, so the margin is taken over this many stretches of time.
N_STRETCHES = 18


class Timeline(NamedTuple):
    spec: ColumnSpec
    periods: list[RowSplit]
    leads: bool  # the backtest, not OOB, makes the job's choices
    node_size: int | None = None  # as it chose


def backtest(fitter: Fitter, timeline: Timeline, params: ModelParams) -> Predicted:
    examples = fitter.examples
    votes = VoteSums.empty(examples.n_rows, fitter.width)
    period_of_row = np.zeros(examples.n_rows, np.intp)
    for period, (earlier, later) in enumerate(timeline.periods):
        own = Fitter(fitter.context, fitter.features, examples.take(earlier), examples.take(later))
        _, aside = sum_votes(own, params)
        votes.sums[later], votes.counts[later] = aside.sums, aside.counts
        period_of_row[later] = period
    return Predicted(votes, by_stretch(examples, votes.counts > 0), period_of_row)


def by_stretch(examples: Examples, tested: np.ndarray) -> Examples:
    """With stretches of time in place of groups."""
    assert examples.times is not None
    starts = start_of_latest(
        examples.times[tested], np.arange(N_STRETCHES - 1, 0, -1) / N_STRETCHES
    )
    stretches = np.searchsorted(np.unique(starts), examples.times, side="right")
    return examples._replace(groups=stretches if len(starts) else examples.groups)
