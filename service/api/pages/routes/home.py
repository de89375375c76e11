"""The first page, which takes an upload, and the files that every page loads."""

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from service.api.backend import Backend, UsingBackend
from service.api.pages import fields
from service.api.pages.forms import Form, validated
from service.api.pages.labels import aliases_by_model, dataset_labels, datasets_by_id
from service.api.pages.rendering import asset, go_to, page, page_router
from service.api.routes.datasets import UploadOptions, add_dataset
from service.api.routes.jobs import list_jobs
from service.api.routes.models import list_models
from service.api.uploads import receive_upload

router = page_router()

RECENT = 5
ASSET_TYPES = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}


@router.get("/")
async def show_home(backend: UsingBackend) -> Response:
    return await _home(backend, Form())


@router.post("/")
async def take_upload(backend: UsingBackend, request: Request) -> Response:
    form, names = Form(), [field.name for field in fields.UPLOAD]
    with form.keeping_problem(request):
        async with receive_upload(request, backend.pools.spool, names, hashed=True) as upload:
            form.fill(upload.fields)
            options = validated(UploadOptions, form.given(fields.UPLOAD))
            dataset = await add_dataset(backend, upload, options)
        return go_to(f"/datasets/{dataset.id}")
    return await _home(backend, form)


async def _home(backend: Backend, form: Form) -> Response:
    # A job that succeeded is listed as its model, and one that failed for as long as it is recent.
    jobs = [
        job
        for place, job in enumerate((await list_jobs(backend)).items)
        if job.finished_at is None or (job.status == "failed" and place < RECENT)
    ]
    return await page(
        backend,
        "home.html",
        form.status,
        form=form,
        jobs=jobs,
        job_datasets=await datasets_by_id(backend, (job.request.dataset_id for job in jobs)),
        models=await list_models(backend, RECENT),
        aliases=await aliases_by_model(backend),
        datasets=await dataset_labels(backend, RECENT),
    )


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    if name not in ASSET_TYPES:
        raise HTTPException(404)
    headers = {"cache-control": "private, max-age=31536000"}
    return Response(asset(name), headers=headers, media_type=ASSET_TYPES[name])
