"""One client's connection: uvicorn's protocol, with an end to waiting for a client that stalls."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api.problems import ClientGone, Stalled
from service.api.thread_pools import REQUEST_BUDGET
from service.budget import Budget
from service.errors import ServiceError
from service.settings import MIB, Settings

# Of a request's line and headers, or its trailers. The parser has no limit of its own.
LARGEST_HEAD = MIB
# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
IDLE_SECONDS = 75


class Connection(HttpToolsProtocol):
    """Gives each request its budget, and stops the request when it is no longer wanted."""

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings = settings
        self._application, self.app = self.app, self._serve
        self._serving: tuple[asyncio.Task[Any], Budget] | None = None
        self._head_bytes = 0
        self._has_moved = True
        self._unsent = self._still_seconds = 0

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        budget, task = Budget(self._settings.max_work_seconds), asyncio.current_task(self.loop)
        assert task is not None
        REQUEST_BUDGET.set(budget)
        serving = self._serving = task, budget
        scope["send_whole"] = self._send_whole
        try:
            await self._application(scope, receive, send)
        finally:
            # The next request may have begun while this one tidied up.
            if self._serving is serving:
                self._serving = None

    def _send_whole(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> bool:
        """Sends an answer whose headers are known to be valid. False if the case is not plain.

        ASGI's two messages, with uvicorn's checks of them, are a sixth of a one-row prediction.
        """
        cycle = self.cycle
        if self.pipeline or self.flow.write_paused or cycle.disconnected or not cycle.keep_alive:
            return False
        lines = b"\r\n".join(map(b": ".join, cycle.default_headers + headers))
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], lines, body))
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def on_response_complete(self) -> None:
        """Without uvicorn's timer for an idle connection, which `each_second` replaces."""
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def stop_request(self, reason: ServiceError) -> None:
        """Its threads end at their next checkpoint, and the gateway answers with the reason."""
        if self._serving is not None:
            (task, budget), self._serving = self._serving, None
            budget.stopped = reason
            task.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self.stop_request(ClientGone("client_gone", "The client has left."))
        super().connection_lost(exc)

    def each_second(self) -> None:
        """Cheaper than a timer for every read and write."""
        unsent = self.transport.get_write_buffer_size()
        has_moved = self._has_moved or unsent != self._unsent
        self._has_moved, self._unsent = False, unsent
        is_clients_turn = unsent or self._expects_bytes()
        self._still_seconds = self._still_seconds + 1 if is_clients_turn and not has_moved else 0
        is_idle = self.cycle and self.cycle.response_complete and not (unsent or self._head_bytes)
        seconds = IDLE_SECONDS if is_idle else self._settings.max_stall_seconds
        if self._still_seconds < seconds:
            return
        if unsent or self._serving is None or self.cycle.response_started:
            self.transport.abort()
            return
        self.cycle.keep_alive = False
        detail = (
            f"No more of the body came for {seconds} s (FOREST_MAX_STALL_SECONDS). Send it again."
        )
        self.stop_request(Stalled("request_stalled", detail))

    def _expects_bytes(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return True
        return cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)

    def data_received(self, data: bytes) -> None:
        self._has_moved = self._has_moved or not self._head_bytes
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    return self.send_400_response("This service is not a proxy.")
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes > LARGEST_HEAD:
            self.send_400_response("The request's headers are too large.")

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request that asks for an upgrade: it is parsed again."""
        return True

    def _without_upgrade(self) -> bytes:
        """The present request's head, for a new parser.

        Java and `curl --http2` offer HTTP/2 in an `Upgrade` header, which a server may ignore. But
        the parser takes all that follows such a head, the body too, for the other protocol.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines))

    def on_body(self, body: bytes) -> None:
        self._has_moved, self._head_bytes = True, 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._has_moved, self._head_bytes = True, 0
        super().on_message_complete()
        if self.flow.read_paused and not self.pipeline:
            # Only a connection that is read shows that its client has left.
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._has_moved = True
        super().resume_writing()
