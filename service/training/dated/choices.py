"""Whether time matters to a table and, if it does, what predicts its later rows best.

Pilot forests answer both, on the rows as they are already binned.
"""

from typing import NamedTuple

import numpy as np

from service.forest.node_size import SizeErrors
from service.forest.votes import VoteSums
from service.model.features import AS_IT_IS
from service.training.dated.time_column import Split
from service.training.examples import normalised, recency_of, shuffled_units
from service.training.fitting import Fitter
from service.training.pilots import MOST_PILOT_ROWS, default_params, grow_pilots, sample_ratio

N_PILOTS, DEFAULT_MEMBERS, MOST_SPLITS = 10, 100, 3
CONTROL_DRAW = 4
# Later rows count as worse if their loss is higher by this factor, and by this many standard
# errors. A Brier score is mostly noise that no model removes, so it moves less.
WORSE_NUMBERS, WORSE_CLASSES, LEAST_EVIDENCE = 1.1, 1.05, 2.5
# A change must lower the later rows' loss by this factor.
LEAST_GAIN = 0.99
# As a share of the table's span.
HALF_LIFE = 1 / 6
# A date moves with the time column if their correlation is above this.
IN_STEP = 0.9


class Choice(NamedTuple):
    kept: np.ndarray  # a mask of the features
    half_life: float | None = None  # in the times' own units


