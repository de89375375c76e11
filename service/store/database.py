"""Connections and transactions: all that differs between SQLite and Postgres."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from sqlalchemy import URL, Connection, Double, create_engine, event, exc, literal_column, make_url

from service.errors import Damaged, InvalidInput, Unavailable
from service.settings import Settings

BUSY_SECONDS = 15
# Postgres advisory locks are named by numbers; this one spells "forest".
ADVISORY_LOCK = int.from_bytes(b"forest")
# Postgres's error codes.
NO_RIGHT, NO_TABLE, DISK_FULL, READ_ONLY = "42501", "42P01", "53100", "25006"
CORRUPTED = ("XX001", "XX002")

# The first with RETURNING.
OLDEST_SQLITE = (3, 35)
SQLITE_PRAGMAS = (
    # Older SQLite versions have a race between processes in WAL mode. Of the rollback journals,
    # this one is durable with no sync of the folder.
    "journal_mode = TRUNCATE",
    "synchronous = FULL",
    "foreign_keys = ON",
    # Freed pages are cut off the file; some builds would first overwrite them.
    "secure_delete = OFF",
)
# These hold for the file's life: large pages for blobs, and a file that shrinks on deletion.
SQLITE_CREATION_PRAGMAS = ("page_size = 16384", "auto_vacuum = FULL")

# Without these, a vanished server holds a request for minutes. The URL may override them.
POSTGRES_DEFAULTS = {
    "application_name": "forest-service",
    # Without it, a SQL_ASCII database answers with bytes.
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}

# libpq takes several hosts, and a socket's folder in percent-encoding. SQLAlchemy takes those only
# in the query.
LIBPQ_HOSTS = re.compile(
    r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?+)([^/?@]*[,%][^/?@]*)([/?].*)?"
)
HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]*))(?::(\d*))?")

# VACUUM must grow a table's visibility map before it frees anything, so it fails on a disk with no
# space at all. This table takes half a megabyte, and gives it back when its transaction ends.
HOLD_SPARE_SPACE = """
    DO $$ BEGIN
        CREATE TEMPORARY TABLE spare_space ON COMMIT DROP AS SELECT generate_series(1, 15000);
    EXCEPTION WHEN insufficient_privilege THEN NULL;
    END $$
