"""Models on later rows: evaluation, comparisons and drift."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from service.api.backend import Backend, UsingBackend
from service.api.bodies import read_json
from service.api.costs import check_stored_rows
from service.api.model_cache import Served
from service.api.openapi import json_body
from service.api.routes.datasets import open_table
from service.api.routing import ModelId, resource_router
from service.model.monitoring import drift
from service.model.monitoring.drift import Drift
from service.store.served import KEPT_DAYS, first_of_last
from service.tabular.table import StoredTable
from service.training.production.comparison import Comparison, compare
from service.training.production.evaluation import Entrant, Evaluation, evaluate
from service.training.request import StrictRequest

router = resource_router("/v1", "monitoring")


class DatasetRequest(StrictRequest):
    dataset_id: str


class ComparisonRequest(DatasetRequest):
    model_ids: list[str] = Field(min_length=2, max_length=2, description="Ids or aliases.")


@router.post("/models/{id}/evaluate", openapi_extra=json_body(DatasetRequest))
async def evaluate_model(backend: UsingBackend, request: Request, id: ModelId) -> Evaluation:
    """Scores on a stored dataset that has the target."""
    dataset_id = (await read_json(request, DatasetRequest)).dataset_id
    served = await backend.models.get(id)

    def score() -> Evaluation:
        dataset = _table_for(backend, dataset_id, served)
        return evaluate(_entrant(backend, served, dataset_id), dataset, backend.settings)

    return await backend.pools.analysis.run(score)


@router.post("/comparisons", openapi_extra=json_body(ComparisonRequest))
async def create_comparison(backend: UsingBackend, request: Request) -> Comparison:
    """Two models on a stored dataset, paired row by row, with a verdict. Nothing is stored."""
    asked = await read_json(request, ComparisonRequest)
    return await compare_models(backend, asked.model_ids, asked.dataset_id)


async def compare_models(backend: Backend, ids: Sequence[str], dataset_id: str) -> Comparison:
    both = [await backend.models.get(id) for id in ids]

    def score() -> Comparison:
        dataset = _table_for(backend, dataset_id, *both)
        entrants = [_entrant(backend, served, dataset_id) for served in both]
        return compare(entrants, dataset, backend.settings)

    return await backend.pools.analysis.run(score)


def _table_for(backend: Backend, dataset_id: str, *scorers: Served) -> StoredTable:
    """The dataset, if scoring it with these models is within the limits."""
    dataset = open_table(backend, dataset_id)
    check_stored_rows([served.model for served in scorers], dataset.n_rows, backend.settings)
    return dataset


def _entrant(backend: Backend, served: Served, dataset_id: str) -> Entrant:
    models, datasets = backend.store.models, backend.store.datasets
    n_own_rows = datasets.n_rows_from(models.listed(served.id).dataset_id, dataset_id)
    return Entrant(served.id, served.model, models.fingerprints(served.id), n_own_rows)


@router.post("/models/{id}/drift", openapi_extra=json_body(DatasetRequest))
async def measure_drift(backend: UsingBackend, request: Request, id: ModelId) -> Drift:
    """How a stored dataset differs from the training rows. It need not have the target."""
    return await dataset_drift(backend, id, (await read_json(request, DatasetRequest)).dataset_id)


async def dataset_drift(backend: Backend, id: str, dataset_id: str) -> Drift:
    served = await backend.models.get(id)

    def measure() -> Drift:
        dataset = _table_for(backend, dataset_id, served)
        return drift.dataset_drift(served.id, served.model, dataset, backend.settings.threads)

    return await backend.pools.analysis.run(measure)


@router.get("/models/{id}/drift")
async def served_drift(
    backend: UsingBackend,
    id: ModelId,
    days: Annotated[int, Query(ge=1, le=KEPT_DAYS, description="UTC days, today included.")] = 7,
) -> Drift:
    """How the rows that the model has served differ from the training rows."""
    served = await backend.models.get(id)

    def measure() -> Drift:
        backend.traffic.flush()
        found = backend.store.served.since(served.id, first_of_last(days))
        return drift.served_drift(served.id, served.model, [day[:2] for day in found])

    return await backend.pools.storage.run(measure)
