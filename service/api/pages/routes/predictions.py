"""Trying a model on one row, or on a file."""

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.downloads import download_response
from service.api.model_cache import Served
from service.api.pages import fields
from service.api.pages.fields import Field
from service.api.pages.forms import Form, validated
from service.api.pages.labels import identifiers_of
from service.api.pages.messages import as_plain_text
from service.api.pages.rendering import page_router
from service.api.pages.routes.models import model_page
from service.api.pages.row_form import RowForm
from service.api.routes.models import get_model
from service.api.routes.predictions import PredictFileOptions, predict_json, score_file
from service.api.shapes import Prediction
from service.api.uploads import receive_upload
from service.errors import Notice, TooLarge
from service.model.model import Model
from service.model.params import count_members
from service.tabular.names import listed

router = page_router("/models/{id}")

FILE_FIELDS = (*fields.SCORING, fields.REASONS, fields.THRESHOLD, fields.INTERVAL, *fields.READING)
# Set by the page's script, which shows warnings beside the download, or once they were shown.
DESPITE_WARNINGS = "despite_warnings"
USUAL_INTERVAL = (fields.INTERVAL.name, "0.9")
REASONS_SHOWN = 5


@router.get("/predict")
async def show_row_form(backend: UsingBackend, id: str) -> Response:
    served = await backend.models.get(id)
    row_form = await backend.pools.spool.run(RowForm, served.model)
    return await _row_page(backend, served, row_form, Form([*row_form.typical(), USUAL_INTERVAL]))


@router.post("/predict")
async def predict_row(backend: UsingBackend, request: Request, id: str) -> Response:
    served = await backend.models.get(id)
    row_form, form = await backend.pools.spool.run(RowForm, served.model), Form()
    with form.keeping_problem(request), row_form.naming_fields():
        await form.read(request)
        row = await backend.pools.spool.run(row_form.row, form)
        answer, body = await _ask(backend, served, {"rows": [row]} | form.given([fields.INTERVAL]))
        command = _curl(request, f"/v1/models/{id}/predict", body)
        return await _row_page(
            backend, served, row_form, form, answer=answer, row=row, command=command
        )
    return await _row_page(backend, served, row_form, form)


async def _ask(backend: Backend, served: Served, asked: dict[str, Any]) -> tuple[Prediction, str]:
    """The answer and its request, with reasons if the model can give them within the limits."""

    async def send(values: dict[str, Any]) -> tuple[Prediction, str]:
        body = json.dumps(values, ensure_ascii=False)
        answer = await predict_json(backend, served.id, body.encode())
        return Prediction.model_validate_json(answer), body

    if _gives_reasons(served.model):
        with suppress(TooLarge):
            return await send(asked | {"reasons": REASONS_SHOWN})
    return await send(asked)


def _gives_reasons(model: Model) -> bool:
    return not count_members(model.summary.params, "linear")


def _curl(request: Request, path: str, body: str) -> str:
    # Only the browser knows the scheme and the host that a proxy is reached by.
    origin = request.headers.get("origin") or f"{request.url.scheme}://{request.url.netloc}"
    url = origin + request.scope["backend"].settings.root_path + path
    lines = [f"curl {shlex.quote(url)}", "-H 'Content-Type: application/json'"]
    if "authorization" in request.headers:
        lines.append('-H "Authorization: Bearer $KEY"')
    return " \\\n  ".join([*lines, f"-d {shlex.quote(body)}"])


async def _row_page(
    backend: Backend, served: Served, row_form: RowForm, form: Form, **outcome: Any
) -> Response:
    return await model_page(
        backend,
        "predict.html",
        await get_model(backend, served.id),
        form,
        row_form=row_form,
        has_intervals=served.model.interval_model is not None,
        **{"answer": None} | outcome,
    )


@router.get("/score")
async def show_file_form(backend: UsingBackend, id: str, threshold: str = "") -> Response:
    return await _file_page(
        backend, await backend.models.get(id), Form([("threshold", threshold)]), []
    )


@router.post("/score")
async def predict_upload(backend: UsingBackend, request: Request, id: str) -> Response:
    served, form, warnings = await backend.models.get(id), Form(), []
    names = [DESPITE_WARNINGS, *(field.name for field in FILE_FIELDS)]
    identifiers = await identifiers_of(backend, await get_model(backend, served.id))
    with form.keeping_problem(request):
        async with receive_upload(request, backend.pools.spool, names) as upload:
            form.fill(upload.fields)
            options = validated(PredictFileOptions, form.given(FILE_FIELDS))
            download = await score_file(backend, served, upload, options, identifiers)
        # A browser shows nothing of a download's headers, so warnings need a page first.
        if not download.warnings or form.get(DESPITE_WARNINGS):
            worded = list(map(as_plain_text, download.warnings))
            return download_response(request, replace(download, warnings=worded))
        await backend.pools.spool.run(download.file.close)
        warnings = download.warnings
    return await _file_page(backend, served, form, warnings)


async def _file_page(
    backend: Backend, served: Served, form: Form, warnings: list[Notice]
) -> Response:
    model, loaded = await get_model(backend, served.id), served.model
    keep, output = fields.SCORING
    if identifiers := await identifiers_of(backend, model):
        keep = replace(keep, hint=f"One name a line. Kept anyway: {listed(identifiers)}.")
    applies: list[tuple[Field, bool]] = [
        (fields.REASONS, _gives_reasons(loaded)),
        (fields.THRESHOLD, model.positive_class is not None),
        (fields.INTERVAL, loaded.interval_model is not None),
    ]
    offered = [keep, output, *(field for field, is_offered in applies if is_offered)]
    return await model_page(backend, "score.html", model, form, warnings=warnings, output=offered)
