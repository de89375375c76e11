"""A model's members, of both kinds, voting together."""

from typing import NamedTuple

import numpy as np

from service.forest.forest import Forest
from service.forest.votes import VoteSums
from service.model.linear import Linear
from service.model.params import ModelParams, count_members, learner_of


class Ensemble(NamedTuple):
    params: ModelParams
    forest: Forest | None
    linear: Linear | None

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        """The members' summed predictions, shaped (rows, width)."""
        if self.forest is None:
            assert self.linear is not None
            return self.linear.sums(matrix)
        sums = self.forest.sums(matrix, threads)
        return sums if self.linear is None else sums + self.linear.sums(matrix)

    def vote_sums(self, matrix: np.ndarray, threads: int) -> VoteSums:
        counts = np.full(len(matrix), self.params.n_estimators, np.int32)
        return VoteSums(self.sums(matrix, threads), counts)

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        """The first members' own predictions, shaped (rows, members, width)."""
        first = self.params.model_copy(update={"n_estimators": n_members})
        n_trees = count_members(first, "tree")
        parts = []
        if self.forest is not None and n_trees:
            parts.append(self.forest.each_tree(matrix, n_trees).transpose(1, 0, 2))
        if self.linear is not None and n_trees < n_members:
            coefficients = self.linear.coefficients[: n_members - n_trees]
            parts.append(self.linear._replace(coefficients=coefficients).each_member(matrix))
        is_linear = [learner_of(first, index) == "linear" for index in range(n_members)]
        places = np.argsort(np.argsort(is_linear, kind="stable"))
        return np.concatenate(parts, axis=1)[:, places]

    @property
    def nbytes(self) -> int:
        forest = 0 if self.forest is None else self.forest.nbytes
        return forest + (0 if self.linear is None else self.linear.coefficients.nbytes)
