"""What an alias's callers rely on, and the changes that would break them."""

from typing import Any, NamedTuple, Self

from service.errors import Conflict
from service.model.reports import Label
from service.tabular.names import Names, listed, quoted
from service.tabular.parsing.levels import spelled


class Interface(NamedTuple):
    task: str
    target: str
    classes: list[Label] | None
    features: list[str]

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        return cls(*(summary[field] for field in cls._fields))


def other_question(present: Interface, new: Interface) -> str | None:
    """In words, how the answers of `new` differ in kind from those of `present`."""
    if Names([present.target]).find(new.target) is None:
        return f"it predicts {quoted(new.target)}, not {quoted(present.target)}"
    if new.task != present.task:
        return f"it is a {new.task}, not a {present.task}"
    if as_sent(new.classes) != as_sent(present.classes):
        return f"its classes are {shown(new.classes)}, not {shown(present.classes)}"
    return None


def breaking_change(present: Interface, new: Interface) -> str | None:
    """In words, why callers of `present` could not call `new`. Needing fewer columns is safe."""
    if reason := other_question(present, new):
        return reason
    sent = Names(present.features)
    if unsent := [quoted(name) for name in new.features if sent.find(name) is None]:
        return f"it needs {listed(unsent)}, which they do not send"
    return None


def as_sent(classes: list[Label] | None) -> list[tuple[bool, Label]]:
    """Python takes True for 1, and JSON does not."""
    return [(isinstance(label, bool), label) for label in classes or ()]


def shown(classes: list[Label] | None) -> str:
    return listed(
        (quoted(label) if isinstance(label, str) else spelled(label) for label in classes or ()), 10
    )


def check_replacement(
    alias: str, present: Interface, new: Interface, remedy: str, *fields: str
) -> None:
    if reason := breaking_change(present, new):
        raise Conflict(
            "alias_would_break",
            f"This model would break the callers of {quoted(alias)}: {reason}. {remedy}",
            *fields,
        )
