"""All of the page's routes."""

from fastapi import APIRouter

from service.api.pages.routes import (
    aliases,
    comparison,
    datasets,
    home,
    jobs,
    models,
    plots,
    predictions,
    report,
)

router = APIRouter()
for part in (plots, home, datasets, jobs, models, report, predictions, comparison, aliases):
    router.include_router(part.router)
