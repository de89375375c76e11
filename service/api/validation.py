"""Pydantic's findings, reworded so that each names the field, the cause and the remedy."""

import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from service.errors import InvalidInput
from service.tabular.names import Names

MOST_FAULTS_SHOWN = 5
Fault = Mapping[str, Any]
Place = tuple[str | int, ...]

# Pydantic speaks of Python's types; the client wrote JSON.
EXPECTED = {
    "model_type": "an object",
    "dict_type": "an object",
    "is_instance_of": "an object",
    "list_type": "a list",
}


def unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    nearest = Names(known).nearest(name)
    if nearest:
        remedy = f"Did you mean {nearest!r}?"
    elif known:
        remedy = f"Use one of: {', '.join(known)}."
    else:
        remedy = "Remove it: this route takes none."
    return f"Unknown {kind} {name[:100]!r}. {remedy}"


def invalid_body(error: ValidationError, shape: type[BaseModel], body: Any) -> InvalidInput:
    by_place: dict[Place, list[Fault]] = {}
    for fault in error.errors(include_url=False):
        by_place.setdefault(_place(fault, body), []).append(fault)
    # A misspelt field also shows as a missing one; the misspelling is the cause.
    places = sorted(by_place, key=lambda place: by_place[place][0]["type"] != "extra_forbidden")
    sentences = [
        _unknown_field(shape, place)
        if by_place[place][0]["type"] == "extra_forbidden"
        else _sentence(f"Field {_spell(place)!r}" if place else "The body", by_place[place])
        for place in places[:MOST_FAULTS_SHOWN]
    ]
    if len(places) > MOST_FAULTS_SHOWN:
        sentences.append(f"There are {len(places) - MOST_FAULTS_SHOWN} more faults.")
    return InvalidInput("invalid_request", " ".join(sentences))


def invalid_parameters(faults: Sequence[Fault]) -> InvalidInput:
    """For what FastAPI checks itself: the path, the query and the headers."""
    sentences = []
    for fault in faults[:MOST_FAULTS_SHOWN]:
        source, *names = fault["loc"]
        subject = f"{source.title()} parameter {names[0]!r}" if names else f"The {source}"
        sentences.append(_sentence(subject, [fault]))
    return InvalidInput("invalid_request", " ".join(sentences))


def _sentence(subject: str, faults: list[Fault]) -> str:
    """One sentence for one place. A field of several types has a fault for each of them."""
    if faults[0]["type"] == "missing":
        return f"{subject} is required."
    for fault in faults:
        if not fault["msg"].startswith("Input should"):
            cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
            return f"{subject}: {cause[:1].lower()}{cause[1:]}."
    wanted = dict.fromkeys(
        EXPECTED.get(fault["type"], fault["msg"].removeprefix("Input should be ").split(", una")[0])
        for fault in faults
    )
    return f"{subject} must be {' or '.join(wanted)}, not {_show(faults[0]['input'])}."


def _show(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return reprlib.repr(value)


def _place(fault: Fault, body: Any) -> Place:
    """The fault's location without the names that pydantic gives to the members of a union."""
    place = []
    for step in fault["loc"]:
        if (isinstance(body, dict) and step in body) or (
            isinstance(body, list) and isinstance(step, int)
        ):
            place.append(step)
            body = body[step]
    if fault["type"] == "missing":
        place.append(fault["loc"][-1])
    return tuple(place)


def _spell(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in place)
    return "".join(steps).removeprefix(".")


def _unknown_field(shape: type[BaseModel], place: Place) -> str:
    for step in place[:-1]:
        if isinstance(step, str):
            shape = next(_shapes_in(shape.model_fields[step].annotation))
    name = str(place[-1])
    for outer, field in shape.model_fields.items():
        if any(name in inner.model_fields for inner in _shapes_in(field.annotation)):
            return f"Unknown field {name!r}. It belongs inside {outer!r}."
    kind = f"field in {_spell(place[:-1])!r}:" if place[:-1] else "field"
    return unknown_name(kind, name, shape.model_fields)


def _shapes_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _shapes_in(argument)
