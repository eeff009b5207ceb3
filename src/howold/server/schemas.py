"""The API's options and answers, from which its OpenAPI description is made."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from howold.ages import AGE_COUNT, FALSE_ACCEPT_RATE, LEVEL, Decision
from howold.ages.shares import read_share
from howold.faces import MIN_SCORE, MIN_SIZE
from howold.pipeline.estimator import FPS
from howold.pipeline.result import Skip
from howold.pipeline.rows import RowLayout
from howold.studies.compare import Verdict

_ROW_COLUMNS = ", ".join(RowLayout().columns)
_AgeLimit = Annotated[int, Field(ge=1, lt=AGE_COUNT)]


class _Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Options(_Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    level: Annotated[float, Field(gt=0, lt=1), BeforeValidator(read_share)] = LEVEL
    """The confidence level of intervals, as 0.9 or 90%."""
    preview: bool = False
    """Add an upright JPEG of the picture, which any browser can show."""


class _ScanOptions(Options):
    false_accept_rate: Annotated[float, Field(gt=0, lt=0.5), BeforeValidator(read_share)] = FALSE_ACCEPT_RATE
    """At most this share of people in the five years under the limit are called over it, and vice versa."""
    distribution: bool = False
    """Add the probability of each age from 0 to 100."""
    min_size: int = Field(MIN_SIZE, ge=0)
    """Smaller faces are counted, not judged."""


class EstimateOptions(_ScanOptions):
    over: list[_AgeLimit] = Field([], max_length=AGE_COUNT)
    """Add each face's `over_AGE`, the probability of being this old or older, and `decision_AGE`. May be repeated."""
    thorough: bool = False
    """Also search for faces that are small for their picture, or unclear. Always so with `over`."""
    cropped: bool = False
    """The picture is one face, even if the detector sees none."""
    min_score: float = Field(MIN_SCORE, ge=0, lt=1)
    """The lowest detector confidence that counts as a face."""


class CheckOptions(_ScanOptions):
    over: _AgeLimit
    """The age limit, such as 18."""
    fps: float = Field(FPS, ge=0.01, le=1000)
    """Frames to look at in a second of a clip."""


class SkippedFace(_Schema):
    x: int
    y: int
    width: int
    height: int
    cause: Skip
    """`small`: too small to judge. `suspected`: too unclear to judge. `other`: not a `cropped` picture's main face."""
    time: float | None
    """In a clip, the second at which the face was in that box; null for a picture."""


class Scanned(_Schema):
    skipped_faces: int
    """How many more faces were found or suspected, but not judged."""
    skipped: list[SkippedFace]
    """Where each of those is, and why it was not judged."""
    unread: str | None
    """What else the file holds that was not read, such as "a motion photo's clip"."""
    width: int
    """The width of the upright picture, in which the boxes lie."""
    height: int
    preview: str | None
    """A data URL, if it was asked for. Of a clip, it shows the frame at `preview_time`."""


class Estimated(Scanned):
    faces: list[dict[str, Any]] = Field(description=f"Largest first, as rows of `howold estimate`: {_ROW_COLUMNS}.")
    first_frame_only: bool
    """Whether anything is `unread`."""


class _CheckRow(_Schema):
    file: str | None
    decision: Decision
    """`over` if there is a face, every face is over and nothing was left unseen; `under` if any face is under."""
    reason: str
    status: str
    """`ok`, `no_face`, `error` for a clip that could be read only in part, or the way in which the model failed."""
    limit: int
    false_accept_rate: float
    youngest_age: float | None
    """The lowest estimated age among the judged faces."""
    faces: int
    """How many faces were judged."""
    faces_over: int
    faces_under: int
    faces_undetermined: int


class Checked(Scanned, _CheckRow):
    """A row of `howold check`, and what it rests on. Only a `decision` of `over` is a pass."""

    judged: list[dict[str, Any]]
    """Each judged face's row of `howold estimate --over`, with its own `decision` and `reason`.

    In a clip, its `time` is the second at which the face was in that box.
    """
    preview_time: float | None
    """The second of a clip that `preview` shows: that of a face which explains the decision, or else the start."""
    duration: float | None
    """The seconds of a clip that were read; null for a picture."""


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
    """Who may use the model."""
    detector_terms: str
    """Who may use the face detector."""
    sends_faces: bool
    """Whether faces go to another server, at a cost."""
    max_upload_bytes: int


class Problem(_Schema):
    detail: str
    """The cause."""
