"""Two models side by side."""

from typing import Annotated, NamedTuple

from fastapi import Query, Response

from service.api.backend import UsingBackend
from service.api.pages.rendering import page, page_router
from service.api.pages.report import Report
from service.api.pages.routes.models import aliases_by_model
from service.api.pages.routes.plots import read_findings
from service.api.routes.models import Model, list_models
from service.model.reports import Importance

router = page_router()

OFFERED, LEADING = 50, 15
GROUNDS = {
    "target": "target",
    "task": "task",
    "dataset_id": "dataset",
    "n_rows": "number of rows",
    "weight_column": "weights",
    "group_column": "groups",
}


class Standing(NamedTuple):
    """A column in one model. `length` is its importance as a share of the largest."""

    rank: int
    found: Importance
    length: float


@router.get("/compare")
async def show_comparison(
    backend: UsingBackend, model: Annotated[list[str] | None, Query()] = None
) -> Response:
    ids = [id for id in model or () if id]
    sides = [await read_findings(backend, id) for id in ids[:2]]
    models, report = [side[0] for side in sides], [side[1] for side in sides]
    offered = [*(await list_models(backend, OFFERED)).items, *models]
    return await page(
        backend,
        "compare.html",
        n_asked=len(ids),
        models=models,
        report=report,
        offered={each.id: each for each in offered}.values(),
        aliases=await aliases_by_model(backend),
        differences=_differences(*models) if len(models) == 2 else [],
        columns=await backend.pools.spool.run(_leading_columns, report),
    )


def _differences(one: Model, other: Model) -> list[str]:
    """What keeps two OOB scores from measuring the same thing."""
    return [words for name, words in GROUNDS.items() if getattr(one, name) != getattr(other, name)]


def _leading_columns(sides: list[Report]) -> dict[str, list[Standing | None]]:
    """The columns that lead in either model, by their better rank."""
    tables = []
    for report in sides:
        ranked = report.importances().importances
        largest = max((each.importance or 0 for each in ranked), default=0)
        tables.append(
            {
                each.feature: Standing(rank, each, max(each.importance or 0, 0) / (largest or 1))
                for rank, each in enumerate(ranked, 1)
            }
        )
    leading = [standing for table in tables for standing in list(table.values())[:LEADING]]
    names = [standing.found.feature for standing in sorted(leading, key=lambda each: each.rank)]
    return {name: [table.get(name) for table in tables] for name in names}
