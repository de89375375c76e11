"""From the params that a job asks for to the values that it runs with."""

import itertools
import math
from typing import NamedTuple

from pydantic import ValidationError

from service.errors import InvalidInput, Notice
from service.model.params import GridValue, ModelParams, Task, count_members
from service.settings import Settings
from service.tabular.names import Names, quoted
from service.training.request import JobSpec, Params


class Candidate(NamedTuple):
    """One trial of a grid. A job without a grid has a single one."""

    grid_values: dict[str, GridValue]
    params: ModelParams


def candidates_of(
    request: JobSpec, task: Task, n_features: int, settings: Settings
) -> list[Candidate]:
    grid = request.grid or {}
    if request.grid is not None:
        check_grid(grid, settings)
    candidates = []
    for values in itertools.product(*grid.values()):
        grid_values = dict(zip(grid, values, strict=True))
        params = overridden(request.params, grid_values)
        candidates.append(Candidate(grid_values, resolve(params, task, n_features, settings)))
    return candidates


def check_grid(grid: dict[str, list[GridValue]], settings: Settings) -> None:
    for name in grid:
        if name not in Params.model_fields:
            nearest = Names(Params.model_fields).nearest(name)
            known = f"The params are {', '.join(Params.model_fields)}."
            hint = f"Did you mean {quoted(nearest)}?" if nearest else known
            raise InvalidInput("invalid_grid", f"The grid names no param: {quoted(name)}. {hint}")
    n_trials = math.prod(len(values) for values in grid.values())
    if not grid or not n_trials:
        raise InvalidInput("invalid_grid", "The grid needs a param, and a value for each param.")
    if n_trials > settings.max_grid_trials:
        raise InvalidInput(
            "too_many_trials",
            f"The grid has {n_trials:,} trials; the limit is {settings.max_grid_trials:,} "
            "(FOREST_MAX_GRID_TRIALS). List fewer values.",
        )


def overridden(params: ModelParams, grid_values: dict[str, GridValue]) -> ModelParams:
    if not grid_values:
        return ModelParams(**dict(params))
    values = params.model_dump()
    if grid_values.keys() & {"max_features", "max_features_fraction"}:
        values |= {"max_features": None, "max_features_fraction": None}
    try:
        return ModelParams(**dict(Params.model_validate(values | grid_values)))
    except ValidationError as error:
        # A param that takes several types has a complaint for each.
        place = error.errors()[0]["loc"][:1]
        complaints = [each["msg"] for each in error.errors() if each["loc"][:1] == place]
        message = "; or: ".join(dict.fromkeys(complaints)).removeprefix("Value error, ")
        what = f"{place[0]} {quoted(grid_values.get(str(place[0])))}" if place else "a trial"
        raise InvalidInput(
            "invalid_grid", f"In the grid, {what} is not valid: {message}."
        ) from None


def resolve(params: ModelParams, task: Task, n_features: int, settings: Settings) -> ModelParams:
    """Fill in every default but `min_samples_split: auto`, which takes trees to settle."""
    classes = task == "classification"
    criterion = params.criterion or ("gini" if classes else "squared_error")
    if classes == (criterion == "squared_error"):
        fitting = "'gini' or 'entropy'" if classes else "'squared_error'"
        raise InvalidInput("invalid_param", f"For {task}, criterion must be {fitting}.")
    unfit = {
        "class_weight": params.class_weight is not None,
        "stratify": params.stratify,
        "voting": params.voting == "hard",
    }
    if not classes and any(unfit.values()):
        name = next(name for name, given in unfit.items() if given)
        raise InvalidInput(
            "invalid_param", f"{name} applies to classes, and this job is a regression. Drop it."
        )
    if params.n_estimators > settings.max_members:
        raise InvalidInput(
            "too_many_members",
            f"n_estimators is {params.n_estimators:,}; the limit is {settings.max_members:,} "
            "(FOREST_MAX_MEMBERS).",
        )
    n_drawn = count_features(params, task, n_features)
    resolved = {
        "criterion": criterion,
        "max_features": n_drawn if draws_features(params) else n_features,
        "max_features_fraction": None,
        "alpha": float(classes) if params.alpha is None else params.alpha,
    }
    return params.model_copy(update=resolved)


def draws_features(params: ModelParams) -> bool:
    """A linear member has no splits to draw them at."""
    return count_members(params, "tree") > 0 or params.feature_sampling == "tree"


def count_features(params: ModelParams, task: Task, n_features: int) -> int:
    if params.max_features_fraction is not None:
        # The small addition keeps 0.29 of 100 from falling to 28.
        return max(1, int(params.max_features_fraction * n_features + 1e-9))
    wanted = params.max_features or ("sqrt" if task == "classification" else "half")
    if isinstance(wanted, str):
        counts = {
            "sqrt": math.isqrt(n_features),
            "log2": n_features.bit_length() - 1,
            "third": n_features // 3,
            "half": (n_features + 1) // 2,
            "all": n_features,
        }
        return max(1, counts[wanted])
    if wanted > n_features:
        raise InvalidInput(
            "invalid_param",
            f"max_features is {wanted}, but the job has {n_features} features. "
            "Give a smaller count, or 'all'.",
        )
    return wanted


def unused_params(request: JobSpec, candidates: list[Candidate]) -> list[Notice]:
    """Params that were asked for, and that no member of any trial reads."""
    everything = [candidate.params for candidate in candidates]
    messages = []
    if not any(count_members(params, "linear") for params in everything) and any(
        params.degree > 1 for params in everything
    ):
        messages.append('degree has no effect on trees. For polynomials, set learners ["linear"].')
    limits_features = (
        request.params.max_features not in (None, "all", everything[0].max_features)
        or request.params.max_features_fraction not in (None, 1)
        or {"max_features", "max_features_fraction"} & set(request.grid or ())
    )
    if limits_features and not any(map(draws_features, everything)):
        messages.append(
            "Linear members have no splits, so they used every feature. "
            "For max_features to apply, set feature_sampling to 'tree'."
        )
    return [Notice("unused_param", message) for message in messages]
