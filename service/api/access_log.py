"""One JSON line per request. It holds no header, query or body, so no key and no row value."""

import logging
import sys
import threading
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

import orjson
from starlette.types import Scope

logger = logging.getLogger("service.api")

LINE_FORMAT = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
FLUSH_SECONDS = 0.1
# If nobody reads the log, the oldest lines are dropped; requests never wait for it.
MOST_PENDING_LINES = 100_000


class AccessLog:
    """Writes in batches from its own thread: a `logging` call costs as much as a prediction."""

    def __init__(self) -> None:
        self._pending: deque[bytes] = deque(maxlen=MOST_PENDING_LINES)
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="access-log", daemon=True)

    def start(self) -> None:
        self._writer.start()

    def stop(self) -> None:
        self._stopping.set()
        self._writer.join(timeout=1)

    def add(self, scope: Scope, status: int, seconds: float) -> None:
        line = {
            "time": datetime.now(UTC),
            "level": "error" if status >= 500 else "info",
            "event": "request",
            "request_id": scope["request_id"],
            "method": scope["method"],
            "path": scope["path"][:200],
            "status": status,
            "milliseconds": int(seconds * 1e6) / 1e3,
        }
        if "model_id" in scope:
            line["model_id"] = scope["model_id"]
        if status >= 400:
            line.update(code=scope.get("error_code"), cause=scope.get("error_cause"))
        self._pending.append(orjson.dumps(line, option=LINE_FORMAT))

    def _keep_writing(self) -> None:
        while not self._stopping.wait(FLUSH_SECONDS):
            self._write()
        self._write()

    def _write(self) -> None:
        lines = [self._pending.popleft() for _ in range(len(self._pending))]
        # A pipe keeps a write whole up to 4 kB, and other processes write to the same one.
        # A file keeps any write whole, and each write takes the interpreter's lock from requests.
        step = MOST_PENDING_LINES if sys.stderr.seekable() else 16
        for first in range(0, len(lines), step):
            with suppress(OSError):
                sys.stderr.buffer.write(b"".join(lines[first : first + step]))
                sys.stderr.buffer.flush()


def log_failure(event: str, error: BaseException, **fields: str) -> None:
    """The type and the stack, without the message: a library may quote a row's values in it."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    logger.error(event, extra={**fields, "error": type(error).__qualname__, "traceback": stack})
