"""Holds an imported model to the limits that a job here would have been held to."""

from service.errors import InvalidInput
from service.model.ensemble import OfTrees
from service.model.explanation import MOST_PATH_VALUES
from service.model.linear import Linear
from service.model.model import Model
from service.model.params import DEEPEST_TREE
from service.settings import Settings


def check_limits(model: Model, n_bytes: int, settings: Settings) -> None:
    """Not for stored models, which go on opening if a limit is lowered."""
    everything = [*model.ensemble.members]
    everything += [model.interval_model.sizes] if model.interval_model else []
    n_terms = max((each.terms.count for each in everything if isinstance(each, Linear)), default=0)
    for what, amount, setting in (
        ("bytes", n_bytes, "max_model_bytes"),
        ("members", model.n_members, "max_members"),
        ("classes", model.target.n_classes, "max_classes"),
        ("columns", len(model.schema.columns), "max_columns"),
        ("terms in a linear member", n_terms, "max_polynomial_terms"),
    ):
        if amount > (limit := getattr(settings, setting)):
            raise InvalidInput(
                "model_too_large",
                f"The model has {amount:,} {what}; the limit is {limit:,} "
                f"(FOREST_{setting.upper()}).",
            )
    for forest in (each.forest for each in everything if isinstance(each, OfTrees)):
        limit = min(DEEPEST_TREE, MOST_PATH_VALUES // forest.width)
        if (depth := int(forest.depths.max())) > limit:
            raise InvalidInput(
                "model_too_large",
                f"The model has a tree {depth:,} splits deep; the limit for it is {limit:,}. "
                "Train it with a `max_depth`.",
            )
