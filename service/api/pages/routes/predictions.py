"""Trying a model on one row, or on a file."""

import shlex
from typing import Any

import orjson
from fastapi import Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.downloads import download_response
from service.api.pages import fields
from service.api.pages.forms import Form, validated
from service.api.pages.labels import dataset_label
from service.api.pages.rendering import page, page_router
from service.api.pages.routes.models import aliases_by_model
from service.api.pages.row_form import RowForm
from service.api.routes.models import get_model
from service.api.routes.predictions import PredictFileOptions, predict_json, score_file
from service.api.shapes import Prediction
from service.api.uploads import receive_upload

router = page_router("/models/{id}")

FILE_FIELDS = (*fields.SCORING, fields.INTERVAL, *fields.READING)
# Set by the page's script, which shows warnings beside the download, or once they were shown.
DESPITE_WARNINGS = "despite_warnings"
USUAL_INTERVAL = (fields.INTERVAL.name, "0.9")


@router.get("/predict")
async def show_row_form(backend: UsingBackend, id: str) -> Response:
    model_id, model = await backend.models.get(id)
    row_form = await backend.pools.spool.run(RowForm, model)
    form = Form([*row_form.typical(), USUAL_INTERVAL])
    return await _page(backend, model_id, "predict.html", form, row_form=row_form, answer=None)


@router.post("/predict")
async def predict_row(backend: UsingBackend, request: Request, id: str) -> Response:
    model_id, model = await backend.models.get(id)
    row_form, form = await backend.pools.spool.run(RowForm, model), Form()
    answer = command = None
    with form.keeping_problem(request):
        await form.read(request)
        row = await backend.pools.spool.run(row_form.row, form)
        body = orjson.dumps({"rows": [row]} | form.given([fields.INTERVAL]))
        answer = Prediction.model_validate_json(await predict_json(backend, model_id, body))
        command = _curl(request, f"/v1/models/{model_id}/predict", body)
    return await _page(
        backend, model_id, "predict.html", form, row_form=row_form, answer=answer, command=command
    )


def _curl(request: Request, path: str, body: bytes) -> str:
    # Only the browser knows the scheme and the host that a proxy is reached by.
    origin = request.headers.get("origin") or f"{request.url.scheme}://{request.url.netloc}"
    url = origin + request.scope["backend"].settings.root_path + path
    lines = [f"curl {shlex.quote(url)}", "-H 'Content-Type: application/json'"]
    if "authorization" in request.headers:
        lines.append('-H "Authorization: Bearer $KEY"')
    return " \\\n  ".join([*lines, f"-d {shlex.quote(body.decode())}"])


@router.get("/score")
async def show_file_form(backend: UsingBackend, id: str) -> Response:
    return await _page(backend, id, "score.html", Form(), warnings=[])


@router.post("/score")
async def predict_upload(backend: UsingBackend, request: Request, id: str) -> Response:
    served, form, warnings = await backend.models.get(id), Form(), []
    names = [DESPITE_WARNINGS, *(field.name for field in FILE_FIELDS)]
    with form.keeping_problem(request):
        async with receive_upload(request, backend.pools.spool, names) as upload:
            form.fill(upload.fields)
            options = validated(PredictFileOptions, form.given(FILE_FIELDS))
            download = await score_file(backend, served, upload, options)
        # A browser shows nothing of a download's headers, so warnings need a page first.
        if not download.warnings or form.get(DESPITE_WARNINGS):
            return download_response(request, download)
        await backend.pools.spool.run(download.file.close)
        warnings = download.warnings
    return await _page(backend, served.id, "score.html", form, warnings=warnings)


async def _page(backend: Backend, id: str, template: str, form: Form, **values: Any) -> Response:
    model = await get_model(backend, id)
    _, loaded = await backend.models.get(model.id)
    return await page(
        backend,
        template,
        form.status,
        form=form,
        model=model,
        has_intervals=loaded.interval_model is not None,
        dataset=await dataset_label(backend, model.dataset_id),
        aliases=await aliases_by_model(backend),
        **values,
    )
