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
from howold.training.loop import Schedule
from tools.weights import accurate, open_head, siglip
from tools.weights.corpus import FAIRFACE, read_corpus
from tools.weights.distil import distil
from tools.weights.features import CachedEncoder
from tools.weights.files import Writer, default_graph


def rebuild_open(writer: Writer, cache: Cache, yunet: Path | str) -> None:
    """It is kept apart from the rest, so that nothing under non-commercial terms can reach it."""
    encoder = CachedEncoder(cache, create_accelerator().device)
    train, val = (open_head.fairface(writer.data, split, yunet, writer.limit, cache) for split in ("train", "val"))
    head = open_head.train_head(encoder.of_faces(train, open_head.VIEW), open_head.bands_of(train))
    loss = head.loss(head.inputs(encoder.of_faces(val, open_head.VIEW).cpu()), open_head.bands_of(val))
    note(f"open: log loss {loss:.3f} on the bands of FairFace val")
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
        writer.accurate(head.to_onnx(), encoder)