"""


def parse_url(text: str) -> URL:
    remedy = "Write sqlite:///forest.db or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = _with_libpq_hosts(text)
    except (exc.ArgumentError, ValueError):
        # The library's message may quote the password.
        raise InvalidInput("bad_setting", f"FOREST_DATABASE_URL is not a URL. {remedy}") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        if "@" in (url.host or ""):
            raise InvalidInput(
                "bad_setting", "In FOREST_DATABASE_URL, write a password's @ as %40."
            )
        return url.set(drivername="postgresql+psycopg", query={**POSTGRES_DEFAULTS, **url.query})
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise InvalidInput(
        "bad_setting", f"FOREST_DATABASE_URL must name a SQLite file or a Postgres server. {remedy}"
    )


def _with_libpq_hosts(text: str) -> URL:
    if parts := LIBPQ_HOSTS.fullmatch(text):
        url, hosts, ports = make_url(parts[1] + (parts[3] or "")), [], []
        for address in parts[2].split(","):
            if not (found := HOST_AND_PORT.fullmatch(address)):
                raise ValueError("not a host and port")
            hosts.append(unquote(found[1] or found[2]))
            ports.append(found[3] or "")
        url = url.update_query_dict({"host": ",".join(hosts)})
        url = url.update_query_dict({"port": ",".join(ports)}) if any(ports) else url
    else:
        url = make_url(text)
    host, port = url.query.get("host"), url.query.get("port")
    if isinstance(host, str) and isinstance(port, str) and "," not in port:
        # One port stands for all hosts.
        return url.update_query_dict({"port": ",".join([port] * len(host.split(",")))})
    return url


def check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise InvalidInput(
            "sqlite_too_old",
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use the container or another Python, "
            "or point FOREST_DATABASE_URL at Postgres.",
        )


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = parse_url(settings.database_url.get_secret_value())
        self.is_sqlite = self.url.drivername == "sqlite"
        if self.is_sqlite:
            check_sqlite_version()
        self.lease_seconds = settings.lease_seconds
        self.now = literal_column(
            "((julianday('now') - 2440587.5) * 86400.0)"
            if self.is_sqlite
            else "date_part('epoch', clock_timestamp())",
            Double,
        )
        self.engine = create_engine(
            self.url,
            # A read is then one statement; `write` opens its transactions itself.
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": BUSY_SECONDS} if self.is_sqlite else {},
            pool_pre_ping=not self.is_sqlite,
            pool_timeout=BUSY_SECONDS,
            max_overflow=-1 if self.is_sqlite else 10,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure)
        if not self.is_sqlite:
            event.listen(self.engine, "before_cursor_execute", choose_result_format)

    def _configure(self, connection: Any, _record: Any) -> None:
        if not self.is_sqlite:
            # A frozen process must not keep its row locks much longer than its lease.
            milliseconds = int(1000 * min(max(self.lease_seconds, 5), 3600))
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
            # A statement must see what was committed while it waited for a lock.
            connection.execute("SET default_transaction_isolation = 'read committed'")
            return
        is_new = connection.execute("PRAGMA page_count").fetchone()[0] == 0
        for pragma in (SQLITE_CREATION_PRAGMAS if is_new else ()) + SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement stands alone and holds no lock afterwards."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            is_own_fault = isinstance(
                error, exc.IntegrityError | exc.ProgrammingError | exc.DataError
            )
            if is_own_fault and getattr(error.orig, "sqlstate", None) not in (NO_RIGHT, NO_TABLE):
                raise
            raise describe_failure(error.orig) from error.orig
        except exc.TimeoutError as error:
            raise Unavailable(
                "database_busy", "Every database connection is in use. Try again shortly."
            ) from error

    @contextmanager
    def write(self, *, serial: bool = False) -> Iterator[Connection]:
        """A transaction. `serial` ones run one at a time, so that a check holds until the commit.

        On SQLite all are serial.
        """
        with self.read() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            if serial:
                self.serialize(connection)
            yield connection

    def serialize(self, connection: Connection) -> None:
        """Make the rest of an open transaction serial."""
        if not self.is_sqlite:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})")

    def hold_spare_space(self, connection: Connection) -> None:
        """Call in a transaction that may fill the disk, so that `reclaim` can work if it does."""
        if not self.is_sqlite:
            connection.exec_driver_sql(HOLD_SPARE_SPACE)

    def reclaim(self, table: str) -> None:
        """Free the space of deleted rows now. SQLite does so at each commit."""
        if not self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql(f"VACUUM (SKIP_LOCKED) {table}")

    def changed_at(self) -> int | None:
        """When SQLite's file was last written, found without a lock. None on Postgres."""
        with suppress(OSError):
            if self.is_sqlite:
                return os.stat(self.url.database or "").st_mtime_ns
        return None

    def close(self) -> None:
        self.engine.dispose()


def choose_result_format(*call: Any) -> None:
    """Postgres sends bytes as hex unless asked, which doubles their size and their cost."""
    _, cursor, _, _, context, _ = call
    if context is not None and context.execution_options.get("binary_results"):
        from psycopg.pq import Format

        cursor.format = Format.BINARY


def describe_failure(error: BaseException | None) -> Unavailable | Damaged:
    """A driver's error in words for users. The driver's own, which name hosts, stay the cause."""
    # The low byte is SQLite's primary result code.
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    state = getattr(error, "sqlstate", None)
    if code == sqlite3.SQLITE_FULL or state == DISK_FULL:
        return Unavailable(
            "storage_full",
            "The database's disk is full, so nothing was stored. "
            "Free some space, or delete datasets or models, and try again.",
        )
    if code == sqlite3.SQLITE_IOERR:
        return Unavailable(
            "storage_failed",
            "The database's disk refused a read or write. It may be full or past a quota; "
            "check it and try again.",
        )
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or state in CORRUPTED:
        return Damaged("database_damaged", "The database is damaged. Restore it from a backup.")
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return Unavailable(
            "database_busy", "Another process keeps the database locked. Try again shortly."
        )
    if code == sqlite3.SQLITE_READONLY or state == READ_ONLY:
        return Unavailable(
            "database_read_only", "The database is read-only. Make it writable and try again."
        )
    if state == NO_RIGHT:
        return Unavailable(
            "database_denied", "The database's user lacks a right. Make it the database's owner."
        )
    if state == NO_TABLE:
        return Unavailable(
            "database_empty", "The database has lost its tables. Restore it, or migrate it anew."
        )
    return Unavailable("database_unavailable", "The database cannot be reached at present.")
