"""The calls under /v1."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.exceptions import HTTPException

from howold.faces import FaceFinder
from howold.models import Model
from howold.server.answers import checked, checked_clip, compared, estimated
from howold.server.limits import Limits
from howold.server.schemas import About, Checked, CheckOptions, Compared, Estimated, EstimateOptions, Options, Problem
from howold.server.uploads import Uploads
from howold.server.workers import Workers

_SIDES, _MOST_EACH_SIDE = ("before", "after"), 20
_PICTURE = {"type": "string", "format": "binary"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is refused; `detail` says why"},
    502: {"model": Problem, "description": "The model cannot answer: a bad key, or the spending cap"},
    503: {"model": Problem, "description": "Busy; try again after Retry-After seconds"},
}


def api(model: Model, detector: FaceFinder, name: str, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/v1", responses=_REFUSALS)
    uploads, workers = Uploads(limits), Workers(model, limits)
    about = About(
        model=name,
        terms=model.terms,
        detector_terms=detector.terms,
        sends_faces=model.is_paid,
        max_upload_bytes=limits.upload_bytes,
    )

    @router.post("/estimate", openapi_extra=_form(file=_PICTURE))
    async def estimate(request: Request, options: Annotated[EstimateOptions, Query()]) -> Estimated:
        """The age of every face in a picture."""
        async with uploads.read(request, ["file"], most_each=1) as files:
            return await workers.run(request, files["file"], partial(estimated, files["file"][0], options, detector))

    @router.post("/check", openapi_extra=_form(file=_PICTURE))
    async def check(request: Request, options: Annotated[CheckOptions, Query()]) -> Checked:
        """Whether everyone in a picture or clip is over an age limit."""
        if len(request.query_params.getlist("over")) > 1:  # FastAPI would keep only the last
            raise HTTPException(422, "over: a check takes one age limit")
        async with uploads.read(request, ["file"], most_each=1) as files:
            (upload,) = files["file"]
            jobs = partial(checked, upload, options, detector), partial(checked_clip, upload, options, limits, detector)
            return await workers.run(request, [upload], *jobs)

    @router.post("/compare", openapi_extra=_form(**{side: {"type": "array", "items": _PICTURE} for side in _SIDES}))
    async def compare(request: Request, options: Annotated[Options, Query()]) -> Compared:
        """The change in one person's apparent age. Each picture must show one face."""
        async with uploads.read(request, _SIDES, _MOST_EACH_SIDE) as sides:
            return await workers.run(
                request, sides["before"] + sides["after"], partial(compared, sides, options, detector)
            )

    @router.get("/about")
    async def about_server() -> About:
        """The model, its terms, and whether faces leave this server."""
        return about

    return router


def _form(**fields: dict[str, Any]) -> dict[str, Any]:
    """Describes a body that `Uploads` reads, because FastAPI's own reading would spool it to disk."""
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
