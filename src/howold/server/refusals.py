"""Every failure as a status and one sentence: {"detail": "the cause"}."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from howold.errors import DataError, HowoldError, PictureError

_CLIENT_LEFT = 499  # nobody is there to read it
_WORDING = {
    "extra_forbidden": "this call has no such option",
    "missing": "this option is required, and goes in the query string, as in /v1/check?over=18",
}


def busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again in a moment", {"Retry-After": "1"})


def refusal(error: HTTPException) -> Response:
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)


def _cause(fault: dict[str, Any]) -> str:
    return _WORDING.get(fault["type"]) or str(fault["msg"]).removeprefix("Value error, ")


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error)
        case RequestValidationError():
            causes = (f"{fault['loc'][1]}: {_cause(fault)}" for fault in error.errors())
            return refusal(HTTPException(422, "; ".join(causes)))
        case PictureError() | DataError():
            return refusal(HTTPException(422, str(error)))
        case ClientDisconnect():
            return Response(status_code=_CLIENT_LEFT)
        case HowoldError():  # a bad key or the spending cap, which trying again will not mend
            return refusal(HTTPException(502, f"the model cannot answer: {error}"))
    return refusal(HTTPException(500, "howold failed; the server's standard error says how"))


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, RequestValidationError, ClientDisconnect, HowoldError, Exception), _explain
)
