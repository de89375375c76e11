"""Names and tags in the API: setting them, and searching lists by them."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, StringConstraints

from service.model.labels import Name, Tags
from service.training.request import StrictRequest

Words = Annotated[
    str | None,
    Query(
        max_length=200,
        description="Words that must all be in the name, tags, target or id, in any case.",
    ),
]
TagFilter = Annotated[
    list[Annotated[str, StringConstraints(max_length=601)]] | None,
    Query(max_length=20, description="`key:value`, or `key` for any value. Repeat it to need all."),
]


class Labels(StrictRequest):
    """A field that is left out stays as it is, and null clears it."""

    name: Name | None = None
    tags: Tags | None = Field(None, description="Replaces all the tags.")

    def changes(self) -> dict[str, Any]:
        values = {"name": self.name or None, "tags": self.tags or {}}
        return {field: values[field] for field in self.model_fields_set}
