"""Datasets as lists and headings show them.

The API's `Dataset` has an object per column. For a wide table, building those sets off a full
garbage collection, which holds up predictions.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from service.api.backend import Backend
from service.api.pages.spelling import counted
from service.errors import NotFound
from service.store.records import DatasetRecord, Page

READ_AT_ONCE = 100


class DatasetLabel(NamedTuple):
    id: str
    name: str | None
    created_at: datetime
    n_rows: int
    n_columns: int

    def __str__(self) -> str:
        """For a menu, where many datasets may have one name."""
        when = f"{self.created_at:%Y-%m-%d %H:%M} UTC"
        return f"{self.name or 'No name'} · {counted(self.n_rows, 'row')} · {when} · {self.id[-6:]}"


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


async def dataset_menu(backend: Backend) -> dict[str, str]:
    """Every dataset, by its id."""
    menu: dict[str, str] = {}
    cursor = None
    while True:
        page = await dataset_labels(backend, READ_AT_ONCE, cursor)
        menu |= {label.id: str(label) for label in page.items}
        if not (cursor := page.next_cursor):
            return menu


async def datasets_by_id(backend: Backend, ids: Iterable[str]) -> dict[str, DatasetLabel | None]:
    return {id: await dataset_label(backend, id) for id in set(ids)}


def _label(record: DatasetRecord) -> DatasetLabel:
    said = record.description
    return DatasetLabel(
        record.id, said["name"], record.created_at, said["n_rows"], len(said["columns"])
    )
