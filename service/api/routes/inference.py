"""Open Inference Protocol v2 over REST. A name is a model's id or alias; a version is its id."""

from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated, Any

from fastapi import Path, Request, Response
from pydantic import BaseModel

from service.api import prediction
from service.api.backend import Backend, UsingBackend
from service.api.bodies import allow_body, receive_body
from service.api.model_cache import Served
from service.api.openapi import json_body
from service.api.problems import UnsupportedEncoding
from service.api.routes.health import check_ready
from service.api.routing import ModelId, json_response, resource_router
from service.api.tensors import (
    InferenceRequest,
    InferenceResponse,
    TensorMetadata,
    describe_input,
    describe_outputs,
)
from service.api.traffic import Traffic
from service.errors import InvalidInput, NotFound
from service.tabular.names import quoted

router = resource_router("/v2", "inference")

VERSION = installed_version("forest-service")
Version = Annotated[str, Path(description="The id of a model that the name stands or stood for.")]
INFERENCE: dict[str, Any] = {
    "response_model": InferenceResponse,
    "openapi_extra": json_body(InferenceRequest),
}


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ServerLive(BaseModel):
    live: bool


class ServerReady(ServerLive):
    """The specification's text calls the field `live`; KServe's clients read `ready`."""

    ready: bool


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


@router.get("")
async def server_metadata() -> ServerMetadata:
    return ServerMetadata(name="forest-service", version=VERSION, extensions=[])


@router.get("/health/live")
async def server_live() -> ServerLive:
    return ServerLive(live=True)


@router.get("/health/ready")
async def server_ready(backend: UsingBackend) -> ServerReady:
    await check_ready(backend)
    return ServerReady(live=True, ready=True)


@router.get("/models/{name}")
async def model_metadata(backend: UsingBackend, name: ModelId) -> ModelMetadata:
    return _metadata(name, await backend.models.get(name))


@router.get("/models/{name}/versions/{version}")
async def version_metadata(backend: UsingBackend, name: ModelId, version: Version) -> ModelMetadata:
    return _metadata(name, await _find_version(backend, name, version))


@router.get("/models/{name}/ready")
async def model_ready(backend: UsingBackend, name: ModelId) -> ModelReady:
    """Loads the model, so that the first prediction does not wait for it."""
    await backend.models.get(name)
    return ModelReady(name=name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(backend: UsingBackend, name: ModelId, version: Version) -> ModelReady:
    await _find_version(backend, name, version)
    return ModelReady(name=name, ready=True)


@router.post("/models/{name}/infer", **INFERENCE)
async def infer(request: Request, name: ModelId) -> Response:
    return await _infer(request, name, await request.scope["backend"].models.get(name))


@router.post("/models/{name}/versions/{version}/infer", **INFERENCE)
async def infer_version(request: Request, name: ModelId, version: Version) -> Response:
    return await _infer(request, name, await _find_version(request.scope["backend"], name, version))


async def _find_version(backend: Backend, name: str, version: str) -> Served:
    served = await backend.models.get(name)
    if served.id == version:
        return served
    moves = await backend.pools.database.run(backend.store.aliases.history, name)
    if version not in (move.model_id for move in moves):
        raise NotFound(
            "version_not_found",
            f"{quoted(name)} has no version {quoted(version)}. Its present one is {served.id}.",
        )
    return await backend.models.get(version)


def _metadata(name: str, served: Served) -> ModelMetadata:
    return ModelMetadata(
        name=name,
        versions=[served.id],
        platform="forest_native",
        inputs=list(map(describe_input, served.model.schema.columns)),
        outputs=[
            TensorMetadata(**output) for output in describe_outputs(served.model, -1).values()
        ],
    )


async def _infer(request: Request, name: str, served: Served) -> Response:
    if b"inference-header-content-length" in dict(request.scope["headers"]):
        raise UnsupportedEncoding(
            "binary_tensors",
            "Tensors must come as JSON. In Triton's and KServe's clients, set binary_data=False.",
        )
    allow_body(request.scope, "max_prediction_bytes")
    body, backend = await receive_body(request), request.scope["backend"]
    request.scope["model_id"] = served.id
    answer = partial(_inference, backend.traffic, name, request.scope["request_id"])
    return json_response(
        await prediction.answer_json(backend, served, body, InferenceRequest, answer)
    )


def _inference(
    traffic: Traffic,
    name: str,
    request_id: str,
    served: Served,
    request: InferenceRequest,
    scored: prediction.Scored,
    threads: int,
) -> dict[str, Any]:
    model_id, model = served
    tensors = describe_outputs(model, request.n_rows)
    if request.outputs:
        if any(output.name not in tensors for output in request.outputs):
            raise InvalidInput(
                "not_for_regression", "A regression has no 'predict_proba'. Ask for 'predict'."
            )
        tensors = {output.name: tensors[output.name] for output in request.outputs}
    outputs, warnings = scored.outputs, prediction.count_served(traffic, name, served, scored)
    if labels := tensors.get("predict"):
        labels["data"] = prediction.json_list(model.labels(outputs))
        if labels["datatype"] == "BYTES":
            # Tells MLServer's codecs to decode text.
            labels["parameters"] = {"content_type": "str"}
    if shares := tensors.get("predict_proba"):
        shares["data"] = prediction.json_list(outputs.ravel())
    answer: dict[str, Any] = {
        "model_name": name,
        "model_version": model_id,
        "id": request_id if request.id is None else request.id,
        "outputs": [*tensors.values()],
    }
    if warnings:
        # A parameter's value cannot be a list.
        answer["parameters"] = {"warnings": prediction.dump_json(warnings).decode()}
    return answer
