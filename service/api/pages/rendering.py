"""Templates to answers."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from service.api.backend import Backend
from service.api.pages import fields, report, spelling
from service.api.pages.forms import in_page_words

PACKAGE = "service.api.pages"


@cache
def asset(name: str) -> bytes:
    return (files(PACKAGE) / "static" / name).read_bytes()


@cache
def asset_url(name: str) -> str:
    """It changes with the content, so browsers may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:10]}"


TEMPLATES = Environment(
    loader=PackageLoader(PACKAGE),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(
    cell=spelling.cell,
    counted=spelling.counted,
    in_page_words=in_page_words,
    member_noun=report.member_noun,
    number=spelling.number,
    percent=spelling.percent,
    score=spelling.score,
    setting=spelling.setting,
    size=spelling.size,
    verdict=report.verdict,
)
TEMPLATES.globals.update(
    asset_url=asset_url,
    enumerate=enumerate,
    fields=fields,
    SCORES=spelling.SCORES,
    MARGIN=report.MARGIN,
    MOST_CLASSES_IN_MATRIX=report.MOST_CLASSES_IN_MATRIX,
)


async def page(backend: Backend, template: str, status: int = 200, **values: Any) -> Response:
    """Rendered on a thread: a page may list 50,000 columns."""

    def render() -> str:
        return TEMPLATES.get_template(template).render(values, settings=backend.settings)

    html = await backend.pools.spool.run(render)
    return HTMLResponse(html, status, headers={"cache-control": "private, no-cache"})


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, include_in_schema=False)
