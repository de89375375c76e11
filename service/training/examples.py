"""Rows as numbers, with their targets, weights and groups."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from service.errors import InvalidInput, Notice
from service.forest.sampling import rarest_class_of_units
from service.model.params import ModelParams
from service.model.reports import Label
from service.model.target import Target
from service.tabular.encoding.encoder import Encoder
from service.tabular.names import Names, listed, quoted
from service.tabular.parsing.levels import spelled
from service.tabular.table import StoredTable, Table
from service.training.target import rows_with_target, values_of

# Sums and products of weights must neither overflow nor vanish. The second is a share of the most.
HEAVIEST_WEIGHT, NEGLIGIBLE_WEIGHT = 1e100, 1e-30


class Examples(NamedTuple):
    matrix: np.ndarray  # float64 (rows, columns), as the encoder gives it
    targets: np.ndarray  # float64: numbers, or class codes
    weights: np.ndarray  # float64: none is above 1
    groups: np.ndarray | None  # codes from 0, with no gaps
    positions: np.ndarray  # each row's place in its dataset
    weight_scale: float = 1.0  # a power of two, which takes the weights back to the user's units
    times: np.ndarray | None = None  # float64: what orders the rows; NaN where unknown
    recency: np.ndarray | None = None  # float64: a factor on each row's part in the loss alone

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def n_units(self) -> int:
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

    @property
    def never_negative(self) -> bool:
        """Whether no row of any weight has a target below 0."""
        return not self.weights[self.targets < 0].any()

    @property
    def unit_word(self) -> str:
        return "rows" if self.groups is None else "groups"

    def take(self, chosen: np.ndarray) -> "Examples":
        groups = self.groups
        if groups is not None:
            groups = np.unique(groups[chosen], return_inverse=True)[1]
        return self._replace(
            matrix=self.matrix.T.compress(chosen, axis=1).T,
            targets=self.targets[chosen],
            weights=self.weights[chosen],
            groups=groups,
            positions=self.positions[chosen],
            times=None if self.times is None else self.times[chosen],
            recency=None if self.recency is None else self.recency[chosen],
        )

    def to_score(self, rows: slice | np.ndarray) -> "Examples":
        """Those rows' targets and weights alone."""
        targets, weights, positions = self.targets[rows], self.weights[rows], self.positions[rows]
        return Examples(
            np.empty((len(targets), 0)), targets, weights, None, positions, self.weight_scale
        )


