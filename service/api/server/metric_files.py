"""The files through which the processes of one server share their Prometheus counts.

The library maps them into memory, and makes them sparse. On a full disk, the first write to a page
without space behind it is a SIGBUS. So each process makes its own files first, with their space.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from service.settings import MIB

log = logging.getLogger(__name__)

# Read when prometheus_client is imported, so both steps below come before that.
VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# The library names a file after its kind of metric and the process.
KINDS = ("counter", "histogram", "gauge_livesum")
# Room for about 5,000 series. Every label has a bounded set of values.
FILE_BYTES = MIB


@contextmanager
def shared_folder() -> Iterator[None]:
    """For this process and the children that it starts."""
    try:
        folder = TemporaryDirectory(prefix="forest-metrics-")
    except OSError as error:
        _count_alone(error)
        yield
        return
    with folder:
        os.environ[VARIABLE] = folder.name
        yield


def reserve_files() -> None:
    if not (folder := os.environ.get(VARIABLE)):
        return
    files = [Path(folder, f"{kind}_{os.getpid()}.db") for kind in KINDS]
    # A dead process with the same id has left its counts, which go on.
    new_files = [file for file in files if not file.exists()]
    draft = Path(folder, f"{os.getpid()}.draft")
    try:
        for file in new_files:
            # Under another name until it is whole, as other processes read the folder.
            draft.write_bytes(bytes(FILE_BYTES))
            draft.rename(file)
    except OSError as error:
        for file in (draft, *new_files):
            with suppress(OSError):
                file.unlink()
        _count_alone(error)


def _count_alone(error: OSError) -> None:
    os.environ.pop(VARIABLE, None)
    log.warning(
        "TMPDIR has no room for shared metrics, so this process reports only its own",
        extra={"cause": error.strerror},
    )
