"""Failures as pages, for people in a browser."""

import re
from functools import partial

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response
from starlette.types import Scope

from service.api.pages.rendering import render
from service.api.problems import Problem, error_response

API_PATH = re.compile(r"/(v1|v2|health|metrics|openapi\.json)(/|$)")


def answer_failure(error: BaseException, scope: Scope) -> Response:
    write = partial(_as_page, scope) if _is_for_a_person(scope) else None
    return error_response(error, scope, write)


def _is_for_a_person(scope: Scope) -> bool:
    if API_PATH.match(scope["path"]):
        return False
    # The guard's refusals and unknown paths have no route, so only the client can tell.
    is_page = not getattr(scope.get("route"), "include_in_schema", True)
    return is_page or "text/html" in Headers(scope=scope).get("accept", "")


def _as_page(scope: Scope, problem: Problem) -> Response:
    template = "refusal.html" if problem.status in (401, 403) else "error.html"
    html = render(scope["backend"].settings, template, {"problem": problem})
    return HTMLResponse(html, problem.status, headers={"cache-control": "no-store"})
