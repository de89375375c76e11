"""What is known about a model, beyond its summary."""

import io
from typing import Annotated, Literal, TypeVar

import polars as pl
from fastapi import Path, Query, Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.downloads import Download, TableFormat, download_response, spool_table
from service.api.openapi import file_answer
from service.api.routes.models import get_model
from service.api.routing import ModelId, resource_router
from service.errors import InvalidInput, NotFound
from service.model import reports
from service.model.calendar import CalendarPart
from service.model.curves import PartialDependence, partial_dependence
from service.model.file.upgrades import details_from_row
from service.model.readable import ReadableTree, readable_tree
from service.model.thresholds import Thresholds, thresholds_of

router = resource_router("/v1/models/{id}", "findings")

Reported = TypeVar("Reported")


async def read_details(backend: Backend, id: str) -> reports.Details:
    """The model is not loaded for this, so that reading a report pushes none out of the cache."""
    if model := backend.models.if_loaded(id):
        return model.details
    return await backend.pools.database.run(
        lambda: details_from_row(backend.store.models.details(id))
    )


@router.get("/importances")
async def get_importances(
    backend: UsingBackend,
    id: ModelId,
    method: Literal["permutation", "impurity"] = "permutation",
) -> reports.Importances:
    """`measure` says what the figures are. Compare columns by `share`."""
    details = await read_details(backend, id)
    return details.permutation if method == "permutation" else details.impurity


@router.get("/oob-curve")
async def get_oob_curve(backend: UsingBackend, id: ModelId) -> reports.OobCurve:
    """OOB scores by the number of members."""
    curve = (await read_details(backend, id)).oob_curve
    if not curve.points:
        raise await _without_oob(backend, id, "OOB curve")
    return curve


@router.get("/oob-predictions", response_class=Response, responses=file_answer("A table."))
async def get_oob_predictions(
    backend: UsingBackend, request: Request, id: ModelId, format: TableFormat = "csv"
) -> Response:
    """One row per training row, predicted by the members that did not see it."""
    model = await get_model(backend, id)
    parquet = await backend.pools.storage.run(backend.store.models.oob_predictions, model.id)
    if parquet is None and model.job_id is None:
        raise NotFound(
            "no_oob_predictions",
            "This model was imported, and a model file holds no training rows. "
            "Ask the service that trained it.",
        )
    if parquet is None:
        raise await _without_oob(backend, id, "OOB predictions")
    file = (
        io.BytesIO(parquet)
        if format == "parquet"
        else await backend.pools.files.run(lambda: spool_table([pl.read_parquet(parquet)], format))
    )
    return download_response(request, Download(file, f"oob-predictions.{format}"))


@router.get("/roc")
async def get_roc(backend: UsingBackend, id: ModelId) -> reports.Roc:
    roc = (await read_details(backend, id)).roc
    return await _of_classes(backend, id, roc, "ROC curve")


@router.get("/reliability")
async def get_reliability(backend: UsingBackend, id: ModelId) -> reports.Reliability:
    reliability = (await read_details(backend, id)).reliability
    return await _of_classes(backend, id, reliability, "reliability curve")


@router.get("/thresholds")
async def get_thresholds(backend: UsingBackend, id: ModelId) -> Thresholds:
    """Binary: what each threshold flags, by the leading estimate."""
    model = await get_model(backend, id)
    return thresholds_of(model, await read_details(backend, model.id))


@router.get("/sweep")
async def get_sweep(backend: UsingBackend, id: ModelId) -> reports.Sweep:
    """Every trial of the job's `grid`."""
    if (sweep := (await read_details(backend, id)).sweep) is None:
        raise NotFound(
            "no_sweep", "This model was trained without a grid. Give its job a `grid` to get one."
        )
    return sweep


@router.get("/variance")
async def get_variance(backend: UsingBackend, id: ModelId) -> reports.Variance:
    if (variance := (await read_details(backend, id)).variance) is None:
        raise NotFound(
            "no_variance_study",
            "This model was trained without the variance study. "
            "Give its job `variance_repeats` to get one.",
        )
    return variance


@router.get("/trees/{index}")
async def get_tree(
    backend: UsingBackend,
    id: ModelId,
    index: Annotated[int, Path(ge=0, description="The member, counted from 0.")],
    depth: Annotated[int, Query(ge=0, le=10_000, description="The levels to show.")] = 3,
    round: Annotated[int, Query(ge=0, description="Which tree of a `boosted` member.")] = 0,
) -> ReadableTree:
    _, model = await backend.models.get(id)
    return await backend.pools.analysis.run(readable_tree, model, index, depth, round)


@router.get("/partial-dependence")
async def get_partial_dependence(
    backend: UsingBackend,
    id: ModelId,
    feature: str,
    part: Annotated[CalendarPart | None, Query(description="Of a date: a calendar part.")] = None,
) -> PartialDependence:
    """The mean prediction as one feature varies."""
    _, model = await backend.models.get(id)
    return await backend.pools.analysis.run(partial_dependence, model, feature, part)


async def _of_classes(backend: Backend, id: str, found: Reported | None, what: str) -> Reported:
    if found is not None:
        return found
    if (await get_model(backend, id)).task == "regression":
        raise InvalidInput(
            "not_for_regression",
            f"A {what} is for classes, and this model is a regression. "
            "Its scores are r2, rmse and mae.",
        )
    raise await _without_oob(backend, id, what)


async def _without_oob(backend: Backend, id: str, what: str) -> InvalidInput:
    reason = (await get_model(backend, id)).metrics.oob_unavailable
    reason = reason or "Too few rows were left out of bag; train with more rows or members."
    return InvalidInput("no_oob_rows", f"This model has no {what}. {reason}")
