"""Writes the shipped model files, with their calibration, their evidence and the fingerprints of their training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from howold.ages import Answer, Calibration
from howold.datasets import DataSet, Sample, read_dataset
from howold.datasets.sampling import sampled
from howold.media.fingerprints import Fingerprints
from howold.models import Model, OnnxModel
from howold.models.cascade import Cascade
from howold.models.encoder import SIGLIP
from howold.network import Network
from howold.training import export
from howold.training.data.cache import Cache
from howold.training.parts.mobilenet import folded_mobilenet
from tools.weights import age_data, cards, corpus, siglip
from tools.weights.calibration import fit_calibration
from tools.weights.checkpoint import sha256
from tools.weights.evidence import gather_evidence
from tools.weights.features import CachedEncoder
from tools.weights.networks import STRIDES, AgeNet, FaceNet

_CASCADE = {"weights": [0.6, 0.4], "widening": 1.2, "calibration": None, "evidence": []}
_CASCADE_CALIBRATION_PHOTOS = 600


@dataclass(frozen=True)
class Writer:
    data: Path
    out: Path
    limit: int | None = None
    """The most pictures to take from each set, for a short run."""

    def detector(self, checkpoint: Path) -> None:
        (detector := FaceNet()).load_state_dict(load_file(checkpoint))
        provenance = cards.DETECTOR["provenance"] | {"checkpoint_sha256": sha256(checkpoint)}
        graph = export.to_onnx(detector, max(STRIDES), any_multiple=True)
        export.save(graph, cards.DETECTOR | {"provenance": provenance}, self.out / "detector.onnx")

    def encoder(self) -> None:
        export.save(siglip.encoder(), cards.ENCODER, self.out / f"{SIGLIP}.onnx")

    def default(self, graph: onnx.ModelProto, trained_on: Fingerprints | None) -> None:
        model = OnnxModel(Network(export.serialize(graph, cards.DEFAULT), "age"))
        model.calibrations = fit_calibration(model, self._read(age_data.VAL_SETS))
        evidence = gather_evidence([model], self._read(corpus.VAL_SETS))
        card = cards.DEFAULT | {"calibration": _as_card(model.calibrations), "evidence": evidence.as_card()}
        export.save(graph, card, self.out / "age.onnx", trained_on)

    def accurate(self, graph: onnx.ModelProto, cache: Cache) -> None:
        """Its calibration and evidence are those of its pair with the default network, which must be written first."""
        head = OnnxModel(Network(export.serialize(graph, cards.ACCURATE | {"cascade": _CASCADE}), "age"))
        head.encoder = CachedEncoder(cache, torch.device("cpu"))  # the very graph that users run
        model = Cascade(OnnxModel(Network(self.out / "age.onnx", "age")), head)
        some = [sampled(dataset, _CASCADE_CALIBRATION_PHOTOS, 0) for dataset in self._read(age_data.VAL_SETS)]
        model.calibrations = fit_calibration(model, some)
        people = [corpus.capped(dataset, _most_as_evidence) for dataset in self._read(corpus.VAL_SETS)]
        evidence = gather_evidence([model, _FastStage(model)], people)
        fitted: dict[str, object] = {"calibration": _as_card(model.calibrations), "evidence": evidence.as_card()}
        fitted["fast_sha256"] = sha256(self.out / "age.onnx")  # the evidence holds for that very network
        export.save(graph, cards.ACCURATE | {"cascade": _CASCADE | fitted}, self.out / "accurate.onnx")

    def open(self, graph: onnx.ModelProto, trained_on: Fingerprints) -> None:
        export.save(graph, cards.OPEN, self.out / "open.onnx", trained_on)

    def _read(self, names: Sequence[str]) -> list[DataSet]:
        datasets = [read_dataset(self.data / name) for name in names]
        return [sampled(dataset, self.limit, 0) for dataset in datasets] if self.limit else datasets


def default_graph(weights: Mapping[str, Tensor]) -> onnx.ModelProto:
    graph = export.to_onnx(AgeNet(folded_mobilenet(weights)), age_data.VIEW.side)
    export.expose_features(graph)
    return graph


class _FastStage(Model):
    def __init__(self, cascade: Cascade) -> None:
        self._cascade, self.view = cascade, cascade.view

    def answer(self, crop: Image.Image) -> Answer:
        return self._cascade.fast_answer(crop)


def _most_as_evidence(sample: Sample) -> int:
    """Everyone near the common limits, and at other ages just enough people for a rate of 1%, to save time."""
    return 1000 if 8 <= sample.any_age <= 20 else 9


def _as_card(calibrations: Mapping[str, Calibration]) -> dict[str, object]:
    return {kind: calibration.as_card() for kind, calibration in calibrations.items()}
