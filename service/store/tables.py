"""The declared schema. Times are seconds since 1970 by the database's clock."""

import json
import re
import secrets
from typing import Any

from sqlalchemy import (
    BigInteger,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    Text,
    TypeDecorator,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from service.settings import NAME_PATTERN

# The newest migration. Naming it here spares an up-to-date start the import of Alembic.
REVISION = "0002"

KEY_PATTERN = re.compile(NAME_PATTERN)
ID_BYTES = 10

# SQLite numbers rows by itself only in a column declared INTEGER, which holds 64 bits there.
Serial = BigInteger().with_variant(Integer, "sqlite")


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(ID_BYTES)}"


class Key(TypeDecorator[str]):
    """An id or alias. Text that cannot be one matches no row, and never reaches the driver."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value if value is None or KEY_PATTERN.fullmatch(value) else ""


class Document(TypeDecorator[Any]):
    """JSON as ASCII text, which carries NUL and lone surrogates on either database."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Any) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: Any) -> Any:
        return None if value is None else json.loads(value)


class Base(DeclarativeBase):
    type_annotation_map = {str: Key, float: Double, int: BigInteger}  # noqa: RUF012


class Listed(Base):
    """A table that users page through."""

    __abstract__ = True

    sequence: Mapped[int] = mapped_column(Serial, primary_key=True, sort_order=-1)
    created_at: Mapped[float] = mapped_column(sort_order=-1)


class Searchable(Listed):
    """A table whose rows have a name and tags, inside their JSON document."""

    __abstract__ = True

    id: Mapped[str] = mapped_column(unique=True)
    search_text: Mapped[str] = mapped_column(Text, server_default="")


class TagRow(Base):
    """An index of the tags of datasets, jobs and models."""

    __tablename__ = "tags"

    owner_id: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(Document, primary_key=True, index=True)
    value: Mapped[str] = mapped_column(Document)


class BlobRow(Base):
    __tablename__ = "blobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    size_bytes: Mapped[int]
    checksum: Mapped[int]
    # Null once published. Until then, when its writer counts as gone; 0 once it is being removed.
    expires_at: Mapped[float | None] = mapped_column(index=True)


class ChunkRow(Base):
    __tablename__ = "blob_chunks"

    blob_id: Mapped[str] = mapped_column(ForeignKey("blobs.id"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)


class DatasetRow(Searchable):
    __tablename__ = "datasets"

    blob_id: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)
    size_bytes: Mapped[int]
    description: Mapped[Any] = mapped_column(Document)


class JobRow(Searchable):
    """The queue. A job outlives its datasets and its model, so those ids are no foreign keys."""

    __tablename__ = "jobs"
    __table_args__ = (Index("ix_jobs_status_sequence", "status", "sequence"),)

    idempotency_digest: Mapped[str | None] = mapped_column(unique=True)
    dataset_id: Mapped[str]
    holdout_dataset_id: Mapped[str | None]
    alias: Mapped[str | None]
    status: Mapped[str]
    progress: Mapped[float]
    # Only ever rises: it is the token that fences off a worker whose job has moved on.
    attempt: Mapped[int]
    # Attempts that ended in a clean shutdown, and so do not count against the job.
    handed_back: Mapped[int]
    worker: Mapped[str | None]
    lease_expires_at: Mapped[float | None]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]
    model_id: Mapped[str | None]
    error: Mapped[Any | None] = mapped_column(Document)
    warnings: Mapped[Any | None] = mapped_column(Document)
    request: Mapped[Any] = mapped_column(Document)


class ModelRow(Searchable):
    __tablename__ = "models"

    job_id: Mapped[str | None]
    dataset_id: Mapped[str | None] = mapped_column(index=True)
    archive_blob_id: Mapped[str] = mapped_column(ForeignKey("blobs.id"), index=True)
    oob_blob_id: Mapped[str | None] = mapped_column(ForeignKey("blobs.id"), index=True)
    fingerprints_blob_id: Mapped[str | None] = mapped_column(ForeignKey("blobs.id"), index=True)
    size_bytes: Mapped[int]
    summary: Mapped[Any] = mapped_column(Document)
    details: Mapped[Any] = mapped_column(Document)
    # The summary as lists show it, where that is shorter.
    listing: Mapped[Any | None] = mapped_column(Document)
    # Null while the name and tags inside the archive are the present ones.
    relabelled_at: Mapped[float | None]


class ServedDayRow(Base):
    __tablename__ = "served_days"

    model_id: Mapped[str] = mapped_column(
        ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    day: Mapped[int] = mapped_column(primary_key=True, index=True)
    counts: Mapped[bytes] = mapped_column(LargeBinary)
    reference: Mapped[bytes] = mapped_column(LargeBinary)


class AliasRow(Listed):
    __tablename__ = "aliases"

    name: Mapped[str] = mapped_column(unique=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    updated_at: Mapped[float]


class AliasMoveRow(Listed):
    """An alias's history, which may name models that were deleted since."""

    __tablename__ = "alias_moves"

    name: Mapped[str] = mapped_column(ForeignKey("aliases.name", ondelete="CASCADE"), index=True)
    model_id: Mapped[str]
    comment: Mapped[str | None] = mapped_column(Document)
    job_id: Mapped[str | None]
    rolled_back: Mapped[bool] = mapped_column(server_default=false())
