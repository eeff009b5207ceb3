"""Anthropic's messages API."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from howold.ages import Status
from howold.errors import ModelError, needs_extra
from howold.models.backend import Raw, Reply, Usage
from howold.models.backends.hosted import BatchOutcome, Hosted
from howold.models.calls.store import CLOCK_SLACK, Batch

with needs_extra("hosted"):
    import anthropic

_STATUSES = {
    "refusal": Status.BLOCKED,
    "max_tokens": Status.TRUNCATED,
    "model_context_window_exceeded": Status.TRUNCATED,
}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# A batch names an error's type, where a live call gives its HTTP status.
_HTTP_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "not_found_error": 404,
}


class Anthropic(Hosted):
    sdk = anthropic
    home = "https://api.anthropic.com"
    path = "/v1/messages"

    def _parameters(self) -> dict[str, Any]:
        if self.endpoint.url.endswith("/v1"):
            raise ModelError(f"Anthropic's SDK adds the /v1 itself, so give {self.endpoint.url.removesuffix('/v1')}")
        effort = self.settings.reasoning_effort
        return {"max_tokens": self.max_tokens} | ({"output_config": {"effort": effort}} if effort else {})

    def _image_part(self, jpeg_base64: str) -> dict[str, Any]:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": jpeg_base64}}

    def _image_tokens(self, width: int, height: int) -> float:
        return math.ceil(width / 28) * math.ceil(height / 28)

    def _credentials(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def _client(self, **options: Any) -> Any:
        return anthropic.Anthropic(open_telemetry=False, **options)

    def _read(self, raw: Raw) -> Reply:
        usage = raw.get("usage") or {}
        known = None not in (usage.get("input_tokens"), usage.get("output_tokens"))
        return Reply(
            "".join(block["text"] for block in raw.get("content") or [] if block["type"] == "text"),
            _STATUSES.get(raw.get("stop_reason", ""), Status.OK),
            Usage(sum(usage.get(count) or 0 for count in _INPUT_COUNTS), usage["output_tokens"]) if known else None,
            version=raw.get("model"),
        )

    def create_batch(self, bodies: dict[str, dict[str, Any]], token: str) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        return self.client.messages.batches.create(requests=requests).id

    def find_batch(self, batch: Batch, taken: set[str]) -> str | None:
        """Anthropic's batches carry no label, so ours is recognised by its time and size."""
        listed = self.client.messages.batches.list(limit=100)
        recent = takewhile(lambda found: found.created_at.timestamp() > batch.started - CLOCK_SLACK, listed)
        alike = [
            found
            for found in recent
            if found.id not in taken and sum(found.request_counts.to_dict().values()) == len(batch.most_costs)
        ]
        return min(alike, key=lambda found: abs(found.created_at.timestamp() - batch.started)).id if alike else None

    def batch_outcomes(self, batch_id: str) -> Iterator[tuple[str, BatchOutcome]] | None:
        ended = self.client.messages.batches.retrieve(batch_id).processing_status == "ended"
        return self._outcomes(batch_id) if ended else None

    def _outcomes(self, batch_id: str) -> Iterator[tuple[str, BatchOutcome]]:
        for entry in self.client.messages.batches.results(batch_id):
            result = entry.result.to_dict(mode="json", warnings=False)
            if result["type"] == "succeeded":
                yield entry.custom_id, self.outcome(200, result["message"])
            elif result["type"] == "errored":
                status = _HTTP_STATUSES.get(result["error"]["error"]["type"], 500)
                yield entry.custom_id, self.outcome(status, result["error"])

    def forget_batch(self, batch_id: str) -> None:
        with suppress(anthropic.NotFoundError):
            self.client.messages.batches.delete(batch_id)
