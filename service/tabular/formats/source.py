"""A file's bytes, in memory or on disk. CSV is read a piece at a time, and never held whole."""

import io
from typing import IO

Content = bytes | IO[bytes]


class Source:
    def __init__(self, content: Content) -> None:
        self._file = io.BytesIO(content) if isinstance(content, bytes) else content
        self.size = self._file.seek(0, io.SEEK_END)

    def read(self, start: int = 0, length: int = -1) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def stream(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def text(self, encoding: str) -> io.TextIOWrapper:
        """From the top. An earlier stream must not be read again."""
        self._file.seek(0)
        return _LeftOpen(self._file, encoding)


class _LeftOpen(io.TextIOWrapper):
    def close(self) -> None:
        """The file is the caller's, and may be read again."""


def threads_for(n_bytes: int, threads: int) -> int:
    """Under 2 MiB a thread costs more than it saves. Over four would crowd out predictions."""
    return 1 if n_bytes < 1 << 21 else min(threads, 4)
