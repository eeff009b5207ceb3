"""Asking a model about a face, and again with each region hidden."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from PIL import Image

from howold.ages import Answer, Estimate, Status
from howold.errors import PictureError
from howold.faces import Framing
from howold.media import Source, open_picture
from howold.models import DEFAULT, ModelLike
from howold.parallel import map_in_order
from howold.pipeline import Box, Estimator, Face
from howold.studies.explain.regions import GRID, Region, hidden, regions

Target = Literal["real", "apparent"]

PORTRAIT_SIDE = 720


@dataclass(frozen=True)
class Explanation:
    face: Face
    target: Target
    """Which of the face's ages is explained."""
    effects: dict[Region, float | None]
    """The years that each region adds: the age, less the age with it hidden. None where the model then gave none."""
    crop: Image.Image
    """What the model was shown."""
    portrait: Image.Image
    """The same view, at a size for people."""
    notes: tuple[str, ...]

    @property
    def estimate(self) -> Estimate:
        return getattr(self.face.answer, self.target)

    @property
    def ranked(self) -> list[tuple[Region, float]]:
        """The regions that have an effect, strongest first."""
        known = ((region, effect) for region, effect in self.effects.items() if effect is not None)
        return sorted(known, key=lambda item: -abs(item[1]))


def count_calls(grid: int = GRID) -> int:
    return grid**2 + 1


def explain(
    source: Source,
    model: ModelLike = DEFAULT,
    *,
    face: int = 1,
    target: Target = "real",
    grid: int = GRID,
    cropped: bool = False,
    watch: Callable[[Iterator[Answer]], Iterator[Answer]] = iter,
    **settings: Any,
) -> Explanation:
    """Explains one face, in `grid` squared plus one calls of the model, or one if it gives that face no age.

    Args:
        face: 1 for the largest, as `estimate` numbers them.
        cropped: the picture is one face, even if the detector sees none.
        watch: is handed the answers as they come and passes them on, as a progress bar does.
        settings: for `load_model`.

    Raises PictureError if the picture cannot be read or has no such face.
    """
    if target not in ("real", "apparent"):
        raise ValueError(f"target must be real or apparent, not {target!r}")
    estimator = Estimator(model, cropped=cropped, **settings)
    model, picture = estimator.model, open_picture(source)
    cells = regions(model.view, grid)
    found = estimator.find_faces(picture)
    if not 1 <= face <= len(found):
        raise PictureError(
            f"there is no face {face}: the picture has {len(found)}"
            if found
            else "no face was found that is large enough to judge"
        )
    chosen, notes = found[face - 1], []
    if len(found) > 1:
        notes.append(f"This is face {face} of {len(found)}, counting from the largest.")

    crop = model.view.crop(picture, chosen.landmarks)
    answer = model.answer(crop)
    other: Target = "apparent" if target == "real" else "real"
    if _age(answer, target) is None and _age(answer, other) is not None:
        notes.append(f"The model gives no {target} age, so its {other} age stands in.")
        target = other

    effects: dict[Region, float | None] = {}
    if (age := _age(answer, target)) is not None:
        answers = map_in_order(
            lambda cell: model.answer(hidden(crop, [cell])), cells, model.concurrency, interrupt=model.interrupt
        )
        for cell, without in zip(cells, (_age(reply, target) for reply in watch(answers)), strict=True):
            effects[cell] = None if without is None else age - without
        if failures := sum(effect is None for effect in effects.values()):
            notes.append(f"The model gave no age for {failures} of the {len(cells)} regions.")
        if not any(effects.values()) and not failures:
            notes.append("No single region moved the age; a coarser grid hides more at once.")
    portrait = Framing(PORTRAIT_SIDE, model.view.margin).crop(picture, chosen.landmarks)
    judged = Face(Box.around(*chosen.box), chosen.score, answer)
    return Explanation(judged, target, effects, crop, portrait, tuple(notes))


def _age(answer: Answer, target: Target) -> float | None:
    return getattr(answer, target).age if answer.status == Status.OK else None