def examples_of(
    table: Table,
    positions: np.ndarray,
    matrix: np.ndarray,
    target: Target,
    weight_column: str | None,
    group_column: str | None,
) -> Examples:
    weights, scale = np.ones(table.n_rows), 1.0
    if weight_column is not None:
        weights = read_weights(values_of(table, weight_column), weight_column, positions)
        scale = math.ldexp(1, math.frexp(weights.max())[1])
        weights = np.where(weights / weights.max() < NEGLIGIBLE_WEIGHT, 0, weights / scale)
    groups = None
    if group_column is not None:
        column = values_of(table, group_column)
        refuse_missing(column, group_column, positions, "group")
        groups = column.rank("dense").to_numpy().astype(np.int64) - 1
    return Examples(matrix, target.encode(table), weights, groups, positions, scale)


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scaled to a largest of 1, and rounded so that the scale they came in leaves no trace."""
    return (weights / weights.max()).astype(np.float32).astype(np.float64)


def typical_weight(weights: np.ndarray) -> float:
    """Divided by this, the weights sum to the effective number of rows."""
    return float((weights**2).sum() / weights.sum())


def refuse_missing(column: pl.Series, name: str, positions: np.ndarray, role: str) -> None:
    if column.null_count():
        row = positions[column.is_null().arg_true()[0]] + 1
        raise InvalidInput(
            f"invalid_{role}s",
            f"The {role} column {quoted(name)} is empty in {column.null_count():,} of its "
            f"rows, first in row {row:,}. Give every row a {role}.",
            f"{role}_column",
        )


def read_weights(column: pl.Series, column_name: str, positions: np.ndarray) -> np.ndarray:
    name = quoted(column_name)
    if not column.dtype.is_numeric():
        raise InvalidInput(
            "invalid_weights", f"The weight column {name} must hold numbers.", "weight_column"
        )
    refuse_missing(column, column_name, positions, "weight")
    weights = column.cast(pl.Float64).to_numpy()
    if weights.min() < 0:
        row = positions[np.argmax(weights < 0)] + 1
        raise InvalidInput(
            "invalid_weights",
            f"The weight column {name} is negative in row {row:,}. Weights must be 0 or more.",
            "weight_column",
        )
    if weights.max() == 0:
        raise InvalidInput(
            "invalid_weights", f"Every weight in {name} is 0. Some must be more.", "weight_column"
        )
    if weights.max() > HEAVIEST_WEIGHT:
        raise InvalidInput(
            "invalid_weights",
            f"The weight column {name} holds numbers beyond {HEAVIEST_WEIGHT:g}. Rescale it: "
            "only the weights' ratios matter.",
            "weight_column",
        )
    return weights


def recency_of(times: np.ndarray, half_life: float | None) -> np.ndarray:
    """1 for the latest row, halving with each half-life before it. An unknown time counts half."""
    if not half_life:
        return np.ones(len(times))
    return np.exp2(-np.nan_to_num((np.nanmax(times) - times) / half_life, nan=1.0))


def loss_weights(examples: Examples, target: Target, params: ModelParams) -> np.ndarray:
    """Each row's own weight, times its class's and its recency."""
    weights = examples.weights
    if params.class_weight is not None:
        codes = examples.targets.astype(np.intp)
        if isinstance(params.class_weight, dict):
            factors = class_factors(target, params.class_weight)
        else:
            totals = np.bincount(codes, weights)
            factors = 1 / np.where(totals > 0, totals, np.inf)
        weights = weights * factors[codes]
    if examples.recency is not None:
        weights = weights * examples.recency
    if not weights.any():
        raise InvalidInput(
            "invalid_weights",
            "Every row to be trained on weighs 0. Check `weight_column` and `class_weight`.",
            "weight_column",
            "params.class_weight",
        )
    return normalised(weights)


def class_factors(target: Target, class_weight: dict[str, float]) -> np.ndarray:
    factors = np.ones(target.n_classes)
    for spelling, weight in class_weight.items():
        code = target.code_of(spelling)
        if code is None:
            classes: list[Label] = target.classes or []
            raise InvalidInput(
                "invalid_param",
                f"`class_weight` names {quoted(spelling)}, which is not a class of "
                f"{quoted(target.name)}: {listed([spelled(label) for label in classes])}.",
                "params.class_weight",
            )
        factors[code] = weight
    return factors / (factors.max() or 1)


def shuffled_units(examples: Examples, by_class: bool, seed: int, purpose: int) -> np.ndarray:
    """Each row's turn in a random order that keeps groups together and, if asked, classes apart.

    Dealing out the turns evenly then gives every part its share of each class.
    """
    units = np.arange(examples.n_rows) if examples.groups is None else examples.groups
    order = np.random.default_rng([seed, purpose, 0, 1]).permutation(examples.n_units)
    if by_class:
        strata = rarest_class_of_units(examples.targets.astype(np.intp), units)
        order = order[np.argsort(strata[order], kind="stable")]
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order))
    return turns[units]


def evenly_chosen(turns: np.ndarray, n_units: int, n_chosen: int) -> np.ndarray:
    """A mask of that many units, spread evenly over the turns."""
    shifted = turns * n_chosen + n_units // 2
    return (shifted + n_chosen) // n_units > shifted // n_units


def examples_to_score(
    dataset: StoredTable,
    encoder: Encoder,
    features: list[str],
    target: Target,
    weight_column: str | None,
    role: str,
) -> tuple[Examples, float, list[Notice]]:
    """Another dataset's rows as the model reads them, and the share of them that can be scored."""
    names = Names(column.name for column in dataset.columns)
    field = "holdout_dataset_id" if role == "holdout" else "dataset_id"
    for name in (target.name, *features):
        if names.find(name) is None:
            raise InvalidInput(
                "unknown_column",
                f"The {role} rows have no column {quoted(name)}, which scoring needs. "
                f"{names.suggest(name)}",
                field,
            )
    target_name = dataset.column(target.name).name
    warnings = []
    if weight_column is not None and names.find(weight_column) is None:
        message = f"The {role} rows have no column {quoted(weight_column)}, so they count equally."
        warnings.append(Notice("unweighted_scores", message))
        weight_column = None
    weight_name = None if weight_column is None else dataset.column(weight_column).name
    table = dataset.select([*features, target_name, *([weight_name] if weight_name else [])])
    table, positions, missing = rows_with_target(table, target_name, role)
    if not table.n_rows:
        raise InvalidInput(
            "invalid_target",
            f"None of the {role} rows has a {quoted(target.name)} to score.",
            field,
        )
    matrix, unseen = encoder.encode_table(table)
    examples = examples_of(table, positions, matrix, target, weight_name, None)
    known = ~np.isnan(examples.targets)
    if not known.all():
        strangers = values_of(table, target_name).filter(pl.Series(~known))
        message = (
            f"{np.count_nonzero(~known):,} of the {role} rows have a {quoted(target.name)} that "
            f"the model never saw and cannot predict: "
            f"{listed(map(quoted, strangers.cast(pl.String).unique(maintain_order=True)))}."
        )
        if not examples.weights[known].any():
            raise InvalidInput("invalid_target", message, field)
        warnings.append(Notice("unknown_class", f"{message} They are not in the scores."))
        examples = examples.take(known)
    return examples, float(known.mean()), [*warnings, *missing, *unseen]
