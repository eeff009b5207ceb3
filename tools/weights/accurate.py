"""The head of `-m accurate`: two layers on SigLIP 2's frozen features."""

import onnx
import torch
from torch import Tensor, nn

from howold.ages import AGE_COUNT
from howold.faces import Framing
from howold.training import loop
from howold.training.parts import targets
from tools.weights import siglip
from tools.weights.age_data import label_loss, val_error
from tools.weights.checkpoint import in_steps
from tools.weights.corpus import APPA_REAL, PARTS, Corpus

VIEW = Framing(siglip.SIDE, margin=1.45)
_HIDDEN, _DROPOUT = 512, 0.3
_STEPS, _BATCH, _RATE = 4000, 64, 6e-4
_TILT_FROM, _TILT = 40, 0.02  # added to the logits for each year of age, against underestimating the old


class Head(nn.Module):
    """Maps features to logits of shape [batch, 2, 101], for real and apparent age."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(siglip.WIDTH))
        self.register_buffer("std", torch.ones(siglip.WIDTH))
        self.hidden = nn.Sequential(nn.Dropout(_DROPOUT / 2), nn.Linear(siglip.WIDTH, _HIDDEN), nn.GELU("tanh"))
        self.output = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, 2 * AGE_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden((features - self.mean) / self.std)).unflatten(1, (2, AGE_COUNT))

    def to_onnx(self) -> onnx.ModelProto:
        """Returns the graph from features to probabilities."""
        op = siglip.head_graph()

        def linear(inputs: str, layer: nn.Module) -> str:
            weight, bias = (parameter.detach().cpu().numpy() for parameter in layer.parameters())
            return op("Gemm", inputs, op.half(weight), bias, transB=1)

        standard = op("Div", op("Sub", "pooled", self.mean.cpu().numpy()), self.std.cpu().numpy(), name="features")
        logits = linear(op("Gelu", linear(standard, self.hidden), approximate="tanh"), self.output)
        op("Softmax", op("Reshape", logits, [1, 2, AGE_COUNT]), name="output")
        return op.model("output", "features")


def train_head(corpus: Corpus, features: Tensor) -> Head:
    """`features` has a row for each face of the corpus."""
    real, apparent = corpus.dataset.labels("real"), corpus.dataset.labels("apparent")
    weights = corpus.weights(lambda part: part.head_weight)
    groups = (real.age.nan_to_num(0).clamp(max=85) // 5).long()
    weights = weights / torch.bincount(groups, weights).clamp(min=1)[groups].sqrt()  # halfway to a flat mix of ages

    torch.manual_seed(0)
    head = Head().to(features.device)
    head.mean, head.std = features[weights > 0].mean(0), features[weights > 0].std(0)
    # This absorbs how each set's ages differ from APPA-REAL's, and is then discarded.
    set_prior = nn.Embedding(len(PARTS), AGE_COUNT, list(PARTS).index(APPA_REAL)).to(features.device)
    nn.init.zeros_(set_prior.weight)

    def loss(rows: Tensor, progress: float) -> Tensor:
        logits = head(features[rows]) + set_prior(corpus.parts[rows].to(features.device))[:, None]
        real_age, apparent_age = (targets.mean(row.softmax(1)) for row in logits.unbind(1))
        # Only APPA-REAL has apparent ages, so on other sets' faces the apparent age is drawn towards the real one.
        drift = (apparent_age - real_age.detach()).abs() / targets.real_tolerance(real_age.detach())
        unrated = apparent.age[rows].isnan().to(drift)
        return label_loss(logits, real.rows(rows), apparent.rows(rows)) + 0.3 * (drift * unrated).mean()

    loop.fit(
        nn.ModuleList([head, set_prior]),
        loss,
        lambda: val_error(corpus.val_rows, real.age, lambda rows: head(features[rows])),
        weights,
        in_steps(_STEPS, _BATCH, _RATE),
        "accurate",
        rate_factors={set_prior: 5},
    )
    head.output[1].bias.data += _TILT * (targets.years(features) - _TILT_FROM).clamp(min=0).repeat(2)  # type: ignore[operator]
    return head
