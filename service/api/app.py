"""The application factory."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.requests import Request
from starlette.responses import Response

from service.api.backend import Backend
from service.api.openapi import build_document
from service.api.pages.failures import answer_failure
from service.api.pages.router import router as pages_router
from service.api.problems import EXPECTED_ERRORS
from service.api.routes import (
    aliases,
    datasets,
    health,
    inference,
    jobs,
    models,
    monitoring,
    predictions,
    reports,
)
from service.api.server.gateway import Gateway
from service.settings import Settings

ROUTERS = (
    datasets.router,
    jobs.router,
    models.router,
    predictions.router,
    reports.router,
    monitoring.router,
    aliases.router,
    inference.router,
    health.router,
    pages_router,
)
DIRECT_ENDPOINTS = (predictions.predict, inference.infer, inference.infer_version)

DESCRIPTION = """\
Upload a table, train a random forest on it, read its out-of-bag scores, and predict.

Errors are RFC 9457 problems with a stable `code`. An unknown field or query parameter is a 422.
A model's alias works wherever its id does.
"""

# The event loop waits this long for the interpreter's lock each time that a busy thread has it,
# and a request needs it several times. Python's default is 5 ms.
SWITCH_SECONDS = 0.0005


def create_app(settings: Settings) -> Gateway:
    """The caller has migrated the database and loaded the kernels."""
    backend = Backend(settings)
    api = FastAPIOffline(
        title="Forest Service",
        version=inference.VERSION,
        description=DESCRIPTION,
        redoc_url=None,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*EXPECTED_ERRORS, Exception), _answer_error),
        lifespan=lambda _: _lifespan(backend),
    )
    for router in ROUTERS:
        api.include_router(router)
    api.openapi = cache(partial(build_document, api))  # type: ignore[method-assign]
    direct_routes = [
        route
        for router in ROUTERS
        for route in router.routes
        if isinstance(route, APIRoute) and route.endpoint in DIRECT_ENDPOINTS
    ]
    return Gateway(api, backend, direct_routes)


async def _answer_error(request: Request, error: Exception) -> Response:
    return answer_failure(error, request.scope)


@asynccontextmanager
async def _lifespan(backend: Backend) -> AsyncIterator[None]:
    async with backend.running():
        sys.setswitchinterval(SWITCH_SECONDS)
        # Or each full collection walks every imported module, while requests wait.
        gc.freeze()
        # Or the requests in flight are enough to start a collection, again and again.
        gc.set_threshold(10_000)
        yield
