"""Writing a small ONNX graph by hand."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CONTRIB = "com.microsoft"


class Graph:
    """Builds a graph of one input, node by node. An operand that is not a name becomes a constant."""

    def __init__(self, input_name: str, input_type: int, input_shape: list[int]) -> None:
        self._input = helper.make_tensor_value_info(input_name, input_type, input_shape)
        self._nodes: list[onnx.NodeProto] = []
        self.tensors: dict[str, TensorProto] = {}

    def __call__(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        name = name or f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def split(self, tensor: str, count: int, axis: int) -> list[str]:
        parts = [f"{tensor}_{number}" for number in range(count)]
        self._nodes.append(helper.make_node("Split", [tensor], parts, axis=axis, num_outputs=count))
        return parts

    def half(self, weight: np.ndarray) -> str:
        """Returns a float32 constant that is stored as float16."""
        return self("Cast", weight.astype(np.float16), to=TensorProto.FLOAT)

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "howold", [self._input], results, list(self.tensors.values()))
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.tensors)}"
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.tensors[name] = numpy_helper.from_array(array, name)
        return name
