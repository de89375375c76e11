"""Long polling: one query, repeated, tells every waiting request when its job has ended."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from service.api.thread_pools import ThreadPool
from service.errors import ServiceError
from service.store.records import JobRecord
from service.store.store import Store

# The end of a job is noticed within this share of its age, and within these bounds.
PAUSE_SHARE = 0.03
SHORTEST_PAUSE = 0.005
LONGEST_PAUSE = 0.25
# SQLite's file shows a change for far less than a query costs. While it shows none, there is a
# query only after this many pauses.
QUIET_PAUSES = 5


@dataclass(frozen=True, eq=False)
class _Waiter:
    job_id: str
    # The job's start on this process's monotonic clock.
    since: float
    answer: "asyncio.Future[JobRecord | None]"


class JobWatch:
    def __init__(self, store: Store, pool: ThreadPool) -> None:
        self._store = store
        self._lane = pool
        self._waiters: set[_Waiter] = set()
        self._nudge = asyncio.Event()
        self._polling: asyncio.Task[None] | None = None
        self.closed = False

    async def wait(self, job: JobRecord, seconds: float) -> JobRecord:
        """The job once it has ended, or as it stands after `seconds` or at shutdown."""
        if job.finished or seconds <= 0 or self.closed:
            return job
        age = max(0.0, time.time() - job.created_at.timestamp())
        waiter = _Waiter(job.id, time.monotonic() - age, asyncio.get_running_loop().create_future())
        self._waiters.add(waiter)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        self.nudge()
        try:
            await asyncio.wait([waiter.answer], timeout=seconds)
        finally:
            self._waiters.discard(waiter)
        ended = waiter.answer.result() if waiter.answer.done() else None
        return ended or await self._lane.run(self._store.jobs.get, job.id)

    def nudge(self) -> None:
        """Cuts the present pause short."""
        self._nudge.set()

    def close(self) -> None:
        self.closed = True
        while self._waiters:
            self._waiters.pop().answer.set_result(None)

    async def _poll(self) -> None:
        database = self._store.database
        seen, next_query = None, 0.0
        while self._waiters:
            youngest = time.monotonic() - max(waiter.since for waiter in self._waiters)
            pause = min(max(PAUSE_SHARE * youngest, SHORTEST_PAUSE), LONGEST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudge.wait(), pause)
            changed, now = database.changed_at(), time.monotonic()
            if changed and changed == seen and now < next_query and not self._nudge.is_set():
                continue
            seen, next_query = changed, now + pause * QUIET_PAUSES
            self._nudge.clear()
            # The database may be back before the wait is over; if not, the last look says so.
            with suppress(ServiceError):
                await self._answer_ended()

    async def _answer_ended(self) -> None:
        ids = {waiter.job_id for waiter in self._waiters}
        ended = {job.id: job for job in await self._lane.run(self._store.jobs.finished, ids)}
        for waiter in [waiter for waiter in self._waiters if waiter.job_id in ended]:
            self._waiters.remove(waiter)
            waiter.answer.set_result(ended[waiter.job_id])
