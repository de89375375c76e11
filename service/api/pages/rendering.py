"""Templates to answers."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from service.api.backend import Backend
from service.api.pages import fields, messages, report, shortening, spelling
from service.settings import Settings

PACKAGE = "service.api.pages"


@cache
def asset(name: str) -> bytes:
    return (files(PACKAGE) / "static" / name).read_bytes()


@cache
def asset_url(name: str) -> str:
    """It changes with the content, so browsers may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:10]}"


FILTERS: dict[str, Any] = {
    "cell": spelling.cell,
    "counted": spelling.counted,
    "in_page_words": messages.in_page_words,
    "labels": shortening.labels,
    "member_noun": report.member_noun,
    "moment": spelling.moment,
    "number": spelling.number,
    "part_name": report.part_name,
    "shown_params": report.shown_params,
    "percent": spelling.percent,
    "score": spelling.score,
    "setting": spelling.setting,
    "size": spelling.size,
}
GLOBALS: dict[str, Any] = {
    "asset_url": asset_url,
    "enumerate": enumerate,
    "fields": fields,
    "SCORES": spelling.SCORES,
    "SOURCES": spelling.SOURCES,
    "THRESHOLDS_PLOT": report.THRESHOLDS_PLOT,
    "MARGIN": report.MARGIN,
    "MOST_CLASSES_IN_MATRIX": report.MOST_CLASSES_IN_MATRIX,
    "MOST_CLASSES_WITH_COUNTS": report.MOST_CLASSES_WITH_COUNTS,
    "DONE": messages.DONE,
}


@cache
def _templates(root: str) -> Environment:
    """`root` begins every URL. It is a global, since macros see no other value of a page."""
    templates = Environment(
        loader=PackageLoader(PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(FILTERS)
    templates.globals.update(GLOBALS, root=root)
    return templates


def render(settings: Settings, template: str, values: dict[str, Any]) -> str:
    return _templates(settings.root_path).get_template(template).render(values, settings=settings)


async def page(backend: Backend, template: str, status: int = 200, **values: Any) -> Response:
    """Rendered on a thread: a page may list 50,000 columns."""
    html = await backend.pools.spool.run(render, backend.settings, template, values)
    return HTMLResponse(html, status, headers={"cache-control": "private, no-cache"})


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, include_in_schema=False)
