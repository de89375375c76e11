"""All of the page's routes."""

from fastapi import APIRouter

from service.api.pages.routes import comparison, datasets, home, jobs, models, plots, predictions

router = APIRouter()
for part in (plots, home, datasets, jobs, models, predictions, comparison):
    router.include_router(part.router)
