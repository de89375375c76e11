"""What the store hands out, and how rows become records and pages."""

import re
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from sqlalchemy import Connection, Row, Select

from service.errors import InvalidInput, NotFound
from service.store.tables import Listed

Json = dict[str, Any]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")

Record = TypeVar("Record")


@dataclass(frozen=True)
class DatasetRecord:
    id: str
    created_at: datetime
    size_bytes: int
    description: Json


@dataclass(frozen=True)
class JobRecord:
    id: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    status: Status
    progress: float
    attempt: int
    model_id: str | None
    # {code, detail}: why it failed or, while it runs, what it is waiting for.
    error: dict[str, str] | None
    request: Json

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


@dataclass(frozen=True)
class ModelRecord:
    id: str
    created_at: datetime
    job_id: str | None
    dataset_id: str | None
    size_bytes: int
    summary: Json


@dataclass(frozen=True)
class AliasRecord:
    name: str
    model_id: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class AliasMove:
    model_id: str
    created_at: datetime


@dataclass(frozen=True)
class Page(Generic[Record]):
    items: list[Record]
    next_cursor: str | None


def columns_of(kind: Any, table: type[Listed]) -> list[Any]:
    """The table's columns that make up a record of this kind."""
    return [getattr(table, field.name) for field in fields(kind)]


def to_record(kind: type[Record], row: Row[Any]) -> Record:
    values = row._asdict()
    values.pop("sequence", None)
    for name, value in values.items():
        if name.endswith("_at") and value is not None:
            values[name] = datetime.fromtimestamp(round(value, 3), UTC)
    return kind(**values)


def read_page(
    connection: Connection, kind: type[Record], table: type[Listed], limit: int, cursor: str | None
) -> Page[Record]:
    """Newest first. The cursor is a position, so rows that come and go move no other row."""
    query: Select[Any] = Select(table.sequence, *columns_of(kind, table))
    if cursor:
        if not re.fullmatch(r"[0-9]{1,18}", cursor):
            raise InvalidInput(
                "invalid_cursor", "The cursor is not one that a list returned as `next_cursor`."
            )
        query = query.where(table.sequence < int(cursor))
    rows = connection.execute(query.order_by(table.sequence.desc()).limit(limit + 1)).all()
    next_cursor = str(rows[limit - 1].sequence) if len(rows) > limit else None
    return Page([to_record(kind, row) for row in rows[:limit]], next_cursor)


def not_found(kind: str, key: str) -> NotFound:
    plural = "aliases" if kind == "alias" else f"{kind}s"
    return NotFound(
        f"{kind}_not_found", f"There is no {kind} {key[:100]!r}. GET /v1/{plural} lists them."
    )
