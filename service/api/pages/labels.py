"""Datasets as lists and headings show them.

The API's `Dataset` has an object per column. For a wide table, building those sets off a full
garbage collection, which holds up predictions.
"""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from service.api.backend import Backend
from service.errors import NotFound
from service.store.records import DatasetRecord, Page


class DatasetLabel(NamedTuple):
    id: str
    name: str | None
    created_at: datetime
    n_rows: int
    n_columns: int


async def dataset_labels(
    backend: Backend, limit: int, cursor: str | None = None
) -> Page[DatasetLabel]:
    page = await backend.pools.database.run(backend.store.datasets.page, limit, cursor)
    return Page(list(map(_label, page.items)), page.next_cursor)


async def dataset_label(backend: Backend, id: str | None) -> DatasetLabel | None:
    """None for an imported model's dataset, or one that has been deleted."""
    if id is not None:
        with suppress(NotFound):
            return _label(await backend.pools.database.run(backend.store.datasets.get, id))
    return None


def _label(record: DatasetRecord) -> DatasetLabel:
    said = record.description
    return DatasetLabel(
        record.id, said["name"], record.created_at, said["n_rows"], len(said["columns"])
    )
