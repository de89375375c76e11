"""The Open Inference Protocol's shapes, and how its tensors map to a model's columns."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from math import prod
from typing import Annotated, Any, Literal, NotRequired

import orjson
from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypeAliasType, TypedDict

from service.api.shapes import EXAMPLE_ROW, RowsRequest, uncopied
from service.errors import InvalidInput
from service.model.model import Model
from service.tabular.encoding.encoder import Encoded, Encoder
from service.tabular.encoding.schema import ColumnSpec
from service.tabular.names import quoted
from service.training.request import StrictRequest

Datatype = TypeAliasType(
    "Datatype",
    Literal[
        "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
        "FP16", "FP32", "FP64", "BYTES",
    ],
)  # fmt: skip
TensorData = Annotated[list[Any], uncopied(list, {"type": "array", "items": {}})]
Parameters = TypeAliasType("Parameters", dict[str, Any])
DATATYPE_BY_LABEL: dict[type, Datatype] = {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}
EXAMPLE_INPUTS: list[Any] = [
    {"name": name, "shape": [1], "datatype": DATATYPE_BY_LABEL[type(value)], "data": [value]}
    for name, value in EXAMPLE_ROW.items()
]


# A request has one for each column, and pydantic checks a TypedDict in half a model's time.
@with_config(ConfigDict(extra="forbid", strict=True))
class InputTensor(TypedDict):
    name: str
    shape: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1, max_length=2)]
    datatype: Datatype
    parameters: NotRequired[Parameters | None]
    data: Annotated[
        TensorData, Field(description="In row-major order, flat or nested. Null is missing.")
    ]


def _values(tensor: InputTensor) -> list[Any]:
    values, shape = tensor["data"], tensor["shape"]
    if values and type(values[0]) is list:
        width = prod(shape[1:])
        if any(type(row) is not list or len(row) != width for row in values):
            raise _invalid_tensor(tensor, f"has nested data that is not of shape {shape}.")
        values = list(chain.from_iterable(values))
    if len(values) != prod(shape):
        raise _invalid_tensor(
            tensor, f"holds {len(values):,} values, but shape {shape} needs {prod(shape):,}."
        )
    if parameters := tensor.get("parameters"):
        return _decoded(tensor, values, parameters.get("content_type"))
    return values


def _decoded(tensor: InputTensor, values: list[Any], content_type: object) -> list[Any]:
    """MLServer writes each cell as JSON if a column of objects holds more than text."""
    if content_type == "base64":
        raise _invalid_tensor(tensor, "is in base64. Send its text as it is.")
    if content_type != "pd_json":
        return values
    with suppress(AttributeError, orjson.JSONDecodeError):
        # A list or object is no cell, and could swell past the limit on parsed JSON.
        if not any(text.lstrip().startswith(("[", "{")) for text in values):
            return list(map(orjson.loads, values))
    raise _invalid_tensor(
        tensor, "is in pd_json, so each value must be the JSON of a number, text, boolean or null."
    )


class RequestedOutput(StrictRequest):
    name: Literal["predict", "predict_proba"]
    parameters: Parameters | None = None


class InferenceRequest(RowsRequest):
    """One tensor per named column, or one `[n, features]` tensor in the order of `features`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": EXAMPLE_INPUTS}]})

    id: str | None = None
    model_name: str | None = Field(None, description="KServe's client sends it. The path decides.")
    parameters: Parameters | None = None
    inputs: list[InputTensor] = Field(min_length=1, fail_fast=True)
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = Field(
        None, description="By default, all that the model has."
    )

    @property
    def n_rows(self) -> int:
        return self.inputs[0]["shape"][0]

    def encode(self, encoder: Encoder) -> Encoded:
        features, first, n_rows = encoder.names.names, self.inputs[0], self.n_rows
        width = len(features)
        if len(self.inputs) == 1 and first["shape"][1:] == [width]:
            values = _values(first)
            rows = [values[start : start + width] for start in range(0, len(values), width)]
            return encoder.encode_data(features, rows)
        columns, flat = {}, [n_rows]
        for tensor in self.inputs:
            data, shape = tensor["data"], tensor["shape"]
            if shape != flat and shape != [n_rows, 1]:
                raise _invalid_tensor(
                    tensor,
                    f"has shape {shape}. Send one tensor of shape [n] or [n, 1] per "
                    f"column, all with the same number of rows, or a single one of [n, {width}].",
                )
            if len(data) != n_rows or type(data[0]) is list or "parameters" in tensor:
                data = _values(tensor)
            columns[tensor["name"]] = data[0] if n_rows == 1 else data
        if len(columns) < len(self.inputs):
            raise InvalidInput(
                "invalid_tensor", "Two inputs have the same name. Give each column once."
            )
        # One row, the commonest request, need not be turned from columns to rows.
        return encoder.encode_rows([columns]) if n_rows == 1 else encoder.encode_columns(columns)


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int] = Field(description="-1 stands for the number of rows.")


class OutputTensor(TensorMetadata):
    shape: list[int]
    parameters: Parameters | None = None
    data: TensorData = Field(description="Flat, in row-major order.")


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str = Field(description="The model's id.")
    id: str
    parameters: Parameters | None = Field(
        None, description="`warnings`, if there are any: a JSON list as a string."
    )
    outputs: list[OutputTensor]


def describe_input(column: ColumnSpec) -> TensorMetadata:
    datatype = "FP64" if column.kind == "numeric" else _datatype(column.levels or [""])
    return TensorMetadata(name=column.name, datatype=datatype, shape=[-1])


def describe_outputs(model: Model, n_rows: int) -> dict[str, dict[str, Any]]:
    """The fields of a `TensorMetadata`, by output."""
    labels = {"name": "predict", "datatype": _datatype(model.classes or [0.0]), "shape": [n_rows]}
    if model.classes is None:
        return {"predict": labels}
    shape = [n_rows, len(model.classes)]
    return {
        "predict": labels,
        "predict_proba": {"name": "predict_proba", "datatype": "FP64", "shape": shape},
    }


def _datatype(labels: Sequence[Any]) -> Datatype:
    kinds = set(map(type, labels))
    return DATATYPE_BY_LABEL[kinds.pop() if len(kinds) == 1 else float]


def _invalid_tensor(tensor: InputTensor, fault: str) -> InvalidInput:
    return InvalidInput("invalid_tensor", f"Input {quoted(tensor['name'])} {fault}")
