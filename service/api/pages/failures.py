"""Failures as pages, for people in a browser."""

import re

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response
from starlette.types import Scope

from service.api.pages.rendering import TEMPLATES
from service.api.problems import Problem, error_response

API_PATH = re.compile(r"/(v1|v2|health|metrics|openapi\.json)(/|$)")


def answer_failure(error: BaseException, scope: Scope) -> Response:
    return error_response(error, scope, _as_page if _is_for_a_person(scope) else None)


def _is_for_a_person(scope: Scope) -> bool:
    if API_PATH.match(scope["path"]):
        return False
    # The guard's refusals and unknown paths have no route, so only the client can tell.
    is_page = not getattr(scope.get("route"), "include_in_schema", True)
    return is_page or "text/html" in Headers(scope=scope).get("accept", "")


def _as_page(problem: Problem) -> Response:
    template = "refusal.html" if problem.status in (401, 403) else "error.html"
    html = TEMPLATES.get_template(template).render(problem=problem)
    return HTMLResponse(html, problem.status, headers={"cache-control": "no-store"})
