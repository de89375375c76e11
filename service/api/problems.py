"""Every failure as an HTTP answer: RFC 9457 problems, or the inference protocol's own shape."""

from collections.abc import Callable
from http import HTTPStatus

import orjson
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Scope

from service import errors
from service.api.validation import invalid_parameters

PROBLEM_TYPE = "application/problem+json"
RETRY_SECONDS = 2
# As nginx logs it. Nobody is left to receive this status.
CLIENT_GONE = 499


class Unauthorized(errors.ServiceError):
    """The request has no valid key."""


class Forbidden(errors.ServiceError):
    """The key, the host or the origin does not allow this request."""


class UnsupportedEncoding(errors.ServiceError):
    """The body is compressed or packed in a way that the service does not read."""


class Stalled(errors.ServiceError):
    """The client has stopped sending."""


class ClientGone(errors.ServiceError):
    """The client has closed the connection."""


STATUS_BY_ERROR: dict[type, int] = {
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    Stalled: 408,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    UnsupportedEncoding: 415,
    errors.InvalidInput: 422,
    errors.Busy: 429,
    ClientGone: CLIENT_GONE,
    errors.Unavailable: 503,
    errors.ServiceError: 500,
}
# Any other exception is a fault of the service's own.
EXPECTED_ERRORS = (errors.ServiceError, RequestValidationError, HTTPException, ClientDisconnect)


class Problem(BaseModel):
    """An error, after RFC 9457."""

    type: str = Field("about:blank", description="Always that; `code` tells errors apart.")
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of error.", examples=["not_found"])
    detail: str = Field(description="The cause and the remedy.")
    fields: list[str] = Field(
        description="The options that it is about, the one to change first. It may be empty.",
        examples=[["params.max_features"]],
    )
    request_id: str = Field(description="Finds the request in the service's log.")


Writer = Callable[[Problem], Response]


class InferenceError(BaseModel):
    """An error on a route of the Open Inference Protocol."""

    error: str


def shutting_down() -> errors.Unavailable:
    return errors.Unavailable("shutting_down", "This process is shutting down. Try again shortly.")


def is_inference_path(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def describe(error: BaseException, scope: Scope) -> Problem:
    if isinstance(error, RequestValidationError):
        error = invalid_parameters(error.errors())
    status, code, detail = _classify(error, scope)
    title = "Client Gone" if status == CLIENT_GONE else HTTPStatus(status).phrase
    return Problem(
        title=title,
        status=status,
        code=code,
        detail=detail,
        fields=list(error.fields) if isinstance(error, errors.ServiceError) else [],
        request_id=scope["request_id"],
    )


def error_response(error: BaseException, scope: Scope, write: Writer | None = None) -> Response:
    """`write` gives the problem another form than JSON; the status and headers stay the same."""
    problem = describe(error, scope)
    scope["error_code"] = problem.code
    if isinstance(error, errors.Unavailable | errors.Damaged):
        # The driver's own words may name hosts, so they go to the log and not to the client.
        scope["error_cause"] = str(error.__cause__ or error)[:300]
    if write is None:
        write = _as_inference_error if is_inference_path(scope["path"]) else _as_json
    response = write(problem)
    if problem.status == 401:
        # Basic makes a browser ask for the key. It comes first, as some clients read only one.
        response.headers.append("www-authenticate", 'Basic realm="Forest Service", charset="UTF-8"')
        response.headers.append("www-authenticate", 'Bearer realm="Forest Service"')
    elif problem.status == 405:
        response.headers["allow"] = _allowed_methods(scope)
    elif problem.status in (429, 503):
        response.headers["retry-after"] = str(RETRY_SECONDS)
    return response


def _as_json(problem: Problem) -> Response:
    return Response(orjson.dumps(problem.model_dump()), problem.status, media_type=PROBLEM_TYPE)


def _as_inference_error(problem: Problem) -> Response:
    body = orjson.dumps({"error": problem.detail})
    return Response(body, problem.status, media_type="application/json")


def _classify(error: BaseException, scope: Scope) -> tuple[int, str, str]:
    match error:
        case errors.ServiceError():
            kind = next(kind for kind in type(error).__mro__ if kind in STATUS_BY_ERROR)
            return STATUS_BY_ERROR[kind], error.code, error.detail
        case ClientDisconnect():
            return CLIENT_GONE, "client_gone", "The request was broken off; nothing was stored."
        case HTTPException(status_code=404):
            return 404, "unknown_route", "No route has this path. /docs lists the routes."
        case HTTPException(status_code=405):
            detail = f"This route takes {_allowed_methods(scope)}, not {scope['method']}."
            return 405, "method_not_allowed", detail
        case HTTPException():
            return error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
    detail = f"The service failed. Its log has the cause under request id {scope['request_id']}."
    return 500, "internal_error", detail


def _allowed_methods(scope: Scope) -> str:
    """The router names only the first route that fits, and each method has a route of its own."""
    routes = [
        route
        for route in iter_route_contexts(scope["app"].routes)
        if route.methods and route.path_regex.match(scope["path"])
    ]
    methods = {
        method for route in routes if route.path == routes[0].path for method in route.methods or ()
    }
    return ", ".join(sorted(methods)) or "GET"
