"""Jobs as users see them. Workers use `service.store.leases`."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from service.errors import Busy
from service.store.aliases import check_alias_name
from service.store.database import Database
from service.store.listing import EVERYTHING, Search, index_tags, read_page, search_text
from service.store.records import (
    UNFINISHED,
    JobRecord,
    Json,
    Page,
    Status,
    columns_of,
    not_found,
    to_record,
)
from service.store.tables import DatasetRow, JobRow, new_id
from service.store.wakeup import ring

COLUMNS = columns_of(JobRecord, JobRow)
DURATION_BOUNDS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3600.0)


@dataclass(frozen=True)
class Durations:
    count: int
    total_seconds: float
    # (bound, how many took at most that many seconds)
    buckets: list[tuple[float, int]]


@dataclass(frozen=True)
class JobStatistics:
    counts: dict[str, int]
    oldest_queued_seconds: float
    # Of succeeded jobs: from submission to the last attempt's start, and from there to the end.
    waiting: Durations
    running: Durations


def digest(idempotency_key: str) -> str:
    return hashlib.sha256(idempotency_key.encode(errors="surrogatepass")).hexdigest()


class Jobs:
    def __init__(self, database: Database, max_queued_jobs: int) -> None:
        self._database = database
        self._max_queued_jobs = max_queued_jobs

    def add(self, request: Json, idempotency_key: str | None = None) -> JobRecord:
        """Queue a job or, if the key was seen before, return the job that it made."""
        dataset_id, holdout_id = request["dataset_id"], request.get("holdout_dataset_id")
        alias = request.get("alias")
        if alias is not None:
            check_alias_name(alias)
        with self._database.write(serial=True) as connection:
            if idempotency_key and (first := self._with_key(connection, idempotency_key)):
                return first
            for needed in [dataset_id] if holdout_id is None else [dataset_id, holdout_id]:
                if not connection.scalar(select(DatasetRow.id).where(DatasetRow.id == needed)):
                    raise not_found("dataset", needed)
            queued = select(func.count()).where(JobRow.status == "queued")
            if connection.execute(queued).scalar_one() >= self._max_queued_jobs:
                raise Busy(
                    "queue_full",
                    f"{self._max_queued_jobs} jobs are waiting, which is the limit "
                    "(FOREST_MAX_QUEUED_JOBS). Try again later, or cancel some.",
                )
            statement = insert(JobRow).values(
                id=new_id("job"),
                created_at=self._database.now,
                idempotency_digest=digest(idempotency_key) if idempotency_key else None,
                dataset_id=dataset_id,
                holdout_dataset_id=holdout_id,
                alias=alias,
                status="queued",
                progress=0.0,
                attempt=0,
                handed_back=0,
                request=request,
                search_text=search_text(request),
            )
            ring(self._database, connection)
            row = connection.execute(statement.returning(*COLUMNS)).one()
            index_tags(connection, row.id, request.get("tags"))
            return to_record(JobRecord, row)

    def with_key(self, idempotency_key: str) -> JobRecord | None:
        with self._database.read() as connection:
            return self._with_key(connection, idempotency_key)

    def get(self, job_id: str) -> JobRecord:
        with self._database.read() as connection:
            row = connection.execute(select(*COLUMNS).where(JobRow.id == job_id)).first()
        if row is None:
            raise not_found("job", job_id)
        return to_record(JobRecord, row)

    def finished(self, job_ids: Collection[str]) -> list[JobRecord]:
        """Those of the jobs that have ended: one query for everyone who is waiting."""
        query = select(*COLUMNS).where(JobRow.id.in_(job_ids), JobRow.status.not_in(UNFINISHED))
        with self._database.read() as connection:
            return [to_record(JobRecord, row) for row in connection.execute(query).all()]

    def page(
        self,
        limit: int,
        cursor: str | None = None,
        search: Search = EVERYTHING,
        statuses: Collection[Status] | None = None,
    ) -> Page[JobRecord]:
        conditions = search.conditions(JobRow)
        if statuses:
            conditions.append(JobRow.status.in_(statuses))
        with self._database.read() as connection:
            return read_page(connection, JobRecord, JobRow, COLUMNS, limit, cursor, conditions)

    def cancel(self, job_id: str) -> JobRecord:
        """Final at once; the worker stops at its next heartbeat. An ended job stays as it is."""
        with self._database.write() as connection:
            connection.execute(
                update(JobRow)
                .where(JobRow.id == job_id, JobRow.status.in_(UNFINISHED))
                .values(status="cancelled", finished_at=self._database.now, error=None)
            )
        return self.get(job_id)

    def statistics(self) -> JobStatistics:
        counts = select(JobRow.status, func.count()).group_by(JobRow.status)
        oldest = select(self._database.now - func.min(JobRow.created_at)).where(
            JobRow.status == "queued"
        )
        with self._database.read() as connection:
            found = dict(connection.execute(counts).all())
            return JobStatistics(
                counts=dict.fromkeys(get_args(Status), 0) | found,
                oldest_queued_seconds=connection.scalar(oldest) or 0.0,
                waiting=self._durations(connection, JobRow.started_at - JobRow.created_at),
                running=self._durations(connection, JobRow.finished_at - JobRow.started_at),
            )

    def _durations(self, connection: Connection, seconds: ColumnElement[Any]) -> Durations:
        within = [func.count().filter(seconds <= bound) for bound in DURATION_BOUNDS]
        count, total, *buckets = connection.execute(
            select(func.count(), func.sum(seconds), *within).where(JobRow.status == "succeeded")
        ).one()
        return Durations(count, total or 0.0, list(zip(DURATION_BOUNDS, buckets, strict=True)))

    def _with_key(self, connection: Connection, idempotency_key: str) -> JobRecord | None:
        query = select(*COLUMNS).where(JobRow.idempotency_digest == digest(idempotency_key))
        row = connection.execute(query).first()
        return None if row is None else to_record(JobRecord, row)
