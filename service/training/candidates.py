"""From the params that a job asks for to the values that it runs with."""

import itertools
import math
from typing import NamedTuple

from pydantic import ValidationError

from service.errors import InvalidInput, Notice
from service.model.features import Features
from service.model.params import GridValue, Learner, ModelParams, Task, count_members, learners_in
from service.settings import Settings
from service.tabular.names import Names, listed, quoted
from service.training.presets import KEPT_PARAMS
from service.training.request import JobSpec, Params

# The params that only some learners read.
SPLIT_PARAMS = ("max_depth", "min_samples_leaf", "random_cuts")
BAG_PARAMS = ("bootstrap", "max_samples", "stratify", "feature_sampling", "voting")
OWN_PARAMS: dict[Learner, tuple[str, ...]] = {
    "tree": ("criterion", "min_samples_split", *SPLIT_PARAMS, *BAG_PARAMS),
    "linear": ("degree", "alpha", *BAG_PARAMS),
    "boosted": ("learning_rate", "max_rounds", *SPLIT_PARAMS),
}
# The params that no regression reads.
CLASS_PARAMS = ("class_weight", "stratify", "voting", "calibration")


class FeatureDraw(NamedTuple):
    """What a split draws from. A text's words have a pool of their own beside other columns."""

    n_features: int  # those that `max_features` counts
    max_words: int = 0  # how many a split draws from the second pool
    of_words: bool = False  # there is nothing but text, which is then the only pool


def draw_of(features: Features) -> FeatureDraw:
    if features.n_of_text == len(features):
        return FeatureDraw(len(features), of_words=True)
    return FeatureDraw(len(features) - features.n_of_text, math.isqrt(features.n_of_text))


def setting_of(params: ModelParams) -> str:
    """Params that agree in this grow the same members, and differ only in how many.

    Boosted members share out the rows and stop together, so each depends on their number.
    """
    return params.model_dump_json(
        exclude=None if "boosted" in params.learners else {"n_estimators"}
    )


class Candidate(NamedTuple):
    """One trial of a grid. A job without a grid has a single one."""

    grid_values: dict[str, GridValue]
    params: ModelParams


def candidates_of(
    request: JobSpec, task: Task, draw: FeatureDraw, settings: Settings
) -> list[Candidate]:
    grid = request.grid or {}
    if request.grid is not None:
        check_grid(grid, settings)
    candidates = []
    for values in itertools.product(*grid.values()):
        grid_values = dict(zip(grid, values, strict=True))
        try:
            params = overridden(request.params, grid_values)
            if request.preset == "best":
                kept = {name: getattr(params, name) for name in KEPT_PARAMS}
                params = ModelParams(**kept, n_estimators=1)
            if params.n_estimators > settings.max_members:
                raise InvalidInput(
                    "too_many_members",
                    f"`n_estimators` is {params.n_estimators:,}; the limit is "
                    f"{settings.max_members:,} (FOREST_MAX_MEMBERS).",
                    "params.n_estimators",
                )
            candidates.append(Candidate(grid_values, resolve(params, task, draw)))
        except InvalidInput as error:
            fields = [
                f"grid.{name}" if (name := field.removeprefix("params.")) in grid else field
                for field in error.fields
            ]
            raise InvalidInput(error.code, error.detail, *fields) from None
    return candidates


