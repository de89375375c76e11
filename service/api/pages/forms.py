"""What was typed into a form, and the problem that sent it back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from service.api.bodies import read_body
from service.api.pages.fields import Field
from service.api.pages.typed import value_of
from service.api.problems import Problem, describe
from service.api.validation import invalid_body
from service.errors import ServiceError

Shape = TypeVar("Shape", bound=BaseModel)


class Form:
    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        self.problem: Problem | None = None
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

    def filled(self, fields: Iterable[Field]) -> list[Field]:
        return [field for field in fields if self.get(field.name).strip()]

    def given(self, fields: Iterable[Field]) -> dict[str, Any]:
        """The fields that were filled in, as the API takes them."""
        return {
            field.name: value_of(field, self.get(field.name).strip())
            for field in self.filled(fields)
        }

    @property
    def status(self) -> int:
        return self.problem.status if self.problem else 200

    def asked(self, fields: Sequence[Field]) -> list[Field]:
        """Those that the problem is about, in its order. `grid` stands for each `grid.*`."""
        names = self.problem.fields if self.problem else ()
        found = {
            field.name: field
            for name in names
            for field in fields
            if name.removeprefix("params.") in (field.name, field.name.partition(".")[0])
        }
        return list(found.values())

    def unasked(self, fields: Sequence[Field]) -> list[Field]:
        asked = self.asked(fields)
        return [field for field in fields if field not in asked]

    @contextmanager
    def keeping_problem(self, request: Request) -> Iterator[None]:
        """A refusal ends the block and stays on the form."""
        try:
            yield
        except ServiceError as error:
            self.problem = describe(error, request.scope)
            request.scope["error_code"] = error.code


def validated(shape: type[Shape], values: dict[str, Any]) -> Shape:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise invalid_body(error, shape, values, subject="`{}`") from None
