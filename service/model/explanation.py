"""Why a model predicts what it does: for a row, and along a feature."""

import numpy as np

from service.errors import InvalidInput
from service.forest.dependence import mean_along
from service.forest.forest import Forest
from service.forest.shapley import mean_prediction, shapley_values, shapley_work
from service.model.model import Model, with_first_class
from service.model.reports import Label, MemberCurves, PartialDependence
from service.tabular.encoding.schema import ColumnSpec
from service.tabular.names import Names, quoted

MOST_GRID_LEVELS, MOST_CURVES = 250, 100
# The years 1 to 9999. As a float, their last microsecond rounds up into the year 10000.
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799


def forest_of(model: Model, method: str) -> Forest:
    """For methods that read the splits of every member."""
    if model.ensemble.forest is None or model.ensemble.linear is not None:
        raise InvalidInput(
            "not_applicable",
            f"{method} applies to trees, and this model has linear members. "
            'Train it with learners ["tree"].',
        )
    return model.ensemble.forest


def explanation_work(model: Model, n_rows: int) -> int:
    """Roughly the nanoseconds that `explain` takes on one thread."""
    return shapley_work(forest_of(model, "SHAP"), n_rows)


def explain(model: Model, matrix: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Base values, and contributions shaped (rows, features, outputs). They add up to `predict`."""
    forest, n_classes = forest_of(model, "SHAP"), model.target.n_classes
    contributions = shapley_values(forest, matrix, threads)
    return with_first_class(mean_prediction(forest), n_classes), with_first_class(
        contributions, n_classes, whole=0.0
    )


def grid_of(model: Model, name: str) -> tuple[int, np.ndarray]:
    """A feature's position, and values that span it: its levels, or quantiles of its numbers."""
    names = Names(model.summary.features)
    if (feature := names.find(name)) is None:
        raise InvalidInput(
            "unknown_column",
            f"{quoted(name)} is not one of the model's features. {names.suggest(name)}",
        )
    levels = model.schema.columns[feature].levels
    if levels and len(levels) <= MOST_GRID_LEVELS:
        return feature, np.arange(float(len(levels)))
    grid = np.unique(model.quantiles[feature, 1:])
    if np.isnan(grid).any():
        raise InvalidInput(
            "not_applicable", f"{quoted(name)} was empty in training, so nothing depends on it."
        )
    return feature, grid


def label_of(spec: ColumnSpec, value: float) -> Label:
    """Any finite value of a feature, as users write it."""
    if spec.kind == "datetime":
        return spec.label(min(max(value, FIRST_SECOND), LAST_SECOND))
    # Every huge float is whole, but as an integer it would be too long for JSON readers.
    return spec.label(value) if abs(value) < 2**53 else float(value)


def partial_dependence(model: Model, name: str) -> PartialDependence:
    forest = forest_of(model, "Partial dependence")
    feature, grid = grid_of(model, name)
    spec = model.schema.columns[feature]
    return PartialDependence(
        feature=spec.name,
        grid=[label_of(spec, value) for value in grid],
        classes=model.classes,
        values=with_first_class(mean_along(forest, feature, grid), model.target.n_classes).tolist(),
    )


def member_curves(model: Model, name: str) -> MemberCurves:
    feature, grid = grid_of(model, name)
    matrix = np.tile(model.quantiles[:, 0], (len(grid), 1))
    matrix[:, feature] = grid
    members = model.ensemble.each_member(matrix, min(model.n_members, MOST_CURVES))
    spec, bagged = model.schema.columns[feature], model.predict(matrix)
    output = int(bagged.max(axis=0).argmax()) if model.target.n_classes > 2 else -1
    return MemberCurves(
        feature=spec.name,
        label=model.classes[output] if model.classes else None,
        grid=[label_of(spec, value) for value in grid],
        bagged=bagged[:, output].tolist(),
        members=members[:, :, output].T.tolist(),
    )
