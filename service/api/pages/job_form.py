"""The training form to a job's request, and back."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from service.api.pages import fields
from service.api.pages.forms import Form, validated
from service.api.pages.spelling import setting
from service.api.routes.datasets import Dataset
from service.errors import InvalidInput
from service.tabular.columns import Column
from service.tabular.parsing.levels import spelled
from service.training.request import DecisionRequest, JobRequest, JobSpec, StrictRequest
from service.training.target import default_positive

COLUMN_FIELDS = [field.name for field in fields.JOB if field.control == "column"]
# A column that has one of these roles is no feature.
ROLES = ("target", "weight_column", "group_column")
# Their choices depend on the dataset.
OPEN_MENUS = (fields.HOLDOUT_DATASET, fields.POSITIVE_CLASS)


def job_request(form: Form, dataset: Dataset) -> JobRequest:
    columns = {str(position): column for position, column in enumerate(dataset.columns)}
    job = form.given((*fields.FIRST, *fields.ROWS, *fields.CHECKS))
    for name in job.keys() & COLUMN_FIELDS:
        if job[name] not in columns:
            raise InvalidInput("unknown_column", f"Choose one of the columns for `{name}`.", name)
        job[name] = columns[job[name]].name

    job["params"] = form.given(fields.PARAMS)
    job["grid"] = _nested(form, fields.GRID) or None
    job["decision"] = decision_in(form)
    kinds = {column.name: form.get(f"kinds.{place}") for place, column in columns.items()}
    job["kinds"] = {name: kind for name, kind in kinds.items() if kind} or None

    left_out, used = form.every("exclude"), form.every("features")
    job["exclude"] = [column.name for place, column in columns.items() if place in left_out] or None
    if used:
        roles = {job.get(name) for name in ROLES}
        job["features"] = [
            column.name
            for place, column in columns.items()
            if column.name not in roles
            and (place in used or kinds[column.name] or not column.identifier)
        ]
    return validated(JobRequest, job | {"dataset_id": dataset.id})


def changed_kinds(form: Form, dataset: Dataset) -> list[fields.Field]:
    """The menus of the columns whose kind the form changes, for a refusal to show."""
    choices = {"": "As it was read"} | fields.KINDS
    return [
        fields.choice(f"kinds.{place}", f"Kind of {column.name}", "", choices)
        for place, column in enumerate(dataset.columns)
        if form.get(f"kinds.{place}")
    ]


def class_choices(column: Column) -> dict[str, str]:
    """The menu of positive classes for a target of two values, or else none."""
    counts: dict[Any, float] = {}
    if column.n_distinct == 2 and column.top_levels:
        counts = {level.value: level.count for level in column.top_levels}
    elif column.n_distinct == 2 and column.mean is not None:
        low, high = float(column.min or 0), float(column.max or 0)
        counts = {column.min: high - column.mean, column.max: column.mean - low}
    if len(counts) != 2:
        return {}
    classes = sorted(counts)
    usual = classes[default_positive(classes, [counts[label] for label in classes])]
    return {"": f"Automatic: {spelled(usual)}"} | {spelled(each): spelled(each) for each in classes}


def decision_in(form: Form) -> DecisionRequest | None:
    given = _nested(form, fields.DECISION)
    return validated(_WithDecision, {"decision": given}).decision if given else None


class _WithDecision(StrictRequest):
    """So that a refusal names its field as a job nests it."""

    decision: DecisionRequest


def _nested(form: Form, group: Iterable[fields.Field]) -> dict[str, Any]:
    return {name.partition(".")[2]: value for name, value in form.given(group).items()}


def form_of(request: JobSpec, dataset: Dataset) -> Form | None:
    """None if the form cannot say all that the request does, its tags aside."""
    places = {column.name: str(position) for position, column in enumerate(dataset.columns)}
    if request.positive_class is not None:
        request = request.model_copy(update={"positive_class": spelled(request.positive_class)})
    job = request.model_dump(exclude_defaults=True)
    pairs = [(name, places.get(job.pop(name), "")) for name in job.keys() & COLUMN_FIELDS]
    pairs += [("exclude", places.get(name, "")) for name in job.pop("exclude", ())]
    pairs += [(f"kinds.{places.get(name)}", kind) for name, kind in job.pop("kinds", {}).items()]
    features = set(job.pop("features", ()))
    pairs += [
        ("features", places[column.name])
        for column in dataset.columns
        if column.identifier and column.name in features
    ]
    for outer in ("grid", "decision"):
        job |= {f"{outer}.{name}": value for name, value in job.pop(outer, {}).items()}
    if fields.TOP.name in job:
        job[fields.TOP.name] = f"{100 * job[fields.TOP.name]:.10g}%"
    for name, value in (job.pop("params", {}) | job).items():
        pairs.append((name, ", ".join(map(setting, value if isinstance(value, list) else [value]))))
    form = Form(pairs)
    menus = [field for field in fields.JOB if field.choices and field not in OPEN_MENUS]
    with suppress(InvalidInput):
        again = job_request(form, dataset).model_dump(exclude={"tags"})
        is_offered = all(form.get(field.name) in field.choices for field in menus)
        if is_offered and again == request.model_dump(exclude={"tags"}):
            return form
    return None
