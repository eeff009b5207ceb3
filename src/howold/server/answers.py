"""From uploaded pictures to the API's answers. All of this runs on a worker."""

from base64 import b64encode
from dataclasses import asdict
from io import BytesIO
from threading import Event
from typing import Any

from starlette.datastructures import UploadFile

from howold.errors import DataError, PictureError
from howold.faces import FaceFinder
from howold.media import Picture, open_picture
from howold.media.formats import UnknownFormatError
from howold.models import Model
from howold.pipeline import Check, Estimator, Face, Result
from howold.pipeline.rows import CheckLayout, RowLayout, rounded
from howold.server.clips import box_time, deciding_time, frame_at, read_clip
from howold.server.limits import Limits
from howold.server.schemas import Checked, CheckOptions, Compared, Estimated, EstimateOptions, Options
from howold.server.uploads import Files
from howold.studies.compare import compare_faces

_PREVIEW_SIDE, _PREVIEW_QUALITY = 1280, 85
_CLIP_FORMATS = "MP4, MOV, WebM, MKV, AVI, MPEG, WMV, FLV, Ogg"


def estimated(upload: UploadFile, options: EstimateOptions, detector: FaceFinder, model: Model) -> Estimated:
    estimator = Estimator(
        model,
        detector=detector,
        thorough=options.thorough or bool(options.over),  # or the rows would not tell of every face
        **options.model_dump(include={"level", "cropped", "min_size", "min_score"}),
    )
    layout = RowLayout(tuple(dict.fromkeys(options.over)), options.false_accept_rate, options.distribution)
    return _judge(upload, estimator, layout, options.preview)[1]


def checked(upload: UploadFile, options: CheckOptions, detector: FaceFinder, model: Model) -> Checked:
    try:
        picture = open_picture(upload.file)
    except UnknownFormatError as error:
        raise PictureError(f"{error}, nor a clip ({_CLIP_FORMATS})") from error
    result = Estimator(
        model.for_check(options.over, options.false_accept_rate),
        detector=detector,
        level=options.level,
        min_size=options.min_size,
        thorough=True,
    ).estimate(picture)
    return _response(upload, result.check(options.over, options.false_accept_rate), picture, options)


def checked_clip(
    upload: UploadFile, options: CheckOptions, limits: Limits, detector: FaceFinder, model: Model, stop: Event
) -> Checked:
    model = model.for_check(options.over, options.false_accept_rate)
    result, first = read_clip(upload, options, limits, detector, model, stop)
    check = result.check(options.over, options.false_accept_rate)
    if not options.preview:
        return _response(upload, check, first, options)
    time = deciding_time(check)
    if time and (frame := frame_at(upload, time, stop)):
        return _response(upload, check, frame, options, time)
    return _response(upload, check, first, options, 0)


def _response(
    upload: UploadFile, check: Check, picture: Picture, options: CheckOptions, preview_time: float | None = None
) -> Checked:
    result, over, rate = check.faces, options.over, options.false_accept_rate
    result.file = upload.filename
    (row,) = CheckLayout(over, rate).each_row(result, check)
    faces = RowLayout((over,), rate, options.distribution, video=result.duration is not None).each_row(result)
    # A last row that says "no face" or "error" has no ruling, and is left out.
    judged = [face | ruling._asdict() for face, ruling in zip(faces, check.rulings, strict=False)]
    if result.duration is not None:
        judged = [one | {"time": rounded(box_time(face), 3)} for one, face in zip(judged, result, strict=True)]
    details = {"judged": judged, "duration": rounded(result.duration, 3), "preview_time": rounded(preview_time, 3)}
    return Checked.model_validate(row | details | _scanned(result, picture, options.preview))


def compared(sides: Files, options: Options, detector: FaceFinder, model: Model) -> Compared:
    estimator = Estimator(model, detector=detector, level=options.level)
    faces: dict[str, list[Face]] = {side: [] for side in sides}
    pictures: dict[str, list[Estimated]] = {side: [] for side in sides}
    for side, uploads in sides.items():
        for upload in uploads:
            try:
                result, picture = _judge(upload, estimator, RowLayout(), options.preview)
                faces[side].append(_only_face(result))
            except (PictureError, DataError) as error:
                raise DataError(f"the {side} picture {upload.filename!r}: {error}") from error
            pictures[side].append(picture)
    change = asdict(compare_faces(faces["before"], faces["after"], options.level))
    years = {name: rounded(value, 1) for name, value in change.items() if isinstance(value, float)}
    return Compared.model_validate(change | years | {"pictures": pictures})


def _only_face(result: Result) -> Face:
    if len(result) > 1:
        raise DataError(f"it shows {len(result)} faces; crop it to one")
    if not result:
        raise DataError("its face is too small to judge" if result.small_faces else "no face was found")
    return result[0]


def _judge(upload: UploadFile, estimator: Estimator, layout: RowLayout, preview: bool) -> tuple[Result, Estimated]:
    picture = open_picture(upload.file)
    result = estimator.estimate(picture)
    result.file = upload.filename
    faces = layout.rows(result) if result else []
    return result, Estimated(
        faces=faces, first_frame_only=result.first_frame_only, **_scanned(result, picture, preview)
    )


def _scanned(result: Result, picture: Picture, preview: bool) -> dict[str, Any]:
    return {
        "skipped_faces": result.skipped_faces,
        "skipped": [box._asdict() | {"cause": cause, "time": rounded(time, 3)} for box, cause, time in result.skipped],
        "unread": result.unread,
        "width": picture.width,
        "height": picture.height,
        "preview": _preview(picture) if preview else None,
    }


def _preview(picture: Picture) -> str:
    """Few browsers read HEIC or TIFF, and they differ over orientation tags, so the page shows what was judged."""
    jpeg = BytesIO()
    picture.fitted(_PREVIEW_SIDE).save(jpeg, "JPEG", quality=_PREVIEW_QUALITY)
    return f"data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}"
