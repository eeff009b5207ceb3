"""From a PyTorch network to a self-describing ONNX model file."""

import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from howold.files import replacing
from howold.media.fingerprints import Fingerprints
from howold.models.onnx_model import FINGERPRINTS_KEY
from howold.network import CARD_KEY, FORMAT_VERSION

PIXELS = "uint8 RGB, [batch, height, width, 3]; the graph scales and normalises"
_SMALLEST_FLOAT16 = 1024  # weights; smaller tensors, biases among them, keep full precision


class _FromBytes(nn.Module):
    """Puts the conversion from RGB bytes inside the graph, so that no caller can get it wrong."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels.permute(0, 3, 1, 2).float() * (1 / 255))


def to_onnx(
    network: nn.Module, side: int, *, any_multiple: bool = False, float16_module: str = "network"
) -> onnx.ModelProto:
    """Exports a graph for square pictures of `side` pixels, or for any whose sides are multiples of it.

    Only the weights in `float16_module` are stored as float16, because solvers need full precision.
    """
    axes: dict[int, Any] = {0: torch.export.Dim("batch")}
    example = torch.zeros(2, side, side, 3, dtype=torch.uint8)
    if any_multiple:
        axes |= {1: side * torch.export.Dim("rows", min=1), 2: side * torch.export.Dim("columns", min=1)}
        example = example.repeat(1, 3, 4, 1)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it remarks on packages that we do not use
    program = _quietly(
        torch.onnx.export,
        _FromBytes(network).eval(),
        (example,),
        input_names=["pixels"],
        output_names=["output"],
        dynamic_shapes=(axes,),
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    _keep_gates_in_blocked_layout(model.graph)
    _store_as_float16(model.graph, float16_module)
    _drop_traces(model.graph)
    return model


def _quietly(export: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return export(*arguments, **options)


def expose_features(model: onnx.ModelProto) -> None:
    """Adds the input of the last linear layer as a second output."""
    last = next(node for node in reversed(model.graph.node) if node.op_type == "Gemm")
    model.graph.node.append(helper.make_node("Identity", [last.input[0]], ["features"]))
    model.graph.output.append(helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", None]))


def serialize(model: onnx.ModelProto, card: dict[str, Any], trained_on: Fingerprints | None = None) -> bytes:
    """Returns the contents of a model file: the graph, its card, and the fingerprints of its training pictures."""
    text = json.dumps({"format": FORMAT_VERSION, **card}, separators=(",", ":"), allow_nan=False)
    helper.set_model_props(model, {CARD_KEY: text} | ({FINGERPRINTS_KEY: trained_on.as_text()} if trained_on else {}))
    return model.SerializeToString()


def save(model: onnx.ModelProto, card: dict[str, Any], path: Path, trained_on: Fingerprints | None = None) -> None:
    """Writes a model file. A failure leaves whatever was at `path` as it was."""
    with replacing(path) as partial:
        partial.write_bytes(serialize(model, card, trained_on))


def _keep_gates_in_blocked_layout(graph: onnx.GraphProto) -> None:
    """Rewrites squeeze-and-excite gates, exactly, into operators that ONNX Runtime runs in its convolutions' layout.

    Otherwise it reorders each gated tensor twice, which is 3% of MobileNetV3's time.
    """
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in graph.value_info}
    for node in list(graph.node):
        source, result = shapes.get(node.input[0] if node.input else "", []), shapes.get(node.output[0], [])
        if node.op_type == "ReduceMean" and len(source) == 4 and result[1:] == [source[1], 1, 1]:
            node.op_type = "GlobalAveragePool"
            del node.input[1:], node.attribute[:]
        elif (
            node.op_type == "Mul"
            and len(source) == 4
            and all(source[1:])
            and shapes.get(node.input[1], [])[1:] == [source[1], 1, 1]
        ):
            gate = node.input[1]
            graph.initializer.append(
                numpy_helper.from_array(np.array([1, 1, *source[2:]], np.float32), f"{gate}.scales")
            )
            spread = helper.make_node(
                "Resize",
                [gate, "", f"{gate}.scales"],
                [f"{gate}.spread"],
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
            graph.node.insert(list(graph.node).index(node), spread)
            node.input[1] = spread.output[0]


def _drop_traces(graph: onnx.GraphProto) -> None:
    """Removes the stack traces, with local paths in them, that the exporter stores in every node."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]


def _store_as_float16(graph: onnx.GraphProto, module: str) -> None:
    """Halves the file's size. ONNX Runtime converts the weights once, on loading, and computes in float32."""
    # The exporter renames the weights that it transposes, so those are known by where they are used.
    inside = {
        name
        for node in graph.node
        for note in node.metadata_props
        if f"'{module}'" in note.value
        for name in node.input
    }
    for weight in graph.initializer:
        large = np.prod(weight.dims) >= _SMALLEST_FLOAT16
        if (
            weight.data_type == TensorProto.FLOAT
            and large
            and (weight.name.startswith(module) or weight.name in inside)
        ):
            name, stored = weight.name, f"{weight.name}.float16"
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), stored))
            graph.node.insert(0, helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT))
