"""Linear members: least squares or logistic regression on polynomial terms, kept as arrays."""

import itertools
import math
import warnings
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from service.errors import InvalidInput
from service.forest.affine import multiply
from service.settings import Settings
from service.threads import blocks

# Each of a feature's commonest levels gets a term. Rarer ones share the intercept.
MOST_LEVEL_TERMS = 100
# In standard deviations. It keeps the highest power of any input finite.
FARTHEST = 1e6
# The log-odds of a class that a member's sample lacks.
ABSENT = -1e300
# A wild polynomial stops here, so that sums of its squared errors stay finite.
LARGEST_PREDICTION = 1e120
VALUES_PER_BLOCK = 1 << 20


class Basis(NamedTuple):
    """How features become terms.

    The terms are 1; the products of the standardised numbers up to some degree, with a missing
    number at the mean; and flags, each true where a feature has one level, or is missing.
    """

    numbers: np.ndarray  # int64: the features that are numbers and vary
    centres: np.ndarray  # float64, one each
    scales: np.ndarray
    flagged: np.ndarray  # int64: each flag's feature
    flag_codes: np.ndarray  # int64: its level, or -1 for missing

    def n_terms(self, degree: int) -> int:
        return math.comb(len(self.numbers) + degree, degree) + len(self.flagged)


def basis_of(matrix: np.ndarray, n_levels: np.ndarray) -> Basis:
    numbers, centres, scales, flags = [], [], [], []
    for feature, column in enumerate(matrix.T):
        present = column[~np.isnan(column)]
        if 0 < len(present) < len(column):
            flags.append((feature, -1))
        if n_levels[feature]:
            counts = np.bincount(present.astype(np.intp))
            commonest = np.argsort(-counts, kind="stable")[:MOST_LEVEL_TERMS]
            flags += [(feature, code) for code in commonest if 0 < counts[code] < len(present)]
        elif len(present) and present.min() < present.max():
            magnitude = np.abs(present).max()
            numbers.append(feature)
            centres.append((present / magnitude).mean() * magnitude)
            scales.append((present / magnitude).std() * magnitude or magnitude)
    flagged, flag_codes = np.array(flags, np.int64).reshape(-1, 2).T.copy()
    return Basis(
        np.array(numbers, np.int64), np.array(centres), np.array(scales), flagged, flag_codes
    )


def check_size(matrix: np.ndarray, n_levels: np.ndarray, degree: int, settings: Settings) -> None:
    n_terms = basis_of(matrix, n_levels).n_terms(degree)
    if n_terms > settings.max_polynomial_terms:
        raise InvalidInput(
            "too_many_terms",
            f"At degree {degree}, a linear member would have {n_terms:,} terms; the limit is "
            f"{settings.max_polynomial_terms:,} (FOREST_MAX_POLYNOMIAL_TERMS). "
            "Lower the degree, or name fewer features.",
        )
    if 8 * n_terms * len(matrix) > settings.max_decoded_bytes:
        raise InvalidInput(
            "too_many_terms",
            f"{n_terms:,} terms for {len(matrix):,} rows would pass the limit of "
            f"{settings.max_decoded_bytes:,} bytes (FOREST_MAX_DECODED_BYTES). "
            "Lower the degree, or name fewer features.",
        )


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

    def using_only(self, features: np.ndarray) -> np.ndarray:
        """The terms, the constant aside, that are made of those features."""
        allowed = np.concatenate([[True], np.isin(self.basis.numbers, features)])
        usable = np.concatenate(
            [allowed[self.factors].all(axis=1), np.isin(self.basis.flagged, features)]
        )
        return np.flatnonzero(usable)[1:]


class Linear(NamedTuple):
    """Some linear members."""

    terms: Terms
    coefficients: np.ndarray  # float64 (members, classes or 1, terms)
    hard: bool

    def each_member(self, matrix: np.ndarray) -> np.ndarray:
        """Predictions shaped (rows, members, width), as trees give them."""
        n_members, n_outputs, n_terms = self.coefficients.shape
        scores = np.empty((len(matrix), n_members * n_outputs))
        for rows in blocks(len(matrix), VALUES_PER_BLOCK // n_terms):
            multiply(
                self.terms.of(matrix[rows]), self.coefficients.reshape(-1, n_terms), scores[rows]
            )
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

    def sums(self, matrix: np.ndarray) -> np.ndarray:
        size = VALUES_PER_BLOCK // (self.coefficients.shape[0] * self.coefficients.shape[1])
        parts = blocks(len(matrix), size) or [slice(0)]
        # A running sum adds in the members' order, whatever the shape of the batch.
        return np.concatenate(
            [self.each_member(matrix[rows]).cumsum(1)[:, -1].copy() for rows in parts]
        )


@cache
def solvers() -> Any:
    from sklearn import linear_model
    from threadpoolctl import threadpool_limits

    # Members already run side by side, and BLAS rounds differently on each number of threads.
    threadpool_limits(1)
    # Separable classes never converge without a penalty, and terms may be collinear. The last
    # iterate or the least-squares solution serves, and the OOB score tells how well.
    warnings.filterwarnings("ignore", module=r"sklearn\.linear_model")
    return linear_model


def fit_coefficients(
    terms: Terms,
    matrix: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
    n_classes: int,
    alpha: float,
) -> np.ndarray:
    """One member's coefficients, shaped (classes or 1, terms). A row's mean weight should be 1."""
    used = terms.using_only(features)
    design = terms.of(matrix)
    # Centring a term that is constant in the sample leaves rounding error, which would be fitted.
    used = used[np.ptp(design, axis=0)[used] > 0]
    design = design[:, used]
    coefficients = np.zeros((max(n_classes, 1), terms.count))
    if not n_classes:
        coefficients[0, 0] = np.average(targets, weights=weights)
        if len(used):
            ridge = solvers().Ridge(alpha) if alpha else solvers().LinearRegression(tol=1e-11)
            fitted = ridge.fit(design, targets, weights)
            coefficients[0, 0], coefficients[0, used] = fitted.intercept_, fitted.coef_
        return coefficients
    labels = targets.astype(np.intp)
    totals = np.bincount(labels, weights, n_classes)
    present = np.flatnonzero(totals)
    coefficients[:, 0] = ABSENT
    coefficients[present, 0] = np.log(totals[present])
    if len(used) and len(present) > 1:
        logistic = solvers().LogisticRegression(C=1 / alpha if alpha else np.inf, max_iter=500)
        fitted = logistic.fit(design, labels, weights)
        # Of two classes, scikit-learn gives only the second's odds against the first.
        coefficients[present[0], 0] = 0.0
        scored = present[-len(fitted.coef_) :]
        coefficients[scored, 0] = fitted.intercept_
        coefficients[np.ix_(scored, used)] = fitted.coef_
    return coefficients
