"""Least squares or logistic regression as members. They read the columns as they are."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np

from service.errors import InvalidInput
from service.forest.bagging import MemberParams, Workspace, draw_member
from service.forest.shuffling import total_loss
from service.forest.trees import dense_outputs
from service.forest.votes import Votes
from service.model.features import AS_IT_IS, n_levels_of
from service.model.linear import ABSENT, Basis, Linear, Terms
from service.model.params import ModelParams
from service.settings import Settings
from service.training.fitting import Fitter, Member, MemberResult, SharedData

READS_COLUMNS = True
# Each of a column's commonest levels gets a term. Rarer ones share the intercept.
MOST_LEVEL_TERMS = 100


def fit(fitter: Fitter, params: ModelParams, indexes: list[int]) -> Iterator[MemberResult]:
    basis = basis_of(fitter.examples.matrix, n_levels_of(fitter.features.schema))
    terms, alpha = Terms(basis, params.degree), params.alpha or 0.0
    fit_one = partial(fit_linear, terms, alpha, fitter.features.columns)
    return fitter.fit_each(fit_one, params, indexes, with_matrix=True)


def fit_linear(
    terms: Terms,
    alpha: float,
    column_of_feature: np.ndarray,
    workspace: Workspace,
    shared: SharedData,
    member_params: MemberParams,
    index: int,
    number: int,
) -> MemberResult:
    assert shared.matrix is not None and shared.aside_matrix is not None
    data, tree_params = shared.data, member_params.tree_params
    draw = draw_member(workspace, data, member_params, index)
    rows, weights, targets, left_out, probe = draw.sample
    weights = weights / data.weights[data.weights > 0].mean()
    columns = column_of_feature[draw.features]
    with SOLVERS.borrowed():
        coefficients = fit_coefficients(
            terms, shared.matrix[rows], targets, weights, columns, tree_params.n_classes, alpha
        )
    fitted = Linear(terms, coefficients[None], tree_params.hard)

    def votes(matrix: np.ndarray, rows: np.ndarray) -> Votes:
        return Votes.of_rows(rows, fitted.each_member(matrix, 1)[:, 0])

    aside = votes(shared.aside_matrix, np.arange(len(shared.aside_matrix), dtype=np.int32))
    return MemberResult(Member(fitted, probe), votes(shared.matrix[left_out], left_out), aside)


def join(fitter: Fitter, fitted: list[Linear]) -> Linear:
    return fitted[0]._replace(coefficients=np.concatenate([each.coefficients for each in fitted]))


def least_file_bytes(fitted: Linear) -> int:
    return fitted.nbytes // 4


def loss_rises(fitter: Fitter, member: Member, groups: np.ndarray) -> np.ndarray:
    examples, features, fitted, rows = fitter.examples, fitter.features, member.fitted, member.probe
    matrix, targets, weights = examples.matrix[rows], examples.targets[rows], examples.weights[rows]

    def loss() -> float:
        return total_loss(dense_outputs(fitted.each_member(matrix, 1)[:, 0]), targets, weights)

    before, rises = loss(), np.zeros(groups.max() + 1)
    used = np.isin(features.columns, [*fitted.terms.basis.numbers, *fitted.terms.basis.flagged])
    for feature in np.flatnonzero(used & (features.transforms == AS_IT_IS)):
        column = features.columns[feature]
        matrix[:, column] = np.roll(matrix[:, column], -1)
        rises[groups[feature]] = loss() - before
        matrix[:, column] = examples.matrix[rows, column]
    return rises


def gains(fitter: Fitter, fitted: Linear) -> None:
    return None


def basis_of(matrix: np.ndarray, n_levels: np.ndarray) -> Basis:
    numbers, centres, scales, flags = [], [], [], []
    for place, column in enumerate(matrix.T[: len(n_levels)]):
        present = column[~np.isnan(column)]
        if 0 < len(present) < len(column):
            flags.append((place, -1))
        if n_levels[place]:
            counts = np.bincount(present.astype(np.intp))
            commonest = np.argsort(-counts, kind="stable")[:MOST_LEVEL_TERMS]
            flags += [(place, code) for code in commonest if 0 < counts[code] < len(present)]
        elif len(present) and present.min() < present.max():
            magnitude = np.abs(present).max()
            numbers.append(place)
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
            "Lower `degree`, or use fewer columns.",
            "params.degree",
        )
    if 8 * n_terms * len(matrix) > settings.max_decoded_bytes:
        raise InvalidInput(
            "too_many_terms",
            f"{n_terms:,} terms for {len(matrix):,} rows would pass the limit of "
            f"{settings.max_decoded_bytes:,} bytes (FOREST_MAX_DECODED_BYTES). "
            "Lower `degree`, or use fewer columns.",
            "params.degree",
        )


class Solvers:
    """Holds BLAS to one thread, and hushes scikit-learn, while any member is being fitted.

    Members already run side by side, and BLAS rounds differently on each number of threads.
    Separable classes never converge without a penalty, and terms may be collinear: the last iterate
    or the least-squares solution serves, and the OOB score tells how well.
    """

    def __init__(self) -> None:
        self.lock, self.n_users, self.settings = Lock(), 0, ExitStack()

    @cached_property
    def thread_pools(self) -> Any:
        import sklearn.linear_model  # noqa: F401 (loads the libraries that are to be limited)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with self.lock:
            if not self.n_users:
                self.settings.enter_context(self.thread_pools.limit(limits=1))
                self.settings.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module=r"sklearn\.linear_model")
            self.n_users += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_users -= 1
                if not self.n_users:
                    self.settings.close()


SOLVERS = Solvers()


def fit_coefficients(
    terms: Terms,
    matrix: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    n_classes: int,
    alpha: float,
) -> np.ndarray:
    """One member's coefficients, shaped (classes or 1, terms). A row's mean weight should be 1."""
    from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

    used = terms.using_only(columns)
    design = terms.of(matrix)
    # Centring a term that is constant in the sample leaves rounding error, which would be fitted.
    used = used[np.ptp(design, axis=0)[used] > 0]
    design = design[:, used]
    coefficients = np.zeros((max(n_classes, 1), terms.count))
    if not n_classes:
        coefficients[0, 0] = np.average(targets, weights=weights)
        if len(used):
            ridge = Ridge(alpha) if alpha else LinearRegression(tol=1e-11)
            fitted = ridge.fit(design, targets, weights)
            coefficients[0, 0], coefficients[0, used] = fitted.intercept_, fitted.coef_
        return coefficients
    labels = targets.astype(np.intp)
    totals = np.bincount(labels, weights, n_classes)
    present = np.flatnonzero(totals)
    coefficients[:, 0] = ABSENT
    coefficients[present, 0] = np.log(totals[present])
    if len(used) and len(present) > 1:
        logistic = LogisticRegression(C=1 / alpha if alpha else np.inf, max_iter=500)
        fitted = logistic.fit(design, labels, weights)
        # For a binary fit, scikit-learn gives only the second's odds against the first.
        coefficients[present[0], 0] = 0.0
        scored = present[-len(fitted.coef_) :]
        coefficients[scored, 0] = fitted.intercept_
        coefficients[np.ix_(scored, used)] = fitted.coef_
    return coefficients
