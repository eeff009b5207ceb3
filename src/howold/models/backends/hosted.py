"""What the two providers' backends share. Their SDKs are built alike, so one piece of code drives both."""

import json
from abc import abstractmethod
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from types import ModuleType
from typing import Any

from PIL import Image

from howold.ages import Status
from howold.errors import StoppedError, needs_extra
from howold.models.backend import Backend, CallError, PassingError, Question, Raw, Reply, Usage
from howold.models.backends.endpoint import Endpoint
from howold.models.backends.faults import BlockedError, fault
from howold.models.calls.store import Batch
from howold.models.settings import Settings

with needs_extra("hosted"):
    import genai_prices
    import httpx2

_MAX_TOKENS = 2048  # reasoning counts against it, and a small one leaves no room for the answer
_LIKELY_REPLY, _LIKELY_REASONING = 5, 400

BatchOutcome = Raw | CallError | StoppedError


class Hosted(Backend):
    is_paid = True

    sdk: ModuleType
    home: str
    path: str

    def __init__(self, name: str, settings: Settings) -> None:
        self.settings, vendor = settings, self.sdk.__name__
        self.endpoint = Endpoint.of(name, settings, self.home, f"{vendor.upper()}_BASE_URL")
        self.at_home = self.endpoint.provider == vendor
        self.max_tokens = settings.max_tokens or _MAX_TOKENS
        self.price = _list_price(self.endpoint.model, self.endpoint.provider or vendor)
        self.parameters = {"model": self.endpoint.model} | self._parameters()
        self.identity = {"backend": vendor, "url": self.endpoint.url, "parameters": dict(self.parameters)}
        self._reached = False

    @abstractmethod
    def _parameters(self) -> dict[str, Any]:
        """Returns a request's parameters, without its model and messages."""

    @abstractmethod
    def _image_part(self, jpeg_base64: str) -> dict[str, Any]: ...

    @abstractmethod
    def _image_tokens(self, width: int, height: int) -> float: ...

    @abstractmethod
    def _credentials(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def _client(self, **options: Any) -> Any: ...

    @abstractmethod
    def _read(self, raw: Raw) -> Reply: ...

    @abstractmethod
    def create_batch(self, bodies: dict[str, dict[str, Any]], token: str) -> str:
        """Creates a batch, and returns the provider's id for it."""

    @abstractmethod
    def find_batch(self, batch: Batch, taken: set[str]) -> str | None:
        """Returns the id of a batch whose creation was never confirmed, if the provider has it after all."""

    @abstractmethod
    def batch_outcomes(self, batch_id: str) -> Iterator[tuple[str, BatchOutcome]] | None:
        """Returns each request's key and outcome, or None while the batch is still running."""

    @abstractmethod
    def forget_batch(self, batch_id: str) -> None:
        """Has the provider delete the pictures."""

    def adjust_request(self, error: StoppedError) -> bool:
        """Changes later requests to avoid `error`, if possible. Returns whether a retry is worthwhile."""
        return False

    @cached_property
    def client(self) -> Any:
        key = self.endpoint.key or "none"  # given nothing, the SDK would send the key that it finds
        http = self.sdk.DefaultHttpxClient(
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=self.settings.concurrency),
            event_hooks={"request": [lambda r: self.endpoint.guard(r, self._credentials(key), at_home=self.at_home)]},
        )
        return self._client(
            base_url=self.endpoint.url, api_key=key, timeout=self.settings.timeout, max_retries=0, http_client=http
        )

    def check(self) -> None:
        self.endpoint.check()
        self.client  # noqa: B018 (made once, before the threads start)

    def body(self, question: Question) -> dict[str, Any]:
        messages: list[dict[str, Any]] = []
        for picture, age in question.turns():
            content = [self._image_part(_jpeg_base64(picture)), {"type": "text", "text": question.prompt}]
            messages.append({"role": "user", "content": content})
            if age is not None:
                messages.append({"role": "assistant", "content": age})
        return self.parameters | {"messages": messages}

    def send(self, question: Question) -> Raw:
        try:
            with self.translating_errors():
                reply = self.client.post(self.path, body=self.body(question), cast_to=object)
            outcome = self.outcome(200, reply)
        except BlockedError as error:
            return {"blocked": str(error)}
        self._reached = True
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def outcome(self, status: int, reply: Any) -> BatchOutcome:
        reply = self._without_key(reply)
        if status == 200 and not isinstance(reply, dict):
            return StoppedError(f"{self.endpoint.url}{self.path} does not reply as a model's API does")
        if status == 200 and not reply.get("error"):
            return reply
        if status == 200:  # OpenRouter puts errors in a 200
            code = reply["error"].get("code") if isinstance(reply["error"], dict) else None
            status = code if isinstance(code, int) else 500
        return {"blocked": str(error)} if isinstance(error := fault(status, reply), BlockedError) else error

    def read(self, raw: Raw) -> Reply:
        try:
            return Reply(raw["blocked"], Status.BLOCKED, Usage(0, 0)) if "blocked" in raw else self._read(raw)
        except (AttributeError, KeyError, TypeError):  # a compatible server may not be quite that
            return Reply(json.dumps(raw), Status.UNREADABLE)

    def likely_usage(self, question: Question) -> Usage:
        tokens_in = sum(self._image_tokens(*p.size) + len(question.prompt) / 4 + 10 for p, _ in question.turns())
        reasons = self.settings.reasoning_effort not in (None, "none")
        return Usage(tokens_in, min(_LIKELY_REASONING if reasons else _LIKELY_REPLY, self.max_tokens))

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turns the SDK's errors into ours. They are not chained, since they can quote the key."""
        try:
            yield
        except self.sdk.APIStatusError as error:
            self._reached = True
            raise fault(error.status_code, self._without_key(error.body), error.response.headers) from None
        except (self.sdk.APIConnectionError, httpx2.TransportError, json.JSONDecodeError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, StoppedError):
                raise cause from None
            message = self.endpoint.without_key(f"no reply from {self.endpoint.url}: {str(cause) or error}")
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unsent and not self._reached:
                raise StoppedError(message) from None
            raise PassingError(message, maybe_billed=not unsent) from None

    def _without_key(self, value: Any) -> Any:
        return json.loads(self.endpoint.without_key(json.dumps(value)))


def _jpeg_base64(picture: Image.Image) -> str:
    bare = picture.copy()
    bare.info = {}  # Pillow would carry a comment over
    bare.save(file := BytesIO(), "JPEG", quality=95, subsampling=0)
    return b64encode(file.getvalue()).decode()


def _list_price(model: str, provider: str) -> tuple[float, float] | None:
    try:  # of a thousand tokens, because some prices rise for long prompts
        price = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1000, output_tokens=1000), model, provider_id=provider
        )
    except LookupError:
        return None
    return float(1000 * price.input_price), float(1000 * price.output_price)
