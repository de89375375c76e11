"""What the store hands out, and how rows become records."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from sqlalchemy import Row

from service.errors import NotFound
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
    # [{code, message}], once it has succeeded.
    warnings: list[dict[str, str]] | None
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
    relabelled_at: datetime | None
    summary: Json


@dataclass(frozen=True)
class AliasRecord:
    created_at: datetime
    updated_at: datetime
    model_id: str
    name: str


@dataclass(frozen=True)
class AliasMove:
    model_id: str
    created_at: datetime
    comment: str | None
    job_id: str | None
    rolled_back: bool


@dataclass(frozen=True)
class Page(Generic[Record]):
    items: list[Record]
    next_cursor: str | None


def columns_of(kind: Any, table: type[Listed]) -> list[Any]:
    """The table's columns that make up a record of this kind."""
    return [getattr(table, field.name) for field in fields(kind)]


def to_record(kind: type[Record], row: Row[Any]) -> Record:
    values = row._asdict()
    for name, value in values.items():
        if name.endswith("_at") and value is not None:
            values[name] = datetime.fromtimestamp(round(value, 3), UTC)
    return kind(**values)


def not_found(kind: str, key: str) -> NotFound:
    plural = "aliases" if kind == "alias" else f"{kind}s"
    return NotFound(
        f"{kind}_not_found", f"There is no {kind} {key[:100]!r}. GET /v1/{plural} lists them."
    )
