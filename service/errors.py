"""What the service tells a user when something is refused, or deserves a second look."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A warning: the work was done, and this is worth knowing about it."""

    code: str
    message: str


class ServiceError(Exception):
    """A failure with a stable `code`, and a `detail` that names the cause and the remedy.

    `fields` are the options that it is about, the one to change first, each named as a request
    nests it: `holdout_fraction`, `params.max_features`, `grid.max_depth`. Where `detail` names one,
    it writes the last part of that name in backticks.
    """

    def __init__(self, code: str, detail: str, *fields: str) -> None:
        super().__init__(code, detail, *fields)
        self.code = code
        self.detail = detail
        self.fields = fields

    def __str__(self) -> str:
        return self.detail


class InvalidInput(ServiceError):
    """The request or its data cannot be used as it is."""


class TooLarge(ServiceError):
    """The input is past a limit on size."""


class NotFound(ServiceError):
    """Nothing has that id or name."""


class Conflict(ServiceError):
    """The request is sound, but the present state forbids it."""


class Busy(ServiceError):
    """A queue is full; the same request may pass later."""


class Unavailable(ServiceError):
    """The database is unreachable, busy or out of space; the same request may pass later."""


class Damaged(ServiceError):
    """Stored data fails its checksum."""
