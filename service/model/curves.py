"""How a model's prediction moves along one column."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from service.errors import InvalidInput
from service.forest.binning import N_QUANTILES
from service.forest.forest import Forest
from service.model.calendar import CYCLES, DAY, CalendarPart
from service.model.ensemble import OfTrees
from service.model.explanation import forests_of
from service.model.features import AS_IT_IS
from service.model.model import Model
from service.model.output import with_first_class
from service.model.reports import Label, Reported
from service.tabular.names import Names, listed, quoted

MOST_GRID_LEVELS, MOST_TRIED_LEVELS, MOST_CURVES = 250, 620, 100
FEWEST_CYCLES = 8


class PartialDependence(Reported):
    feature: str
    part: str | None = Field(None, description="The calendar part, or `length` of a text.")
    grid: list[Label] = Field(description="Numbers, dates in ISO 8601, or levels.")
    classes: list[Label] | None
    values: list[list[float]] = Field(description="[grid point][class]; regression has one output.")


class MemberCurves(Reported):
    """Predictions along one feature, the others held at typical values."""

    feature: str
    label: Label | None = Field(
        description="Whose votes these are: the positive class or, if multiclass, the one that "
        "peaks highest. Null for regression."
    )
    grid: list[Label]
    bagged: list[float]
    members: list[list[float]] = Field(description="[member][grid point], for the first members.")


class CurveGrid(NamedTuple):
    """The points of a curve: values of a column, or of one of its calendar parts."""

    column: int
    places: np.ndarray
    part: CalendarPart | None = None


def grid_of(model: Model, name: str, part: CalendarPart | None = None) -> CurveGrid:
    names, features = Names(model.summary.features), model.features
    if (column := names.find(name)) is None:
        raise InvalidInput(
            "unknown_column",
            f"{quoted(name)} is not one of the model's features. {names.suggest(name)}",
            "feature",
        )
    if part is not None:
        if part not in (used := calendar_parts(model, column)):
            raise InvalidInput(
                "not_applicable",
                f"The model does not use the {part} of {quoted(name)}. "
                + (f"Set `part` to one of {listed(used)}." if used else "Drop `part`."),
                "part",
            )
        return CurveGrid(column, CYCLES[part].grid, part)
    spec, trees = model.schema.columns[column], model.ensemble.of_trees
    if spec.levels and len(spec.levels) <= MOST_GRID_LEVELS:
        return CurveGrid(column, np.arange(float(len(spec.levels))))
    places = np.unique(model.quantiles[column, 1:])
    if np.isnan(places).any():
        raise InvalidInput(
            "not_applicable",
            f"{quoted(name)} was empty in training, so nothing depends on it.",
            "feature",
        )
    own = np.flatnonzero((features.columns == column) & (features.transforms == AS_IT_IS))
    if trees and len(own):
        if spec.levels:
            places = telling_levels(trees[0], int(own[0]))
        else:
            whole = spec.integral or spec.kind == "text"
            places = with_rare_values(places, trees[0].forest, int(own[0]), whole)
    return CurveGrid(column, in_phase(places, calendar_parts(model, column)))


def in_phase(moments: np.ndarray, parts: list[CalendarPart]) -> np.ndarray:
    """At one time of the week or day, so that a curve along a date does not zigzag with them."""
    cycles: dict[CalendarPart, int] = {"weekday": 7 * DAY, "time_of_day": DAY}
    for part, length in cycles.items():
        if part in parts and np.ptp(moments) > FEWEST_CYCLES * length:
            return np.unique(moments[0] + (moments - moments[0]) // length * length)
    return moments


def calendar_parts(model: Model, column: int) -> list[CalendarPart]:
    features = model.features
    return [part for feature, part in features.parts.items() if features.columns[feature] == column]


def telling_levels(trees: OfTrees, feature: int) -> np.ndarray:
    """Of many levels, those whose mean prediction lies farthest from a typical level's."""
    forest = trees.forest
    codes = np.arange(forest.bins.n_levels[feature])
    if len(codes) > MOST_TRIED_LEVELS:
        # Trees order the levels by the target, so those that matter lie at the ends.
        distances = np.zeros(len(codes))
        for tree in range(forest.n_trees):
            ranks = forest.level_ranks(tree, feature).astype(np.float64)
            distances += (ranks > 0) * (ranks / max(ranks.max(), 1) - 0.5) ** 4
        codes = np.argsort(-distances, kind="stable")[:MOST_TRIED_LEVELS]
    values = trees.mean_along(np.array([feature]), codes.astype(np.float64)[:, None])
    effects = np.abs(values - np.median(values, axis=0)).sum(axis=1)
    return np.sort(codes[np.argsort(-effects, kind="stable")[:MOST_GRID_LEVELS]]).astype(np.float64)


