"""From uploaded pictures to the API's answers. All of this runs on a worker."""

from base64 import b64encode
from dataclasses import asdict
from io import BytesIO

from starlette.datastructures import UploadFile

from howold.errors import DataError, PictureError
from howold.media import Picture, open_picture
from howold.models import Model
from howold.pipeline import Estimator, Face, Result
from howold.pipeline.rows import RowLayout, rounded
from howold.server.schemas import Compared, Estimated, EstimateOptions, Options
from howold.server.uploads import Files
from howold.studies.compare import compare_faces

_PREVIEW_SIDE, _PREVIEW_QUALITY = 1280, 85


def estimated(upload: UploadFile, options: EstimateOptions, model: Model) -> Estimated:
    estimator = Estimator(
        model,
        thorough=bool(options.over) if options.thorough is None else options.thorough,
        **options.model_dump(include={"level", "cropped", "min_size", "min_score"}),
    )
    layout = RowLayout(tuple(dict.fromkeys(options.over)), options.false_accept_rate, options.distribution)
    return _judge(upload, estimator, layout, options.preview)[1]


def compared(sides: Files, options: Options, model: Model) -> Compared:
    estimator = Estimator(model, level=options.level)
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
    return result, Estimated(
        faces=layout.rows(result) if result else [],
        skipped_faces=result.skipped_faces,
        first_frame_only=result.first_frame_only,
        width=picture.width,
        height=picture.height,
        preview=_preview(picture) if preview else None,
    )


def _preview(picture: Picture) -> str:
    """Few browsers read HEIC or TIFF, and they differ over orientation tags, so the page shows what was judged."""
    jpeg = BytesIO()
    picture.fitted(_PREVIEW_SIDE).save(jpeg, "JPEG", quality=_PREVIEW_QUALITY)
    return f"data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}"
