"""Linear members: least squares or logistic regression on polynomial terms, kept as arrays."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.forest.affine import multiply
from service.threads import blocks

# In standard deviations. It keeps the highest power of any input finite.
FARTHEST = 1e6
# The log-odds of a class that a member's sample lacks.
ABSENT = -1e300
# A wild polynomial stops here, so that sums of its squared errors stay finite.
LARGEST_PREDICTION = 1e120
VALUES_PER_BLOCK = 1 << 20


class Basis(NamedTuple):
    """How columns become terms.

    The terms are 1; the products of the standardised numbers up to some degree, with a missing
    number at the mean; and flags, each true where a column has one level, or is missing.
    """

    numbers: np.ndarray  # int64: the columns that are numbers and vary
    centres: np.ndarray  # float64, one each
    scales: np.ndarray
    flagged: np.ndarray  # int64: each flag's column
    flag_codes: np.ndarray  # int64: its level, or -1 for missing

    def n_terms(self, degree: int) -> int:
        return math.comb(len(self.numbers) + degree, degree) + len(self.flagged)


class Terms:
    def __init__(self, basis: Basis, degree: int) -> None:
        self.basis, self.degree = basis, degree
        self.count = basis.n_terms(degree)

    @cached_property
    def factors(self) -> np.ndarray:
        """Per product, which numbers it multiplies, counted from 1. A 0 stands for the factor 1."""
        choices = range(len(self.basis.numbers) + 1)
        return np.array(list(itertools.combinations_with_replacement(choices, self.degree)))

    def of(self, matrix: np.ndarray) -> np.ndarray:
        basis, n_products = self.basis, len(self.factors)
        standard = np.ones((len(matrix), len(basis.numbers) + 1))
        with np.errstate(over="ignore"):
            scaled = (matrix[:, basis.numbers] - basis.centres) / basis.scales
        standard[:, 1:] = np.nan_to_num(scaled.clip(-FARTHEST, FARTHEST), copy=False)
        terms = np.empty((len(matrix), self.count))
        terms[:, :n_products] = standard[:, self.factors[:, 0]]
        for factor in self.factors.T[1:]:
            terms[:, :n_products] *= standard[:, factor]
        codes = np.nan_to_num(matrix[:, basis.flagged], nan=-1.0, copy=False)
        flags = terms[:, n_products:]
        flags[:] = codes == basis.flag_codes
        flags[:, basis.flag_codes < 0] = np.isnan(matrix[:, basis.flagged[basis.flag_codes < 0]])
        return terms

    def using_only(self, columns: np.ndarray) -> np.ndarray:
        """The terms, the constant aside, that are made of those columns."""
        allowed = np.concatenate([[True], np.isin(self.basis.numbers, columns)])
        usable = np.concatenate(
            [allowed[self.factors].all(axis=1), np.isin(self.basis.flagged, columns)]
        )
        return np.flatnonzero(usable)[1:]


class Linear(NamedTuple):
    """Some linear members."""

    terms: Terms
    coefficients: np.ndarray  # float64 (members, classes or 1, terms)
    hard: bool

    @property
    def nbytes(self) -> int:
        return self.coefficients.nbytes

    @property
    def work(self) -> int:
        return (
            len(self.coefficients)
            + (self.coefficients.size + self.terms.count * self.terms.degree) // 50
        )

    def each_member(self, matrix: np.ndarray, n_members: int) -> np.ndarray:
        coefficients = self.coefficients[:n_members]
        _, n_outputs, n_terms = coefficients.shape
        scores = np.empty((len(matrix), n_members * n_outputs))
        for rows in blocks(len(matrix), VALUES_PER_BLOCK // n_terms):
            multiply(self.terms.of(matrix[rows]), coefficients.reshape(-1, n_terms), scores[rows])
        limit = LARGEST_PREDICTION if n_outputs == 1 else -ABSENT
        scores = np.fmin(np.fmax(scores, -limit), limit).reshape(len(matrix), n_members, n_outputs)
        if n_outputs == 1:
            return scores
        if self.hard:
            shares = (scores.argmax(axis=2)[..., None] == np.arange(n_outputs)).astype(np.float64)
        else:
            shares = np.exp(scores - scores.max(axis=2, keepdims=True))
            shares /= shares.sum(axis=2, keepdims=True)
        return shares[..., 1:] if n_outputs == 2 else shares

    def sums(self, matrix: np.ndarray, threads: int) -> np.ndarray:
        size = VALUES_PER_BLOCK // (self.coefficients.shape[0] * self.coefficients.shape[1])
        parts = blocks(len(matrix), size) or [slice(0)]
        # A running sum adds in the members' order, whatever the shape of the batch.
        return np.concatenate(
            [
                self.each_member(matrix[rows], len(self.coefficients)).cumsum(1)[:, -1].copy()
                for rows in parts
            ]
        )
