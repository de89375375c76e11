"""What a request's rows will cost, refused from estimates before it is spent."""

from collections.abc import Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import orjson

from service.budget import afford, too_much_work
from service.errors import TooLarge
from service.model.explanation import explanation_work
from service.model.model import Model
from service.settings import BYTES_PER_VALUE, Settings

# The unit of `Model.work`.
SECONDS_PER_WALK = 10e-9
# To write one value of an answer.
SECONDS_PER_VALUE = 50e-9
BYTES_PER_NUMBER = 8
# In JSON a reason is an object, with its keys spelled out.
VALUES_PER_REASON = 4


class RowCost(NamedTuple):
    """Of one row: the CPU time to work it out, and the values in its answer."""

    seconds: float
    values: int

    def plus(self, seconds: float = 0.0, values: int = 0) -> Self:
        return type(self)(self.seconds + seconds, self.values + values)

    def seconds_for(self, n_rows: int) -> float:
        return n_rows * (self.seconds + self.values * SECONDS_PER_VALUE)


def n_outputs(model: Model) -> int:
    return len(model.classes or [None])


def text_values(texts: Sequence[object] | None) -> int:
    """How many values the longest of these labels or names counts for, beyond the first."""
    return max(map(len, map(orjson.dumps, texts))) // BYTES_PER_VALUE if texts else 0


_prediction_costs: WeakKeyDictionary[Model, RowCost] = WeakKeyDictionary()


def prediction_cost(model: Model) -> RowCost:
    if (cost := _prediction_costs.get(model)) is None:
        values = n_outputs(model) + text_values(model.classes)
        cost = _prediction_costs[model] = RowCost(model.work(1) * SECONDS_PER_WALK, values)
    return cost


def with_reasons(cost: RowCost, model: Model, n_reasons: int | None, n_rows: int) -> RowCost:
    if not n_reasons:
        return cost
    names = model.summary.features
    values = min(n_reasons, len(names)) * (VALUES_PER_REASON + text_values(names))
    return cost.plus(explanation_work(model, n_rows) / 1e9 / n_rows, values)


def check_explanation(model: Model, n_rows: int, settings: Settings) -> float:
    """Returns the seconds that it will take."""
    seconds, limit = explanation_work(model, n_rows) / 1e9, settings.max_explanation_seconds
    if seconds > limit:
        setting = "FOREST_MAX_EXPLANATION_SECONDS"
        raise too_much_work("explanation_too_long", seconds, n_rows, limit, limit, setting)
    return seconds


def check_json_rows(model: Model, n_rows: int, cost: RowCost, settings: Settings) -> float:
    """A short request can stand for a huge matrix, answer or job. Returns its CPU time."""
    check_answer_size(n_rows, cost.values, settings)
    _check_decoded("These rows", n_rows, model.encoder.width, settings)
    afford(seconds := cost.seconds_for(n_rows), n_rows)
    return seconds


def check_file_rows(n_rows: int, cost: RowCost, settings: Settings) -> None:
    """A file is scored in batches, so only its work and its whole answer count."""
    afford(cost.seconds_for(n_rows), n_rows)
    _check_decoded("The answers to these rows", n_rows, cost.values, settings)


def check_stored_rows(models: Sequence[Model], n_rows: int, settings: Settings) -> None:
    """Each model encodes a dataset whole, and a text's words take far more than its stored cell."""
    _check_decoded("These rows", n_rows, sum(model.encoder.width for model in models), settings)
    afford(n_rows * sum(prediction_cost(model).seconds for model in models), n_rows)


def check_answer_size(n_rows: int, values_per_row: int, settings: Settings) -> None:
    if n_rows * values_per_row > settings.max_answer_values:
        raise TooLarge(
            "answer_too_large",
            f"The answer would hold {n_rows * values_per_row:,} values (text counts as one for "
            f"every {BYTES_PER_VALUE} bytes), and the limit is {settings.max_answer_values:,} "
            "(FOREST_MAX_ANSWER_VALUES). "
            f"Ask for at most {settings.max_answer_values // values_per_row:,} rows at a time.",
        )


def _check_decoded(what: str, n_rows: int, values_per_row: int, settings: Settings) -> None:
    row_bytes = BYTES_PER_NUMBER * values_per_row
    if n_rows * row_bytes > settings.max_decoded_bytes:
        raise TooLarge(
            "too_many_rows",
            f"{what} would take more than {settings.max_decoded_bytes:,} bytes as numbers "
            "(FOREST_MAX_DECODED_BYTES). "
            f"Send at most {settings.max_decoded_bytes // row_bytes:,} rows at a time.",
        )
