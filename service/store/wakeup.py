"""Waking idle workers at once, without polling the queue.

It is a hint only: a worker looks at the queue after every wait, rung or not.
"""

import time
from typing import Any

from sqlalchemy import Connection

from service.store.database import Database

CHANNEL = "forest_jobs"
FILE_CHECK_SECONDS = 0.005


def ring(database: Database, connection: Connection) -> None:
    """Heard when the transaction commits. On SQLite, the change to the file is the ring."""
    if not database.is_sqlite:
        connection.exec_driver_sql(f"NOTIFY {CHANNEL}")


class FileWakeup:
    """Watches SQLite's file from outside, which takes no lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: int | None = None

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if (changed := self._database.changed_at()) != self._seen:
                self._seen = changed
                return
            time.sleep(FILE_CHECK_SECONDS)

    def close(self) -> None:
        pass


class PostgresWakeup:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listener: Any = None

    def wait(self, seconds: float) -> None:
        import psycopg

        try:
            if self._listener is None:
                # A ring may have been missed, so the first wait ends at once.
                self._listen()
            else:
                list(self._listener.notifies(timeout=seconds, stop_after=1))
        except psycopg.Error:
            self.close()
            time.sleep(seconds)

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None

    def _listen(self) -> None:
        dialect = self._database.engine.dialect
        arguments, options = dialect.create_connect_args(self._database.url)
        self._listener = dialect.connect(*arguments, **options, autocommit=True)
        self._listener.execute(f"LISTEN {CHANNEL}")