def check_grid(grid: dict[str, list[GridValue]], settings: Settings) -> None:
    for name in grid:
        if name not in Params.model_fields:
            nearest = Names(Params.model_fields).nearest(name)
            known = f"The params are {', '.join(Params.model_fields)}."
            hint = f"Did you mean {quoted(nearest)}?" if nearest else known
            raise InvalidInput(
                "invalid_grid", f"The grid names no param: {quoted(name)}. {hint}", "grid"
            )
    n_trials = math.prod(len(values) for values in grid.values())
    if not grid or not n_trials:
        raise InvalidInput(
            "invalid_grid", "The grid needs a param, and a value for each param.", "grid"
        )
    if n_trials > settings.max_grid_trials:
        raise InvalidInput(
            "too_many_trials",
            f"The grid has {n_trials:,} trials; the limit is {settings.max_grid_trials:,} "
            "(FOREST_MAX_GRID_TRIALS). List fewer values.",
            "grid",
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
        what = f"`{place[0]}` {quoted(grid_values.get(str(place[0])))}" if place else "a trial"
        raise InvalidInput(
            "invalid_grid",
            f"In the grid, {what} is not valid: {message}.",
            f"grid.{place[0]}" if place else "grid",
        ) from None


def resolve(params: ModelParams, task: Task, draw: FeatureDraw) -> ModelParams:
    """Fill in every default but `min_samples_split: auto`, which takes trees to settle."""
    classes = task == "classification"
    criterion = params.criterion or ("gini" if classes else "squared_error")
    if classes == (criterion == "squared_error"):
        fitting = "'gini' or 'entropy'" if classes else "'squared_error'"
        raise InvalidInput(
            "invalid_param", f"For {task}, `criterion` must be {fitting}.", "params.criterion"
        )
    unfit = {
        "class_weight": params.class_weight is not None,
        "stratify": params.stratify,
        "voting": params.voting == "hard",
    }
    if not classes and any(unfit.values()):
        name = next(name for name, given in unfit.items() if given)
        raise InvalidInput(
            "invalid_param",
            f"`{name}` applies to classes, and this job is a regression. Drop it.",
            f"params.{name}",
        )
    n_drawn = count_features(params, task, draw)
    resolved = {
        "criterion": criterion,
        "max_features": n_drawn if draws_features(params) else draw.n_features,
        "max_features_fraction": None,
        "alpha": float(classes) if params.alpha is None else params.alpha,
    }
    return params.model_copy(update=resolved)


def has_trees(params: ModelParams) -> bool:
    return count_members(params, "linear") < params.n_estimators


def draws_features(params: ModelParams) -> bool:
    """A linear member has no splits to draw them at."""
    return has_trees(params) or params.feature_sampling == "tree"


def count_features(params: ModelParams, task: Task, draw: FeatureDraw) -> int:
    n_features = draw.n_features
    if params.max_features_fraction is not None:
        # The small addition keeps 0.29 of 100 from falling to 28.
        return max(1, int(params.max_features_fraction * n_features + 1e-9))
    few = draw.of_words or (task == "classification" and learners_in(params) != ["boosted"])
    wanted = params.max_features or ("sqrt" if few else "half")
    if isinstance(wanted, str):
        counts = {
            "sqrt": math.isqrt(n_features),
            "log2": n_features.bit_length() - 1,
            "third": n_features // 3,
            "half": (n_features + 1) // 2,
            "all": n_features,
        }
        return max(1, counts[wanted])
    return min(wanted, n_features)


def check_feature_counts(request: JobSpec, most_features: int) -> None:
    """Against the most that the columns could expand to. A count past what they do is lowered."""
    grid = request.grid or {}
    for wanted in grid.get("max_features", [request.params.max_features]):
        if isinstance(wanted, int) and wanted > most_features:
            raise InvalidInput(
                "invalid_param",
                f"`max_features` is {wanted}, but the job has {most_features} features. "
                "Give a smaller count, or 'all'.",
                "grid.max_features" if "max_features" in grid else "params.max_features",
            )


def unused_params(request: JobSpec, candidates: list[Candidate], task: Task) -> list[Notice]:
    """Params that were asked for, and that no member of any trial reads."""
    if request.preset == "best":
        asked_for = request.params.model_dump(exclude_defaults=True).keys() - set(KEPT_PARAMS)
        names = listed([f"`{name}`" for name in sorted(asked_for)]) if asked_for else None
        message = f"`preset` 'best' chooses its own params, so it did not use {names}."
        return [Notice("unused_param", message)] if names else []
    everything = [candidate.params for candidate in candidates]
    learners = {learner for params in everything for learner in learners_in(params)}
    defaults = resolve(ModelParams(), task, FeatureDraw(1))
    messages = []
    for name in dict.fromkeys(name for names in OWN_PARAMS.values() for name in names):
        readers = [learner for learner, names in OWN_PARAMS.items() if name in names]
        asked = any(getattr(params, name) != getattr(defaults, name) for params in everything)
        # A model's resolved params have a node size of 2, and may be sent back.
        if name == "min_samples_split":
            asked = any(params.min_samples_split not in ("auto", 2) for params in everything)
        if asked and learners.isdisjoint(readers):
            messages.append(
                f"`{name}` has no effect on {' or '.join(sorted(learners))} members. "
                f"It applies when `learners` has {' or '.join(map(quoted, readers))}."
            )
    limits_features = (
        request.params.max_features not in (None, "all", everything[0].max_features)
        or request.params.max_features_fraction not in (None, 1)
        or {"max_features", "max_features_fraction"} & set(request.grid or ())
    )
    if limits_features and not any(map(draws_features, everything)):
        messages.append(
            "Linear members have no splits, so they used every feature. "
            "For `max_features` to apply, set `feature_sampling` to 'tree'."
        )
    return [Notice("unused_param", message) for message in messages]
