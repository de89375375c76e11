"""The layer that every request passes: id, guard, body limit, safe headers, metrics and log."""

import asyncio
import itertools
import re
import secrets
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import IO

from fastapi import FastAPI
from fastapi.routing import APIRoute
from polars.exceptions import PanicException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from service.api.access_log import log_failure
from service.api.backend import Backend
from service.api.bodies import bounded
from service.api.pages.failures import answer_failure
from service.api.problems import CLIENT_GONE, EXPECTED_ERRORS, shutting_down
from service.api.server.guard import Guard
from service.api.spooling import SPOOL_BYTES, file_pieces, spooled
from service.api.thread_pools import REQUEST_BUDGET
from service.errors import ServiceError, Unavailable

USABLE_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
SCHEME_AND_HOST = re.compile(rb"^https?://[^/]*")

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

    Only this layer knows `root_path`: the guard and the routes see paths without it, and a
    `Location` gains it on the way out.
    """

    def __init__(self, api: FastAPI, backend: Backend, direct_routes: Sequence[APIRoute]) -> None:
        self.api = api
        self.backend = backend
        self._direct_routes = direct_routes
        self._guard = Guard(backend.settings)
        self._root = backend.settings.root_path
        self._id_prefix = secrets.token_hex(6).encode()
        self._id_counter = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        started = perf_counter()
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not USABLE_REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._id_counter))
        scope["request_id"] = request_id.decode()
        scope["backend"] = backend = self.backend
        if self._root:
            self._remove_root(scope)
        path = scope["path"]
        status = None
        parked: IO[bytes] | None = None

        policy = DOCS_POLICY if path == "/docs" else POLICY
        safe_headers = [
            (b"x-request-id", request_id),
            (b"x-content-type-options", b"nosniff"),
            (b"content-security-policy", policy),
            (b"referrer-policy", b"same-origin"),
        ]

        async def send_safely(message: Message) -> None:
            nonlocal status, parked
            if status is None:
                status = message["status"]
                own = map(self._relocated, message.get("headers", ()))
                message["headers"] = [*own, *safe_headers]
            elif len(message.get("body", b"")) > SPOOL_BYTES and not message.get("more_body"):
                # The route returns and frees its memory, and a slow client holds only a file.
                with suppress(Unavailable):
                    parked = await backend.pools.spool.run(spooled, message["body"])
                    return
            await send(message)

        try:
            scope["has_full_access"] = self._guard.check(scope["method"], path, headers)
            receive = bounded(receive, scope, headers, backend.settings)
            if (answering := self._direct_answer(scope, receive)) is None:
                await self.api(scope, receive, send_safely)
            elif _sent_whole(response := await answering, scope, safe_headers):
                status = response.status_code
            else:
                await response(scope, receive, send_safely)
                del response  # its body may be parked
            if parked is not None:
                async for piece in file_pieces(parked, backend.pools.spool):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})
        except (Exception, PanicException, asyncio.CancelledError) as error:
            # Under another name it would outlive this block, in a cycle with the request's data.
            if isinstance(error, asyncio.CancelledError):
                error = _why_stopped()
            if not isinstance(error, EXPECTED_ERRORS):
                log_failure("request failed", error, request_id=scope["request_id"])
            if status is None:
                await answer_failure(error, scope)(scope, receive, send_safely)
        finally:
            backend.record_request(scope, status or CLIENT_GONE, perf_counter() - started)

    def _direct_answer(self, scope: Scope, receive: Receive) -> Awaitable[Response] | None:
        # A query goes the long way, where it is checked.
        if scope["method"] == "POST" and not scope["query_string"]:
            for route in self._direct_routes:
                if match := route.path_regex.match(scope["path"]):
                    scope["route"] = route
                    return route.endpoint(Request(scope, receive), **match.groupdict())
        return None

    def _remove_root(self, scope: Scope) -> None:
        """Paths without the prefix are served too, for probes and for proxies that strip it."""
        if f"{scope['path']}/".startswith(f"{self._root}/"):
            scope["path"] = scope["path"].removeprefix(self._root) or "/"
        if scope["path"] == "/docs":
            # Swagger UI's page makes its links from this.
            scope["root_path"] = self._root

    def _relocated(self, header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
        """A `Location` names no scheme or host, since behind a proxy the client's are others."""
        name, value = header
        if name != b"location":
            return header
        return name, self._root.encode() + SCHEME_AND_HOST.sub(b"", value)


def _sent_whole(response: Response, scope: Scope, headers: list[tuple[bytes, bytes]]) -> bool:
    send_whole, body = scope.get("send_whole"), response.body
    if send_whole is None or len(body) > SPOOL_BYTES:
        return False
    return send_whole(response.status_code, response.raw_headers + headers, body)


def _why_stopped() -> ServiceError:
    """The connection cancels a request with a reason. The server's last resort has none."""
    budget = REQUEST_BUDGET.get()
    if budget is None:
        return shutting_down()
    budget.stopped = budget.stopped or shutting_down()
    return budget.stopped
