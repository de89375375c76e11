"""What a new model keeps of its training rows, for drift and for recognising them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from service.errors import Notice
from service.forest.votes import VoteSums
from service.model.ensemble import Ensemble
from service.model.monitoring.fingerprints import Fingerprints, take_fingerprints
from service.model.monitoring.reference import (
    ColumnCounts,
    ColumnHistograms,
    count_columns,
    histograms_of,
)
from service.model.output import Output
from service.threads import both
from service.training.assessment.scores import outputs_of, votes_of
from service.training.design import Design
from service.training.quantiles import column_quantiles

# The predictions' reference is taken from at most this many rows, and this many outputs.
MOST_ROWS, MOST_OUTPUTS = 20_000, 1_000_000


class Memory(NamedTuple):
    """All that is read from the columns themselves, so that the fit can do without them."""

    columns: ColumnCounts
    quantiles: np.ndarray
    keys: Fingerprints
    sketch: Fingerprints
    sampled_rows: np.ndarray | slice
    sample: np.ndarray  # those rows of the matrix
    warnings: list[Notice]


def remember_rows(design: Design) -> Memory:
    fitter = design.fitter
    examples, holdout, threads = fitter.examples, fitter.aside, fitter.threads
    n_sampled = min(MOST_ROWS, MOST_OUTPUTS // max(fitter.n_classes, 1))
    rows: np.ndarray | slice = slice(None)
    if examples.n_rows > n_sampled:
        rows = np.random.default_rng(0).choice(examples.n_rows, n_sampled, replace=False)
    schema, time_column = fitter.features.schema, design.timeline and design.timeline.spec.name
    columns, fingerprints = both(
        partial(count_columns, schema, examples.matrix, time_column, threads),
        partial(take_fingerprints, examples.matrix, examples.targets, threads),
        threads,
    )
    (keys, sketch), warnings = fingerprints, []
    if holdout and (seen := keys.overlap(holdout.matrix, holdout.targets, threads)):
        warnings.append(seen.notice("The model", holdout.n_rows, "holdout"))
    quantiles = column_quantiles(fitter)
    return Memory(columns, quantiles, keys, sketch, rows, examples.matrix[rows], warnings)


def training_histograms(
    memory: Memory, oob: VoteSums, ensemble: Ensemble, output: Output, threads: int
) -> ColumnHistograms:
    sums, counts = oob.sums[memory.sampled_rows], oob.counts[memory.sampled_rows]
    if 2 * np.count_nonzero(counts) > len(counts):
        votes = VoteSums(sums[counts > 0], counts[counts > 0])
    else:
        votes = votes_of(ensemble, memory.sample, threads)
    return histograms_of(memory.columns, outputs_of(votes, output))
