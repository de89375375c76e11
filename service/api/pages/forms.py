"""What was typed into a form, and what the page says back."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from markupsafe import Markup, escape
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from service.api.bodies import read_body
from service.api.pages.fields import LABELS, Field
from service.api.problems import Problem, describe
from service.api.validation import invalid_body
from service.errors import ServiceError

Shape = TypeVar("Shape", bound=BaseModel)

_NAMES = "|".join(map(re.escape, LABELS))
_UNMISTAKABLE = "|".join(re.escape(name) for name in LABELS if "_" in name)
# How the API's messages name an option. Quoted text is a user's, and is passed over.
MENTION = re.compile(
    rf"Field '(?:params\.)?(?P<field>{_NAMES})(?:\[\d+\])?'"
    r"""|(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    rf"|`(?P<ticked>{_NAMES})(?:=(?P<value>\w+))?`"
    r"|`(?P<code>[\w.,-]+)`"
    rf"|\b(?P<bare>{_UNMISTAKABLE}|(?<=Set )(?:task|bootstrap)|criterion)\b"
)


class Form:
    """A form's values, and the problem that sent it back, if one did."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        self.problem: Problem | None = None
        # The fields that the problem speaks of.
        self.asked: list[str] = []
        self.fill(pairs)

    def fill(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            self._values.setdefault(name, []).append(value)

    async def read(self, request: Request) -> None:
        text = (await read_body(request)).decode(errors="replace")
        pool = request.scope["backend"].pools.spool
        await pool.run(lambda: self.fill(parse_qsl(text, keep_blank_values=True)))

    def get(self, name: str, default: str = "") -> str:
        return self._values.get(name, [default])[-1]

    def every(self, name: str) -> set[str]:
        return set(self._values.get(name, ()))

    def given(self, fields: Iterable[Field]) -> dict[str, Any]:
        """The fields that were filled in, as text or as lists of lines."""
        values: dict[str, Any] = {}
        for field in fields:
            if text := self.get(field.name).strip():
                lines = [line.strip() for line in text.splitlines() if line.strip()]
                values[field.name] = lines if field.kind == "lines" else text
        return values

    @property
    def status(self) -> int:
        return self.problem.status if self.problem else 200

    @contextmanager
    def keeping_problem(self, request: Request) -> Iterator[None]:
        """A refusal ends the block and stays on the form."""
        try:
            yield
        except ServiceError as error:
            self.problem = describe(error, request.scope)
            request.scope["error_code"] = error.code
            self.asked = list(filter(None, map(_option, MENTION.finditer(error.detail))))


def validated(shape: type[Shape], values: dict[str, Any]) -> Shape:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise invalid_body(error, shape, values) from None


def literal(text: str) -> Any:
    """The JSON value that someone means by this text."""
    for parse in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := parse(text)):
                return number
    return {"true": True, "false": False, "none": None}.get(text.lower(), text.lower())


def in_page_words(message: str) -> Markup:
    """A message of the API's as HTML, with each option called what its field is called."""
    html, end = Markup(), 0
    for match in MENTION.finditer(message):
        html, end = html + message[end : match.start()], match.end()
        if name := _option(match):
            html += Markup("<b>{}</b>").format(LABELS[name])
            html += f" = {match['value']}" if match["value"] else ""
            # With no marks around it, the word may as well be a column's name, so it stays.
            html += f" ({name})" if match["bare"] and name != LABELS[name].lower() else ""
        elif match["code"]:
            html += Markup("<code>{}</code>").format(match["code"])
        else:
            html += match[0]
    return html + escape(message[end:])


def _option(match: re.Match[str]) -> str | None:
    return match["field"] or match["ticked"] or match["bare"]
