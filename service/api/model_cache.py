"""Loaded models by id or alias, bounded by bytes. All of it runs on the event loop."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from service.api.access_log import log_failure
from service.api.metrics import Telemetry
from service.api.thread_pools import ThreadPools
from service.errors import NotFound, ServiceError
from service.model.file.archive import load_model
from service.model.model import Model
from service.settings import Settings
from service.store.records import not_found
from service.store.store import Store

REFRESH_SECONDS = 0.5


class Served(NamedTuple):
    id: str
    model: Model


class ModelCache:
    """A cached model is served with no query. A background query notices others' changes."""

    def __init__(
        self, store: Store, pools: ThreadPools, metrics: Telemetry, settings: Settings
    ) -> None:
        self._store = store
        self._lanes = pools
        self._metrics = metrics
        self._settings = settings
        # By id, the least recently used first.
        self._models: OrderedDict[str, Served] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._aliases: dict[str, str] = {}
        self._loads: dict[str, asyncio.Task[Served]] = {}
        # Counts changes made through this process. What was read before one may be stale.
        self._changes = 0

    async def get(self, name: str) -> Served:
        served = self._models.get(self._aliases.get(name, name))
        if served is not None:
            self._models.move_to_end(served.id)
            self._metrics.cache_hits.inc()
            return served
        self._metrics.cache_misses.inc()
        model_id = await self._resolve(name)
        while True:
            try:
                return self._models.get(model_id) or await self._load_once(model_id)
            except NotFound:
                # An alias may have moved on, and its old model been deleted, since it was read.
                gone, model_id = model_id, await self._resolve(name)
                if model_id == gone:
                    raise

    def if_loaded(self, model_id: str) -> Model | None:
        """Loads nothing, and does not count as a use."""
        served = self._models.get(model_id)
        return served.model if served else None

    def notice_alias(self, name: str, model_id: str | None) -> None:
        """A client is being told where the alias points, and will expect that from now on."""
        if self._aliases.get(name, "") != model_id:
            self._aliases.pop(name, None)
            self._changes += 1

    def notice_deletion(self, model_id: str) -> None:
        self._changes += 1
        # A load that is under way still answers those who asked for it, but is not kept.
        self._loads.pop(model_id, None)
        self._models.pop(model_id, None)
        self._sizes.pop(model_id, None)
        self._trim()

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                # While the database is away, what is cached goes on serving.
                with suppress(ServiceError):
                    await self._refresh()
            except Exception as error:
                log_failure("cache refresh failed", error)

    async def _refresh(self) -> None:
        aliases, ids = dict(self._aliases), list(self._models)
        if not aliases and not ids:
            return
        found = await self._lanes.database.run(self._store.models.resolve, [*aliases, *ids])
        # Only ever forgets, so a stale answer cannot undo a newer one.
        for name, model_id in aliases.items():
            if found.get(name) != model_id:
                self.notice_alias(name, None)
        for model_id in ids:
            if model_id not in found:
                self.notice_deletion(model_id)

    async def _resolve(self, name: str) -> str:
        changes = self._changes
        found = await self._lanes.database.run(self._store.models.resolve, [name])
        if name not in found:
            raise not_found("model", name)
        if found[name] != name and changes == self._changes:
            self._aliases[name] = found[name]
        return found[name]

    async def _load_once(self, model_id: str) -> Served:
        if model_id not in self._loads:
            self._loads[model_id] = asyncio.create_task(self._load(model_id))
        # Shielded, because the requests that wait for it share it.
        return await asyncio.shield(self._loads[model_id])

    async def _load(self, model_id: str) -> Served:
        try:
            served, size = await self._lanes.loading.run(self._read, model_id)
        finally:
            if is_wanted := self._loads.get(model_id) is asyncio.current_task():
                del self._loads[model_id]
        self._metrics.cache_loads.inc()
        if is_wanted:
            self._models[model_id], self._sizes[model_id] = served, size
            self._trim()
        return served

    def _read(self, model_id: str) -> tuple[Served, int]:
        """With its size, which is too slow to work out on the event loop."""
        model = load_model(self._store.models.archive(model_id), self._settings)
        return Served(model_id, model), model.nbytes

    def _trim(self) -> None:
        """The newest model stays even if it alone is too large: it is in memory to be used."""
        size = sum(self._sizes.values())
        while size > self._settings.cache_bytes and len(self._models) > 1:
            size -= self._sizes.pop(self._models.popitem(last=False)[0])
            self._metrics.cache_evictions.inc()
        self._metrics.cache_bytes.set(size)
        self._metrics.cache_models.set(len(self._models))
