"""Which calendar parts, times and texts a model uses: those that OOB rows show to be of use."""

from typing import NamedTuple

import numpy as np

from service.model.calendar import CYCLES, CalendarPart
from service.model.features import AS_IT_IS, TRANSFORM_OF_PART, Features
from service.settings import Settings
from service.tabular.encoding.schema import Schema
from service.training.dated.time_column import usual_span
from service.training.examples import Examples, normalised
from service.training.fitting import Fitter
from service.training.learners import tree
from service.training.pilots import default_params, grow_pilots

N_PILOTS, PILOT_NODE_SIZE = 20, 8
# In standard errors over the pilots. They share their rows, so chance alone can reach 5.
LEAST_FOR_TIME, LEAST_FOR_PART, LEAST_FOR_TEXT, BEYOND_DOUBT = 0, 3, 4.5, 9
# These come round too often to let a tree recall a moment, so they cannot mislead later rows.
SHORT_CYCLES = TRANSFORM_OF_PART["time_of_day"], TRANSFORM_OF_PART["weekday"]
# A node holds its feature in 16 bits, and binning holds each rank twice in as many.
MOST_FEATURES, BYTES_PER_RANKED_CELL = 65_535, 4
# A column tells the time if its correlation with the time column is above this.
IN_STEP, IN_STEP_ROWS = 0.95, 2_000


def offered_features(schema: Schema, training: Examples, settings: Settings) -> Features:
    """With each calendar part whose cycle a date column spans often enough.

    A cycle that the rows never complete passes for the time itself, until later rows start it anew.
    """
    parts: list[tuple[int, CalendarPart]] = []
    for column, spec in enumerate(schema.columns):
        if spec.kind == "datetime" and spec.time_kind != "time":
            span = usual_span(training.matrix[training.weights > 0, column])
            parts += [
                (column, part)
                for part, cycle in CYCLES.items()
                if span >= cycle.least_span and (part, spec.time_kind) != ("time_of_day", "date")
            ]
    features = Features.of(schema, parts)
    room = settings.max_decoded_bytes // (BYTES_PER_RANKED_CELL * training.n_rows)
    most = min(max(room, features.first_word), MOST_FEATURES)
    if len(features) <= most:
        return features
    # The rarest words give way first, and no column does.
    kept = np.zeros(len(features), np.bool_)
    kept[np.argsort(features.transforms, kind="stable")[:most]] = True
    return features.only(kept)


class Usefulness(NamedTuple):
    """Masks of the features."""

    useful: np.ndarray
    beyond_doubt: np.ndarray


def usefulness(fitter: Fitter, optional_texts: list[int], seed: int) -> Usefulness:
    """Of the calendar parts, the raw time and those text columns. The rest always count as useful.

    A raw time that is only noise does harm: every later row falls past its last split.
    """
    features = fitter.features
    # Each is shuffled as one group of features. Group 0 is all that stays in any case.
    groups = np.zeros(len(features), np.int64)
    singles = np.isin(features.columns, clock_columns(fitter))
    singles[list(features.parts)] = True
    groups[singles] = 1 + np.arange(singles.sum())
    for group, column in enumerate(optional_texts, 1 + singles.sum()):
        groups[features.columns == column] = group
    kept = np.ones(len(features), np.bool_)
    if not groups.any() or groups.min() == groups.max():
        return Usefulness(kept, kept)
    data = fitter.data_for(normalised(fitter.examples.weights))
    params = default_params(fitter, data, kept, PILOT_NODE_SIZE, seed)
    pilots = grow_pilots(fitter, data, params, range(N_PILOTS), np.zeros(0, np.int32))
    rises = np.array([tree.loss_rises(fitter, pilot.member, groups) for pilot in pilots])
    rises /= np.abs(rises).max() or 1
    errors = rises.std(axis=0, ddof=1) / N_PILOTS**0.5
    evidence = np.append(np.inf, (rises.mean(axis=0) / np.maximum(errors, 1e-12))[1:])[groups]
    bars = np.where(features.transforms == AS_IT_IS, LEAST_FOR_TIME, LEAST_FOR_PART)
    useful = evidence > np.where(singles, bars, LEAST_FOR_TEXT)
    useful = useful if useful.any() else kept
    recalls = singles & ~np.isin(features.transforms, SHORT_CYCLES)
    sure = useful & (~recalls | (evidence > BEYOND_DOUBT))
    return Usefulness(useful, sure if sure.any() else useful)


def clock_columns(fitter: Fitter) -> list[int]:
    """The dates and numbers that move with the time column."""
    matrix, times = fitter.examples.matrix, fitter.examples.times
    if times is None:
        return []
    rows = slice(None, None, len(times) // IN_STEP_ROWS + 1)
    return [
        column
        for column, spec in enumerate(fitter.features.schema.columns)
        if spec.kind in ("datetime", "numeric") and in_step(matrix[rows, column], times[rows])
    ]


def in_step(values: np.ndarray, times: np.ndarray) -> bool:
    present = ~np.isnan(values) & ~np.isnan(times)
    if present.sum() < 3:
        return False
    with np.errstate(all="ignore"):
        one, other = (each[present] - each[present].mean() for each in (values, times))
        return bool((one * other).sum() > IN_STEP * ((one**2).sum() * (other**2).sum()) ** 0.5)
