"""The list of models, and one model's report."""

from typing import Annotated

from fastapi import Query, Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.pages.forms import Form
from service.api.pages.labels import dataset_label
from service.api.pages.rendering import go_to, page, page_router
from service.api.pages.routes.plots import read_findings, span_of
from service.api.routes.aliases import delete_alias, get_alias, list_aliases
from service.api.routes.models import add_model, delete_model, get_model, list_models
from service.api.uploads import receive_upload
from service.errors import InvalidInput

router = page_router("/models")

LISTED, MOST_ALIASES = 20, 1_000


@router.get("")
async def show_models(backend: UsingBackend, cursor: str | None = None, done: str = "") -> Response:
    return await _models_page(backend, Form(), cursor, done)


@router.post("")
async def take_model_file(backend: UsingBackend, request: Request) -> Response:
    form = Form()
    with form.keeping_problem(request):
        async with receive_upload(request, backend.pools.spool) as upload:
            model = await add_model(backend, upload)
        return go_to(f"/models/{model.id}")
    return await _models_page(backend, form, None)


async def _models_page(
    backend: Backend, form: Form, cursor: str | None, done: str = ""
) -> Response:
    return await page(
        backend,
        "models.html",
        form.status,
        form=form,
        cursor=cursor,
        done=done,
        models=await list_models(backend, LISTED, cursor),
        aliases=await aliases_by_model(backend),
    )


@router.get("/{id}")
async def show_report(
    backend: UsingBackend, id: str, rank: Annotated[int, Query(ge=0)] = 0, done: str = ""
) -> Response:
    """`rank` picks the column whose curves are drawn, counted from the most important."""
    model, report = await read_findings(backend, id)
    ranked = report.importances().importances
    feature = ranked[rank].feature if rank < len(ranked) else report.leading_feature
    no_curves = None
    try:
        await span_of(backend, model.id, feature)
    except InvalidInput as error:
        no_curves = error.detail
    return await page(
        backend,
        "report.html",
        model=model,
        report=report,
        dataset=await dataset_label(backend, model.dataset_id),
        aliases=await aliases_by_model(backend),
        rank=rank,
        done=done,
        feature=feature,
        no_curves=no_curves,
    )


@router.post("/{id}/delete")
async def remove_model(backend: UsingBackend, id: str) -> Response:
    await delete_model(backend, id)
    return go_to("/models?done=model_deleted")


@router.post("/{id}/aliases/{name}/delete")
async def remove_alias(backend: UsingBackend, id: str, name: str) -> Response:
    # The page may be old, and the alias may by now serve another model.
    model = await get_model(backend, id)
    if (await get_alias(backend, name)).model_id == model.id:
        await delete_alias(backend, name)
        return go_to(f"/models/{model.id}?done=alias_removed")
    return go_to(f"/models/{model.id}")


async def aliases_by_model(backend: Backend) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for alias in (await list_aliases(backend, MOST_ALIASES)).items:
        names.setdefault(alias.model_id, []).append(alias.name)
    return names
