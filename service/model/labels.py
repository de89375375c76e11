"""The name and tags that users give to a dataset, a job or a model."""

from typing import Annotated

from pydantic import Field

LONGEST_NAME = 200

Name = Annotated[str, Field(max_length=LONGEST_NAME)]
TagKey = Annotated[str, Field(min_length=1, max_length=100)]
TagValue = Annotated[str, Field(max_length=500)]
Tags = Annotated[dict[TagKey, TagValue], Field(max_length=50)]
