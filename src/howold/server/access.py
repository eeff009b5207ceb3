"""Who may call, and what a browser may do with the answer."""

import re
import secrets
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howold.errors import HowoldError
from howold.server.refusals import refusal

TOKEN_ADVICE = 'set HOWOLD_TOKEN to the output of: python -c "import secrets; print(secrets.token_urlsafe())"'

_TOKEN = re.compile(r"[!-~]{16,}")
_PORT = re.compile(r":\d+$")
_HEADERS = [
    (b"cache-control", b"no-store"),  # or a browser would keep previews on its disk
    (b"x-content-type-options", b"nosniff"),
]
_POLICY = b"default-src 'self'%s; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"


def check_token(token: str) -> None:
    if not _TOKEN.fullmatch(token):
        raise HowoldError(f"a token needs 16 or more ASCII characters and no space; {TOKEN_ADVICE}")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Decides from the headers alone, so that a stranger's upload is never parsed."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                inline = b" 'unsafe-inline'" * (scope["path"] == "/docs")  # Swagger UI starts from an inline script
                message["headers"] = [*message["headers"], *_HEADERS, (b"content-security-policy", _POLICY % inline)]
            await send(message)

        objection = self._objection(scope["path"], Headers(scope=scope))
        return await (refusal(objection) if objection else self._app)(scope, receive, send_with_policy)

    def _objection(self, path: str, headers: Headers) -> HTTPException | None:
        if not self._token:
            return _not_local(headers)
        # A browser never adds a bearer token by itself, so another site gains nothing by calling.
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if "/v1/" in path and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self._token.encode())
        ):
            cause = "the token is wrong" if given else "this server wants the header Authorization: Bearer TOKEN"
            return HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        return None


def _not_local(headers: Headers) -> HTTPException | None:
    """Any site that the user visits can make the browser call loopback, directly or by pointing its own name there."""
    host = headers.get("host", "").lower()
    if not is_loopback(_PORT.sub("", host).strip("[]")):
        return HTTPException(403, "with no token, this server answers only to localhost and loopback addresses")
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        return HTTPException(403, "another site may not call this server")
    return None
