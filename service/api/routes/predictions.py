"""Predictions and explanations, from JSON or a file."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import Field

from service.api import prediction
from service.api.backend import Backend, UsingBackend
from service.api.bodies import Body, allow_body, parse_json, receive_body
from service.api.costs import (
    VALUES_PER_REASON,
    RowCost,
    check_explanation,
    check_json_rows,
    n_outputs,
)
from service.api.downloads import Download, TableFormat, download_response
from service.api.model_cache import Served
from service.api.openapi import file_answer, file_body, json_body
from service.api.prediction import dump_json, json_list, json_slices
from service.api.problems import Forbidden
from service.api.routing import ModelId, json_response, resource_router
from service.api.shapes import (
    INTERVAL_MEANING,
    REASONS_MEANING,
    THRESHOLD_MEANING,
    ExplainRequest,
    Explanation,
    Interval,
    Prediction,
    PredictRequest,
    ReasonCount,
    Threshold,
)
from service.api.traffic import Traffic
from service.api.uploads import Upload, receive_upload
from service.model import explanation
from service.settings import Settings
from service.tabular.options import ReadOptions

router = resource_router("/v1/models/{id}", "predictions")


class PredictFileOptions(ReadOptions):
    output: TableFormat = "csv"
    keep: list[str] = Field(default_factory=list, description="Input columns to copy through.")
    interval: Interval | None = Field(None, description=INTERVAL_MEANING)
    threshold: Threshold | None = Field(None, description=THRESHOLD_MEANING)
    reasons: ReasonCount | None = Field(None, description=REASONS_MEANING)


@router.post("/predict", response_model=Prediction, openapi_extra=json_body(PredictRequest))
async def predict(request: Request, id: ModelId) -> Response:
    """Columns match by name; extra ones are ignored."""
    scope = request.scope
    allow_body(scope, "max_prediction_bytes")
    body = await receive_body(request)
    backend = scope["backend"]
    served = await backend.models.get(id)
    scope["model_id"] = served.id
    answer = partial(_prediction, backend.traffic, id, scope["has_full_access"])
    return json_response(
        await prediction.answer_json(backend, served, body, PredictRequest, answer)
    )


async def predict_json(backend: Backend, id: str, body: Body) -> bytes:
    """A `PredictRequest` to a `Prediction`, both as JSON."""
    served, answer = await backend.models.get(id), partial(_prediction, backend.traffic, id, False)
    return await prediction.answer_json(backend, served, body, PredictRequest, answer)


def _prediction(
    traffic: Traffic,
    name: str,
    has_full_access: bool,
    served: Served,
    request: PredictRequest,
    scored: prediction.Scored,
    threads: int,
) -> dict[str, Any]:
    if request.members and not has_full_access:
        raise Forbidden(
            "predict_only_key",
            "`members` needs a key from FOREST_API_KEYS, since a tree's leaf can hold one "
            "training row's exact target.",
            "members",
        )
    model_id, model = served
    width = n_outputs(model)
    matrix, outputs = scored.encoded.matrix, scored.outputs
    intervals, reasons = prediction.extras(model, matrix, outputs, request, threads)
    answer = {
        "model_id": model_id,
        "predictions": json_list(model.labels(outputs, request.threshold)),
        "classes": model.classes,
        "probabilities": None if model.classes is None else json_list(outputs, width),
        "warnings": prediction.count_served(traffic, name, served, scored),
    }
    if intervals is not None:
        answer["intervals"] = json_list(intervals, 2)
    if reasons is not None:
        answer["reasons"] = json_slices(
            partial(reasons.rows, model.summary.features),
            len(matrix),
            VALUES_PER_REASON * reasons.columns.shape[1],
        )
    if request.members:
        answer["members"] = json_list(model.member_predictions(matrix), model.n_members)
    return answer


@router.post(
    "/predict-file",
    response_class=Response,
    responses=file_answer(
        "The kept columns, `prediction`, probabilities or an interval, and reasons."
    ),
    openapi_extra=file_body(),
)
async def predict_file(
    backend: UsingBackend,
    request: Request,
    id: ModelId,
    options: Annotated[PredictFileOptions, Query()],
) -> Response:
    """Takes any file that an upload takes, and returns a table, row for row."""
    served = await backend.models.get(id)
    request.scope["model_id"] = served.id
    async with receive_upload(request, backend.pools.spool) as upload:
        download = await score_file(backend, served, upload, options, name=id)
    response = download_response(request, download)
    response.headers["x-model-id"] = served.id
    return response


async def score_file(
    backend: Backend,
    served: Served,
    upload: Upload,
    options: PredictFileOptions,
    keep_if_present: Sequence[str] = (),
    name: str | None = None,
) -> Download:
    """`name` is the alias that was called, if one was."""
    return await backend.pools.files.run(
        prediction.predict_table,
        backend.traffic,
        name or served.id,
        served,
        upload,
        options,
        backend.settings,
        output=options.output,
        keep=options.keep,
        keep_if_present=keep_if_present,
        asked=options,
    )


@router.post("/explain", response_model=Explanation, openapi_extra=json_body(ExplainRequest))
async def explain(backend: UsingBackend, request: Request, id: ModelId) -> Response:
    """Exact path-dependent SHAP values, one per uploaded column."""
    allow_body(request.scope, "max_prediction_bytes")
    body = await receive_body(request)
    served = await backend.models.get(id)
    request.scope["model_id"] = served.id
    answer = await backend.pools.analysis.run(_explanation, served, body, backend.settings)
    return json_response(answer)


def _explanation(served: Served, body: Body, settings: Settings) -> bytes:
    model_id, model = served
    request = parse_json(body, ExplainRequest, settings)
    n_rows = request.n_rows
    seconds = check_explanation(model, n_rows, settings)
    width = len(model.summary.features) * n_outputs(model)
    check_json_rows(model, n_rows, RowCost(seconds / n_rows, width), settings)
    matrix, warnings = request.encode(model.encoder)
    base_values, contributions = explanation.explain(model, matrix, settings.threads)
    return dump_json(
        {
            "model_id": model_id,
            "features": model.summary.features,
            "classes": model.classes,
            "base_values": json_list(base_values),
            "contributions": json_list(contributions, width),
            "warnings": warnings,
        }
    )
