"""Where a hosted model is, and the one key that may be sent there."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from howold.errors import ModelError, StoppedError
from howold.models.settings import Settings


class Provider(NamedTuple):
    name: str
    """As genai-prices knows it."""
    key_variable: str


PROVIDERS = {
    "https://api.openai.com": Provider("openai", "OPENAI_API_KEY"),
    "https://api.anthropic.com": Provider("anthropic", "ANTHROPIC_API_KEY"),
    "https://generativelanguage.googleapis.com": Provider("google", "GEMINI_API_KEY"),
    "https://openrouter.ai": Provider("openrouter", "OPENROUTER_API_KEY"),
}
OWN_SERVER = re.compile(r"@(?=https?://)")
_PLAIN_HEADERS = re.compile(
    r"host|accept(-encoding)?|connection|content-(type|length)|transfer-encoding|user-agent|anthropic-version"
)
_SHORTEST_SECRET = 8  # a dummy such as "x" would blot out half of every reply


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str
    provider: str | None
    """None for a server that we know nothing of."""
    key_variable: str | None
    key: str = field(repr=False)

    @classmethod
    def of(cls, name: str, settings: Settings, home: str, url_variable: str) -> "Endpoint":
        """`name` may end in `@URL`. A provider's key goes only to that provider."""
        model, *own = OWN_SERVER.split(name, maxsplit=1)
        # Whoever set the SDK's variable does not expect their photos to go to the provider itself.
        url = (own[0] if own else settings.base_url or os.environ.get(url_variable) or home).rstrip("/")
        provider = PROVIDERS.get(_origin(url))
        variable = (None if own and settings.base_url else settings.api_key_env) or (
            provider.key_variable if provider else None
        )
        if variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) and variable not in os.environ:
            raise ModelError("--api-key-env takes the name of an environment variable that is set, not the key itself")
        return cls(model, url, provider and provider.name, variable, os.environ.get(variable or "", "").strip())

    def check(self) -> None:
        if self.key_variable and not self.key:
            raise ModelError(f"{self.url} needs a key: set the environment variable {self.key_variable}")
        if not re.fullmatch(r"[!-~]*", self.key):
            raise ModelError(f"{self.key_variable} holds spaces or other characters that no key has")

    def guard(self, request: Any, credentials: dict[str, str], *, at_home: bool) -> None:
        """Sees each request last, because the SDKs add headers from the environment unasked."""
        if _origin(str(request.url.copy_with(query=None))) != _origin(self.url):
            raise StoppedError(f"{self.url} points on to {request.url.host}, which is not to be given its key")
        if not at_home:
            for header in [header for header in request.headers if not _PLAIN_HEADERS.fullmatch(header)]:
                del request.headers[header]
        request.headers.update(credentials)

    def without_key(self, text: str) -> str:
        """Servers quote a key that they reject."""
        return text.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_SECRET else text


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise ModelError(f"the server's address is not a URL: {error}") from error
    if parts.username or parts.password or parts.query or parts.fragment:  # it would be stored and shown
        raise ModelError("a server's address cannot hold a password or a query; give its key with --api-key-env")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ModelError(f"{url!r} is not a server's address, such as http://localhost:8080/v1")
    usual = port in (None, {"http": 80, "https": 443}[parts.scheme])
    return f"{parts.scheme}://{parts.hostname}" + ("" if usual else f":{port}")
