"""The page's charts, as a route of the API."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from service.api.backend import Backend, UsingBackend
from service.api.downloads import BYTES_TYPE, accepted_type
from service.api.openapi import BINARY
from service.api.pages.report import ChartName, CurveAxis, Method, Report, Theme, Width
from service.api.routes.models import StoredModel, get_model
from service.api.routes.reports import read_details
from service.api.routing import ModelId, resource_router
from service.errors import InvalidInput
from service.model import curves
from service.model.calendar import CalendarPart
from service.model.model import Model

router = resource_router("/v1/models/{id}", "findings")

SVG_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {"description": "An SVG image.", "content": {BYTES_TYPE: {"schema": BINARY}}}
}


@router.get("/plots/{name}.svg", response_class=Response, responses=SVG_ANSWER)
async def get_plot(
    backend: UsingBackend,
    request: Request,
    id: ModelId,
    name: ChartName,
    feature: Annotated[
        str | None,
        Query(description="For `partial-dependence` and `members`; by default the most important."),
    ] = None,
    part: Annotated[CalendarPart | None, Query(description="For `partial-dependence`.")] = None,
    threshold: Annotated[
        float | None, Query(ge=0, le=1, description="For `thresholds`; by default the model's.")
    ] = None,
    cost_ratio: Annotated[
        float | None,
        Query(gt=0, le=1e30, description="For `thresholds`: a miss's cost, in false alarms."),
    ] = None,
    method: Annotated[Method, Query(description="For `importances`.")] = "permutation",
    width: Annotated[Width, Query(description="`narrow` suits a phone.")] = "wide",
    theme: Theme = "light",
) -> Response:
    """A chart of the model's report. One that does not apply to the model is a 404 or a 422."""
    model, report = await read_findings(backend, id)
    if obstacle := report.obstacle(name, method):
        raise obstacle
    subject: tuple[Any, ...] = (report,)
    if name == "importances":
        subject = (report.importances(method),)
    elif name == "thresholds":
        subject = (report, threshold, cost_ratio)
    elif name in ("partial-dependence", "members"):
        feature = report.leading_feature if feature is None else feature
        _, loaded = await backend.models.get(model.id)
        subject = (model, *await backend.pools.analysis.run(_curve, loaded, name, feature, part))
    svg = await backend.pools.charts.run(_draw, model, name, width, theme, subject)
    # A model never changes, but an alias may move.
    headers = {"cache-control": "private, max-age=3600" if id == model.id else "no-store"}
    media_type = accepted_type(request, "image/svg+xml")
    return Response(svg, headers=headers | {"vary": "accept"}, media_type=media_type)


async def read_findings(backend: Backend, id: str) -> tuple[StoredModel, Report]:
    model = await get_model(backend, id)
    return model, Report(model, await read_details(backend, model.id))


def _curve(
    model: Model, name: ChartName, feature: str, part: CalendarPart | None
) -> tuple[CurveAxis, Any]:
    grid = curves.grid_of(model, feature, None if name == "members" else part)
    column = model.schema.columns[grid.column]
    axis = CurveAxis(column, grid.places, "length" if column.kind == "text" else grid.part)
    if name == "members":
        return axis, curves.member_curves(model, feature)
    return axis, curves.partial_dependence(model, feature, part)


def _draw(
    model: StoredModel, name: ChartName, width: Width, theme: Theme, subject: tuple[Any, ...]
) -> bytes:
    from service.api.pages.charts.drawing import draw

    try:
        return draw(name, width, theme, *subject)
    except (ValueError, LookupError, ArithmeticError) as error:
        if model.job_id is not None:
            raise
        raise InvalidInput(
            "invalid_model",
            f"The figures for the {name} chart in this imported model do not fit together. "
            "Export it again from the service that trained it.",
        ) from error
