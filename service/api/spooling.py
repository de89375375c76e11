"""Temporary files. What waits for a client or for its turn waits in one, and takes no memory."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from service.api.thread_pools import ThreadPool
from service.errors import Unavailable
from service.settings import MIB

# So much stays in memory, and is worth a hop to a thread.
SPOOL_BYTES = MIB


def temporary_file() -> IO[bytes]:
    """It has no name on disk, so nothing is left of it however the process ends."""
    return SpooledTemporaryFile(SPOOL_BYTES)


def discard(file: IO[bytes]) -> None:
    # On a full disk, closing fails again over what is still buffered.
    with suppress(OSError):
        file.close()


@contextmanager
def clear_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            "temporary_storage_failed",
            f"The service cannot write a temporary file ({error.strerror}). "
            "Free some space in its TMPDIR and try again.",
        ) from error


@contextmanager
def filling() -> Iterator[IO[bytes]]:
    """Blocks. A new file, which stays open unless writing it fails."""
    file = temporary_file()
    try:
        with clear_disk_errors():
            yield file
            file.flush()
    except BaseException:
        discard(file)
        raise


@contextmanager
def overwriting(file: IO[bytes]) -> Iterator[None]:
    """Blocks. Unlike a new file, this takes no more space, and its pages are in the cache."""
    with clear_disk_errors():
        file.seek(0)
        yield
        file.truncate()


def spooled(data: bytes) -> IO[bytes]:
    """Blocks."""
    with filling() as file:
        # In pieces, as the file keeps its first write in memory before it moves to disk.
        for start in range(0, len(data), SPOOL_BYTES):
            file.write(memoryview(data)[start : start + SPOOL_BYTES])
    return file


async def file_pieces(file: IO[bytes], pool: ThreadPool) -> AsyncIterator[bytes]:
    """All of the file, which is then closed."""
    with file:
        file.seek(0)
        while piece := await pool.run(file.read, SPOOL_BYTES):
            yield piece
