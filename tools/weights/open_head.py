"""The head of `-m open`, made from SigLIP 2, FairFace and YuNet alone.

FairFace has only age bands. An ordinal regression that is linear in the features places each face on one continuous
scale, so it also tells ages apart inside a band.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from howold.ages import AGE_COUNT
from howold.ages.distribution import EDGES
from howold.datasets import read_dataset
from howold.datasets.sampling import sampled
from howold.faces import Framing
from howold.hub import SIGLIP
from howold.training.data.cache import Cache
from howold.training.data.faces import FaceLoader, LabelledFace
from tools.weights import siglip
from tools.weights.corpus import capped

VIEW = Framing(siglip.SIDE, margin=1.05)  # as tight as FairFace's crops, so that other photos show no more than they do
_BAND_STARTS = np.array([3, 10, 20, 30, 40, 50, 60, 70])
_MOST_PER_BAND = {"train": 2000, "val": 250}
_CAPTION = "a photo of a {} year old person."
_PENALTY, _ZERO_SHOT_GAIN, _SCALE_GAIN = 3e-3, 10, 0.1  # the gains set how hard the penalty bears on each


def _log_age(age: np.ndarray) -> np.ndarray:
    """A scale on which a year of childhood counts for more than a later one."""
    return np.log(age + 2)


class OrdinalHead(nn.Module):
    """Gives each face a logistic distribution on a latent scale, where thresholds separate the bands."""

    captions: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("captions", torch.zeros(AGE_COUNT, siglip.WIDTH))
        self.register_buffer("mean", torch.zeros(siglip.WIDTH + 1))
        self.register_buffer("std", torch.ones(siglip.WIDTH + 1))
        self.weight = nn.Parameter(torch.zeros(siglip.WIDTH + 1, 2))
        self.first_threshold = nn.Parameter(torch.tensor(-8.0))
        self.log_steps = nn.Parameter(torch.ones(len(_BAND_STARTS) - 1))

    def inputs(self, features: Tensor) -> Tensor:
        """Returns the features, and beside them SigLIP's own zero-shot estimate."""
        zero_shot = (normalize(features) @ self.captions.T).softmax(1) @ torch.tensor(_years())
        return torch.cat([features, zero_shot], 1)

    def thresholds(self) -> Tensor:
        return self.first_threshold + pad(self.log_steps.exp().cumsum(0), (1, 0))

    def band_probabilities(self, inputs: Tensor) -> Tensor:
        location, log_scale = ((inputs - self.mean) / self.std @ self.weight).chunk(2, 1)
        below = ((self.thresholds() - location) * (-_SCALE_GAIN * log_scale).exp()).sigmoid()
        return pad(pad(below, (1, 0)), (0, 1), value=1).diff()

    def loss(self, inputs: Tensor, bands: Tensor) -> Tensor:
        return -(self.band_probabilities(inputs).gather(1, bands[:, None]) + 1e-3).log().mean()  # some labels are wild

    def to_onnx(self) -> onnx.ModelProto:
        """Returns the graph from features to the probability of each year."""
        op, stored = siglip.head_graph(), {name: value.numpy() for name, value in self.state_dict().items()}
        captions = op.half(stored["captions"].T)
        zero_shot = op("MatMul", op("Softmax", op("MatMul", op("LpNormalization", "pooled"), captions)), _years())
        inputs = op("Div", op("Sub", op("Concat", "pooled", zero_shot, axis=1), stored["mean"]), stored["std"])
        op("Slice", inputs, [0], [siglip.WIDTH], [1], name="features")
        location, log_scale = op.split(op("MatMul", inputs, stored["weight"]), 2, axis=1)
        distances = op("Sub", self._year_thresholds(), location)
        below = op("Sigmoid", op("Mul", distances, op("Exp", op("Mul", log_scale, -_SCALE_GAIN))))
        upper, lower = op("Pad", below, [0, 0, 0, 1], 1.0), op("Pad", below, [0, 1, 0, 0], 0.0)
        op("Expand", op("Relu", op("Sub", upper, lower)), [1, 2, AGE_COUNT], name="output")
        return op.model("output", "features")

    def _year_thresholds(self) -> np.ndarray:
        """Interpolates the thresholds between the bands' edges, and extends the outermost steps beyond them."""
        line = make_interp_spline(_log_age(_BAND_STARTS - 0.5), self.thresholds().detach().numpy(), k=1)
        return line(_log_age(EDGES[1:-1])).astype(np.float32)


def fairface(data: Path, split: str, yunet: Path | str, limit: int | None, cache: Cache) -> list[LabelledFace]:
    dataset = capped(read_dataset(data / f"fairface/{split}.csv"), _MOST_PER_BAND[split])
    return FaceLoader(cache, yunet).find(sampled(dataset, limit, 0))


def bands_of(faces: list[LabelledFace]) -> Tensor:
    return torch.tensor(np.searchsorted(_BAND_STARTS, [face.sample.any_age for face in faces], side="right"))


def train_head(features: Tensor, bands: Tensor) -> OrdinalHead:
    head = OrdinalHead()
    head.captions = _caption_embeddings()
    inputs = head.inputs(features.cpu())
    head.mean, head.std = inputs.mean(0), inputs.std(0)
    head.std[-1] /= _ZERO_SHOT_GAIN
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=300, history_size=20, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        (loss := head.loss(inputs, bands) + _PENALTY * head.weight.square().sum()).backward()
        return loss

    optimizer.step(objective)
    return head.requires_grad_(False)


def _years() -> np.ndarray:
    return _log_age(np.arange(AGE_COUNT)[:, None]).astype(np.float32)


@torch.no_grad()
def _caption_embeddings() -> Tensor:
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision)
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision)
    captions = [_CAPTION.format(age) for age in range(AGE_COUNT)]
    tokens = tokenizer(captions, padding="max_length", max_length=64, return_tensors="pt")
    return normalize(model.get_text_features(**tokens).pooler_output) * model.logit_scale.exp()
