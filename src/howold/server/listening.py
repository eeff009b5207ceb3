"""Taking a port and serving on it."""

import errno
import logging
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from howold.errors import HowoldError
from howold.server.access import TOKEN_ADVICE, is_loopback

_BACKLOG = 2048
_SECONDS_TO_FINISH = 5


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise HowoldError(f"cannot find the address {host!r}: {error}") from error
    family, kind, protocol, _, address = min(found, key=lambda choice: choice[0] != socket.AF_INET)
    if not (has_token or is_loopback(str(address[0]))):
        raise HowoldError(f"other machines can reach {host}, so it needs a token; {TOKEN_ADVICE}")
    try:
        bound = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HowoldError(f"port {port} is in use; choose another with --port, or any with --port 0") from error
        raise HowoldError(f"cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}") from error
    # asyncio turns off Nagle's algorithm, which would delay each answer by 40 ms, only if the protocol is named.
    return socket.socket(family, kind, protocol, bound.detach())


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """It logs faults of its own, and nothing of any request."""
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # its warnings quote the upload
    config = uvicorn.Config(
        app,
        http="h11",  # which bounds the size of headers
        ws="none",
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)
