"""Names that point at models."""

from datetime import datetime
from typing import Annotated

from fastapi import Path, Query, Request
from pydantic import BaseModel, Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.openapi import json_body
from service.api.routing import PAGE_SIZE, Cursor, Limit, NextCursor, resource_router
from service.model.interface import Interface, check_replacement
from service.store.records import AliasRecord, Json
from service.training.request import StrictRequest

router = resource_router("/v1/aliases", "aliases")

LONGEST_COMMENT = 1_000
AliasName = Annotated[
    str,
    Path(description="Up to 100 letters, digits, dots, dashes and underscores.", examples=["prod"]),
]


class AliasRequest(StrictRequest):
    model_id: str = Field(description="A model's id, or another alias for its present model.")
    comment: str | None = Field(
        None, max_length=LONGEST_COMMENT, description="Kept in the history."
    )
    force: bool | None = Field(False, description="Move it even if that would break its callers.")


class Alias(BaseModel):
    name: str
    model_id: str
    created_at: datetime
    updated_at: datetime


class AliasMove(BaseModel):
    model_id: str
    created_at: datetime
    comment: str | None
    job_id: str | None = Field(description="The job that made the move, if one did.")
    rolled_back: bool = Field(description="Whether a rollback has undone the move.")


class AliasWithHistory(Alias):
    history: list[AliasMove] = Field(
        description="The last 1,000 moves, starting with the present model."
    )


class AliasList(BaseModel):
    items: list[Alias]
    next_cursor: NextCursor


@router.put("/{name}", openapi_extra=json_body(AliasRequest))
async def set_alias(backend: UsingBackend, request: Request, name: AliasName) -> AliasWithHistory:
    """Create the alias or move it. A move that would break its callers is a 409."""
    asked = await read_json(request, AliasRequest)
    return await point_alias(backend, name, asked.model_id, asked.comment, bool(asked.force))


async def point_alias(
    backend: Backend, name: str, model_id: str, comment: str | None = None, force: bool = False
) -> AliasWithHistory:
    def check(present: Json, new: Json) -> None:
        if not force:
            remedy = "Use another alias or, once the callers are ready, set `force`."
            check_replacement(name, Interface.of(present), Interface.of(new), remedy, "force")

    aliases = backend.store.aliases
    record = await backend.pools.database.run(aliases.set, name, model_id, comment or None, check)
    return await _with_history(backend, record)


@router.post("/{name}/rollback")
async def roll_back_alias(
    backend: UsingBackend,
    name: AliasName,
    comment: Annotated[
        str | None, Query(max_length=LONGEST_COMMENT, description="Kept in the history.")
    ] = None,
) -> AliasWithHistory:
    """Point it at the latest earlier model that still exists. Each call goes further back."""
    record = await backend.pools.database.run(
        backend.store.aliases.roll_back, name, comment or None
    )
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
