"""The queue as workers see it.

An accepted job is never lost, may run more than once, and publishes at most one model: every write
after the claim requires the job to be running in the same attempt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, and_, or_, select, update

from service.errors import Notice, ServiceError
from service.store.aliases import Aliases, Incumbent, incumbent
from service.store.database import Database
from service.store.models import Models, NewModel
from service.store.records import Json
from service.store.tables import JobRow
from service.store.wakeup import FileWakeup, PostgresWakeup, ring

MAX_ATTEMPTS = 3
WORKER_LOST = ServiceError(
    "worker_lost",
    f"The job lost its worker {MAX_ATTEMPTS} times, most likely for lack of memory. "
    "Give the workers more, or train on fewer rows, columns or members.",
)

# Says why a new model must not take an alias from its present one, if it must not.
Objection = Callable[[Incumbent], Notice | None]


@dataclass(frozen=True)
class Lease:
    job_id: str
    attempt: int
    dataset_id: str
    alias: str | None
    request: Json


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


def error_document(error: ServiceError | None) -> dict[str, str] | None:
    return None if error is None else {"code": error.code, "detail": error.detail}


class Leases:
    def __init__(self, database: Database, models: Models, aliases: Aliases) -> None:
        self._database = database
        self._models = models
        self._aliases = aliases

    def wakeup(self) -> FileWakeup | PostgresWakeup:
        return (FileWakeup if self._database.is_sqlite else PostgresWakeup)(self._database)

    def claim(self, worker: str) -> Lease | None:
        """Take the oldest job that is queued, or whose lease has run out."""
        now = self._database.now
        expired = and_(JobRow.status == "running", JobRow.lease_expires_at < now)
        oldest = (
            select(JobRow.id, JobRow.attempt, JobRow.handed_back)
            .where(or_(JobRow.status == "queued", expired))
            .order_by(JobRow.sequence)
            .limit(1)
        )
        # Look first, so that an idle worker takes no write lock.
        with self._database.read() as connection:
            if connection.execute(oldest).first() is None:
                return None
        with self._database.write() as connection:
            while job := connection.execute(oldest.with_for_update(skip_locked=True)).first():
                change = update(JobRow).where(JobRow.id == job.id)
                if job.attempt - job.handed_back >= MAX_ATTEMPTS:
                    connection.execute(change.values(**self._failure(WORKER_LOST)))
                    continue
                claimed = change.values(
                    status="running",
                    attempt=job.attempt + 1,
                    worker=worker,
                    progress=0.0,
                    error=None,
                    started_at=now,
                    lease_expires_at=now + self._database.lease_seconds,
                ).returning(
                    JobRow.id, JobRow.attempt, JobRow.dataset_id, JobRow.alias, JobRow.request
                )
                return Lease(*connection.execute(claimed).one())
        return None

    def renew(self, lease: Lease, progress: float, obstacle: ServiceError | None = None) -> None:
        """`obstacle` tells users what a running job is waiting for."""
        with self._database.write() as connection:
            self._change(
                connection,
                lease,
                progress=progress,
                error=error_document(obstacle),
                lease_expires_at=self._database.now + self._database.lease_seconds,
            )

    def succeed(
        self,
        lease: Lease,
        model: NewModel,
        objection: Objection = lambda incumbent: None,
    ) -> str:
        """Publish the model, its alias and the job's success at once. Returns the model's id.

        An alias that is in use stays where it is if there is an `objection` to replacing its model.
        """
        with self._models.publishing(model, lease.dataset_id, lease.job_id) as (connection, record):
            self._change(
                connection,
                lease,
                status="succeeded",
                progress=1.0,
                error=None,
                model_id=record.id,
                finished_at=self._database.now,
            )
            if lease.alias is not None:
                self._database.serialize(connection)
                present = incumbent(connection, lease.alias)
                if warning := objection(present) if present else None:
                    self._models.add_warning(connection, record, warning)
                    job = update(JobRow).where(JobRow.id == lease.job_id)
                    connection.execute(job.values(warnings=[vars(warning)]))
                else:
                    self._aliases.point(connection, lease.alias, record.id, job_id=lease.job_id)
        return record.id

    def fail(self, lease: Lease, error: ServiceError) -> None:
        with self._database.write() as connection:
            self._change(connection, lease, **self._failure(error))

    def hand_back(self, lease: Lease) -> None:
        """Queue the job again, in its old place, without using up an attempt."""
        with self._database.write() as connection:
            self._change(
                connection,
                lease,
                status="queued",
                progress=0.0,
                error=None,
                started_at=None,
                handed_back=JobRow.handed_back + 1,
            )
            ring(self._database, connection)

    def expire(self, worker: str) -> None:
        """End the lease of a worker known to be dead, so that its job need not wait it out."""
        with self._database.write() as connection:
            connection.execute(
                update(JobRow)
                .where(JobRow.status == "running", JobRow.worker == worker)
                .values(lease_expires_at=0.0)
            )

    def _failure(self, error: ServiceError) -> dict[str, Any]:
        return {
            "status": "failed",
            "error": error_document(error),
            "finished_at": self._database.now,
        }

    def _change(self, connection: Connection, lease: Lease, **values: Any) -> None:
        held = update(JobRow).where(
            JobRow.id == lease.job_id, JobRow.attempt == lease.attempt, JobRow.status == "running"
        )
        if not connection.execute(held.values(**values)).rowcount:
            raise LeaseLost(lease.job_id)
