"""The CPU time that one request may spend, and how its work is stopped.

Code at any depth calls `afford` before work whose size it knows, and `checkpoint` between steps.
Both raise a `ServiceError` to end the work, and do nothing on a thread that runs under no budget.
`on_threads` hands the budget to its threads, and has a checkpoint before each item.
"""

import threading
from collections.abc import Callable
from time import thread_time
from typing import ParamSpec, TypeVar

from service.errors import ServiceError, TooLarge

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SETTING = "FOREST_MAX_WORK_SECONDS"


class Budget:
    __slots__ = ("limit", "spent", "stopped")

    def __init__(self, limit: float) -> None:
        self.limit = limit
        # Seconds of CPU time, over all threads.
        self.spent = 0.0
        # Any thread may set this, and the next checkpoint raises it.
        self.stopped: ServiceError | None = None

    def run(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Calls the function under this budget. The thread must not be under one already."""
        _thread.budget, _thread.since = self, thread_time()
        try:
            checkpoint()
            return function(*args, **kwargs)
        finally:
            _charge(self)
            _thread.budget = None


class _ThreadState(threading.local):
    budget: Budget | None = None
    # The thread's CPU clock when it was last charged.
    since = 0.0


_thread = _ThreadState()


def current_budget() -> Budget | None:
    return _thread.budget


def checkpoint() -> None:
    """Raises if the work is no longer wanted, or has used up its time."""
    if (budget := _thread.budget) is None:
        return
    if budget.stopped is not None:
        # A new error for each thread. Raising the stored one would keep their frames alive.
        raise type(budget.stopped)(*budget.stopped.args)
    _charge(budget)
    if budget.spent > budget.limit:
        raise TooLarge(
            "too_much_work",
            f"The request was stopped at the limit of {budget.limit:g} s of CPU time ({SETTING}). "
            "Send less at a time, or raise the limit.",
        )


def afford(seconds: float, n_rows: int) -> None:
    """Refuses work on so many rows if its estimated CPU time is more than is left."""
    if (budget := _thread.budget) is not None:
        left = max(budget.limit - budget.spent, 0)
        if seconds > left:
            raise too_much_work("too_much_work", seconds, n_rows, left, budget.limit, SETTING)


def too_much_work(
    code: str, seconds: float, n_rows: int, left: float, limit: float, setting: str
) -> TooLarge:
    most_rows, rounded = int(n_rows * left / seconds), float(f"{seconds:.3g}")
    return TooLarge(
        code,
        f"These {n_rows:,} rows would take about {rounded:,g} s of CPU time, and the limit is "
        f"{limit:g} s ({setting}). "
        + (f"Send at most {most_rows:,} rows at a time." if most_rows else "Raise the limit."),
    )


def _charge(budget: Budget) -> None:
    now = thread_time()
    budget.spent += now - _thread.since
    _thread.since = now
