"""One model's report, with the threshold that is picked on it."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from service.api.backend import UsingBackend
from service.api.pages.forms import Form, validated
from service.api.pages.job_form import decision_in
from service.api.pages.rendering import page_router
from service.api.pages.report import Report, cost_of
from service.api.pages.routes.jobs import new_token, start_job
from service.api.pages.routes.models import model_page
from service.api.pages.routes.plots import read_findings
from service.api.routes.jobs import get_job
from service.api.routes.models import get_model
from service.errors import InvalidInput
from service.model.curves import calendar_parts, grid_of
from service.model.params import Decision
from service.model.thresholds import chosen_point
from service.training.request import JobRequest

router = page_router("/models/{id}")


@router.get("")
async def show_report(
    backend: UsingBackend,
    request: Request,
    id: str,
    rank: Annotated[int, Query(ge=0)] = 0,
    done: str = "",
) -> Response:
    """`rank` picks the column whose curves are drawn, counted from the most important."""
    model, report = await read_findings(backend, id)
    ranked = report.importances().importances
    feature = ranked[rank].feature if rank < len(ranked) else report.leading_feature
    _, loaded = await backend.models.get(model.id)
    no_curves, parts = None, []
    try:
        parts = calendar_parts(
            loaded, (await backend.pools.analysis.run(grid_of, loaded, feature)).column
        )
    except InvalidInput as error:
        no_curves = error.detail
    form, decision = Form(request.query_params.multi_items()), None
    with form.keeping_problem(request):
        decision = decision_in(form)
    return await model_page(
        backend,
        "report.html",
        model,
        form,
        report=report,
        rank=rank,
        feature=feature,
        calendar_parts=parts,
        kinds={column.name: column.kind for column in loaded.schema.columns},
        no_curves=no_curves,
        done=done,
        **_picked(report, decision) if report.has("thresholds") else {},
    )


def _picked(report: Report, decision: Decision | None) -> dict[str, Any]:
    own_point = report.point_at(report.threshold)
    return {
        "decision": decision,
        "own_point": own_point,
        "point": chosen_point(report.thresholds, decision) if decision else own_point,
        "cost_of": cost_of,
        "token": new_token(),
    }


@router.post("/decision")
async def train_with_decision(backend: UsingBackend, request: Request, id: str) -> Response:
    """A model never changes, so its job runs again with the decision, and without its alias."""
    model, form = await get_model(backend, id), Form()
    await form.read(request)
    earlier = (await get_job(backend, model.job_id or "")).request
    wanted = earlier.model_dump(exclude_defaults=True, exclude={"alias", "promote"})
    changes = {"decision": decision_in(form), "name": model.name, "tags": model.tags or None}
    return await start_job(backend, validated(JobRequest, wanted | changes), form)
