"""The OpenAPI document, shaped for client generators."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service.api.downloads import BYTES_TYPE
from service.api.problems import PROBLEM_TYPE, InferenceError, Problem, is_inference_path
from service.api.server.guard import OPEN_PATHS

Json = dict[str, Any]

SCHEMAS = "#/components/schemas/"
BINARY = {"type": "string", "format": "binary"}
FILE_FORM = {
    "title": "FileForm",
    "type": "object",
    "properties": {"file": BINARY},
    "required": ["file"],
    "additionalProperties": False,
}
SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "Needed once keys are set."},
    "basic": {"type": "http", "scheme": "basic", "description": "The key as the password."},
}
ERRORS = {
    401: "The key is missing or wrong.",
    403: "The key may only predict, or the host or origin is foreign.",
    404: "Nothing has that id or name.",
    408: "The body stopped coming.",
    409: "The present state forbids it.",
    413: "The request or its answer is past a limit.",
    415: "The body is compressed.",
    422: "The request or its data cannot be used.",
    429: "Too much is waiting. Retry-After says when to try again.",
    503: "The database is away. Retry-After says when to try again.",
}

# Routes read their own bodies, to bound them and to parse them off the event loop. So FastAPI
# does not see these shapes.
_body_shapes: list[type[BaseModel]] = []


def json_body(shape: type[BaseModel]) -> Json:
    _body_shapes.append(shape)
    return _request_body({"application/json": {"$ref": SCHEMAS + shape.__name__}})


def file_body(*, multipart: bool = True) -> Json:
    form = {"multipart/form-data": {"$ref": SCHEMAS + "FileForm"}} if multipart else {}
    return _request_body({**form, BYTES_TYPE: BINARY})


def file_answer(description: str) -> dict[int | str, Json]:
    warnings = {"description": "A JSON list of `{code, message}`.", "schema": {"type": "string"}}
    return {
        200: {
            "description": description,
            "content": {BYTES_TYPE: {"schema": BINARY}},
            "headers": {"X-Warnings": warnings},
        }
    }


def _request_body(schema_by_type: Json) -> Json:
    content = {media_type: {"schema": schema} for media_type, schema in schema_by_type.items()}
    return {"requestBody": {"required": True, "content": content}}


def build_document(api: FastAPI) -> Json:
    document = get_openapi(
        title=api.title,
        version=api.version,
        description=api.description,
        routes=api.routes,
        servers=api.servers,
        separate_input_output_schemas=False,
    )
    shapes: list[type[BaseModel]] = [*_body_shapes, Problem, InferenceError]
    _, bodies = models_json_schema(
        [(shape, "validation") for shape in shapes], ref_template=SCHEMAS + "{model}"
    )
    schemas = document["components"]["schemas"] | bodies["$defs"] | {"FileForm": FILE_FORM}
    # FastAPI's own error shapes, which this service never sends.
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            _tidy_field(field)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete_operation(path, method, operation)
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "securitySchemes": SECURITY_SCHEMES,
    }
    return document


def _tidy_field(field: Json) -> None:
    # Generators name classes after titles, and those of fields repeat between schemas.
    field.pop("title", None)
    # openapi-python-client's code for a `const` in a union refuses the union's other members.
    for choice in field.get("anyOf", ()):
        if "const" in choice:
            choice["enum"] = [choice.pop("const")]
    # openapi-typescript makes a field with a default a required one, even in a request.
    default = field.pop("default", None)
    if default not in (None, []):
        said = f"{field.get('description', '')} Default: `{json.dumps(default)}`."
        field["description"] = said.strip()


def _complete_operation(path: str, method: str, operation: Json) -> None:
    for parameter in operation.get("parameters", []):
        _tidy_parameter(parameter["schema"])
    statuses = {503} if path.endswith("/ready") else set()
    if path in OPEN_PATHS:
        operation["security"] = []
    else:
        operation["security"] = [{name: []} for name in SECURITY_SCHEMES]
        statuses |= {401, 403, 413, 422, 429, 503}
        statuses |= {404} if "{" in path or method == "post" else set()
        statuses |= {408, 415} if "requestBody" in operation else set()
        moves_alias = method != "get" and path.endswith(("/jobs", "/{name}", "/rollback"))
        statuses |= {409} if method == "delete" or moves_alias else set()
    media_type, shape = (
        ("application/json", InferenceError) if is_inference_path(path) else (PROBLEM_TYPE, Problem)
    )
    for status in sorted(statuses):
        operation["responses"][str(status)] = {
            "description": ERRORS[status],
            "content": {media_type: {"schema": {"$ref": SCHEMAS + shape.__name__}}},
        }


def _tidy_parameter(schema: Json) -> None:
    """A parameter is absent or has a value; a query string has no null."""
    schema.pop("title", None)
    if choices := schema.pop("anyOf", None):
        (only,) = (choice for choice in choices if choice != {"type": "null"})
        schema.update(only)
