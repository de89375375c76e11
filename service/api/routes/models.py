"""Stored models: listing, deleting, import and export."""

import io
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.downloads import Download, download_response
from service.api.labelling import Labels, TagFilter, Words
from service.api.openapi import file_answer, file_body, json_body
from service.api.routing import PAGE_SIZE, Cursor, Limit, ModelId, NextCursor, resource_router
from service.api.uploads import Upload, receive_upload
from service.model.file.archive import load_model, relabelled
from service.model.file.limits import check_limits
from service.model.file.onnx_export import to_onnx
from service.model.file.upgrades import summary_from_row, to_row
from service.model.reports import Summary
from service.store.listing import Search
from service.store.models import NewModel
from service.store.records import ModelRecord

router = resource_router("/v1/models", "models")


class _Stored(BaseModel):
    id: str
    created_at: datetime
    size_bytes: int = Field(description="Of the native model file.")
    job_id: str | None = Field(description="Null if the model was imported.")
    dataset_id: str | None = Field(description="The dataset may have been deleted since.")


class StoredModel(Summary, _Stored):
    """A trained model, with its scores."""

    # Its name in the OpenAPI document, and so in generated clients.
    __qualname__ = "Model"
    model_config = ConfigDict(title="Model")


class ModelList(BaseModel):
    items: list[StoredModel]
    next_cursor: NextCursor


@router.post("/import", status_code=201, openapi_extra=file_body(multipart=False))
async def import_model(backend: UsingBackend, request: Request, response: Response) -> StoredModel:
    """Store a native model file under a new id. An altered or truncated one is refused."""
    async with receive_upload(request, backend.pools.spool) as upload:
        model = await add_model(backend, upload)
    response.headers["location"] = f"{router.prefix}/{model.id}"
    return model


async def add_model(backend: Backend, upload: Upload) -> StoredModel:
    def add() -> StoredModel:
        archive = upload.read()
        model = load_model(archive, backend.settings)
        check_limits(model, len(archive), backend.settings)
        summary, details = to_row(model.summary), to_row(model.details)
        return model_of(backend.store.models.add(NewModel(summary, details, archive)))

    return await backend.pools.files.run(add)


@router.get("")
async def list_models(
    backend: UsingBackend,
    limit: Limit = PAGE_SIZE,
    cursor: Cursor = None,
    q: Words = None,
    tag: TagFilter = None,
    dataset_id: Annotated[str | None, Query(description="Those trained on this dataset.")] = None,
) -> ModelList:
    """Past 20 classes, a listed model's `confusion_matrix` and `per_class` are null."""

    def read() -> ModelList:
        page = backend.store.models.page(limit, cursor, Search(q, tag), dataset_id)
        return ModelList(items=list(map(model_of, page.items)), next_cursor=page.next_cursor)

    return await backend.pools.database.run(read)


@router.get("/{id}")
async def get_model(backend: UsingBackend, id: ModelId) -> StoredModel:
    model = await backend.pools.database.run(lambda: model_of(backend.store.models.get(id)))
    if model.id != id:
        backend.models.notice_alias(id, model.id)
    return model


@router.patch("/{id}", openapi_extra=json_body(Labels))
async def update_model(backend: UsingBackend, request: Request, id: ModelId) -> StoredModel:
    """Set its name or tags."""
    return await label_model(backend, id, await read_json(request, Labels))


async def label_model(backend: Backend, id: str, labels: Labels) -> StoredModel:
    models = backend.store.models
    return await backend.pools.database.run(lambda: model_of(models.relabel(id, labels.changes())))


@router.delete("/{id}", status_code=204)
async def delete_model(backend: UsingBackend, id: ModelId) -> None:
    """A 409 while an alias points at the model."""
    backend.models.notice_deletion(await backend.pools.storage.run(backend.store.models.delete, id))


@router.get("/{id}/export", response_class=Response, responses=file_answer("The model as a file."))
async def export_model(
    backend: UsingBackend,
    request: Request,
    id: ModelId,
    format: Annotated[
        Literal["native", "onnx"], Query(description="Only `native` can be imported.")
    ] = "native",
) -> Response:
    if format == "onnx":
        model_id, model = await backend.models.get(id)
        data, name = await backend.pools.files.run(to_onnx, model), f"{model_id}.onnx"
    else:
        model_id, data = await backend.pools.storage.run(_native_file, backend, id)
        if model_id != id:
            backend.models.notice_alias(id, model_id)
        name = f"{model_id}.forest"
    return download_response(request, Download(io.BytesIO(data), name))


def _native_file(backend: Backend, id: str) -> tuple[str, bytes]:
    """The model's id, and its file under its present name and tags."""
    record = backend.store.models.listed(id)
    archive = backend.store.models.archive(record.id)
    if record.relabelled_at is not None:
        archive = relabelled(archive, record.summary.get("name"), record.summary.get("tags", {}))
    return record.id, archive


def model_of(record: ModelRecord) -> StoredModel:
    stored = {name: getattr(record, name) for name in _Stored.model_fields}
    return StoredModel.model_validate(summary_from_row(record.summary) | stored)
