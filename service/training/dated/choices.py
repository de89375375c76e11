"""Whether time matters to a table and, if it does, what predicts its later rows best.

Pilot forests answer both, on the rows as they are already binned.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from service.forest.node_size import SizeErrors
from service.model.features import AS_IT_IS, TRANSFORM_OF_PART
from service.training.dated.time_column import RowSplit
from service.training.examples import normalised, recency_of, shuffled_units
from service.training.feature_choice import Usefulness, clock_columns
from service.training.fitting import Fitter
from service.training.pilots import MOST_PILOT_ROWS, default_params, grow_pilots, sample_ratio

N_PILOTS, DEFAULT_MEMBERS, MOST_SPLITS = 8, 100, 3
# Smaller nodes cost much time, and gain little on later rows.
LEAST_NODE_SIZE = 4
CONTROL_DRAW = 4
# Later rows count as worse if their loss is higher by this share, and by this many standard
# errors. A Brier score is mostly noise that no model removes, so it moves less.
LEAST_RISE, LEAST_RISE_FOR_CLASSES, LEAST_EVIDENCE = 0.1, 0.05, 3
# A few periods' losses are mostly luck, so the raw time stays unless it costs this factor.
WITHOUT_TIME = 1.15
# As a share of the table's span.
HALF_LIFE = 1 / 16


class Choice(NamedTuple):
    kept: np.ndarray  # a mask of the features
    half_life: float | None = None  # in the times' own units

    @property
    def key(self) -> Hashable:
        return self.kept.tobytes(), self.half_life


class TimePilots:
    def __init__(self, fitter: Fitter, periods: list[RowSplit], seed: int) -> None:
        assert fitter.examples.times is not None
        self.fitter, self.times, self.seed = fitter, fitter.examples.times, seed
        # Many periods are merged into a few, which bounds the cost.
        runs = np.array_split(np.arange(len(periods)), min(len(periods), MOST_SPLITS))
        self.splits = [
            RowSplit(periods[run[0]].training, np.any([periods[i].test for i in run], axis=0))
            for run in runs
        ]
        self.first: tuple[Hashable, SizeErrors] | None = None

    def errors(self, splits: list[RowSplit], choice: Choice) -> SizeErrors:
        """Of the splits' test rows, at any node size."""
        fitter, examples = self.fitter, self.fitter.examples
        weights = examples.weights * recency_of(self.times, choice.half_life)
        pilots, tested = [], np.zeros(examples.n_rows)
        for place, (training, test) in enumerate(splits):
            data = fitter.data_for(normalised(weights * training))
            params = default_params(fitter, data, choice.kept, LEAST_NODE_SIZE, self.seed)
            rows = np.flatnonzero(test).astype(np.int32)
            rows = rows[:: len(rows) // MOST_PILOT_ROWS + 1].copy()
            numbers = range(place * N_PILOTS, (place + 1) * N_PILOTS)
            pilots += grow_pilots(fitter, data, params, numbers, rows, choice.kept)
            tested[rows] = examples.weights[rows]
        grown = [(pilot.member.fitted, pilot.votes) for pilot in pilots]
        return SizeErrors(examples.targets, tested, params.tree_params, grown, fitter.threads)

    def forward_errors(self, choice: Choice) -> SizeErrors:
        """The first choice asked about is where `best_choice` starts, so its pilots are kept."""
        if self.first is not None and self.first[0] == choice.key:
            return self.first[1]
        errors = self.errors(self.splits, choice)
        self.first = self.first or (choice.key, errors)
        return errors

    def best_size(self, errors: SizeErrors) -> int:
        n_sampled = self.splits[0].training.sum() * sample_ratio(self.fitter)
        return errors.best_size(DEFAULT_MEMBERS, int(n_sampled))

    def choice_that_holds(self, found: Usefulness) -> Choice | None:
        """Features with which later rows are predicted as well as OOB rows are, if there are any.

        A feature of the time that passed as useful by chance can itself make later rows worse.
        """
        if not self.later_rows_are_worse(choice := Choice(found.useful)):
            return choice
        if np.array_equal(found.useful, found.beyond_doubt):
            return None
        return None if self.later_rows_are_worse(choice := Choice(found.beyond_doubt)) else choice

    def later_rows_are_worse(self, choice: Choice) -> bool:
        """Beside a control: as many trees, on as many rows, that are drawn from all times."""
        examples = self.fitter.examples
        weighed = examples.weights > 0
        share = 1 - np.mean([split.training.sum() for split in self.splits]) / weighed.sum()
        turns = shuffled_units(examples, False, self.seed, CONTROL_DRAW)
        parts = turns // max(round(share * examples.n_units), 1)
        splits = [
            RowSplit(weighed & (parts != i), weighed & (parts == i)) for i in range(MOST_SPLITS)
        ]
        splits = [split for split in splits if split.training.any() and split.test.any()]
        if not splits:
            return False
        control = self.errors(splits, choice)
        size = self.best_size(control)
        usual, later = self.losses(control, size), self.losses(self.forward_errors(choice), size)
        rise = LEAST_RISE_FOR_CLASSES if self.fitter.n_classes else LEAST_RISE

        def exceeds(excess: float, error: float, level: float) -> bool:
            return bool(excess > max(LEAST_EVIDENCE * error, rise * level))

        # Later rows may be harder to predict from the past, or harder than the others anyway.
        excess, error = mean_and_error(later - usual, examples.weights)
        one, one_error = mean_and_error(later, examples.weights)
        other, other_error = mean_and_error(usual, examples.weights)
        return exceeds(excess, error, one - excess) or exceeds(
            one - other, np.hypot(one_error, other_error), other
        )

    def losses(self, errors: SizeErrors, size: int) -> np.ndarray:
        """Each row's squared error or Brier score, up to a common factor; NaN if untested."""
        losses, _, counts = errors.row_errors(size)
        span = 1 if self.fitter.n_classes else np.ptp(errors.targets) or 1
        return np.where(counts > 0, losses / span / span, np.nan)

    def best_choice(self, start: Choice) -> tuple[Choice, int]:
        """The features and the fading that predict later rows best, and their node size."""
        raw, yearly, monthly = self.clock_features()
        half_life = HALF_LIFE * float(np.nanmax(self.times) - np.nanmin(self.times))
        tried: dict[Hashable, tuple[float, int, Choice]] = {}

        def attempt(kept: np.ndarray, half_life: float | None = None) -> None:
            if kept.any() and (choice := Choice(kept, half_life)).key not in tried:
                errors = self.forward_errors(choice)
                endless, variance = errors.terms[size := self.best_size(errors)]
                penalty = WITHOUT_TIME if (start.kept & raw & ~kept).any() else 1
                tried[choice.key] = penalty * (endless + variance / DEFAULT_MEMBERS), size, choice

        def best() -> tuple[float, int, Choice]:
            return min(tried.values(), key=lambda trial: trial[0])

        attempt(start.kept)
        # Trees follow a moving level either by splitting on the time or by favouring recent rows.
        # Doing both leaves them too few rows.
        for cycles in (start.kept & ~monthly, start.kept & ~monthly & ~yearly):
            attempt(cycles)
            attempt(cycles & ~raw)
            attempt(cycles & ~raw, half_life)
        attempt(best()[2].kept | (start.kept & monthly), best()[2].half_life)
        _, size, choice = best()
        return choice, LEAST_NODE_SIZE if size <= LEAST_NODE_SIZE else round(
            size / sample_ratio(self.fitter)
        )

    def clock_features(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of the raw time, and of its day of the year and of the month.

        They let a tree recall a moment, which always helps OOB rows and may mislead later ones.
        """
        features = self.fitter.features
        of_clock = np.isin(features.columns, clock_columns(self.fitter))
        transforms = AS_IT_IS, TRANSFORM_OF_PART["day_of_year"], TRANSFORM_OF_PART["day_of_month"]
        raw, yearly, monthly = (of_clock & (features.transforms == each) for each in transforms)
        return raw, yearly, monthly


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Over the values that are not NaN."""
    present = ~np.isnan(values) & (weights > 0)
    if present.sum() < 2:
        return np.nan, np.nan
    values, shares = values[present], weights[present] / weights[present].sum()
    mean = (shares * values).sum()
    return mean, ((shares * (values - mean)) ** 2).sum() ** 0.5
