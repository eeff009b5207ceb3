"""The API, its description and the page, as one ASGI application."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from howold import __version__
from howold.faces import DetectorLike
from howold.models import DEFAULT, Model
from howold.server.access import Guard, check_token
from howold.server.api import api
from howold.server.limits import Limits
from howold.server.refusals import HANDLERS

_PAGE = Path(__file__).parent / "page"
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def create_app(
    model: Model,
    name: str = DEFAULT,
    token: str | None = None,
    limits: Limits | None = None,
    *,
    detector: DetectorLike = None,
) -> FastAPI:
    """Returns the application. Its page calls the model `name`. With no `token`, it answers only this machine."""
    finder = model.load_detector(detector)
    if token is not None:
        check_token(token)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        model.interrupt()

    app = FastAPIOffline(
        title="howold",
        summary="Real and apparent age from photos. An estimate is evidence, not proof of age.",
        version=__version__,
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=HANDLERS,
        telemetry=_NO_TELEMETRY,
    )
    app.add_middleware(Guard, token=token)
    authorize_button = [Depends(HTTPBearer(auto_error=False))] if token else []  # for /docs; `Guard` does the checking
    app.include_router(api(model, finder, name, limits or Limits()), dependencies=authorize_button)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Needs no token, and answers however busy the workers are."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows may call it text/plain, which browsers will not run
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app
