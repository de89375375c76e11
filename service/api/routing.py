"""What every resource's routes have in common."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from service.api.validation import unknown_name
from service.errors import InvalidInput

ModelId = Annotated[str, Path(description="A model's id, or an alias.", examples=["churn"])]
Limit = Annotated[int, Query(ge=1, le=1_000, description="The most items to return.")]
Cursor = Annotated[str | None, Query(description="`next_cursor` of the page before.")]
NextCursor = Annotated[str | None, Field(description="Null on the last page.")]
PAGE_SIZE = 50


class StrictRoute(APIRoute):
    """Refuses a query parameter that it does not declare, so that a typo changes nothing."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known: list[str] = []
        for parameter in self.dependant.query_params:
            kind = parameter.field_info.annotation
            is_group = isinstance(kind, type) and issubclass(kind, BaseModel)
            known += kind.model_fields if is_group else [parameter.alias]  # type: ignore[union-attr]

        async def handle_strictly(request: Request) -> Response:
            for name in request.query_params:
                if name not in known:
                    detail = unknown_name("query parameter", name, known)
                    raise InvalidInput("invalid_request", detail, name[:100])
            return await handle(request)

        return handle_strictly


def resource_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute)


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")
