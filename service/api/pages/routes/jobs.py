"""The list of jobs, and one job's progress."""

import hashlib
import secrets
from typing import Literal, get_args

from fastapi import Response

from service.api.backend import Backend, UsingBackend
from service.api.labelling import Words
from service.api.pages.forms import Form
from service.api.pages.labels import datasets_by_id
from service.api.pages.rendering import go_to, page, page_router
from service.api.routes.jobs import cancel_job, get_job, list_jobs, submit_job
from service.store.records import Status
from service.training.request import JobRequest

router = page_router("/jobs")

# A small job ends within this, and goes straight to its report.
PATIENCE_SECONDS = 0.3
LISTED = 20


@router.get("")
async def show_jobs(
    backend: UsingBackend,
    cursor: str | None = None,
    q: Words = None,
    status: Status | Literal[""] = "",
) -> Response:
    jobs = await list_jobs(backend, LISTED, cursor, q=q, status=[status] if status else None)
    datasets = await datasets_by_id(backend, (job.request.dataset_id for job in jobs.items))
    return await page(
        backend,
        "jobs.html",
        jobs=jobs,
        datasets=datasets,
        cursor=cursor,
        query={"q": q, "status": status},
        statuses=get_args(Status),
    )


@router.get("/{id}")
async def show_job(backend: UsingBackend, id: str) -> Response:
    job = await get_job(backend, id, PATIENCE_SECONDS)
    if job.status == "succeeded":
        return go_to(f"/models/{job.model_id}")
    return await page(backend, "job.html", job=job)


@router.post("/{id}/cancel")
async def stop_job(backend: UsingBackend, id: str) -> Response:
    return go_to(f"/jobs/{(await cancel_job(backend, id)).id}")


def new_token() -> str:
    """For a form that starts a job."""
    return secrets.token_hex(8)


async def start_job(backend: Backend, request: JobRequest, form: Form) -> Response:
    """A form that is sent twice, with one token and the same settings, starts one job."""
    token = form.get("token")
    key = token and hashlib.sha256(f"{token} {request.model_dump_json()}".encode()).hexdigest()
    job = await submit_job(backend, request, key or None)
    if job.status in ("failed", "cancelled"):
        # The Back button brought the old form back, for another try.
        job = await submit_job(backend, request)
    return go_to(f"/jobs/{job.id}")
