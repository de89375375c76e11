"""Predictions and explanations, from JSON or a file."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import Field

from service.api import prediction
from service.api.backend import Backend, UsingBackend
from service.api.bodies import allow_body, parse_json, read_body
from service.api.downloads import Download, TableFormat, download_response
from service.api.model_cache import Served
from service.api.openapi import file_answer, file_body, json_body
from service.api.prediction import dump_json, encode_within_limits, json_list, n_outputs
from service.api.routing import ModelId, json_response, resource_router
from service.api.shapes import (
    INTERVAL_MEANING,
    ExplainRequest,
    Explanation,
    Interval,
    Prediction,
    PredictRequest,
)
from service.api.uploads import Upload, receive_upload
from service.errors import TooLarge
from service.model import explanation
from service.settings import Settings
from service.tabular.options import ReadOptions

router = resource_router("/v1/models/{id}", "predictions")


class PredictFileOptions(ReadOptions):
    output: TableFormat = "csv"
    keep: list[str] = Field(default_factory=list, description="Input columns to copy through.")
    interval: Interval | None = Field(None, description=INTERVAL_MEANING)


@router.post("/predict", response_model=Prediction, openapi_extra=json_body(PredictRequest))
async def predict(request: Request, id: ModelId) -> Response:
    """Columns match by name; extra ones are ignored."""
    allow_body(request.scope, "max_prediction_bytes")
    return json_response(await predict_json(request.scope["backend"], id, await read_body(request)))


async def predict_json(backend: Backend, id: str, body: bytes) -> bytes:
    """A `PredictRequest` to a `Prediction`, both as JSON."""
    served = await backend.models.get(id)
    return await prediction.answer_json(backend, served, body, PredictRequest, _prediction)


def _prediction(
    served: Served, request: PredictRequest, settings: Settings, threads: int
) -> dict[str, Any]:
    model_id, model = served
    width = n_outputs(model)
    n_members = model.summary.params.n_estimators if request.members else 0
    matrix, warnings = encode_within_limits(model, request, width + n_members, settings)
    outputs, intervals = prediction.predict(model, matrix, request.interval, threads)
    answer = {
        "model_id": model_id,
        "predictions": json_list(model.labels(outputs)),
        "classes": model.classes,
        "probabilities": None if model.classes is None else json_list(outputs, width),
        "warnings": warnings,
    }
    if intervals is not None:
        answer["intervals"] = json_list(intervals, 2)
    if request.members:
        answer["members"] = json_list(model.member_predictions(matrix), n_members)
    return answer


@router.post(
    "/predict-file",
    response_class=Response,
    responses=file_answer("The kept columns, `prediction`, and probabilities or an interval."),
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
    async with receive_upload(request, backend.pools.spool) as upload:
        download = await score_file(backend, served, upload, options)
    response = download_response(request, download)
    response.headers["x-model-id"] = served.id
    return response


async def score_file(
    backend: Backend, served: Served, upload: Upload, options: PredictFileOptions
) -> Download:
    return await backend.pools.files.run(
        prediction.predict_table,
        served,
        upload,
        options,
        backend.settings,
        output=options.output,
        keep=options.keep,
        interval=options.interval,
    )


@router.post("/explain", response_model=Explanation, openapi_extra=json_body(ExplainRequest))
async def explain(backend: UsingBackend, request: Request, id: ModelId) -> Response:
    """Exact path-dependent SHAP values, one per uploaded column."""
    allow_body(request.scope, "max_prediction_bytes")
    body = await read_body(request)
    served = await backend.models.get(id)
    answer = await backend.pools.analysis.run(_explanation, served, body, backend.settings)
    return json_response(answer)


def _explanation(served: Served, body: bytes, settings: Settings) -> bytes:
    model_id, model = served
    request = parse_json(body, ExplainRequest, settings)
    seconds = explanation.explanation_work(model, request.n_rows) / 1e9
    if seconds > settings.max_explanation_seconds:
        most_rows = int(request.n_rows * settings.max_explanation_seconds / seconds)
        raise TooLarge(
            "explanation_too_long",
            f"Explaining these rows would take about {seconds:.3g} s of CPU time, and the limit is "
            f"{settings.max_explanation_seconds:g} s (FOREST_MAX_EXPLANATION_SECONDS). "
            + (f"Send at most {most_rows:,} rows at a time." if most_rows else "Raise the limit."),
        )
    width = len(model.summary.features) * n_outputs(model)
    matrix, warnings = encode_within_limits(model, request, width, settings)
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
