"""A job's progress."""

from fastapi import Response

from service.api.backend import UsingBackend
from service.api.pages.rendering import go_to, page, page_router
from service.api.routes.jobs import cancel_job, get_job

router = page_router("/jobs")

# A small job ends within this, and goes straight to its report.
PATIENCE_SECONDS = 0.3


@router.get("/{id}")
async def show_job(backend: UsingBackend, id: str) -> Response:
    job = await get_job(backend, id, PATIENCE_SECONDS)
    if job.status == "succeeded":
        return go_to(f"/models/{job.model_id}")
    return await page(backend, "job.html", job=job)


@router.post("/{id}/cancel")
async def stop_job(backend: UsingBackend, id: str) -> Response:
    return go_to(f"/jobs/{(await cancel_job(backend, id)).id}")
