"""What the routes of one process share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Scope

from service.api.access_log import AccessLog
from service.api.batching import Batcher
from service.api.job_watch import JobWatch
from service.api.metrics import Telemetry
from service.api.model_cache import ModelCache
from service.api.thread_pools import ThreadPools
from service.api.traffic import Traffic
from service.settings import Settings
from service.store.store import Store


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.pools = ThreadPools(settings)
        self.metrics = Telemetry()
        self.models = ModelCache(self.store, self.pools, self.metrics, settings)
        self.batcher = Batcher()
        self.job_watch = JobWatch(self.store, self.pools.database)
        self.traffic = Traffic(self.store, self.pools.database, self.metrics)
        self._access_log = AccessLog()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._access_log.start()
        refreshing = asyncio.create_task(self.models.keep_fresh())
        flushing = asyncio.create_task(self.traffic.keep_flushing())
        try:
            yield
        finally:
            refreshing.cancel()
            flushing.cancel()
            self.job_watch.close()
            self.pools.close()
            self.traffic.flush()
            self.store.close()
            self._access_log.stop()

    def record_request(self, scope: Scope, status: int, seconds: float) -> None:
        self.metrics.count_request(scope, status, seconds)
        if self.settings.access_log:
            self._access_log.add(scope, status, seconds)


async def backend_of(request: Request) -> Backend:
    return request.scope["backend"]


# As a route's argument, so that the route is also a plain function of a backend.
UsingBackend = Annotated[Backend, Depends(backend_of)]
