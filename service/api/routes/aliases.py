"""Names that point at models."""

from datetime import datetime
from typing import Annotated

from fastapi import Path, Request
from pydantic import BaseModel, Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.openapi import json_body
from service.api.routing import PAGE_SIZE, Cursor, Limit, NextCursor, resource_router
from service.store.records import AliasRecord
from service.training.request import StrictRequest

router = resource_router("/v1/aliases", "aliases")

AliasName = Annotated[
    str,
    Path(description="Up to 100 letters, digits, dots, dashes and underscores.", examples=["prod"]),
]


class AliasRequest(StrictRequest):
    model_id: str = Field(description="A model's id, or another alias for its present model.")


class Alias(BaseModel):
    name: str
    model_id: str
    created_at: datetime
    updated_at: datetime


class AliasMove(BaseModel):
    model_id: str
    created_at: datetime


class AliasWithHistory(Alias):
    history: list[AliasMove] = Field(description="Newest first, starting with the present model.")


class AliasList(BaseModel):
    items: list[Alias]
    next_cursor: NextCursor


@router.put("/{name}", openapi_extra=json_body(AliasRequest))
async def set_alias(backend: UsingBackend, request: Request, name: AliasName) -> AliasWithHistory:
    """Create the alias or move it. To roll back, point it at an earlier model in its history."""
    return await point_alias(backend, name, (await read_json(request, AliasRequest)).model_id)


async def point_alias(backend: Backend, name: str, model_id: str) -> AliasWithHistory:
    record = await backend.pools.database.run(backend.store.aliases.set, name, model_id)
    return await _with_history(backend, record)


@router.get("")
async def list_aliases(
    backend: UsingBackend, limit: Limit = PAGE_SIZE, cursor: Cursor = None
) -> AliasList:
    page = await backend.pools.database.run(backend.store.aliases.page, limit, cursor)
    items = [Alias(**vars(record)) for record in page.items]
    return AliasList(items=items, next_cursor=page.next_cursor)


@router.get("/{name}")
async def get_alias(backend: UsingBackend, name: AliasName) -> AliasWithHistory:
    record = await backend.pools.database.run(backend.store.aliases.get, name)
    return await _with_history(backend, record)


@router.delete("/{name}", status_code=204)
async def delete_alias(backend: UsingBackend, name: AliasName) -> None:
    """Its model stays."""
    await backend.pools.database.run(backend.store.aliases.delete, name)
    backend.models.notice_alias(name, None)


async def _with_history(backend: Backend, record: AliasRecord) -> AliasWithHistory:
    backend.models.notice_alias(record.name, record.model_id)
    moves = await backend.pools.database.run(backend.store.aliases.history, record.name)
    return AliasWithHistory(**vars(record), history=[AliasMove(**vars(move)) for move in moves])
