"""Claiming jobs and seeing each to its end."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TypeVar

from service.errors import ServiceError, Unavailable
from service.model.file.upgrades import to_row
from service.settings import Settings
from service.store.leases import Lease, LeaseLost, Objection
from service.store.models import NewModel
from service.store.store import Store
from service.tabular.table import StoredTable
from service.training.job import train
from service.training.request import JobSpec
from service.worker.dask_executor import connect
from service.worker.heartbeat import Heartbeat, ShuttingDown
from service.worker.promoting import objection_to

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# A new job wakes the worker; this pace is for leases that run out.
IDLE_SECONDS = 0.5
CLEANING_SECONDS = 30
RETRY_SECONDS = 1.0
# How long a finished model is held in memory, waiting for the database or for disk space.
PATIENCE_SECONDS = 600


class Worker:
    """`abandon` must end the process; it is the only way to stop a computation in mid-kernel."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        name: str | None = None,
        abandon: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name or secrets.token_hex(8)
        self.stopping = False
        self._store = store
        self._settings = settings
        self._abandon = abandon
        self._next_cleaning = 0.0

    def stop(self) -> None:
        """Safe in a signal handler. A running job goes back to the queue."""
        self.stopping = True

    def run(self) -> None:
        failing = False
        with closing(self._store.leases.wakeup()) as wakeup:
            while not self.stopping:
                try:
                    self._clean_if_due()
                    if not self.run_next():
                        wakeup.wait(IDLE_SECONDS)
                    failing = False
                except ServiceError as error:
                    if not failing:
                        log.warning(
                            "waiting for the database",
                            extra={"code": error.code, "cause": error.__cause__},
                        )
                    failing = True
                    time.sleep(IDLE_SECONDS)

    def run_next(self) -> bool:
        """Run the oldest waiting job. Returns whether there was one."""
        lease = self._store.leases.claim(self.name)
        if lease is None:
            return False
        log_job("job started", lease)
        heartbeat = Heartbeat(
            self._store.leases,
            lease,
            self._settings,
            is_stopping=lambda: self.stopping,
            on_stuck=partial(self._give_up, lease),
        )
        try:
            with heartbeat:
                model, objection = self._train(lease, heartbeat)
                publish = partial(self._store.leases.succeed, lease, model, objection)
                model_id = self._persist(publish, heartbeat)
            log_job("job succeeded", lease, model_id=model_id)
        except Exception as reason:
            self._settle(lease, reason)
        return True

    def _train(self, lease: Lease, heartbeat: Heartbeat) -> tuple[NewModel, Objection]:
        def load(dataset_id: str) -> StoredTable:
            read = partial(self._store.datasets.parquet, dataset_id)
            return StoredTable(self._persist(read, heartbeat))

        request = JobSpec.model_validate(lease.request)
        source = self._persist(partial(self._store.datasets.get, request.dataset_id), heartbeat)
        with ExitStack() as stack:
            executor = None
            if self._settings.dask_scheduler:
                executor = stack.enter_context(
                    connect(self._settings.dask_scheduler, heartbeat.check)
                )
            # No name here holds the tables, so `train` can free them once it has read them.
            trained = train(
                request,
                load(request.dataset_id),
                load(request.holdout_dataset_id) if request.holdout_dataset_id else None,
                self._settings,
                heartbeat.report,
                executor,
                dataset_name=source.description.get("name"),
                dataset_sha256=source.description.get("sha256"),
            )
        judge = partial(objection_to, trained, request, self._store, self._settings)
        model = NewModel(
            to_row(trained.summary),
            to_row(trained.details),
            trained.archive,
            trained.oob_predictions,
            trained.row_keys,
        )
        return model, self._persist(judge, heartbeat)

    def _persist(self, operation: Callable[[], Result], heartbeat: Heartbeat) -> Result:
        """Wait out an absent database or a full disk, showing the cause on the job meanwhile."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                result = operation()
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                if heartbeat.obstacle is None:
                    log.warning("job waits", extra={"code": error.code, "cause": error.__cause__})
                heartbeat.obstacle = ServiceError(error.code, error.detail)
            else:
                heartbeat.obstacle = None
                return result
            time.sleep(RETRY_SECONDS)
            heartbeat.check()
            # What fills the disk may be a killed writer's chunks, and this may be the only worker.
            with suppress(Unavailable):
                self._clean_if_due()

    def _clean_if_due(self) -> None:
        if time.monotonic() > self._next_cleaning:
            self._next_cleaning = time.monotonic() + CLEANING_SECONDS
            self._store.blobs.remove_orphans()

    def _settle(self, lease: Lease, reason: Exception) -> None:
        """Record why an attempt ended without a model."""
        if isinstance(reason, LeaseLost):
            log_job("job cancelled or taken over", lease)
            return
        if isinstance(reason, ShuttingDown):
            record = partial(self._store.leases.hand_back, lease)
            log_job("job handed back", lease)
        else:
            error = explain_failure(lease, reason)
            record = partial(self._store.leases.fail, lease, error)
            log_job("job failed", lease, code=error.code)
        with suppress(LeaseLost):
            while True:
                try:
                    return record()
                except Unavailable:
                    if self.stopping:
                        # The lease runs out instead, and the job is tried again.
                        return
                    time.sleep(RETRY_SECONDS)

    def _give_up(self, lease: Lease, reason: Exception) -> None:
        self._settle(lease, reason)
        log_job("leaving a computation that has not stopped", lease)
        self._abandon()


def explain_failure(lease: Lease, reason: Exception) -> ServiceError:
    if isinstance(reason, ServiceError):
        return reason
    if isinstance(reason, MemoryError):
        return ServiceError(
            "out_of_memory",
            "The worker ran out of memory. Give it more, or use fewer rows, columns or members.",
        )
    log.error("unexpected failure", exc_info=reason, extra={"job_id": lease.job_id})
    return ServiceError(
        "internal_error",
        f"Training hit a fault in the service ({type(reason).__name__}). "
        "The worker's log has the details under this job's id.",
    )


def log_job(event: str, lease: Lease, **fields: str) -> None:
    log.info(event, extra={"job_id": lease.job_id, "attempt": lease.attempt, **fields})
