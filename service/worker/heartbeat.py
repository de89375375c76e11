"""Keeping a job's lease while it runs, and noticing when the work must stop."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from service.errors import ServiceError
from service.settings import Settings
from service.store.leases import Lease, LeaseLost, Leases

log = logging.getLogger(__name__)

# Together, these end a cancelled job's work within two seconds.
BEAT_SECONDS = 0.3
GRACE_SECONDS = 1.2


class ShuttingDown(Exception):
    """The worker was asked to stop."""


class Heartbeat:
    """A thread that renews the lease for the length of a `with` block.

    The work calls `report` or `check`, which raise once it should stop. If it is inside one long
    computation and does not, `on_stuck` is called with the reason, on the heartbeat's thread.
    The block cannot end during that call, so the call never strikes the worker's next job.
    """

    def __init__(
        self,
        leases: Leases,
        lease: Lease,
        settings: Settings,
        is_stopping: Callable[[], bool],
        on_stuck: Callable[[Exception], None],
    ) -> None:
        self.obstacle: ServiceError | None = None
        self._leases = leases
        self._lease = lease
        self._is_stopping = is_stopping
        self._on_stuck = on_stuck
        self._max_seconds = settings.max_job_seconds
        self._deadline = time.monotonic() + settings.max_job_seconds
        self._interval = min(BEAT_SECONDS, settings.lease_seconds / 4)
        self._progress = 0.0
        self._lost = False
        self._ended = threading.Event()
        self._ending = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._ending:
            self._ended.set()

    def report(self, progress: float) -> None:
        self._progress = float(progress)
        self.check()

    def check(self) -> None:
        if reason := self._reason_to_stop():
            raise reason

    def _reason_to_stop(self) -> Exception | None:
        if self._lost:
            return LeaseLost()
        if self._is_stopping():
            return ShuttingDown()
        if time.monotonic() > self._deadline:
            return ServiceError(
                "job_too_long",
                f"The job ran for more than {self._max_seconds:g} seconds, which is the limit "
                "(FOREST_MAX_JOB_SECONDS). Ask for fewer members, trials or rows, or raise it.",
            )
        return None

    def _beat(self) -> None:
        failing = False
        while not self._ended.wait(self._interval):
            try:
                self._leases.renew(self._lease, self._progress, self.obstacle)
                failing = False
            except LeaseLost:
                self._lost = True
            except ServiceError as error:
                # The work goes on: if nobody else has taken the job by then, it can still finish.
                if not failing:
                    log.warning(
                        "lease not renewed",
                        extra={"job_id": self._lease.job_id, "code": error.code},
                    )
                failing = True
            if reason := self._reason_to_stop():
                self._ended.wait(GRACE_SECONDS)
                with self._ending:
                    if not self._ended.is_set():
                        self._on_stuck(reason)
                return