class TimePilots:
    def __init__(self, fitter: Fitter, periods: list[Split], seed: int) -> None:
        assert fitter.examples.times is not None
        self.fitter, self.times, self.seed = fitter, fitter.examples.times, seed
        # Many periods are merged into a few, which bounds the cost.
        runs = np.array_split(np.arange(len(periods)), min(len(periods), MOST_SPLITS))
        self.splits = [
            Split(periods[run[0]].training, np.any([periods[i].test for i in run], axis=0))
            for run in runs
        ]
        self.latest: tuple[Choice, SizeErrors] | None = None

    def errors(self, splits: list[Split], choice: Choice) -> SizeErrors:
        """Of the splits' test rows, at any node size."""
        fitter, examples = self.fitter, self.fitter.examples
        weights = examples.weights * recency_of(self.times, choice.half_life)
        pilots, tested = [], np.zeros(examples.n_rows)
        for place, (training, test) in enumerate(splits):
            data = fitter.data_for(normalised(weights * training))
            params = default_params(fitter, data, choice.kept, 2, self.seed)
            rows = np.flatnonzero(test).astype(np.int32)
            rows = rows[:: len(rows) // MOST_PILOT_ROWS + 1].copy()
            numbers = range(place * N_PILOTS, (place + 1) * N_PILOTS)
            pilots += grow_pilots(fitter, data, params, numbers, rows, choice.kept)
            tested[rows] = examples.weights[rows]
        grown = [(pilot.member.fitted, pilot.votes) for pilot in pilots]
        return SizeErrors(data._replace(weights=tested), params.tree_params, grown, fitter.threads)

    def forward_errors(self, choice: Choice) -> SizeErrors:
        if self.latest is None or self.latest[0] is not choice:
            self.latest = choice, self.errors(self.splits, choice)
        return self.latest[1]

    def best_size(self, errors: SizeErrors) -> int:
        n_sampled = self.splits[0].training.sum() * sample_ratio(self.fitter)
        return errors.best_size(DEFAULT_MEMBERS, int(n_sampled))

    def later_rows_are_worse(self, choice: Choice) -> bool:
        """Beside a control: as many trees, on as many rows, that are drawn from all times."""
        examples = self.fitter.examples
        share = 1 - np.mean([split.training.sum() for split in self.splits]) / examples.n_rows
        turns = shuffled_units(examples, False, self.seed, CONTROL_DRAW)
        parts = turns // max(round(share * examples.n_units), 1)
        weighed = examples.weights > 0
        splits = [Split(weighed & (parts != i), weighed & (parts == i)) for i in range(MOST_SPLITS)]
        splits = [split for split in splits if split.training.any() and split.test.any()]
        if not splits:
            return False
        control = self.errors(splits, choice)
        size = self.best_size(control)
        usual, later = self.losses(control, size), self.losses(self.forward_errors(choice), size)
        bar = WORSE_CLASSES if self.fitter.n_classes else WORSE_NUMBERS
        # Later rows may be harder to predict from the past, or harder than the others anyway.
        paired, paired_error = mean_and_error(later - bar * usual, examples.weights)
        (one, one_error), (other, other_error) = (
            mean_and_error(losses, examples.weights) for losses in (later, usual)
        )
        same_rows, _ = mean_and_error(usual + 0 * later, examples.weights)
        return bool(
            paired > max(LEAST_EVIDENCE * paired_error - (bar - 1) * same_rows, 0)
            or one - other
            > max(LEAST_EVIDENCE * np.hypot(one_error, other_error), (bar - 1) * other)
        )

    def losses(self, errors: SizeErrors, size: int) -> np.ndarray:
        """Each row's squared error or Brier score, up to a common factor; NaN if untested."""
        targets, n_classes = self.fitter.examples.targets, self.fitter.n_classes
        votes = VoteSums.empty(len(targets), self.fitter.width)
        for each in errors.votes_at(size):
            votes.add(each)
        misses = votes.means()
        if n_classes > 2:
            misses[np.arange(len(targets)), targets.astype(np.intp)] -= 1
        else:
            misses = (misses - targets[:, None]) / (np.ptp(targets) or 1)
        return np.einsum("ij,ij->i", misses, misses)

    def best_choice(self, start: Choice) -> tuple[Choice, int]:
        """Tries each change in turn, and keeps those that help. Also returns the node size."""

        def trial(choice: Choice) -> tuple[float, int, Choice]:
            errors = self.forward_errors(choice)
            endless, variance = errors.terms[size := self.best_size(errors)]
            return endless + variance / DEFAULT_MEMBERS, size, choice

        best = trial(start)
        for dropped in self.doubtful_features():
            kept = best[2].kept & ~dropped
            if kept.any() and (kept != best[2].kept).any():
                other = trial(Choice(kept))
                best = other if LEAST_GAIN * other[0] < best[0] else best
        other = trial(
            Choice(best[2].kept, HALF_LIFE * (np.nanmax(self.times) - np.nanmin(self.times)))
        )
        _, size, choice = other if other[0] < LEAST_GAIN * best[0] else best
        return choice, size if size == 2 else round(size / sample_ratio(self.fitter))

    def doubtful_features(self) -> list[np.ndarray]:
        """Masks of what lets a tree recall a moment, which helps OOB rows but maybe not later."""
        features, matrix = self.fitter.features, self.fitter.examples.matrix
        rows = np.arange(len(matrix))[:: len(matrix) // MOST_PILOT_ROWS + 1]
        clocks = [
            column
            for column, spec in enumerate(features.schema.columns)
            if spec.kind in ("datetime", "numeric")
            and in_step(matrix[rows, column], self.times[rows])
        ]
        of_clock = np.isin(features.columns, clocks)
        parts = np.array([features.parts.get(feature, "") for feature in range(len(features))])
        return [
            of_clock & (parts == "day_of_month"),
            of_clock & (parts == "day_of_year"),
            of_clock & (features.transforms == AS_IT_IS),
        ]


def in_step(values: np.ndarray, times: np.ndarray) -> bool:
    present = ~np.isnan(values) & ~np.isnan(times)
    if present.sum() < 3:
        return False
    with np.errstate(all="ignore"):
        one, other = (each[present] - each[present].mean() for each in (values, times))
        return bool((one * other).sum() > IN_STEP * ((one**2).sum() * (other**2).sum()) ** 0.5)


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Over the values that are not NaN."""
    present = ~np.isnan(values) & (weights > 0)
    if present.sum() < 2:
        return np.nan, np.nan
    values, shares = values[present], weights[present] / weights[present].sum()
    mean = (shares * values).sum()
    return mean, ((shares * (values - mean)) ** 2).sum() ** 0.5
