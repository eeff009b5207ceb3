"""The three age models, from data to model files. What a step has computed is in the cache, so a run resumes."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from howold.media.fingerprints import Fingerprints
from howold.models.onnx_model import bundled_model
from howold.progress import note
from howold.training.accelerator import create_accelerator, is_main_process
from howold.training.data.cache import Cache
from howold.training.data.faces import LabelledFace
from howold.training.loop import Schedule
from tools.weights import accurate, open_head, siglip
from tools.weights.corpus import FAIRFACE, read_corpus
from tools.weights.distil import distil
from tools.weights.features import CachedEncoder
from tools.weights.files import Writer, default_graph

_ONE_PRINT_IN = 6


def rebuild_open(writer: Writer, cache: Cache, yunet: Path | str) -> None:
    """It is kept apart from the rest, so that nothing under non-commercial terms can reach it."""
    encoder = CachedEncoder(cache, create_accelerator().device)
    train, val = (open_head.fairface(writer.data, split, yunet, writer.limit, cache) for split in ("train", "val"))

    def examples(faces: list[LabelledFace]) -> tuple[Tensor, Tensor]:
        """FairFace's photos are recent, so some are also shown as old prints, lest those be read as older people."""
        prints = faces[::_ONE_PRINT_IN]
        features = [encoder.of_faces(faces, open_head.VIEW), encoder.of_faces(prints, open_head.VIEW, as_prints=True)]
        return torch.cat(features).cpu(), open_head.bands_of(faces + prints)

    head, (features, bands) = open_head.train_head(*examples(train)), examples(val)
    for title, rows in (("photos", slice(len(val))), ("prints", slice(len(val), None))):
        note(f"open: log loss {head.loss(head.inputs(features[rows]), bands[rows]):.3f} on FairFace val's {title}")
    if is_main_process():
        writer.open(head.to_onnx(), Fingerprints(face.fingerprint for face in train))


def rebuild_default_and_accurate(
    writer: Writer, cache: Cache, start: Mapping[str, Tensor], schedule: Schedule, pruned: float, frozen_stages: int
) -> None:
    encoder = CachedEncoder(cache, device := create_accelerator().device)
    corpus = read_corpus(writer.data, writer.limit, cache, device)
    faces, rows = corpus.dataset.faces, (~corpus.is_from(FAIRFACE)).nonzero()[:, 0]
    features = torch.zeros(len(faces), siglip.WIDTH, device=device)
    features[rows] = encoder.of_faces([faces[row] for row in rows.tolist()], accurate.VIEW)
    head = accurate.train_head(corpus, features).requires_grad_(False)
    student = distil(corpus, head(features), start, schedule, pruned=pruned, frozen_stages=frozen_stages)
    if is_main_process():
        seen = Fingerprints(face.fingerprint for face, part in zip(faces, corpus.parts, strict=True) if part >= 0)
        graph = default_graph({name: value.cpu().contiguous() for name, value in student.state_dict().items()})
        writer.default(graph, Fingerprints.union([seen, bundled_model().training_pictures()]))
        writer.accurate(head.to_onnx(), cache)
