"""Child processes that are replaced when they die, and that end with their parent."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

log = logging.getLogger(__name__)

STOP_SECONDS = 25
# A child that cannot start is tried again at this pace, not in a tight loop.
RESTART_SECONDS = 1.0


def own_command(arguments: Sequence[str]) -> list[str]:
    # -P keeps the working folder, which may hold something else named `service`, off the path.
    return [sys.executable, "-P", "-m", "service", *arguments]


class Supervisor:
    """Keeps `forest-service ARGUMENTS` running for the length of a `with` block.

    Each child gets a name of its own, which `on_death` receives if the child dies.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        on_death: Callable[[str], None] = lambda name: None,
        shared_files: Sequence[int] = (),
    ) -> None:
        self._arguments = arguments
        self._on_death = on_death
        self._shared_files = shared_files
        self._stopping = threading.Event()
        self._replacing = threading.Lock()
        self._thread = threading.Thread(target=self._watch, name="supervisor", daemon=True)

    def __enter__(self) -> Self:
        self._start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join(STOP_SECONDS)
        self._child.kill()

    def stop(self) -> None:
        """Ask the child to finish, without waiting for it."""
        with self._replacing:
            if not self._stopping.is_set():
                self._stopping.set()
                self._child.terminate()

    def _start(self) -> None:
        self._name = secrets.token_hex(8)
        self._started = time.monotonic()
        self._child = subprocess.Popen(
            own_command([*self._arguments, "--supervised", self._name]),
            stdin=subprocess.PIPE,
            pass_fds=self._shared_files,
        )

    def _watch(self) -> None:
        while True:
            status = self._child.wait()
            # Ctrl-C reaches the whole process group, and the child may be quicker than its parent.
            if self._stopping.wait(0.3 if status == 0 else 0):
                return
            log.warning("child process died", extra={"role": self._arguments[0], "status": status})
            self._on_death(self._name)
            self._stopping.wait(self._started + RESTART_SECONDS - time.monotonic())
            with self._replacing:
                if self._stopping.is_set():
                    return
                try:
                    self._start()
                except OSError:
                    self._started = time.monotonic()
                    log.exception("child process not started")


def end_with_supervisor() -> None:
    """In a child: shut down when the supervisor is gone, even if it was killed outright."""

    def wait() -> None:
        # Nothing is ever written; the read ends when the other end of the pipe is closed.
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, name="supervisor-watch", daemon=True).start()
