"""Uploaded tables."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.costs import check_answer_size
from service.api.labelling import Labels, TagFilter, Words
from service.api.openapi import file_body, json_body
from service.api.routing import PAGE_SIZE, Cursor, Limit, NextCursor, json_response, resource_router
from service.api.shapes import Row
from service.api.spooling import overwriting
from service.api.uploads import Upload, receive_upload
from service.errors import Notice
from service.model.labels import LONGEST_NAME
from service.settings import BYTES_PER_VALUE
from service.store.listing import Search
from service.store.records import DatasetRecord
from service.tabular.appending import appended_table
from service.tabular.options import ReadOptions
from service.tabular.reading import read_table
from service.tabular.table import Column, StoredTable, Table

router = resource_router("/v1/datasets", "datasets")


class UploadOptions(ReadOptions):
    name: str | None = Field(
        None, max_length=LONGEST_NAME, description="By default the file's name, if it has one."
    )
    append_to: str | None = Field(
        None,
        description="A dataset's id. The new dataset has that one's rows and then the file's, "
        "read with that one's types and options.",
    )


class Dataset(BaseModel):
    id: str
    name: str | None
    tags: dict[str, str] = {}
    created_at: datetime
    size_bytes: int = Field(description="As stored.")
    sha256: str | None = Field(None, description="Of the uploaded file, where that was recorded.")
    options: dict[str, Any] | None = Field(None, description="The reading options that were given.")
    appended_to: str | None = Field(None, description="The dataset that gave its first rows.")
    n_rows: int
    columns: list[Column]
    warnings: list[Notice]


class DatasetList(BaseModel):
    items: list[Dataset]
    next_cursor: NextCursor


class DatasetRows(BaseModel):
    rows: list[Row]


@router.post("", status_code=201, openapi_extra=file_body())
async def upload_dataset(
    backend: UsingBackend,
    request: Request,
    response: Response,
    options: Annotated[UploadOptions, Query()],
) -> Dataset:
    """Store a CSV, TSV, Parquet, xlsx, JSON or JSON Lines file as a typed table."""
    async with receive_upload(request, backend.pools.spool, hashed=True) as upload:
        dataset = await add_dataset(backend, upload, options)
    response.headers["location"] = f"{router.prefix}/{dataset.id}"
    return dataset


async def add_dataset(backend: Backend, upload: Upload, options: UploadOptions) -> Dataset:
    """The upload must have been `hashed`."""

    def convert() -> dict[str, Any]:
        """Leaves the table in the upload's file as Parquet, and returns its description."""
        name, sha256 = upload.filename or "", upload.digest.hexdigest()
        reader: Callable[..., Table] = read_table
        if options.append_to is not None:
            earlier = backend.store.datasets.get(options.append_to)
            chain = (earlier.description.get("sha256") or earlier.id) + sha256
            sha256 = hashlib.sha256(chain.encode()).hexdigest()
            name = _dataset(earlier).name or name
            reader = partial(appended_table, open_table(backend, earlier.id))
        table = reader(
            upload.file,
            options,
            backend.settings,
            content_type=upload.content_type,
            filename=upload.filename,
        )
        with overwriting(upload.file):
            table.write_parquet(upload.file)
        return {
            "name": (options.name or name)[:LONGEST_NAME].replace("\0", "") or None,
            "sha256": sha256,
            "appended_to": options.append_to,
            "options": table.options.model_dump(exclude_defaults=True),
            "n_rows": table.n_rows,
            "columns": [column.model_dump(mode="json") for column in table.columns],
            "warnings": [vars(warning) for warning in table.warnings],
        }

    datasets = backend.store.datasets
    return await backend.pools.files.run(lambda: _dataset(datasets.add(convert(), upload.file)))


@router.get("")
async def list_datasets(
    backend: UsingBackend,
    limit: Limit = PAGE_SIZE,
    cursor: Cursor = None,
    q: Words = None,
    tag: TagFilter = None,
) -> DatasetList:
    def read() -> DatasetList:
        page = backend.store.datasets.page(limit, cursor, Search(q, tag))
        return DatasetList(items=list(map(_dataset, page.items)), next_cursor=page.next_cursor)

    return await backend.pools.database.run(read)


@router.get("/{id}")
async def get_dataset(backend: UsingBackend, id: str) -> Dataset:
    return await backend.pools.database.run(lambda: _dataset(backend.store.datasets.get(id)))


@router.patch("/{id}", openapi_extra=json_body(Labels))
async def update_dataset(backend: UsingBackend, request: Request, id: str) -> Dataset:
    """Set its name or tags."""
    return await label_dataset(backend, id, await read_json(request, Labels))


async def label_dataset(backend: Backend, id: str, labels: Labels) -> Dataset:
    datasets = backend.store.datasets
    return await backend.pools.database.run(
        lambda: _dataset(datasets.relabel(id, labels.changes()))
    )


@router.delete("/{id}", status_code=204)
async def delete_dataset(backend: UsingBackend, id: str) -> None:
    """A 409 while an unfinished job uses the dataset. Its models stay."""
    await backend.pools.storage.run(backend.store.datasets.delete, id)


@router.get("/{id}/rows", response_model=DatasetRows)
async def get_rows(
    backend: UsingBackend,
    id: str,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """The rows as they were read, with dates in ISO 8601."""
    rows = await read_rows(backend, id, limit, offset)
    return json_response(await backend.pools.storage.run(orjson.dumps, {"rows": rows}))


async def read_rows(backend: Backend, id: str, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    def read() -> list[dict[str, Any]]:
        table = open_table(backend, id)
        n_rows = max(min(limit, table.n_rows - offset), 1)

        def check(text_bytes: int) -> None:
            values = len(table.columns) + text_bytes // n_rows // BYTES_PER_VALUE
            check_answer_size(n_rows, values, backend.settings)

        check(0)
        return table.rows(offset, limit, check)

    return await backend.pools.storage.run(read)


def open_table(backend: Backend, id: str) -> StoredTable:
    """Blocks."""
    return StoredTable(backend.store.datasets.parquet(id))


def _dataset(record: DatasetRecord) -> Dataset:
    return Dataset(
        id=record.id,
        created_at=record.created_at,
        size_bytes=record.size_bytes,
        **record.description,
    )
