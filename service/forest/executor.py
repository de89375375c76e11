"""Where independent pieces of work run. Results come back in order, so the place changes no bit."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    def share(self, value: Any) -> object:
        """A handle to a large value that many calls will read."""

    def map(
        self, function: Callable[[Any, Item], Result], shared: Any, items: Iterable[Item]
    ) -> Iterator[Result]:
        """`function(value, item)` for each item, in order. Closing the iterator drops the rest."""


class ThreadExecutor:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def share(self, value: Any) -> object:
        return value

    def map(
        self, function: Callable[[Any, Item], Result], shared: Any, items: Iterable[Item]
    ) -> Iterator[Result]:
        return on_threads(lambda item: function(shared, item), items, self.threads)


def on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map`, on threads. Only a few results wait for the reader, which bounds their memory."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        yield from map(function, items)
        return
    waiting = iter(items)
    pool = ThreadPoolExecutor(threads)
    try:
        started: deque[Future[Result]] = deque(
            pool.submit(function, item) for item in islice(waiting, 3 * threads)
        )
        while started:
            result = started.popleft().result()
            started.extend(pool.submit(function, item) for item in islice(waiting, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def for_each(function: Callable[[Item], object], items: Iterable[Item], threads: int) -> None:
    deque(on_threads(function, items, threads), maxlen=0)


def blocks(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
