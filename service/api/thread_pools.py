"""Threads for blocking work, in separate pools so that one kind of work cannot hold up another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar

from service.budget import Budget
from service.errors import Busy
from service.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

QUICK_THREADS = 8
# The budget of the request that the present task serves.
REQUEST_BUDGET: ContextVar[Budget | None] = ContextVar("request_budget", default=None)


class ThreadPool:
    """A fixed number of threads with a bounded line in front. Call it from the event loop.

    Work in a `budgeted` pool counts against its request's budget, and stops with the request.
    """

    def __init__(
        self, name: str, threads: int, most_waiting: int | None = None, *, budgeted: bool = True
    ) -> None:
        self._budgeted = budgeted
        self._name = name
        self._threads = threads
        self._most_waiting = most_waiting
        self._admitted = 0
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=name)

    @property
    def is_idle(self) -> bool:
        return not self._admitted

    async def run(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        if self._most_waiting is not None and self._admitted >= self._threads + self._most_waiting:
            raise Busy(
                "too_many_requests",
                f"{self._most_waiting} {self._name} requests are already waiting "
                "(FOREST_MAX_WAITING_REQUESTS). Try again shortly.",
            )
        self._admitted += 1
        try:
            call = partial(function, *args, **kwargs)
            if self._budgeted and (budget := REQUEST_BUDGET.get()):
                call = partial(budget.run, call)
            return await asyncio.get_running_loop().run_in_executor(self._pool, call)
        finally:
            self._admitted -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class ThreadPools:
    def __init__(self, settings: Settings) -> None:
        heavy, waiting = settings.max_heavy_requests, settings.max_waiting_requests
        # Short queries.
        self.database = ThreadPool("database", QUICK_THREADS, budgeted=False)
        # Temporary files and short bodies; apart, so that an absent database does not hold them up.
        self.spool = ThreadPool("spool", QUICK_THREADS, budgeted=False)
        # Reading models into the cache, for all the requests that wait for one.
        self.loading = ThreadPool("loading", max(2, heavy), budgeted=False)
        # Reading a stored table, or deleting a table or model.
        self.storage = ThreadPool("storage", 2 * heavy)
        # JSON predictions too large for the event loop, yet short.
        self.prediction = ThreadPool("prediction", max(2, settings.threads))
        # Whole tables and model files, in or out.
        self.files = ThreadPool("file", heavy, waiting)
        # Explanations, partial dependence, evaluation and very large JSON predictions.
        self.analysis = ThreadPool("analysis", heavy, waiting)
        # One thread: drawing is plain Python, so a second would only slow the event loop further.
        self.charts = ThreadPool("chart", 1, waiting)

    def close(self) -> None:
        for pool in vars(self).values():
            pool.close()
