"""Where independent pieces of work run. Results come back in order, so the place changes no bit."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from service.threads import on_threads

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
