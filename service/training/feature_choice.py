"""Which calendar parts and texts a model uses: those that OOB rows show to be of use."""

import numpy as np

from service.model.calendar import CYCLES, CalendarPart
from service.model.features import Features
from service.tabular.encoding.schema import Schema
from service.training.examples import normalised
from service.training.fitting import Fitter
from service.training.learners import tree
from service.training.pilots import default_params, grow_pilots

N_PILOTS, PILOT_NODE_SIZE = 20, 8
# In standard errors over the pilots. They share their rows, so chance alone often reaches 2.
LEAST_EVIDENCE = 3
MOST_FEATURES = 65_535


def offered_features(schema: Schema, matrix: np.ndarray) -> Features:
    """With each calendar part whose cycle a date column spans often enough."""
    parts: list[tuple[int, CalendarPart]] = []
    for column, spec in enumerate(schema.columns):
        if spec.kind == "datetime" and spec.time_kind != "time":
            span = np.fmax.reduce(matrix[:, column]) - np.fmin.reduce(matrix[:, column])
            parts += [
                (column, part)
                for part, cycle in CYCLES.items()
                if span >= cycle.least_span and (part, spec.time_kind) != ("time_of_day", "date")
            ]
    features = Features.of(schema, parts)
    if len(features) <= MOST_FEATURES:
        return features
    # A node holds its feature in 16 bits. The rarest words give way first, and no column does.
    kept = np.zeros(len(features), np.bool_)
    kept[np.argsort(features.transforms, kind="stable")[:MOST_FEATURES]] = True
    return features.only(kept)


def useful_features(fitter: Fitter, optional_texts: list[int], seed: int) -> np.ndarray:
    """A mask that leaves out the calendar parts, and those text columns, that add nothing."""
    features = fitter.features
    # Each is shuffled as one group of features. Group 0 is all that stays in any case.
    groups = np.zeros(len(features), np.int64)
    groups[list(features.parts)] = 1 + np.arange(len(features.parts))
    for group, column in enumerate(optional_texts, 1 + len(features.parts)):
        groups[features.columns == column] = group
    kept = np.ones(len(features), np.bool_)
    if not groups.any() or groups.min() == groups.max():
        return kept
    data = fitter.data_for(normalised(fitter.examples.weights))
    params = default_params(fitter, data, kept, PILOT_NODE_SIZE, seed)
    pilots = grow_pilots(fitter, data, params, range(N_PILOTS), np.zeros(0, np.int32))
    rises = np.array([tree.loss_rises(fitter, pilot.member, groups) for pilot in pilots])
    rises /= np.abs(rises).max() or 1
    useful = rises.mean(axis=0) * N_PILOTS**0.5 > LEAST_EVIDENCE * rises.std(axis=0, ddof=1)
    useful[0] = True
    return useful[groups] if useful[groups].any() else kept
