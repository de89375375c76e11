"""Running the API on a socket, until a signal ends it."""

import asyncio
import logging
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import uvicorn

from service.api.app import create_app
from service.api.problems import shutting_down
from service.api.server.connection import Connection
from service.listening import url_of
from service.settings import Settings

log = logging.getLogger(__name__)

# At shutdown, requests get so long to finish, and then a moment to say that they did not.
DRAIN_SECONDS, LAST_WORD_SECONDS = 20, 2
TICKS_A_SECOND = 10


class Server(uvicorn.Server):
    def __init__(self, settings: Settings, on_shutdown: Callable[[], None]) -> None:
        gateway = create_app(settings)
        self._backend, self._on_shutdown = gateway.backend, on_shutdown
        config = uvicorn.Config(
            gateway,
            http=cast(Any, partial(Connection, settings)),
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            log_config=None,
            timeout_graceful_shutdown=DRAIN_SECONDS + LAST_WORD_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            log.info("listening", extra={"url": url_of(listener)})

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_A_SECOND == 0:
            for connection in self._connections():
                connection.each_second()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_shutdown()
        # Long polls end now. The lifespan ends only after the last request.
        self._backend.job_watch.close()
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, self._stop_requests)
        await super().shutdown(sockets)

    def _stop_requests(self) -> None:
        for connection in self._connections():
            connection.stop_request(shutting_down())

    def _connections(self) -> list[Connection]:
        return cast(list[Connection], list(self.server_state.connections))
