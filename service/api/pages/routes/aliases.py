"""Serving a model under a name, and each such alias's history and drift."""

from contextlib import suppress
from dataclasses import replace

from fastapi import Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.pages import fields
from service.api.pages.forms import Form, validated
from service.api.pages.labels import dataset_menu, models_by_id
from service.api.pages.rendering import go_to, page, page_router
from service.api.pages.routes.models import model_page
from service.api.routes import aliases
from service.api.routes.models import get_model
from service.api.routes.monitoring import dataset_drift, served_drift
from service.errors import Conflict, NotFound
from service.tabular.names import quoted

router = page_router()

LISTED, MOVES_SHOWN = 20, 50


@router.get("/models/{id}/serve")
async def show_serving_form(backend: UsingBackend, id: str, alias: str = "") -> Response:
    form = Form([("alias", alias)])
    return await model_page(backend, "serve.html", await get_model(backend, id), form)


@router.post("/models/{id}/serve")
async def serve_model(backend: UsingBackend, request: Request, id: str) -> Response:
    model, form = await get_model(backend, id), Form()
    with form.keeping_problem(request):
        await form.read(request)
        given = form.given((*fields.SERVING, *fields.CONSENTS))
        name, may_move = given.pop("alias", ""), given.pop("move", False)
        asked = validated(aliases.AliasRequest, given | {"model_id": model.id})
        if not may_move:
            await require_unused(
                backend, name, "To switch it to this model, tick", "move", model.id
            )
        await aliases.point_alias(backend, name, model.id, asked.comment, bool(asked.force))
        return go_to(f"/aliases/{name}?done=serving")
    return await model_page(backend, "serve.html", model, form)


async def require_unused(
    backend: Backend, name: str, advice: str, consent: str, unless_by: str | None = None
) -> None:
    """Asks before an alias is taken from another model. The field `consent` answers."""
    with suppress(NotFound):
        model = await get_model(backend, (await aliases.get_alias(backend, name)).model_id)
        if model.id != unless_by:
            raise Conflict(
                "alias_in_use",
                f"{quoted(name)} already serves {quoted(model.name or model.target)} "
                f"({model.id[-6:]}). {advice} `{consent}`, or give another `alias`.",
                consent,
                "alias",
            )


@router.get("/aliases")
async def show_aliases(
    backend: UsingBackend, cursor: str | None = None, done: str = ""
) -> Response:
    listed = await aliases.list_aliases(backend, LISTED, cursor)
    models = await models_by_id(backend, (alias.model_id for alias in listed.items))
    return await page(
        backend, "aliases.html", aliases=listed, models=models, cursor=cursor, done=done
    )


@router.get("/aliases/{name}")
async def show_alias(
    backend: UsingBackend, request: Request, name: str, rows: str = "", done: str = ""
) -> Response:
    """`rows` are those whose drift is shown: a number of days, or a dataset's id."""
    alias = await aliases.get_alias(backend, name)
    moves = alias.history[:MOVES_SHOWN]
    models = await models_by_id(backend, (move.model_id for move in moves))
    form, drift = Form([("rows", rows)]), None
    with form.keeping_problem(request):
        if rows in fields.DRIFT_ROWS.choices:
            drift = await served_drift(backend, alias.model_id, int(rows or 7))
        else:
            drift = await dataset_drift(backend, alias.model_id, rows)
    earlier = [
        models[move.model_id]
        for move in moves
        if move.model_id in models and move.model_id != alias.model_id and not move.rolled_back
    ]
    choices = fields.DRIFT_ROWS.choices | await dataset_menu(backend)
    return await page(
        backend,
        "alias.html",
        alias=alias,
        moves=moves,
        model=await get_model(backend, alias.model_id),
        models=models,
        earlier=earlier[0] if earlier else None,
        form=form,
        rows_field=replace(fields.DRIFT_ROWS, choices=choices),
        drift=drift,
        done=done,
    )


@router.post("/aliases/{name}/rollback")
async def roll_back(backend: UsingBackend, name: str, model: str) -> Response:
    if not await _still_serves(backend, name, model):
        return go_to(f"/aliases/{name}?done=moved_meanwhile")
    await aliases.roll_back_alias(backend, name)
    return go_to(f"/aliases/{name}?done=rolled_back")


@router.post("/aliases/{name}/delete")
async def remove_alias(backend: UsingBackend, name: str, model: str) -> Response:
    if not await _still_serves(backend, name, model):
        return go_to(f"/aliases/{name}?done=moved_meanwhile")
    await aliases.delete_alias(backend, name)
    return go_to(f"/models/{model}?done=alias_removed")


async def _still_serves(backend: Backend, name: str, model_id: str) -> bool:
    """The page that showed this model may be old, or its form may have been sent twice."""
    return (await aliases.get_alias(backend, name)).model_id == model_id
