"""Boosted members: each is a chain of trees, whose leaves add up to a number or to log-odds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.forest.boosting.losses import predictions_of
from service.forest.dependence import mean_along
from service.forest.forest import Forest
from service.forest.shapley import mean_prediction, shapley_values
from service.model.features import Features
from service.model.output import probability_changes, with_first_class
from service.threads import blocks

VALUES_PER_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class Chains:
    forest: Forest  # all their trees, chain after chain
    features: Features
    bases: np.ndarray  # float64 (chains, width): the scores before the first tree

    @cached_property
    def chains(self) -> list[Forest]:
        return self.forest.runs(len(self.bases))

    @property
    def n_rounds(self) -> int:
        return self.forest.n_trees // len(self.bases)

    @property
    def nbytes(self) -> int:
        return self.forest.nbytes + self.forest.routes.nodes.nbytes  # `chains` links them again

    @property
    def work(self) -> int:
        """A walk of a deep tree takes about as long as 16 steps or values here."""
        values = len(self.forest.trees.values) / len(self.forest.trees.weights)
        return int((self.forest.depths + values / 2).sum() / 16) + len(self.features) // 2 + 1

    def votes(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        sums = self.forest.run_sums(self.features.expand(matrix), len(self.bases), threads)
        return predictions_of(sums + self.bases, self.forest.n_classes)

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        return self.votes(matrix, 1)[:, :n_members]

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        sums = np.empty((len(matrix), self.forest.width))
        for rows in blocks(len(matrix), VALUES_PER_BLOCK // self.bases.size):
            # A running sum adds in the members' order, whatever the shape of the batch.
            sums[rows] = self.votes(matrix[rows], threads).cumsum(axis=1)[:, -1]
        return sums

    @cached_property
    def mean_scores(self) -> np.ndarray:
        means = np.array([mean_prediction(chain) for chain in self.chains])
        return self.bases + self.n_rounds * means

    @property
    def mean_vote(self) -> np.ndarray:
        return predictions_of(self.mean_scores, self.forest.n_classes).mean(axis=0)

    def contributions(
        self, matrix: np.ndarray, threads: int, groups: np.ndarray | None
    ) -> np.ndarray:
        """Each chain's exact values are in log-odds, and are scaled to its probabilities."""
        expanded, n_classes = self.features.expand(matrix), self.forest.n_classes

        def probabilities(scores: np.ndarray) -> np.ndarray:
            return with_first_class(predictions_of(scores, n_classes), n_classes)

        def of_chain(chain: Forest, start: np.ndarray) -> np.ndarray:
            amounts = self.n_rounds * shapley_values(chain, expanded, threads, groups)
            if not n_classes:
                return amounts
            ends = probabilities(start[None]), probabilities(start + amounts.sum(axis=1))
            return probability_changes(amounts, *ends)[..., -chain.width :]

        return np.asarray(sum(map(of_chain, self.chains, self.mean_scores))) / len(self.bases)

    def mean_along(self, features: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """For classes, the other features are averaged over in log-odds."""
        means = np.stack([mean_along(chain, features, grid) for chain in self.chains], axis=1)
        votes = predictions_of(self.bases + self.n_rounds * means, self.forest.n_classes)
        return votes.mean(axis=1)
