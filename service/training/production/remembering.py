"""What a new model keeps of its training rows, for drift and for recognising them."""

from typing import NamedTuple

import numpy as np

from service.errors import Notice
from service.forest.votes import VoteSums
from service.model.ensemble import Ensemble
from service.model.monitoring.fingerprints import Fingerprints, take_fingerprints
from service.model.monitoring.reference import ColumnHistograms, measure_histograms
from service.model.output import Output
from service.training.assessment.scores import outputs_of, predicted_by
from service.training.design import Design
from service.training.selection import Fit

# The predictions' reference is taken from at most this many rows, and this many outputs.
MOST_ROWS, MOST_OUTPUTS = 20_000, 1_000_000


class Memory(NamedTuple):
    histograms: ColumnHistograms
    keys: Fingerprints
    sketch: Fingerprints
    warnings: list[Notice]


def remember_rows(design: Design, fit: Fit, ensemble: Ensemble, output: Output) -> Memory:
    fitter = design.fitter
    examples, holdout, threads = fitter.examples, fitter.aside, fitter.threads
    n_rows = min(MOST_ROWS, MOST_OUTPUTS // max(output.n_classes, 1))
    rows = np.arange(examples.n_rows)
    if examples.n_rows > n_rows:
        rows = np.random.default_rng(0).choice(examples.n_rows, n_rows, replace=False)
    sums, counts = fit.oob.votes.sums, fit.oob.votes.counts
    if 2 * np.count_nonzero(counts[rows]) > len(rows):
        rows = rows[counts[rows] > 0]
        votes = VoteSums(sums[rows], counts[rows])
    else:
        sample = examples.to_score(rows)._replace(matrix=examples.matrix[rows])
        votes = predicted_by(ensemble, sample, threads).votes
    time_column = design.timeline and design.timeline.spec.name
    histograms = measure_histograms(
        fitter.features.schema, examples.matrix, outputs_of(votes, output), time_column, threads
    )
    keys, sketch = take_fingerprints(examples.matrix, examples.targets, threads)
    warnings = []
    if holdout and (seen := keys.overlap(holdout.matrix, holdout.targets, threads)):
        warnings.append(seen.notice("The model", holdout.n_rows, "holdout"))
    return Memory(histograms, keys, sketch, warnings)
