"""Training one model, and writing the file that `estimate`, `bench` and `serve` load."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from howold.errors import HowoldError, needs_extra
from howold.files import has_content, replacing, reserve_near
from howold.media.fingerprints import Fingerprints
from howold.models.onnx_model import bundled_model, estimate_of
from howold.network import Network
from howold.training import export
from howold.training.catalogue import LORA, METHODS
from howold.training.course import Course, System
from howold.training.parts.backbones import OWN, PAPERS

CONSTANT = "a constant guess"
_MOST_DISAGREEMENT = 0.5  # years, for the median face: a hard gate may flip for one
_LEAST_GAIN = 0.05


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors on the held-out faces."""

    faces: int
    model: float
    rivals: dict[str, float]

    def beats(self, rival: str) -> bool:
        return self.model <= self.rivals[rival] - _LEAST_GAIN

    def verdict(self) -> str:
        others = ", ".join(f"{error:.2f} for {name}" for name, error in self.rivals.items())
        lines = [f"On {self.faces:,} held-out faces the mean error is {self.model:.2f} years, against {others}."]
        lines += [f"Training did not beat {name}." for name in self.rivals if not self.beats(name)]
        return "\n".join(lines)


class _Whole(nn.Module):
    """Gives [batch, 1, 101] chances or, for a method that ends in a point, [batch, 1, 1] ages."""

    def __init__(self, system: System) -> None:
        super().__init__()
        self.backbone, self.predictor = system.lesson.student.bank.backbone, system.predictor

    def forward(self, pixels: Tensor) -> Tensor:
        guess = self.predictor(self.backbone(pixels))
        return guess.age[:, None, None] if guess.chances is None else guess.chances[:, None]


def train_model(course: Course, method: str, path: Path | None) -> tuple[Path, Errors] | None:
    """Returns where the model went: beside an earlier one at `path`, if it is no better than a constant guess.

    Of several processes, only one is given a `path`.
    """
    train, val = course.split(course.train)
    save: Callable[[Path], None]
    if method == LORA:
        with needs_extra("hf"):
            from howold.training.lora import train_lora

        wrapper, start, error = train_lora(course, train, val)
        save = wrapper.save
    else:
        system = course.fit(method, course.train)
        start, error, save = None, system.val_error(), lambda path: save_model(course, system, method, path)
    if not path:
        return None
    ages = course.labels.age[val]
    bundled = float((torch.tensor([e.age for e in course.bundled_estimates(val.tolist())]) - ages).abs().mean())
    rivals = {"the bundled model": bundled, CONSTANT: float((course.labels.age[train].median() - ages).abs().mean())}
    errors = Errors(len(val), error, ({"the model before tuning": start} if start else {}) | rivals)
    if has_content(path) and not errors.beats(CONSTANT):
        path = reserve_near(path.with_stem(f"{path.stem}.rejected"))
    save(path)
    course.clear_checkpoints()
    return path, errors


def save_model(course: Course, system: System, method: str, path: Path) -> None:
    """Replaces `path` only once the new file has loaded and agreed with what was trained."""
    lesson, bank = system.lesson, system.lesson.student.bank
    name, view, sets = bank.backbone.name, bank.backbone.view, course.sets
    data = [dataset.name for dataset in (*sets.pretraining, sets.train, sets.auxiliary) if dataset]
    inherited = (
        "" if name in PAPERS else f", and of {name}: {bundled_model().terms}" if name == OWN else f", and of {name}."
    )
    card = {
        "kind": "age",
        "description": f"{course.target.capitalize()} age by {method} ({METHODS[method].source}), calibrated.",
        "terms": f"those of its training data ({', '.join(data)}){inherited or '.'}",
        "input": {"pixels": export.PIXELS, "side": view.side, "margin": view.margin},
        "output": "[batch, 1, 101] chances, or [batch, 1, 1] ages",
        "ages": [course.target],
        "exposure_known": name == OWN or name in PAPERS,
        "calibration": None,
        "corrections": {course.target: system.correction().as_card()},
        "evidence": course.evidence(lesson.val.tolist(), system.estimates(lesson.val)).as_card(),
        "provenance": {"method": method, "backbone": name, "data": data, "plan": asdict(course.plan)},
    }
    inherited_pictures = bundled_model().training_pictures() if name == OWN else None
    known = Fingerprints.union([Fingerprints(face.fingerprint for face in course.faces), inherited_pictures])

    rows = lesson.val[:16]
    expected = np.array([estimate.age for estimate in system.estimates(rows)])
    whole = _Whole(system).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    graph = export.to_onnx(whole, view.side, halved="network.backbone")
    with replacing(path) as partial:
        export.save(graph, card, partial, known)
        network = Network(partial, "age")
        pixels = [course.faces[row].crop(view, bank.cache) for row in rows.tolist()]
        found = np.array([estimate_of(network(crop)[0]).age for crop in pixels])
        if not np.median(abs(found - expected)) <= _MOST_DISAGREEMENT:
            raise HowoldError(f"the export of {name} does not agree with what was trained, so {path} was not written")
