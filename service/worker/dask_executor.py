"""Growing members on a Dask cluster.

Each Dask worker gets a copy of the shared value under a key of its own, and its tasks are pinned to
it. Replicas of one key would be dropped by the scheduler between tasks and sent again, and a worker
that joined later would stay idle. Tasks are pure functions, so one whose worker is lost, or paused
for lack of memory, simply runs again elsewhere.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from operator import length_hint
from typing import Any

from service.errors import ServiceError

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
POLL_SECONDS = 0.25
TASKS_PER_THREAD = 2
# A task costs tens of milliseconds to schedule and fetch, so quick items travel in batches.
TASK_SECONDS = 0.25
MAX_BATCH = 256
MAX_LOSSES = 3


@contextmanager
def connect(address: str, check: Callable[[], None]) -> Iterator["DaskExecutor"]:
    """TLS comes from Dask's own configuration. `check` is called during waits, and may raise."""
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError:
        raise ServiceError(
            "dask_not_installed",
            "FOREST_DASK_SCHEDULER is set, but the worker lacks Dask. Install the [dask] extra.",
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise unreachable() from error
    with client:
        try:
            yield DaskExecutor(client, check)
        except Exception as error:
            if isinstance(error, CommClosedError) or client.status != "running":
                raise unreachable() from error
            raise


def unreachable() -> ServiceError:
    return ServiceError(
        "dask_unreachable",
        "The Dask scheduler cannot be reached. Check that it runs, and the worker's "
        "FOREST_DASK_SCHEDULER and TLS settings; then submit the job again.",
    )


@dataclass
class Shared:
    """A value and its copies by worker, which the cluster frees when this is freed."""

    value: Any
    copies: dict[str, Any] = field(default_factory=dict)


@dataclass
class Parcel:
    """Opaque to Dask, which would take a tuple or list apart."""

    content: Any


@dataclass
class Task:
    items: list[Any]
    worker: str = ""
    future: Any = None
    losses: int = 0
    results: list[Any] = field(default_factory=list)
    seconds: float = 0.0


def run_task(function: Callable[[Any, Any], Any], value: Parcel, items: Parcel) -> Parcel:
    started = time.perf_counter()
    results = [function(value.content, item) for item in items.content]
    return Parcel((results, time.perf_counter() - started))


class DaskExecutor:
    def __init__(self, client: Any, check: Callable[[], None]) -> None:
        self._client = client
        self._check = check
        # Of the workers that take tasks.
        self._threads: dict[str, int] = {}
        self._paused: set[str] = set()
        self._next_look = 0.0

    def share(self, value: Any) -> object:
        return Shared(value)

    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
    ) -> Generator[Any, None, None]:
        remaining = iter(items)
        tasks: deque[Task] = deque()
        batch = 1
        try:
            while True:
                window = TASKS_PER_THREAD * sum(self._workers().values())
                # Near the end, batches shrink so that every thread keeps some work.
                size = min(batch, max(length_hint(remaining, MAX_BATCH * window) // window, 1))
                while len(tasks) < window and (chunk := list(islice(remaining, size))):
                    tasks.append(Task(chunk))
                if not tasks:
                    return
                for task in tasks:
                    if task.future is None or self._is_lost(task):
                        self._submit(task, tasks, function, shared)
                self._check()
                if self._settle(tasks[0]):
                    done = tasks.popleft()
                    pace = len(done.items) / max(done.seconds, 1e-6)
                    batch = min(max(int(pace * TASK_SECONDS), 1), MAX_BATCH)
                    yield from done.results
        finally:
            # Dask cancels a task once nobody holds its future.
            for task in tasks:
                if task.future is not None:
                    task.future.release()

    def _settle(self, task: Task) -> bool:
        """Wait briefly for the task's result. Raises if its function did."""
        with suppress(TimeoutError):
            task.future.exception(POLL_SECONDS)
        if task.future.done() and not self._is_lost(task):
            # The worker can still die before its result is fetched.
            with suppress(CancelledError):
                task.results, task.seconds = task.future.result().content
                return True
        return False

    def _is_lost(self, task: Task) -> bool:
        from distributed import KilledWorker

        status = task.future.status
        if status == "error":
            return isinstance(task.future.exception(), KilledWorker | CancelledError)
        if status == "finished" and task.worker in self._paused:
            return False
        return status in ("cancelled", "lost") or task.worker not in self._threads

    def _submit(self, task: Task, tasks: Iterable[Task], function: Any, shared: Shared) -> None:
        if task.future is not None:
            task.future.release()
            task.future = None
            task.losses += task.worker not in self._paused
            self._next_look = 0.0
        while task.losses < MAX_LOSSES:
            threads = self._workers()
            load = Counter(t.worker for t in tasks if t.future is not None and not t.future.done())
            task.worker = min(threads, key=lambda worker: load[worker] / threads[worker])
            try:
                copy = self._copy_on(task.worker, shared)
            except (OSError, KeyError):
                # The worker has just gone, or paused.
                time.sleep(POLL_SECONDS)
                self._look()
                task.losses += task.worker not in self._paused
                continue
            task.future = self._client.submit(
                run_task, function, copy, Parcel(task.items), workers=[task.worker], pure=False
            )
            return
        raise ServiceError(
            "dask_worker_lost",
            f"The same work lost its Dask worker {MAX_LOSSES} times, most likely for lack of "
            "memory. Each Dask worker must hold the whole binned table.",
        )

    def _copy_on(self, worker: str, shared: Shared) -> Any:
        copy = shared.copies.get(worker)
        if copy is None or copy.status != "finished":
            copy = shared.copies[worker] = self._client.scatter(
                Parcel(shared.value), workers=[worker], hash=False, direct=False, timeout=1
            )
        return copy

    def _workers(self) -> dict[str, int]:
        """The workers that take tasks, with their threads. Waits for one if there is none."""
        if time.monotonic() > self._next_look:
            self._look()
        if not self._threads:
            self._wait_for_worker()
        return self._threads

    def _look(self) -> None:
        # `Client.scheduler_info` would hide the loss of the scheduler behind its last answer.
        if (scheduler := self._client.scheduler) is None:
            raise unreachable()
        workers = self._client.sync(scheduler.identity, n_workers=-1)["workers"]
        self._threads = {
            name: worker["nthreads"]
            for name, worker in workers.items()
            if worker["status"] == "running"
        }
        self._paused = workers.keys() - self._threads.keys()
        self._next_look = time.monotonic() + POLL_SECONDS

    def _wait_for_worker(self) -> None:
        deadline = time.monotonic() + WORKER_WAIT_SECONDS
        # An adaptive cluster starts a worker only when a task waits for one.
        demand = self._client.submit(int, pure=False)
        try:
            while not self._threads:
                if time.monotonic() > deadline:
                    raise self._no_workers()
                self._check()
                time.sleep(POLL_SECONDS)
                self._look()
        finally:
            demand.release()

    def _no_workers(self) -> ServiceError:
        cause = "The Dask cluster had no worker"
        remedy = "Start one"
        if self._paused:
            cause, remedy = "Every Dask worker was paused", "Give them more memory"
        return ServiceError(
            "dask_no_workers",
            f"{cause} for {WORKER_WAIT_SECONDS} seconds. {remedy}, and submit the job again.",
        )
