"""The API's options and answers, from which its OpenAPI description is made."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from howold.ages import AGE_COUNT, FALSE_ACCEPT_RATE, LEVEL
from howold.faces import MIN_SCORE
from howold.pipeline.estimator import MIN_SIZE
from howold.pipeline.rows import RowLayout
from howold.studies.compare import Verdict

_ROW_COLUMNS = ", ".join(RowLayout().columns)


class _Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Options(_Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    level: float = Field(LEVEL, gt=0, lt=1)
    """The chance that an interval holds the truth."""
    preview: bool = False
    """Add an upright JPEG of the picture, which any browser can show."""


class EstimateOptions(Options):
    over: list[Annotated[int, Field(ge=1, lt=AGE_COUNT)]] = Field([], max_length=AGE_COUNT)
    """Add `over_AGE`, the chance of being this old or older, and `decision_AGE`. May be repeated."""
    false_accept_rate: float = Field(FALSE_ACCEPT_RATE, gt=0, lt=0.5)
    """Decide only when the chance of being wrong is at most this."""
    distribution: bool = False
    """Add the chance of each age from 0 to 100."""
    thorough: bool | None = None
    """Also scan at full size, for distant faces. By default, only with `over`."""
    cropped: bool = False
    """The picture is one face, even if the detector sees none."""
    min_size: int = Field(MIN_SIZE, ge=0)
    """Smaller faces are counted, not judged."""
    min_score: float = Field(MIN_SCORE, ge=0, lt=1)
    """The least confidence that counts as a face."""


class Estimated(_Schema):
    faces: list[dict[str, Any]] = Field(description=f"Largest first, as rows of `howold estimate`: {_ROW_COLUMNS}.")
    skipped_faces: int
    """How many more faces were found but not judged."""
    first_frame_only: bool
    """The file has further frames or pages, which were not read."""
    width: int
    """Of the upright picture, in which the boxes lie."""
    height: int
    preview: str | None
    """A data URL, if it was asked for."""


class Compared(_Schema):
    before: float
    """Apparent age in years, like the numbers that follow."""
    after: float
    change: float
    low: float
    high: float
    smallest_detectable: float
    """A measured change must exceed this to be declared."""
    reliably_detectable: float
    """A true change of this size is found four times in five."""
    verdict: Verdict
    notes: list[str]
    pictures: dict[str, list[Estimated]]
    """What each picture of `before` and of `after` gave."""


class About(_Schema):
    model: str
    terms: str | None
    """Of the model's weights, if it states them."""
    detector_terms: str
    """Of the bundled face detector, which every model uses."""
    sends_faces: bool
    """Whether faces go to another server, at a cost."""
    max_upload_bytes: int


class Problem(_Schema):
    detail: str
    """The cause."""
