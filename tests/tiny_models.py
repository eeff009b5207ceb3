"""The smallest model of each kind."""

import numpy as np
import onnx
import pytest
from onnx import helper

import howold
from howold.models.backend import Backend, Reply

LABELS = ["0-19", "20-29", "30+"]


class Forty(howold.Model):
    def answer(self, crop):
        return howold.Answer(howold.Point(40))


class Echo(Backend):
    """Replies with its own name."""

    def __init__(self, name, settings):
        self.identity = {"backend": "echo", "model": name}

    def send(self, question):
        return {"said": self.identity["model"]}

    def read(self, raw):
        return Reply(raw["said"])


def plain_onnx(path, weights, *, channels_first=True):
    """Multiplies the mean of each channel by `weights`."""
    shape, axes = (["n", 3, 32, 32], [2, 3]) if channels_first else (["n", 32, 32, 3], [1, 2])
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["image"], ["means"], axes=axes, keepdims=0),
            helper.make_node("MatMul", ["means", "weights"], ["age"]),
        ],
        "plain",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("age", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(np.array(weights, np.float32), "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def tiny_classifier(folder, labels=LABELS):
    """A Hugging Face classifier that always picks its second class."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=32, id2label=dict(enumerate(labels)), **sizes)
    model = transformers.ViTForImageClassification(config)
    model.classifier.bias.data[1] = 20
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder
