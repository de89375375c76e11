"""Uploaded tables: a description and a Parquet file each."""

from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import IO

from sqlalchemy import delete, insert, or_, select, update

from service.errors import Conflict
from service.settings import MIB
from service.store.blobs import Blobs, NewBlob
from service.store.database import Database
from service.store.listing import (
    EVERYTHING,
    Search,
    forget_tags,
    index_tags,
    read_page,
    search_text,
)
from service.store.records import (
    UNFINISHED,
    DatasetRecord,
    Json,
    Page,
    columns_of,
    not_found,
    to_record,
)
from service.store.tables import DatasetRow, JobRow, new_id

COLUMNS = columns_of(DatasetRecord, DatasetRow)
HELD_IN_MEMORY = 32 * MIB


class Datasets:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database = database
        self._blobs = blobs

    def add(self, description: Json, parquet: bytes | IO[bytes]) -> DatasetRecord:
        blob = NewBlob(parquet)
        statement = insert(DatasetRow).values(
            id=new_id("ds"),
            created_at=self._database.now,
            blob_id=blob.id,
            size_bytes=blob.size,
            description=description,
            search_text=search_text(description),
        )
        with self._blobs.publishing(blob) as connection:
            row = connection.execute(statement.returning(*COLUMNS)).one()
            index_tags(connection, row.id, description.get("tags"))
        return to_record(DatasetRecord, row)

    def relabel(self, dataset_id: str, labels: Json) -> DatasetRecord:
        """`labels` holds a new `name`, new `tags`, or both."""
        this = DatasetRow.id == dataset_id
        with self._database.write(serial=True) as connection:
            description = connection.scalar(select(DatasetRow.description).where(this))
            if description is None:
                raise not_found("dataset", dataset_id)
            description |= labels
            change = (
                update(DatasetRow)
                .where(this)
                .values(description=description, search_text=search_text(description))
            )
            forget_tags(connection, dataset_id)
            index_tags(connection, dataset_id, description.get("tags"))
            return to_record(DatasetRecord, connection.execute(change.returning(*COLUMNS)).one())

    def get(self, dataset_id: str) -> DatasetRecord:
        with self._database.read() as connection:
            row = connection.execute(select(*COLUMNS).where(DatasetRow.id == dataset_id)).first()
        if row is None:
            raise not_found("dataset", dataset_id)
        return to_record(DatasetRecord, row)

    def n_rows_from(self, source_id: str | None, dataset_id: str) -> int:
        """How many of a dataset's first rows are the source's: itself, or one that it extends."""
        link: str | None = dataset_id
        with self._database.read() as connection:
            while link:
                found = connection.scalar(
                    select(DatasetRow.description).where(DatasetRow.id == link)
                )
                if found is None:
                    break
                if link == source_id:
                    return int(found["n_rows"])
                link = found.get("appended_to")
        return 0

    def page(
        self, limit: int, cursor: str | None = None, search: Search = EVERYTHING
    ) -> Page[DatasetRecord]:
        with self._database.read() as connection:
            return read_page(
                connection,
                DatasetRecord,
                DatasetRow,
                COLUMNS,
                limit,
                cursor,
                search.conditions(DatasetRow),
            )

    def parquet(self, dataset_id: str) -> bytes | IO[bytes]:
        """A large one comes as a temporary file, which takes no memory, if there is room for it."""
        query = select(DatasetRow.blob_id, DatasetRow.size_bytes).where(DatasetRow.id == dataset_id)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise not_found("dataset", dataset_id)
        owner = f"dataset {dataset_id}"
        if row.size_bytes > HELD_IN_MEMORY:
            with suppress(OSError), ExitStack() as stack:
                file = stack.enter_context(TemporaryFile())
                if self._blobs.copy(row.blob_id, owner, file):
                    stack.pop_all()
                    return file
        data = self._blobs.read(row.blob_id, owner)
        if data is None:
            raise not_found("dataset", dataset_id)
        return data

    def delete(self, dataset_id: str) -> None:
        users = select(JobRow.id).where(
            JobRow.status.in_(UNFINISHED),
            or_(JobRow.dataset_id == dataset_id, JobRow.holdout_dataset_id == dataset_id),
        )
        with self._database.write(serial=True) as connection:
            if job_id := connection.scalar(users.limit(1)):
                raise Conflict(
                    "dataset_in_use",
                    f"Job {job_id} still needs this dataset. Wait for it to end, or cancel it.",
                )
            blob_ids = connection.scalars(
                delete(DatasetRow).where(DatasetRow.id == dataset_id).returning(DatasetRow.blob_id)
            ).all()
            if not blob_ids:
                raise not_found("dataset", dataset_id)
            forget_tags(connection, dataset_id)
            self._blobs.condemn(connection, blob_ids)
        self._blobs.purge(blob_ids)
