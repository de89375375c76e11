"""Datasets and models as lists, menus and headings show them.

The API's `Dataset` has an object per column. For a wide table, building those sets off a full
garbage collection, which holds up predictions.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

from service.api.backend import Backend
from service.api.pages.spelling import counted, score
from service.api.routes.aliases import list_aliases
from service.api.routes.models import StoredModel, model_of
from service.errors import NotFound
from service.store.listing import Search
from service.store.records import DatasetRecord, ModelRecord, Page

Record = TypeVar("Record", DatasetRecord, ModelRecord)
Item = TypeVar("Item")

READ_AT_ONCE, MOST_ALIASES, MOST_IN_MENU = 100, 1_000, 2_000


class DatasetLabel(NamedTuple):
    id: str
    name: str | None
    created_at: datetime
    n_rows: int
    n_columns: int


async def dataset_labels(
    backend: Backend, limit: int, cursor: str | None = None, words: str | None = None
) -> Page[DatasetLabel]:
    datasets = backend.store.datasets
    page = await backend.pools.database.run(datasets.page, limit, cursor, Search(words))
    return Page(list(map(_label, page.items)), page.next_cursor)


async def datasets_by_id(backend: Backend, ids: Iterable[str]) -> dict[str, DatasetLabel]:
    return await _existing(backend, ids, lambda id: _label(backend.store.datasets.get(id)))


async def models_by_id(backend: Backend, ids: Iterable[str]) -> dict[str, StoredModel]:
    return await _existing(backend, ids, lambda id: model_of(backend.store.models.listed(id)))


async def identifiers_of(backend: Backend, model: StoredModel) -> list[str]:
    """The columns that named the rows of its dataset, while that exists."""
    found = await _existing(backend, filter(None, [model.dataset_id]), backend.store.datasets.get)
    columns = [column for record in found.values() for column in record.description["columns"]]
    return [column["name"] for column in columns if column["identifier"]]


async def _existing(
    backend: Backend, ids: Iterable[str], read: Callable[[str], Item]
) -> dict[str, Item]:
    found = {}
    for id in dict.fromkeys(ids):
        with suppress(NotFound):
            found[id] = await backend.pools.database.run(read, id)
    return found


async def aliases_by_model(backend: Backend) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for alias in (await list_aliases(backend, MOST_ALIASES)).items:
        names.setdefault(alias.model_id, []).append(alias.name)
    return names


async def dataset_menu(backend: Backend) -> dict[str, str]:
    def words(record: DatasetRecord) -> list[str]:
        label = _label(record)
        return [label.name or "No name", counted(label.n_rows, "row")]

    return await _menu(backend, backend.store.datasets.page, words)


async def model_menu(backend: Backend) -> dict[str, str]:
    aliases = await aliases_by_model(backend)

    def words(record: ModelRecord) -> list[str]:
        said = record.summary
        headline = said["metrics"]["headline"]
        known = [*aliases.get(record.id, ()), headline and score(headline["value"])]
        return [
            said.get("name") or said["target"],
            *filter(None, [*known, said.get("dataset_name")]),
        ]

    return await _menu(backend, backend.store.models.page, words)


async def _menu(
    backend: Backend,
    read_page: Callable[[int, str | None], Page[Record]],
    words: Callable[[Record], list[str]],
) -> dict[str, str]:
    """Texts by id, newest first. Many may have one name, so each ends in its time and its id."""
    menu: dict[str, str] = {}
    cursor = None
    while len(menu) < MOST_IN_MENU:
        page = await backend.pools.database.run(read_page, READ_AT_ONCE, cursor)
        for record in page.items:
            ending = [f"{record.created_at:%Y-%m-%d %H:%M} UTC", record.id[-6:]]
            menu[record.id] = " · ".join(words(record) + ending)
        if not (cursor := page.next_cursor):
            break
    return menu


def _label(record: DatasetRecord) -> DatasetLabel:
    said = record.description
    return DatasetLabel(
        record.id, said["name"], record.created_at, said["n_rows"], len(said["columns"])
    )
