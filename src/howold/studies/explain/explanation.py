"""Asking a model about a face, and again with each region hidden."""

import os
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Literal, cast

from PIL import Image

from howold.ages import Estimate
from howold.ages.answer import check_target
from howold.ages.arguments import whole_number
from howold.errors import PictureError
from howold.faces import DetectorLike, Framing, quality_issue
from howold.media import Source, open_picture
from howold.media.new_files import check_destination, save_new
from howold.models import DEFAULT, ModelLike
from howold.models.crops_0_1_0 import crop_for
from howold.parallel import map_in_order
from howold.pipeline import Box, Estimator, Face
from howold.pipeline.rows import rounded
from howold.progress import note, track, warn
from howold.records import Record, Records
from howold.studies.explain.regions import GRID, Region, hidden, regions

Target = Literal["real", "apparent"]

PORTRAIT_SIDE = 720
PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
COLUMNS = ("row", "column", "region", "effect")


@dataclass(frozen=True, repr=False)
class Explanation(Records):
    """The result of `howold.explain`. A notebook shows its picture."""

    face: Face
    target: Target
    """Which of the face's ages is explained."""
    effects: dict[Region, float | None]
    """The years that each region adds: the age minus the age with it hidden, or None if the model then gave none."""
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

    @property
    def headline(self) -> str:
        """The explained age and its interval, or why the model gave none."""
        if self.estimate.age is None:
            return f"The model gave no age ({self.face.answer.message or self.face.status})"
        interval = self.estimate.interval(self.face.level)
        range_ = " ({:.0%} interval {:.0f} to {:.0f})".format(self.face.level, *interval) if interval else ""
        return f"{self.target.capitalize()} age {self.estimate.age:.1f}{range_}"

    def to_records(self) -> list[Record]:
        """Returns the `row`, `column`, `region` and `effect` of each region."""
        cells = ((at.row, at.column, at.name, rounded(effect, 2)) for at, effect in self.effects.items())
        return [dict(zip(COLUMNS, row, strict=True)) for row in cells]

    def summary(self) -> Record:
        """Returns the face's box, age, interval and distribution, and the notes, as a plain dict."""
        low, high = self.estimate.interval(self.face.level) or (None, None)
        ages = {"age": self.estimate.age, "age_low": low, "age_high": high}
        return {
            **self.face.box._asdict(),
            "target": self.target,
            **{name: rounded(age, 1) for name, age in ages.items()},
            "distribution": rounded(self.estimate.probabilities, 6),
            "notes": list(self.notes),
        }

    def draw(self) -> Image.Image:
        """Returns a picture of the face, its heat map and the age distribution, side by side."""
        from howold.studies.explain.drawing import draw_explanation

        return draw_explanation(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Saves that picture as PNG or JPEG, and returns its path. A name that is taken becomes `name-2.png`."""
        path = check_destination(path, PICTURE_FORMATS)
        saved = save_new(path, lambda file: self.draw().save(file, PICTURE_FORMATS[path.suffix.lower()], quality=92))
        note(f"Wrote {saved}")
        return saved

    def _caption(self) -> str:
        return "\n".join([self.headline, *self.notes])

    def _repr_html_(self) -> str:
        if not self.effects:
            return super()._repr_html_()
        self.draw().reduce(2).save(jpeg := BytesIO(), "JPEG", quality=90)
        picture = f'<img alt="Heat map" src="data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}">'
        return f"{picture}<details><summary>Each region</summary>{super()._repr_html_()}</details>"

    def __repr__(self) -> str:
        strongest = ", ".join(f"{region.name} {effect:+.1f}" for region, effect in self.ranked[:3])
        return f"Explanation({self.headline!r}, strongest={strongest!r})"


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
    output: str | os.PathLike[str] | None = None,
    detector: DetectorLike = None,
    **settings: Any,
) -> Explanation:
    """Finds which regions make a face read older or younger, by hiding each in turn.

    It calls the model `grid` squared plus one times, or only once if the model gives the face no age.

    Args:
        source: A picture: a path, bytes, a binary file, a PIL image or an RGB array.
        model: Any model that `load_model` takes.
        face: The number of the face to explain, as `estimate` orders them; 1 is the largest.
        target: "real" or "apparent". If the model gives only the other kind of age, that stands in.
        grid: The number of regions on each side, from 2 to 24.
        cropped: The picture is one face, even if the detector sees none.
        output: Save the heat map here, as PNG or JPEG. No existing file is replaced.
        detector: Any detector that `load_detector` takes.
        settings: The model's options, as for `load_model`.

    Returns:
        The years that each region adds to the age. Its `effects` are empty if the model gave the face no age.

    Raises:
        PictureError: if the picture cannot be read, or has no such face.
        DataError: if an argument is out of range.
    """
    check_target(target, required=True)
    face, grid = whole_number("face", face, 1), whole_number("grid", grid, 1)
    if output is not None:
        check_destination(output, PICTURE_FORMATS)
    estimator = Estimator(model, detector=detector, cropped=cropped, **settings)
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

    if model.is_paid:
        note(f"This makes up to {count_calls(grid)} calls to {model}; a smaller --grid makes fewer.")
    crop = crop_for(model, estimator.detector, picture, chosen)
    answer = model.answer(crop)
    if (kind := cast(Target, answer.stand_in(target))) != target:
        notes.append(f"The model gives no {target} age, so its {kind} age stands in.")

    effects: dict[Region, float | None] = {}
    if (age := answer.estimate(kind).age) is not None:
        answers = map_in_order(
            lambda cell: model.answer(hidden(crop, [cell])), cells, model.concurrency, interrupt=model.interrupt
        )
        for cell, reply in zip(cells, track(answers, len(cells)), strict=True):
            without = getattr(reply, kind).age  # the other kind differs by years, so it cannot stand in here
            effects[cell] = None if without is None else age - without
        if failures := sum(effect is None for effect in effects.values()):
            notes.append(f"The model gave no age for {failures} of the {len(cells)} regions.")
        if not any(effects.values()) and not failures:
            notes.append("No single region moved the age; a coarser grid hides more at once.")
    portrait = Framing(PORTRAIT_SIDE, model.view.margin).crop(picture, chosen.landmarks)
    judged = Face(Box.around(*chosen.box), chosen.score, answer, estimator.level, quality_issue(chosen, picture))
    explanation = Explanation(judged, kind, effects, crop, portrait, tuple(notes))
    for text in notes:
        note(text)
    if not effects:
        warn(f"{explanation.headline}, so there is nothing to explain.")
    elif output is not None:
        explanation.save(output)
    return explanation
