"""Members' predictions for some rows, and their running sums."""

from typing import NamedTuple

import numpy as np

from service.forest.compiling import kernel
from service.forest.trees import Outputs, add_leaf, dense_outputs, value_range


class Votes(NamedTuple):
    """One member's predictions for some rows."""

    rows: np.ndarray  # int32
    leaves: np.ndarray  # int32: each row's place in `outputs`
    outputs: Outputs

    @classmethod
    def of_rows(cls, rows: np.ndarray, predictions: np.ndarray) -> "Votes":
        """From a prediction for each row, shaped (rows, width)."""
        return cls(rows, np.arange(len(rows), dtype=np.int32), dense_outputs(predictions))


class VoteSums:
    """Per row, the sum and count of the votes so far. Add members in order to get the same bits."""

    def __init__(self, sums: np.ndarray, counts: np.ndarray) -> None:
        self.sums, self.counts = sums, counts

    @classmethod
    def empty(cls, n_rows: int, width: int) -> "VoteSums":
        return cls(np.zeros((n_rows, width)), np.zeros(n_rows, np.int32))

    def add(self, votes: Votes) -> None:
        if len(votes.rows):
            add_votes(votes, self.sums, self.counts)

    def copy(self) -> "VoteSums":
        return VoteSums(self.sums.copy(), self.counts.copy())

    def means(self) -> np.ndarray:
        """Shaped (rows, width); NaN for a row with no vote."""
        return self.sums / np.where(self.counts > 0, self.counts, np.nan)[:, None]


class Spread:
    """Vote sums that also know how much each row's votes differ."""

    def __init__(self, n_rows: int, width: int, origin: float) -> None:
        """Squares are taken about `origin`, so that a large offset costs no digits."""
        self.vote_sums, self.origin = VoteSums.empty(n_rows, width), origin
        self.squares = np.zeros(n_rows)

    def add(self, votes: Votes) -> None:
        self.vote_sums.add(votes)
        add_squares(votes, self.origin, self.squares)

    def variances(self) -> np.ndarray:
        """Per row, the votes' sample variance, summed over outputs. It takes two votes."""
        counts, sums = self.vote_sums.counts, self.vote_sums.sums
        if self.origin:  # never with classes, whose sums are too large to copy lightly
            sums = sums - self.origin * counts[:, None]
        spread = self.squares - np.einsum("ij,ij->i", sums, sums) / np.maximum(counts, 1)
        return np.maximum(spread, 0) / np.maximum(counts - 1, 1)


@kernel
def add_votes(votes: Votes, sums: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(votes.rows)):
        add_leaf(votes.outputs, votes.leaves[i], 1.0, sums, votes.rows[i])
        counts[np.uint32(votes.rows[i])] += 1


@kernel
def add_squares(votes: Votes, origin: float, squares: np.ndarray) -> None:
    for i in range(len(votes.rows)):
        start, end = value_range(votes.outputs, votes.leaves[i])
        for entry in range(start, end):
            squares[votes.rows[i]] += (votes.outputs.values[entry] - origin) ** 2


def squared_misses(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's squared error or Brier score. It overwrites the (rows, width) predictions."""
    if predictions.shape[1] > 1:
        predictions[np.arange(len(targets)), targets.astype(np.intp)] -= 1
    else:
        predictions[:, 0] -= targets
    return np.einsum("ij,ij->i", predictions, predictions)
