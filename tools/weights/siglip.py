"""SigLIP 2's vision encoder, as an ONNX graph that holds none of its weights.

Each weight points into the hub's own safetensors file, of which the package fetches only this part. The graph
quantises the weights to int8 when it is loaded, and the activations token by token. One scale for a whole picture, as
ONNX Runtime's own quantiser uses, is ruined by a few outlying tokens.
"""

import json
import struct
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto

from howold.hub import SIGLIP
from tools.weights.graphs import CONTRIB, Graph

SIDE, WIDTH = 224, 768
_PATCH, _LAYERS, _HEADS = 16, 12, 12


@cache
def _header() -> tuple[int, dict[str, Any]]:
    """Returns where the tensors of the hub's file start, and each one's shape and place."""
    with Path(hf_hub_download(SIGLIP.repository, SIGLIP.file, revision=SIGLIP.revision)).open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
        return file.tell(), header


def _weight(op: Graph, name: str) -> str:
    start, header = _header()
    entry = header[f"vision_model.{name}"]
    first, last = entry["data_offsets"]
    op.tensors[name] = tensor = TensorProto(name=name, dims=entry["shape"], data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", SIGLIP.name), ("offset", start + first - SIGLIP.offset), ("length", last - first)):
        tensor.external_data.add(key=key, value=str(value))
    return name


def head_graph() -> Graph:
    """Returns an empty graph whose input, `pooled`, is the encoder's output."""
    return Graph("pooled", TensorProto.FLOAT, [1, WIDTH])


def encoder() -> onnx.ModelProto:
    """Returns a graph from `pixels` to `features`, the encoder's pooled output of shape [1, 768]."""
    op, cells = Graph("pixels", TensorProto.UINT8, [1, SIDE, SIDE, 3]), SIDE // _PATCH
    pixels = op("Sub", op("Div", op("Cast", "pixels", to=TensorProto.FLOAT), 127.5), 1.0)
    patches = op("Transpose", op("Reshape", pixels, [1, cells, _PATCH, cells, -1]), perm=[0, 1, 3, 2, 4])
    kernel = op("Transpose", _weight(op, "embeddings.patch_embedding.weight"), perm=[2, 3, 1, 0])
    tokens = op("MatMul", op("Reshape", patches, [1, cells**2, -1]), op("Reshape", kernel, [-1, WIDTH]))
    places = op(
        "Add", _weight(op, "embeddings.patch_embedding.bias"), _weight(op, "embeddings.position_embedding.weight")
    )
    tokens = op("Add", tokens, places)
    for layer in (f"encoder.layers.{number}" for number in range(_LAYERS)):
        projections = [f"{layer}.self_attn.{part}_proj" for part in "qkv"]
        projected = _linear(op, _norm(op, tokens, f"{layer}.layer_norm1"), *projections)
        attended = op("MultiHeadAttention", *op.split(projected, 3, axis=2), num_heads=_HEADS, domain=CONTRIB)
        tokens = op("Add", tokens, _linear(op, attended, f"{layer}.self_attn.out_proj"))
        tokens = op("Add", tokens, _mlp(op, _norm(op, tokens, f"{layer}.layer_norm2"), f"{layer}.mlp"))
    op("Reshape", _attention_pool(op, _norm(op, tokens, "post_layernorm")), [1, WIDTH], name="features")
    return op.model("features")


def _attention_pool(op: Graph, tokens: str) -> str:
    """With one query, projecting the query and the pooled tokens is far less work than projecting every token."""
    query_weight, key_weight, value_weight = op.split(_weight(op, "head.attention.in_proj_weight"), 3, axis=0)
    query_bias, _, value_bias = op.split(_weight(op, "head.attention.in_proj_bias"), 3, axis=0)
    by_head = [_HEADS, WIDTH // _HEADS, WIDTH]
    query = op("Add", op("MatMul", _weight(op, "head.probe"), op("Transpose", query_weight)), query_bias)
    query = op("Div", op("Reshape", query, [_HEADS, 1, -1]), (WIDTH / _HEADS) ** 0.5)
    directions = op("Reshape", op("MatMul", query, op("Reshape", key_weight, by_head)), [_HEADS, WIDTH])
    attention = op("Softmax", op("MatMul", directions, op("Transpose", tokens, perm=[0, 2, 1])))
    means = op("Reshape", op("MatMul", attention, tokens), [_HEADS, WIDTH, 1])
    values = op("Reshape", op("MatMul", op("Reshape", value_weight, by_head), means), [1, 1, WIDTH])
    pooled = _float_linear(op, op("Add", values, value_bias), "head.attention.out_proj")
    hidden = op("FastGelu", _float_linear(op, _norm(op, pooled, "head.layernorm"), "head.mlp.fc1"), domain=CONTRIB)
    return op("Add", pooled, _float_linear(op, hidden, "head.mlp.fc2"))


def _norm(op: Graph, tokens: str, name: str) -> str:
    return op("LayerNormalization", tokens, _weight(op, f"{name}.weight"), _weight(op, f"{name}.bias"), epsilon=1e-6)


def _mlp(op: Graph, tokens: str, name: str) -> str:
    return _linear(op, op("FastGelu", _linear(op, tokens, f"{name}.fc1"), domain=CONTRIB), f"{name}.fc2")


def _float_linear(op: Graph, tokens: str, name: str) -> str:
    return op("Add", op("MatMul", tokens, op("Transpose", _weight(op, f"{name}.weight"))), _weight(op, f"{name}.bias"))


def _linear(op: Graph, tokens: str, *names: str) -> str:
    """Applies those layers side by side in int8, with a scale for each output channel and for each token."""
    parts = [(*_quantised(op, _weight(op, f"{name}.weight")), _weight(op, f"{name}.bias")) for name in names]
    weight, weight_scales, bias = (op("Concat", *same, axis=0) for same in zip(*parts, strict=True))
    token_scales = op("ReduceMax", op("Abs", tokens), [-1])
    inputs = op("Div", tokens, token_scales), op("Transpose", weight), weight_scales
    return op("Add", op("Mul", op("DynamicQuantizeMatMul", *inputs, domain=CONTRIB), token_scales), bias)


def _quantised(op: Graph, weight: str) -> tuple[str, str]:
    """Returns the int8 weight and its scales. No step copies the float weight, since copies stay in memory."""
    highest, lowest = (op(reduce, weight, [1], keepdims=0) for reduce in ("ReduceMax", "ReduceMin"))
    scales = op("Div", op("Max", highest, op("Neg", lowest)), 127.0)
    zeros = op("Cast", op("Mul", scales, 0.0), to=TensorProto.INT8)
    return op("QuantizeLinear", weight, scales, zeros, axis=0), scales
