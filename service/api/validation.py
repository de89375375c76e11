"""Pydantic's findings, reworded so that each names the field, the cause and the remedy."""

import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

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
        remedy = "Remove it: this route takes none. If it has a JSON body, options go there."
    return f"Unknown {kind} {name[:100]!r}. {remedy}"


def invalid_body(
    error: ValidationError, shape: type[BaseModel], body: Any, subject: str = "Field {!r}"
) -> InvalidInput:
    """`subject` is the template that a sentence names its field with."""
    if "rows" in shape.model_fields and _is_bare_rows(body, shape):
        return InvalidInput(
            "invalid_request",
            'Put the rows in a list named "rows": {"rows": [{"tenure": 3}]}.',
            "rows",
        )
    by_place: dict[Place, list[Fault]] = {}
    for fault in error.errors(include_url=False):
        by_place.setdefault(_place(fault, body), []).append(fault)
    # A misspelt field also shows as a missing one; the misspelling is the cause.
    places = sorted(by_place, key=lambda place: by_place[place][0]["type"] != "extra_forbidden")
    sentences = [
        _unknown_field(shape, place)
        if by_place[place][0]["type"] == "extra_forbidden"
        else _faulty_field(shape, place, by_place[place], subject)
        for place in places[:MOST_FAULTS_SHOWN]
    ]
    if len(places) > MOST_FAULTS_SHOWN:
        sentences.append(f"There are {len(places) - MOST_FAULTS_SHOWN} more faults.")
    fields = dict.fromkeys(_field_at(place) for place in places[:MOST_FAULTS_SHOWN] if place)
    return InvalidInput("invalid_request", " ".join(sentences), *fields)


def _is_bare_rows(body: Any, shape: type[BaseModel]) -> bool:
    """A list of rows or one row, sent as the whole body."""
    if isinstance(body, dict):
        return len(body) > 1 and body.keys().isdisjoint(shape.model_fields)
    return isinstance(body, list)


def invalid_parameters(faults: Sequence[Fault]) -> InvalidInput:
    """For what FastAPI checks itself: the path, the query and the headers."""
    sentences, fields = [], []
    for fault in faults[:MOST_FAULTS_SHOWN]:
        source, *names = fault["loc"]
        fields += names[:1]
        subject = f"{source.title()} parameter {names[0]!r}" if names else f"The {source}"
        sentences.append(_sentence(subject, [fault]))
    return InvalidInput("invalid_request", " ".join(sentences), *dict.fromkeys(fields))


def _sentence(subject: str, faults: list[Fault]) -> str:
    """One sentence for one place. A field of several types has a fault for each of them."""
    if faults[0]["type"] == "missing":
        return f"{subject} is required."
    if faults[0]["type"] == "too_short" and not faults[0]["input"]:
        return f"{subject} is empty. Give at least 1 item."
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


def _field_at(place: Place) -> str:
    """Without positions in lists."""
    return _spell(tuple(step for step in place if isinstance(step, str)))


def _faulty_field(shape: type[BaseModel], place: Place, faults: list[Fault], subject: str) -> str:
    if not place:
        return _sentence("The body", faults)
    sentence = _sentence(subject.format(_spell(place)), faults)
    field = _fields_around(shape, place).get(str(place[-1]))
    if faults[0]["input"] is None and field is not None and not field.is_required():
        return f"{sentence} Leave it out to get its default."
    return sentence


def _fields_around(shape: type[BaseModel], place: Place) -> dict[str, FieldInfo]:
    """The fields of the object that holds this place; none inside a free-form value."""
    fields = shape.model_fields
    for step in place[:-1]:
        if isinstance(step, str):
            fields = next(_objects_in(fields[step].annotation), {}) if step in fields else {}
    return fields


def _unknown_field(shape: type[BaseModel], place: Place) -> str:
    name, fields = str(place[-1]), _fields_around(shape, place)
    for outer, field in fields.items():
        if any(name in inner for inner in _objects_in(field.annotation)):
            return f"Unknown field {name!r}. It belongs inside {outer!r}."
    kind = f"field in {_spell(place[:-1])!r}:" if place[:-1] else "field"
    return unknown_name(kind, name, fields)


def _objects_in(annotation: Any) -> Iterator[dict[str, FieldInfo]]:
    """The fields of each kind of object that a type holds."""
    if is_typeddict(annotation):
        hints = get_type_hints(annotation).items()
        yield {name: FieldInfo.from_annotation(hint) for name, hint in hints}
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation.model_fields
    for argument in get_args(annotation):
        yield from _objects_in(argument)
