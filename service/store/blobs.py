"""Large values, as checksummed chunks.

A blob is written over several short transactions, so that it never holds up a heartbeat, and
becomes visible in the last of them together with the row that points at it. One that is never
published expires and is swept.
"""

import io
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, Any

from sqlalchemy import Connection, delete, insert, select, update

from service.budget import checkpoint
from service.errors import Damaged, ServiceError, Unavailable
from service.store.database import BUSY_SECONDS, Database
from service.store.tables import BlobRow, ChunkRow, new_id

CHUNK_BYTES = 4 << 20
# Most models fit in one transaction, and so cost one commit.
CHUNKS_PER_TRANSACTION = 4
ABANDONED_AFTER_SECONDS = 4 * BUSY_SECONDS
CONDEMNED = 0.0
# How long one blob may keep SQLite's lock, in transactions back to back, before it gives way.
TURN_SECONDS = 0.5
# Longer than the 0.1 s that a waiter sleeps between its tries.
REST_SECONDS = 0.15


class NewBlob:
    """A file is read a chunk at a time, and is never in memory whole."""

    def __init__(self, content: bytes | IO[bytes]) -> None:
        self.id = new_id("blob")
        self._file = io.BytesIO(content) if isinstance(content, bytes) else content
        self.size = self._file.seek(0, io.SEEK_END)
        self.n_chunks = -(-self.size // CHUNK_BYTES)
        # Of the chunks that have been read.
        self.checksum = 0

    def chunks(self) -> Iterator[dict[str, Any]]:
        self._file.seek(0)
        for position in range(self.n_chunks):
            data = self._file.read(CHUNK_BYTES)
            self.checksum = zlib.crc32(data, self.checksum)
            yield {"blob_id": self.id, "position": position, "data": data}


class Blobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def publishing(self, *blobs: NewBlob) -> Iterator[Connection]:
        """Write the blobs, and yield the transaction in which they become permanent."""
        ids = [blob.id for blob in blobs]
        chunks = chain.from_iterable(blob.chunks() for blob in blobs)
        starts = range(0, max(sum(blob.n_chunks for blob in blobs), 1), CHUNKS_PER_TRANSACTION)
        is_large = any(blob.n_chunks > 1 for blob in blobs)
        turn = time.monotonic()
        try:
            for start in starts:
                checkpoint()
                is_last = start == starts[-1]
                expiry = None if is_last else self._database.now + ABANDONED_AFTER_SECONDS
                batch = list(islice(chunks, CHUNKS_PER_TRANSACTION))
                with self._database.write() as connection:
                    if is_large:
                        self._database.hold_spare_space(connection)
                    if start == 0:
                        headers = [
                            {"id": blob.id, "size_bytes": blob.size, "checksum": blob.checksum}
                            for blob in blobs
                        ]
                        connection.execute(insert(BlobRow).values(expires_at=expiry), headers)
                    else:
                        self._keep(connection, blobs, expiry)
                    for chunk in batch:
                        connection.execute(insert(ChunkRow), chunk)
                    if is_last:
                        yield connection
                if not is_last:
                    turn = self._give_way(turn)
        except Exception:
            if is_large:
                self._abandon(ids)
            raise

    def read(self, blob_id: str, owner: str) -> bytes | None:
        """None if it was deleted meanwhile. `owner` names it in an error."""
        # Unlike a join of the chunks, this never holds the blob twice.
        buffer = io.BytesIO()
        return buffer.getvalue() if self.copy(blob_id, owner, buffer) else None

    def copy(self, blob_id: str, owner: str, file: IO[bytes]) -> bool:
        """As `read`, into a file. False if it was deleted meanwhile."""
        header_query = select(BlobRow.size_bytes, BlobRow.checksum).where(
            BlobRow.id == blob_id, BlobRow.expires_at.is_(None)
        )
        with self._database.read() as connection:
            header = connection.execute(header_query).first()
            if header is None:
                return False
            size = checksum = 0
            for position in range(-(-header.size_bytes // CHUNK_BYTES)):
                chunk = connection.scalar(
                    select(ChunkRow.data).where(
                        ChunkRow.blob_id == blob_id, ChunkRow.position == position
                    ),
                    execution_options={"binary_results": True},
                )
                if not isinstance(chunk, bytes):
                    break
                file.write(chunk)
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
            if (size, checksum) == tuple(header):
                file.flush()
                return True
            if connection.execute(header_query).first() is None:
                return False
        raise Damaged(
            "damaged_blob",
            f"The stored data of {owner} is damaged: it fails its checksum. "
            "Restore the database from a backup, or delete this and make it again.",
        )

    def condemn(self, connection: Connection, ids: Sequence[str]) -> None:
        """Call in the transaction that deletes their owner, and `purge` after it."""
        connection.execute(update(BlobRow).where(BlobRow.id.in_(ids)).values(expires_at=CONDEMNED))

    def purge(self, ids: Sequence[str]) -> None:
        """Free condemned blobs. What an outage leaves undone, a sweep finishes."""
        with suppress(Unavailable):
            for blob_id in ids:
                self._purge(blob_id)

    def remove_orphans(self) -> int:
        """Free what killed writers and deleters left behind. Returns the number of blobs."""
        with self._database.read() as connection:
            ids = connection.scalars(
                select(BlobRow.id).where(BlobRow.expires_at < self._database.now)
            ).all()
        for blob_id in ids:
            with self._database.write() as connection:
                connection.execute(
                    update(BlobRow)
                    .where(BlobRow.id == blob_id, BlobRow.expires_at < self._database.now)
                    .values(expires_at=CONDEMNED)
                )
            self._purge(blob_id)
        return len(ids)

    def _keep(self, connection: Connection, blobs: Sequence[NewBlob], expiry: object) -> None:
        for blob in blobs:
            kept = connection.execute(
                update(BlobRow)
                .where(BlobRow.id == blob.id, BlobRow.expires_at > CONDEMNED)
                .values(expires_at=expiry, checksum=blob.checksum)
            )
            if not kept.rowcount:
                raise Unavailable(
                    "write_stalled", "The write stalled for so long that it was dropped. Try again."
                )

    def _abandon(self, ids: list[str]) -> None:
        with suppress(ServiceError):
            with self._database.write() as connection:
                # A commit whose answer was lost may have published them after all.
                connection.execute(
                    update(BlobRow)
                    .where(BlobRow.id.in_(ids), BlobRow.expires_at.is_not(None))
                    .values(expires_at=CONDEMNED)
                )
            self.purge(ids)
            # On Postgres, chunks that were rolled back take up space too.
            self._database.reclaim(ChunkRow.__tablename__)

    def _purge(self, blob_id: str) -> None:
        condemned = select(BlobRow.size_bytes).where(
            BlobRow.id == blob_id, BlobRow.expires_at == CONDEMNED
        )
        of_blob = ChunkRow.blob_id == blob_id
        # From the end, where SQLite can cut the file short without moving other pages.
        last_positions = (
            select(ChunkRow.position)
            .where(of_blob)
            .order_by(ChunkRow.position.desc())
            .limit(CHUNKS_PER_TRANSACTION)
        )
        turn = time.monotonic()
        while True:
            with self._database.write() as connection:
                size_bytes = connection.scalar(condemned.with_for_update())
                if size_bytes is None:
                    return
                deleted = connection.execute(
                    delete(ChunkRow).where(of_blob, ChunkRow.position.in_(last_positions))
                )
                if deleted.rowcount < CHUNKS_PER_TRANSACTION:
                    connection.execute(delete(BlobRow).where(BlobRow.id == blob_id))
                    break
            turn = self._give_way(turn)
        # Smaller blobs can wait for the database's own housekeeping.
        if size_bytes > CHUNK_BYTES:
            self._database.reclaim(ChunkRow.__tablename__)

    def _give_way(self, turn: float) -> float:
        """Rest if the turn that began then is up. Returns when the present turn began.

        SQLite's waiters poll and do not queue, so back-to-back transactions would starve them.
        """
        if not self._database.is_sqlite or time.monotonic() - turn < TURN_SECONDS:
            return turn
        time.sleep(REST_SECONDS)
        return time.monotonic()
