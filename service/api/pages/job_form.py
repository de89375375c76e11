"""The training form to a job's request, and back."""

from contextlib import suppress

from service.api.pages import fields
from service.api.pages.forms import Form, validated
from service.api.pages.spelling import setting
from service.api.routes.datasets import Dataset
from service.errors import InvalidInput
from service.training.request import JobRequest, JobSpec

COLUMN_FIELDS = [field.name for field in fields.JOB if field.control == "column"]


def job_request(form: Form, dataset: Dataset) -> JobRequest:
    names = {str(position): column.name for position, column in enumerate(dataset.columns)}
    job = form.given((fields.TARGET, *fields.ROWS, *fields.CHECKS))
    for name in job.keys() & COLUMN_FIELDS:
        if job[name] not in names:
            raise InvalidInput("unknown_column", f"Choose one of the columns for `{name}`.", name)
        job[name] = names[job[name]]

    job["params"] = form.given(fields.PARAMS)
    if grid := form.given(fields.GRID):
        job["grid"] = {name.removeprefix(fields.GRID_PREFIX): grid[name] for name in grid}

    left_out, used = form.every("exclude"), form.every("features")
    job["exclude"] = [name for place, name in names.items() if place in left_out] or None
    if used:
        roles = {job.get(name) for name in COLUMN_FIELDS}
        job["features"] = [
            column.name
            for place, column in zip(names, dataset.columns, strict=True)
            if column.name not in roles and (place in used or not column.identifier)
        ]
    return validated(JobRequest, job | {"dataset_id": dataset.id})


def form_of(request: JobSpec, dataset: Dataset) -> Form | None:
    """None if the form cannot say all that the request does."""
    places = {column.name: str(position) for position, column in enumerate(dataset.columns)}
    job = request.model_dump(exclude_defaults=True)
    pairs = [(name, places.get(job.pop(name), "")) for name in job.keys() & COLUMN_FIELDS]
    pairs += [("exclude", places.get(name, "")) for name in job.pop("exclude", ())]
    features = set(job.pop("features", ()))
    pairs += [
        ("features", places[column.name])
        for column in dataset.columns
        if column.identifier and column.name in features
    ]
    grid = {fields.GRID_PREFIX + name: values for name, values in job.pop("grid", {}).items()}
    for name, value in (job.pop("params", {}) | grid | job).items():
        pairs.append((name, ", ".join(map(setting, value if isinstance(value, list) else [value]))))
    form = Form(pairs)
    offered = all(form.get(field.name) in field.choices for field in _fixed_choices())
    with suppress(InvalidInput):
        if offered and job_request(form, dataset).model_dump() == request.model_dump():
            return form
    return None


def _fixed_choices() -> list[fields.Field]:
    return [field for field in fields.JOB if field.choices and field is not fields.HOLDOUT_DATASET]
