"""Builds an ONNX graph, node by node or by tracing NumPy code."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from service.errors import InvalidInput
from service.tabular.encoding.schema import Schema

OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.negative: "Neg",
    np.floor: "Floor",
    np.log: "Log",
    np.exp: "Exp",
    np.tanh: "Tanh",
    np.minimum: "Min",
    np.maximum: "Max",
}


class Graph:
    def __init__(self, input_names: list[str]) -> None:
        try:
            import onnx
        except ImportError:
            raise InvalidInput(
                "onnx_not_installed", "ONNX export needs the service's [onnx] extra installed."
            ) from None
        self.onnx, self.types = onnx, onnx.TensorProto
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in input_names):
            self.prefix += "_"

    def fresh_name(self) -> str:
        return f"{self.prefix}{len(self.nodes) + len(self.constants)}"

    def tensor(self, array: np.ndarray, name: str = "") -> Any:
        return self.onnx.numpy_helper.from_array(array, name)

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(self.tensor(array, self.fresh_name()))
        return self.constants[-1].name

    def add(self, operator: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or self.fresh_name()
        domain = "ai.onnx.ml" if operator in ("LabelEncoder", "TreeEnsemble") else ""
        node = self.onnx.helper.make_node(operator, inputs, [output], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):  # far faster than the helper's check of each element
                kind = self.onnx.AttributeProto.INTS
                node.attribute.add(name=name, type=kind, ints=value.astype(np.int64).tolist())
            else:
                node.attribute.append(self.onnx.helper.make_attribute(name, value))
        self.nodes.append(node)
        return output

    def serialise(self, schema: Schema, outputs: dict[str, tuple[np.dtype, list[Any]]]) -> bytes:
        helper = self.onnx.helper
        inputs = [
            helper.make_tensor_value_info(
                spec.name, self.types.DOUBLE if spec.levels is None else self.types.STRING, ["n", 1]
            )
            for spec in schema.columns
        ]
        results = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (dtype, shape) in outputs.items()
        ]
        graph = helper.make_graph(self.nodes, "forest", inputs, results, self.constants)
        versions = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
        return helper.make_model(
            graph, opset_imports=versions, ir_version=10, producer_name="forest-service"
        ).SerializeToString()


class Traced(NDArrayOperatorsMixin):
    """A graph's tensor of doubles. NumPy arithmetic on it adds the nodes that do the same."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, values: Any, *more: str, **attributes: Any) -> "Traced":
        names = [
            value.name if isinstance(value, Traced) else self.graph.constant(np.array(value, float))
            for value in values
        ]
        return Traced(self.graph, self.graph.add(operator, [*names, *more], **attributes))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Traced":
        return self.apply(OPERATORS[ufunc], inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Traced":
        if function is np.concatenate:
            return self.apply("Concat", args[0], axis=kwargs["axis"])
        axes = self.graph.constant(np.array([kwargs["axis"]]))
        operator = {np.sum: "ReduceSum", np.max: "ReduceMax"}[function]
        return self.apply(operator, args, axes, keepdims=int(kwargs.get("keepdims", False)))
