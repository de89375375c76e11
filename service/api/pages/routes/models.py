"""The list of models, and what the pages about one model share."""

from typing import Any

from fastapi import Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.labelling import Labels, Words
from service.api.pages.forms import Form, validated
from service.api.pages.labels import aliases_by_model, datasets_by_id, models_by_id
from service.api.pages.rendering import go_to, page, page_router
from service.api.routes.models import StoredModel, add_model, delete_model, label_model, list_models
from service.api.uploads import receive_upload

router = page_router("/models")

LISTED = 20


@router.get("")
async def show_models(
    backend: UsingBackend,
    cursor: str | None = None,
    q: Words = None,
    dataset_id: str | None = None,
    done: str = "",
) -> Response:
    return await _models_page(backend, Form(), cursor, q, dataset_id, done)


@router.post("")
async def take_model_file(backend: UsingBackend, request: Request) -> Response:
    form = Form()
    with form.keeping_problem(request):
        async with receive_upload(request, backend.pools.spool) as upload:
            model = await add_model(backend, upload)
        return go_to(f"/models/{model.id}")
    return await _models_page(backend, form)


async def _models_page(
    backend: Backend,
    form: Form,
    cursor: str | None = None,
    q: str | None = None,
    dataset_id: str | None = None,
    done: str = "",
) -> Response:
    aliases = await aliases_by_model(backend)
    listed = await list_models(backend, LISTED, cursor, q=q, dataset_id=dataset_id)
    # The API's search does not look at aliases.
    word = q.strip().casefold() if q and not cursor and not dataset_id else ""
    served = [id for id, names in aliases.items() if word and word in " ".join(names).casefold()]
    models = await models_by_id(backend, served[:LISTED]) | {each.id: each for each in listed.items}
    return await page(
        backend,
        "models.html",
        form.status,
        form=form,
        models=models.values(),
        aliases=aliases,
        query={"q": q, "dataset_id": dataset_id},
        cursor=cursor,
        next_cursor=listed.next_cursor,
        done=done,
    )


@router.post("/{id}/name")
async def rename_model(backend: UsingBackend, request: Request, id: str) -> Response:
    model = await label_model(backend, id, await new_name(request))
    return go_to(f"/models/{model.id}?done=renamed")


async def new_name(request: Request) -> Labels:
    form = Form()
    await form.read(request)
    return validated(Labels, {"name": form.get("name").strip()})


@router.post("/{id}/delete")
async def remove_model(backend: UsingBackend, id: str) -> Response:
    await delete_model(backend, id)
    return go_to("/models?done=model_deleted")


async def model_page(
    backend: Backend, template: str, model: StoredModel, form: Form, **values: Any
) -> Response:
    """For a template that extends `model.html`."""
    datasets = await datasets_by_id(backend, filter(None, [model.dataset_id]))
    return await page(
        backend,
        template,
        form.status,
        form=form,
        model=model,
        dataset=next(iter(datasets.values()), None),
        aliases=await aliases_by_model(backend),
        **values,
    )
