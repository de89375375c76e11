"""Training jobs."""

from datetime import datetime
from typing import Annotated

from fastapi import Header, Query, Request, Response
from pydantic import BaseModel, Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.labelling import TagFilter, Words
from service.api.openapi import json_body
from service.api.routes.datasets import open_table
from service.api.routing import PAGE_SIZE, Cursor, Limit, NextCursor, resource_router
from service.errors import InvalidInput, NotFound, Notice
from service.store.listing import Search
from service.store.records import JobRecord, Status
from service.training.planning import check_job
from service.training.production.promotion import check_promotion
from service.training.request import JobRequest, JobSpec

router = resource_router("/v1/jobs", "jobs")

LONGEST_WAIT = 60
Wait = Annotated[
    float, Query(ge=0, description="Seconds to wait for the job to end; 60 at the most.")
]


class JobError(BaseModel):
    code: str
    detail: str


class Job(BaseModel):
    id: str
    status: Status
    progress: float = Field(description="From 0 to 1; it restarts with each attempt.")
    attempt: int
    model_id: str | None
    error: JobError | None = Field(description="Why it failed or, if it runs, what holds it up.")
    warnings: list[Notice] = Field(description="`not_promoted`, if it left its alias where it was.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    request: JobSpec


class JobList(BaseModel):
    items: list[Job]
    next_cursor: NextCursor


@router.post("", status_code=202, openapi_extra=json_body(JobRequest))
async def create_job(
    backend: UsingBackend,
    request: Request,
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(alias="Idempotency-Key", description="A repeated key returns the first job."),
    ] = None,
    wait: Wait = 0,
) -> Job:
    """Queue a training job. Whatever can be checked before training is checked here."""
    job = await submit_job(backend, await read_json(request, JobRequest), idempotency_key)
    response.headers["location"] = f"{router.prefix}/{job.id}"
    return await get_job(backend, job.id, wait) if wait else job


async def submit_job(
    backend: Backend, request: JobRequest, idempotency_key: str | None = None
) -> Job:
    jobs, wanted = backend.store.jobs, request.model_dump(mode="json")

    def submit() -> JobRecord:
        # Before the checks: the first job's dataset may be gone by now.
        if idempotency_key and (first := jobs.with_key(idempotency_key)):
            return first
        holdout_id, dataset = request.holdout_dataset_id, None
        try:
            dataset = open_table(backend, request.dataset_id)
            holdout = None if holdout_id is None else open_table(backend, holdout_id)
            interface = check_job(request, dataset, holdout, backend.settings)
            incumbent = backend.store.aliases.incumbent(request.alias) if request.alias else None
            check_promotion(request, interface, incumbent.listing if incumbent else None)
            return jobs.add(wanted, idempotency_key)
        except NotFound as error:
            # The route exists; it is the request that names something which does not.
            field = "holdout_dataset_id" if holdout_id and dataset is not None else "dataset_id"
            raise InvalidInput(error.code, error.detail, field) from None

    job = _job(backend, await backend.pools.storage.run(submit))
    if job.request.model_dump() != request.model_dump():
        raise InvalidInput(
            "idempotency_key_reused",
            f"This Idempotency-Key made job {job.id} from a different request. "
            "Use a new key for a new job.",
        )
    return job


@router.get("")
async def list_jobs(
    backend: UsingBackend,
    limit: Limit = PAGE_SIZE,
    cursor: Cursor = None,
    q: Words = None,
    tag: TagFilter = None,
    status: Annotated[list[Status] | None, Query(description="Repeat it to allow several.")] = None,
) -> JobList:
    page = await backend.pools.database.run(
        backend.store.jobs.page, limit, cursor, Search(q, tag), status
    )
    items = [_job(backend, record) for record in page.items]
    return JobList(items=items, next_cursor=page.next_cursor)


@router.get("/{id}")
async def get_job(
    backend: UsingBackend,
    id: str,
    wait: Wait = 0,
) -> Job:
    record = await backend.pools.database.run(backend.store.jobs.get, id)
    return _job(backend, await backend.job_watch.wait(record, min(wait, LONGEST_WAIT)))


@router.post("/{id}/cancel")
async def cancel_job(backend: UsingBackend, id: str) -> Job:
    """A job that has already ended stays as it is."""
    record = await backend.pools.database.run(backend.store.jobs.cancel, id)
    backend.job_watch.nudge()
    return _job(backend, record)


def _job(backend: Backend, record: JobRecord) -> Job:
    job = Job(**vars(record) | {"warnings": record.warnings or []})
    if job.status == "succeeded" and job.request.alias:
        backend.models.notice_alias(job.request.alias, job.model_id)
    return job
