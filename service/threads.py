"""Using more than one core. Kernels, Polars and NumPy release the GIL, so plain threads do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from service.budget import checkpoint, current_budget

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Result]:
    """`map`, on threads and in order. Closing the iterator drops the work not yet started.

    While the caller holds one result, at most `ahead` more are started (by default three a
    thread), which bounds their memory. The caller's budget is checked before each item.
    """
    if threads == 1 or (isinstance(items, Sized) and len(items) <= 1):
        for item in items:
            checkpoint()
            yield function(item)
        return
    budget = current_budget()
    pool = ThreadPoolExecutor(threads)
    try:
        started: deque[Future[Result]] = deque()
        for item in items:
            call = partial(function, item)
            started.append(pool.submit(budget.run, call) if budget else pool.submit(call))
            if len(started) > (ahead or 3 * threads):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def for_each(function: Callable[[Item], object], items: Iterable[Item], threads: int) -> None:
    deque(on_threads(function, items, threads), maxlen=0)


def blocks(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def both(one: Callable[[], Item], other: Callable[[], Result], threads: int) -> tuple[Item, Result]:
    """The results of two calls, made side by side if there are threads."""
    calls: list[Callable[[], Any]] = [one, other]
    first, second = on_threads(lambda call: call(), calls, threads)
    return first, second
