"""The list of datasets, and one dataset with its training form."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.pages import fields
from service.api.pages.forms import Form
from service.api.pages.job_form import form_of, job_request
from service.api.pages.labels import dataset_labels, dataset_menu
from service.api.pages.rendering import go_to, page, page_router
from service.api.pages.routes.jobs import new_token, start_job
from service.api.routes import datasets
from service.api.routes.datasets import Dataset, get_dataset
from service.api.routes.jobs import get_job

router = page_router("/datasets")

LISTED, COLUMNS_SHOWN, ROWS_SHOWN = 20, 100, 5


@router.get("")
async def show_datasets(
    backend: UsingBackend, cursor: str | None = None, done: str = ""
) -> Response:
    listed = await dataset_labels(backend, LISTED, cursor)
    return await page(backend, "datasets.html", datasets=listed, cursor=cursor, done=done)


@router.get("/{id}")
async def show_dataset(
    backend: UsingBackend, id: str, first: Annotated[int, Query(ge=0)] = 0, job: str | None = None
) -> Response:
    """`first` is the first column to describe. `job` fills the form with that job's settings."""
    dataset, form = await get_dataset(backend, id), None
    if job is not None:
        earlier = await get_job(backend, job)
        request = earlier.request
        if earlier.status == "succeeded":
            # Or a second experiment would take the alias from a model that is in use.
            request = request.model_copy(update={"alias": None})
        form = await backend.pools.spool.run(form_of, request, dataset)
    is_reset = job is not None and form is None
    return await _dataset_page(backend, dataset, form or Form(), first, is_reset)


@router.post("/{id}")
async def start_training(backend: UsingBackend, request: Request, id: str) -> Response:
    dataset, form = await get_dataset(backend, id), Form()
    with form.keeping_problem(request):
        await form.read(request)
        # `turn` asks for another page of columns, with the form as it is.
        if not form.get("turn"):
            wanted = await backend.pools.spool.run(job_request, form, dataset)
            return await start_job(backend, wanted, form)
    first = form.get("turn") or form.get("first")
    return await _dataset_page(backend, dataset, form, int(first[:9]) if first.isdecimal() else 0)


@router.post("/{id}/delete")
async def remove_dataset(backend: UsingBackend, id: str) -> Response:
    await datasets.delete_dataset(backend, id)
    return go_to("/datasets?done=dataset_deleted")


async def _dataset_page(
    backend: Backend, dataset: Dataset, form: Form, first: int = 0, is_reset: bool = False
) -> Response:
    holdouts = fields.HOLDOUT_DATASET.choices | await dataset_menu(backend)
    holdouts.pop(dataset.id, None)
    if chosen := form.get(fields.HOLDOUT_DATASET.name):
        holdouts.setdefault(chosen, chosen)
    holdout_field = replace(fields.HOLDOUT_DATASET, choices=holdouts)
    return await page(
        backend,
        "dataset.html",
        form.status,
        dataset=dataset,
        form=form,
        is_reset=is_reset,
        token=new_token(),
        checks=[
            holdout_field if each is fields.HOLDOUT_DATASET else each for each in fields.CHECKS
        ],
        first=min(first, len(dataset.columns) - 1),
        step=COLUMNS_SHOWN,
        rows=await datasets.read_rows(backend, dataset.id, ROWS_SHOWN),
    )
