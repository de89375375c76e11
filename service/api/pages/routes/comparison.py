"""Two models side by side, and the verdict on a dataset that both are scored on."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Request, Response

from service.api.backend import UsingBackend
from service.api.pages import fields
from service.api.pages.forms import Form
from service.api.pages.labels import aliases_by_model, dataset_menu, model_menu
from service.api.pages.rendering import page, page_router
from service.api.pages.report import Report
from service.api.pages.routes.plots import read_findings
from service.api.routes.models import StoredModel
from service.api.routes.monitoring import compare_models
from service.model.reports import Importance

router = page_router()

LEADING = 15
GROUNDS = {
    "target": "target",
    "task": "task",
    "dataset_id": "dataset",
    "n_rows": "number of rows",
    "weight_column": "weights",
    "group_column": "groups",
}


@router.get("/compare")
async def show_comparison(
    backend: UsingBackend,
    request: Request,
    model: Annotated[list[str] | None, Query()] = None,
    dataset_id: str = "",
) -> Response:
    ids = [id for id in model or () if id]
    sides = [await read_findings(backend, id) for id in ids[:2]]
    models, reports = [side[0] for side in sides], [side[1] for side in sides]
    form, comparison = Form([("dataset_id", dataset_id)]), None
    if len(models) == 2 and dataset_id:
        with form.keeping_problem(request):
            comparison = await compare_models(backend, [each.id for each in models], dataset_id)
    offered = {each.id: each.name or each.target for each in models} | await model_menu(backend)
    datasets = fields.SHARED_DATASET.choices | await dataset_menu(backend)
    return await page(
        backend,
        "compare.html",
        form.status,
        form=form,
        n_asked=len(ids),
        models=models,
        reports=reports,
        offered=offered,
        dataset_field=replace(fields.SHARED_DATASET, choices=datasets),
        comparison=comparison,
        aliases=await aliases_by_model(backend),
        differences=_differences(*models) if len(models) == 2 else [],
        own_columns=_own_columns(*models) if len(models) == 2 else [],
        columns=await backend.pools.spool.run(_leading_columns, reports),
    )


def _differences(one: StoredModel, other: StoredModel) -> list[str]:
    """What keeps two headline scores from measuring the same thing."""
    found = [words for name, words in GROUNDS.items() if getattr(one, name) != getattr(other, name)]
    sources = {each.metrics.headline and each.metrics.headline.source for each in (one, other)}
    return found + ["leading estimate"] * (len(sources) > 1)


def _own_columns(one: StoredModel, other: StoredModel) -> list[list[str]]:
    """For each, those that the other does without."""
    shared = set(one.features) & set(other.features)
    return [[name for name in each.features if name not in shared] for each in (one, other)]


def _leading_columns(sides: list[Report]) -> dict[str, list[tuple[int, Importance] | None]]:
    """The columns that lead in either model, by their better rank, with their rank in each."""
    tables = [
        {each.feature: (rank, each) for rank, each in enumerate(side.importances().importances, 1)}
        for side in sides
    ]
    leading = [entry for table in tables for entry in list(table.values())[:LEADING]]
    names = [found.feature for _, found in sorted(leading, key=lambda entry: entry[0])]
    return {name: [table.get(name) for table in tables] for name in names}
