"""The list of datasets, and one dataset with its training form."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.labelling import Words
from service.api.pages import fields
from service.api.pages.fields import Field
from service.api.pages.forms import Form
from service.api.pages.job_form import changed_kinds, class_choices, form_of, job_request
from service.api.pages.labels import aliases_by_model, dataset_labels, dataset_menu
from service.api.pages.rendering import go_to, page, page_router
from service.api.pages.routes.aliases import require_unused
from service.api.pages.routes.jobs import new_token, start_job
from service.api.pages.routes.models import new_name
from service.api.routes import datasets
from service.api.routes.datasets import Dataset, get_dataset
from service.api.routes.jobs import get_job
from service.api.routes.models import list_models
from service.training.dated.time_column import default_times, holds_dates

router = page_router("/datasets")

LISTED, COLUMNS_SHOWN, ROWS_SHOWN, MODELS_SHOWN = 20, 100, 5, 5


@router.get("")
async def show_datasets(
    backend: UsingBackend, cursor: str | None = None, q: Words = None, done: str = ""
) -> Response:
    listed = await dataset_labels(backend, LISTED, cursor, q)
    return await page(
        backend, "datasets.html", datasets=listed, cursor=cursor, query={"q": q}, done=done
    )


@router.get("/{id}")
async def show_dataset(
    backend: UsingBackend,
    id: str,
    first: Annotated[int, Query(ge=0)] = 0,
    job: str | None = None,
    done: str = "",
) -> Response:
    """`first` is the first column to describe. `job` fills the form with that job's settings."""
    dataset, form = await get_dataset(backend, id), None
    if job is not None:
        earlier = await get_job(backend, job)
        request = earlier.request
        if earlier.status == "succeeded":
            # Or a second experiment would take the alias from a model that is in use.
            request = request.model_copy(update={"alias": None, "promote": "if_sound"})
        form = await backend.pools.spool.run(form_of, request, dataset)
    is_reset = job is not None and form is None
    return await _dataset_page(backend, dataset, form or Form(), first, is_reset, done)


@router.post("/{id}")
async def start_training(backend: UsingBackend, request: Request, id: str) -> Response:
    dataset, form = await get_dataset(backend, id), Form()
    with form.keeping_problem(request):
        await form.read(request)
        # `turn` asks for another page of columns, with the form as it is.
        if not form.get("turn"):
            wanted = await backend.pools.spool.run(job_request, form, dataset)
            if wanted.alias and not form.get("promote"):
                await require_unused(
                    backend, wanted.alias, "To let this job take it, answer", "promote"
                )
            return await start_job(backend, wanted, form)
    first = form.get("turn") or form.get("first")
    return await _dataset_page(backend, dataset, form, int(first[:9]) if first.isdecimal() else 0)


@router.post("/{id}/name")
async def rename_dataset(backend: UsingBackend, request: Request, id: str) -> Response:
    dataset = await datasets.label_dataset(backend, id, await new_name(request))
    return go_to(f"/datasets/{dataset.id}?done=renamed")


@router.post("/{id}/delete")
async def remove_dataset(backend: UsingBackend, id: str) -> Response:
    await datasets.delete_dataset(backend, id)
    return go_to("/datasets?done=dataset_deleted")


async def _dataset_page(
    backend: Backend,
    dataset: Dataset,
    form: Form,
    first: int = 0,
    is_reset: bool = False,
    done: str = "",
) -> Response:
    classes = await backend.pools.spool.run(
        lambda: {
            place: menu
            for place, each in enumerate(dataset.columns)
            if (menu := class_choices(each))
        }
    )
    target = {str(place): menu for place, menu in classes.items()}.get(form.get("target"), {})
    first_fields = [replace(fields.POSITIVE_CLASS, choices=target), fields.PRESET, fields.NAME]
    checks = [
        await _holdout_field(backend, dataset, form) if each is fields.HOLDOUT_DATASET else each
        for each in fields.CHECKS
    ]
    # Without dates, few tables have an order in time, so the field is tucked away.
    if any(map(holds_dates, dataset.columns)):
        first_fields.insert(1, await _time_field(backend, dataset))
    else:
        checks.insert(0, fields.TIME_COLUMN)
    return await page(
        backend,
        "dataset.html",
        form.status,
        dataset=dataset,
        form=form,
        is_reset=is_reset,
        done=done,
        models=await list_models(backend, MODELS_SHOWN, dataset_id=dataset.id),
        aliases=await aliases_by_model(backend),
        token=new_token(),
        class_choices=classes,
        first_fields=first_fields,
        checks=checks,
        changed_kinds=changed_kinds(form, dataset),
        first=min(first, len(dataset.columns) - 1),
        step=COLUMNS_SHOWN,
        rows=await datasets.read_rows(backend, dataset.id, ROWS_SHOWN),
    )


async def _holdout_field(backend: Backend, dataset: Dataset, form: Form) -> Field:
    choices = fields.HOLDOUT_DATASET.choices | await dataset_menu(backend)
    choices.pop(dataset.id, None)
    if chosen := form.get(fields.HOLDOUT_DATASET.name):
        choices.setdefault(chosen, chosen)
    return replace(fields.HOLDOUT_DATASET, choices=choices)


async def _time_field(backend: Backend, dataset: Dataset) -> Field:
    times = await backend.pools.storage.run(
        lambda: default_times(datasets.open_table(backend, dataset.id))
    )
    return replace(
        fields.TIME_COLUMN, placeholder=f"Automatic: {times.spec.name if times else 'none'}"
    )