def with_rare_values(places: np.ndarray, forest: Forest, feature: int, whole: bool) -> np.ndarray:
    """Where most rows share a value, so do the quantiles. The splits show where the rest lie."""
    start, end = forest.bins.starts[feature : feature + 2]
    splits = forest.bins.thresholds[start:end]
    # One split between two neighbouring quantiles hides no value; any more, or beyond them, do.
    gaps = np.searchsorted(places, splits, side="right")
    hidden = splits[(np.bincount(gaps)[gaps] > 1) | (gaps == 0) | (gaps == len(places))]
    picks = np.linspace(len(hidden) - 1, 0, min(len(hidden), N_QUANTILES - len(places)))
    added = hidden[picks.astype(np.intp)]
    return np.union1d(places, np.floor(added) + 1 if whole else np.nextafter(added, np.inf))


def labels_along(model: Model, grid: CurveGrid) -> list[Label]:
    if grid.part:
        return [CYCLES[grid.part].label(place) for place in grid.places]
    return [model.schema.columns[grid.column].label(place) for place in grid.places]


def rows_along(model: Model, grid: CurveGrid) -> np.ndarray:
    """A typical row at each point. A text has its typical length, and none of the words."""
    matrix = np.zeros((len(grid.places), model.schema.width))
    matrix[:, : len(model.quantiles)] = model.quantiles[:, 0]
    matrix[:, grid.column] = grid.places
    return matrix


def partial_dependence(
    model: Model, name: str, part: CalendarPart | None = None
) -> PartialDependence:
    """Along a date, its day of the year moves with it, and shorter cycles are averaged over."""
    forests_of(model, "Partial dependence")
    grid, features = grid_of(model, name, part), model.features
    moving = np.flatnonzero((features.columns == grid.column) & ~features.are_words)
    if part:
        moving = moving[[features.parts.get(feature) == part for feature in moving.tolist()]]
        values = grid.places[:, None]
    else:
        slow = [features.parts.get(feature) in (None, "day_of_year") for feature in moving.tolist()]
        moving = moving[slow]
        values = features.expand(rows_along(model, grid))[:][:, moving]
    spec = model.schema.columns[grid.column]
    votes = model.ensemble.mean(lambda members: members.mean_along(moving, values))
    return PartialDependence(
        feature=spec.name,
        part="length" if spec.kind == "text" else part,
        grid=labels_along(model, grid),
        classes=model.classes,
        values=model.output.outputs(votes, 1).tolist(),
    )


def member_curves(model: Model, name: str) -> MemberCurves:
    """In votes, before any calibration, so that the bagged curve is the members' mean."""
    grid, n_classes = grid_of(model, name), model.target.n_classes
    matrix = rows_along(model, grid)
    each = model.ensemble.each_member(matrix, min(model.n_members, MOST_CURVES))
    votes = model.output.model_copy(update={"calibration": None})
    bagged = votes.outputs(model.ensemble.sums(matrix, 1), model.n_members)
    output = model.output.positive if n_classes == 2 else int(bagged.max(axis=0).argmax())
    return MemberCurves(
        feature=model.schema.columns[grid.column].name,
        label=model.classes[output] if model.classes else None,
        grid=labels_along(model, grid),
        bagged=bagged[:, output].tolist(),
        members=with_first_class(each, n_classes)[:, :, output].T.tolist(),
    )
