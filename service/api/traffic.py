"""Counts of the rows that this process has served, on their way to the database."""

import asyncio
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from service.api.access_log import log_failure
from service.api.metrics import Telemetry
from service.api.model_cache import Served
from service.api.thread_pools import ThreadPool
from service.errors import Notice, ServiceError
from service.model.monitoring.reference import Reference
from service.settings import MIB
from service.store.served import DAY_SECONDS, ServedDay
from service.store.store import Store

FLUSH_SECONDS = 1.0
# While the database is away, the oldest counts are dropped past this.
MOST_PENDING_BYTES = 64 * MIB
# Up to here rows are counted in place. More are counted apart, so that the lock is held briefly.
FEW_VALUES = 2_000


class Pending(NamedTuple):
    reference: Reference
    counts: np.ndarray
    # By the alias or id that was called.
    rows: dict[str, int]


class Traffic:
    """Counting is thread-safe, and never waits for the database."""

    def __init__(self, store: Store, pool: ThreadPool, metrics: Telemetry) -> None:
        self._store = store
        self._pool = pool
        self._metrics = metrics
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        # By model id and day, oldest first.
        self._pending: dict[tuple[str, float], Pending] = {}

    def count(
        self,
        name: str,
        served: Served,
        matrix: np.ndarray,
        outputs: np.ndarray,
        unseen: Mapping[int, int],
    ) -> list[Notice]:
        """Counts rows that were predicted under `name`, and returns the warnings about them."""
        reference = served.model.reference
        if matrix.size > FEW_VALUES and len(matrix) > 1:
            return self.add(name, served, reference.counted(matrix, outputs, unseen))
        with self._lock:
            counts = self._counts_for(name, served, len(matrix))
            if not reference.count(counts, matrix, outputs, unseen):
                return []
        return reference.warnings(reference.counted(matrix, outputs, unseen))

    def add(self, name: str, served: Served, counts: np.ndarray) -> list[Notice]:
        """The same, for rows that the model's reference has already counted."""
        with self._lock:
            pending = self._counts_for(name, served, int(counts[0].sum()))
            pending += counts
        return served.model.reference.warnings(counts)

    def _counts_for(self, name: str, served: Served, n_rows: int) -> np.ndarray:
        key = served.id, time.time() // DAY_SECONDS
        pending = self._pending.get(key)
        if pending is None:
            reference = served.model.reference
            pending = self._pending[key] = Pending(reference, np.zeros(reference.shape), {})
        _, counts, rows = pending
        rows[name] = rows.get(name, 0) + n_rows
        return counts

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            if self._pending:
                await self._pool.run(self.flush)

    def flush(self) -> None:
        """Blocks, and raises nothing. What cannot be stored now waits for the next call."""
        with self._flushing:
            with self._lock:
                taken, self._pending = self._pending, {}
            try:
                self._write(taken)
            except ServiceError:
                self._put_back(taken)
            except Exception as error:
                log_failure("served counts were lost", error)

    def _write(self, taken: dict[tuple[str, float], Pending]) -> None:
        days = []
        for (model_id, day), (reference, counts, rows) in taken.items():
            while rows:
                name, n_rows = rows.popitem()
                self._metrics.count_predictions("" if name == model_id else name, n_rows)
            days.append((model_id, ServedDay(int(day), counts.ravel(), reference.training.ravel())))
        if days:
            self._store.served.add(days)

    def _put_back(self, taken: dict[tuple[str, float], Pending]) -> None:
        size = sum(each.counts.nbytes + each.reference.nbytes for each in taken.values())
        while size > MOST_PENDING_BYTES:
            dropped = taken.pop(next(iter(taken)))
            size -= dropped.counts.nbytes + dropped.reference.nbytes
        with self._lock:
            for key, newer in self._pending.items():
                if key in taken:
                    np.add(newer.counts, taken[key].counts, out=newer.counts)
            self._pending = taken | self._pending
