"""What operators and their tools ask."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from service.api.backend import UsingBackend
from service.api.problems import shutting_down
from service.errors import Unavailable

router = APIRouter(tags=["health"])

READY_SECONDS = 5


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/health/live")
async def check_live() -> Health:
    """The process answers. It does not ask the database."""
    return Health(status="ok")


@router.get("/health/ready")
async def check_ready(backend: UsingBackend) -> Health:
    """The database answers, and the process is not shutting down."""
    if backend.job_watch.closed:
        raise shutting_down()
    try:
        await asyncio.wait_for(backend.pools.database.run(backend.store.ping), READY_SECONDS)
    except TimeoutError:
        raise Unavailable(
            "database_unavailable", "The database does not answer. Try again shortly."
        ) from None
    return Health(status="ok")


@router.get("/metrics", include_in_schema=False)
async def get_metrics(backend: UsingBackend) -> Response:
    def render() -> bytes:
        backend.traffic.flush()
        return backend.metrics.render(backend.store)

    text = await backend.pools.database.run(render)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
