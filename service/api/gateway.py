"""The layer that every request passes: id, guard, body limit, safe headers, metrics and log."""

import itertools
import re
import secrets
from collections.abc import Sequence
from time import perf_counter

from fastapi import FastAPI
from fastapi.routing import APIRoute
from polars.exceptions import PanicException
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from service.api.access_log import log_failure
from service.api.backend import Backend
from service.api.bodies import bounded
from service.api.guard import Guard
from service.api.pages.failures import answer_failure
from service.api.problems import CLIENT_GONE, EXPECTED_ERRORS

USABLE_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")

POLICY = (
    b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# Swagger UI starts from a script inside its page, which shows no user's text.
DOCS_POLICY = POLICY + b"; script-src 'self' 'unsafe-inline'"


class Gateway:
    """An ASGI application around FastAPI's.

    `direct_routes` are POST routes of `api` that take only the request and their path's values.
    They are called straight from here, since FastAPI's routing and dependency solving cost more
    than a one-row prediction.
    """

    def __init__(self, api: FastAPI, backend: Backend, direct_routes: Sequence[APIRoute]) -> None:
        self.api = api
        self.backend = backend
        self._direct_routes = direct_routes
        self._guard = Guard(backend.settings)
        self._id_prefix = secrets.token_hex(6).encode()
        self._id_counter = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self.api(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not USABLE_REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._id_counter))
        scope["request_id"] = request_id.decode()
        scope["backend"] = backend = self.backend
        status = None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if status is None:
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                    (b"content-security-policy", DOCS_POLICY if path == "/docs" else POLICY),
                    (b"referrer-policy", b"same-origin"),
                ]
            await send(message)

        path = scope["path"]
        try:
            self._guard.check(scope["method"], path, headers)
            receive = bounded(receive, scope, headers, backend.settings)
            await self._route(scope, receive, send_with_headers)
        except (Exception, PanicException) as error:
            if not isinstance(error, EXPECTED_ERRORS):
                log_failure("request failed", error, request_id=scope["request_id"])
            if status is None:
                await answer_failure(error, scope)(scope, receive, send_with_headers)
        finally:
            backend.record_request(scope, status or CLIENT_GONE, perf_counter() - started)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A query goes the long way, where it is checked.
        if scope["method"] == "POST" and not scope["query_string"]:
            for route in self._direct_routes:
                if match := route.path_regex.match(scope["path"]):
                    scope["route"] = route
                    response = await route.endpoint(Request(scope, receive), **match.groupdict())
                    return await response(scope, receive, send)
        await self.api(scope, receive, send)
