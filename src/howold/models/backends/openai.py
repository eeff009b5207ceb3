"""OpenAI's chat completions, and the servers that speak them: vLLM, llama.cpp, Ollama, Gemini, OpenRouter."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from howold.ages import Status
from howold.errors import StoppedError, needs_extra
from howold.models.backend import Question, Raw, Reply, Token, Usage
from howold.models.backends.hosted import BatchOutcome, Hosted
from howold.models.calls.store import CLOCK_SLACK, Batch
from howold.models.settings import Settings

with needs_extra("hosted"):
    import openai

_ENDED = ("completed", "failed", "expired", "cancelled")
# Asks OpenRouter for one provider throughout, which honours every parameter and keeps no picture.
_OPENROUTER_ROUTING = {"allow_fallbacks": False, "require_parameters": True, "data_collection": "deny"}


class OpenAI(Hosted):
    sdk = openai
    home = "https://api.openai.com/v1"
    path = "/chat/completions"

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        detail = settings.detail or ("high" if self.at_home else None)  # `auto` could change under a study
        self._detail = self.identity["detail"] = detail

    def _parameters(self) -> dict[str, Any]:
        settings = self.settings
        # Ollama ignores the newer name for the cap, and Gemini refuses `store`.
        parameters: dict[str, Any] = (
            {"max_completion_tokens": self.max_tokens, "store": False}
            if self.at_home
            else {"max_tokens": self.max_tokens}
        )
        if settings.reasoning_effort:
            parameters["reasoning_effort"] = settings.reasoning_effort
        if settings.temperature is not None or not (self.at_home and settings.reasoning_effort):
            parameters["temperature"] = float(settings.temperature or 0)
        if settings.logprobs:
            parameters |= {"logprobs": True, "top_logprobs": 20}
        if self.endpoint.provider == "openrouter":
            model, _, pinned = self.endpoint.model.partition("#")
            parameters |= {"model": model, "provider": _OPENROUTER_ROUTING | ({"order": [pinned]} if pinned else {})}
        return parameters

    def _image_part(self, jpeg_base64: str) -> dict[str, Any]:
        detail = {"detail": self._detail} if self._detail else {}
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg_base64}", **detail}}

    def _image_tokens(self, width: int, height: int) -> float:
        tiles = 0 if self._detail == "low" else math.ceil(width / 512) * math.ceil(height / 512)
        return (85 + 170 * tiles) * (100 / 3 if "4o-mini" in self.endpoint.model else 1)

    def _credentials(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def _client(self, **options: Any) -> Any:
        return openai.OpenAI(**options)

    def adjust_request(self, error: StoppedError) -> bool:
        """Drops the default temperature if the model rejects it, as reasoning models do."""
        ours = self.settings.temperature is None and "temperature" in str(error)
        return ours and self.parameters.pop("temperature", None) is not None

    def send(self, question: Question) -> Raw:
        parameters = dict(self.parameters)
        try:
            return super().send(question)
        except StoppedError as error:
            if not self.adjust_request(error) and parameters == self.parameters:  # another call may have adjusted it
                raise
        return super().send(question)

    def outcome(self, status: int, reply: Any) -> BatchOutcome:
        with suppress(AttributeError, LookupError, TypeError):
            if (choice := reply["choices"][0]).get("error") or choice.get("finish_reason") == "error":
                reply = {"error": choice.get("error") or "the generation failed part-way"}
        return super().outcome(status, reply)

    def _read(self, raw: Raw) -> Reply:
        choice = (raw.get("choices") or [{}])[0]
        message, finish, usage = choice.get("message") or {}, choice.get("finish_reason") or "", raw.get("usage") or {}
        content = message.get("refusal") or message.get("content") or ""
        status = Status.REFUSED if message.get("refusal") else Status.OK
        if finish.startswith("content_filter") or finish == "length":
            status = Status.TRUNCATED if finish == "length" else Status.BLOCKED
        tokens = [
            Token(token["token"], [(other["token"], other["logprob"]) for other in token.get("top_logprobs") or []])
            for token in (choice.get("logprobs") or {}).get("content") or []
        ]
        tokens_in, tokens_out = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if tokens_in is not None and tokens_out is not None:  # Gemini counts its thinking only in the total
            tokens_out = max(tokens_out, (usage.get("total_tokens") or 0) - tokens_in)
        return Reply(
            content if isinstance(content, str) else "".join(part.get("text", "") for part in content),
            status,
            None if tokens_in is None or tokens_out is None else Usage(tokens_in, tokens_out),
            tokens,
            version=raw.get("model"),
        )

    def create_batch(self, bodies: dict[str, dict[str, Any]], token: str) -> str:
        url = f"/v1{self.path}"
        lines = (json.dumps({"custom_id": key, "method": "POST", "url": url, "body": b}) for key, b in bodies.items())
        upload = self.client.files.create(file=("batch.jsonl", "\n".join(lines).encode()), purpose="batch")
        try:
            return self.client.batches.create(
                input_file_id=upload.id, endpoint=url, completion_window="24h", metadata={"howold": token}
            ).id
        except openai.APIStatusError as error:
            if error.status_code < 500:  # no batch can be using it
                self._delete(upload.id)
            raise

    def find_batch(self, batch: Batch, taken: set[str]) -> str | None:
        recent = takewhile(lambda b: b.created_at > batch.started - CLOCK_SLACK, self.client.batches.list(limit=100))
        return next((found.id for found in recent if (found.metadata or {}).get("howold") == batch.token), None)

    def batch_outcomes(self, batch_id: str) -> Iterator[tuple[str, BatchOutcome]] | None:
        batch = self.client.batches.retrieve(batch_id)
        return self._outcomes(batch) if batch.status in _ENDED else None

    def _outcomes(self, batch: Any) -> Iterator[tuple[str, BatchOutcome]]:
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            with self.client.files.with_streaming_response.content(file_id) as response:
                for line in map(json.loads, filter(None, response.iter_lines())):
                    if reply := line.get("response"):
                        yield line["custom_id"], self.outcome(reply["status_code"], reply["body"])
        if batch.status == "failed":
            causes = "; ".join(dict.fromkeys(error.message for error in batch.errors.data)) if batch.errors else ""
            yield "", StoppedError(self.endpoint.without_key(f"the batch {batch.id} was not accepted: {causes}"))

    def forget_batch(self, batch_id: str) -> None:
        self._delete(self.client.batches.retrieve(batch_id).input_file_id)

    def _delete(self, file_id: str) -> None:
        with suppress(openai.NotFoundError):
            self.client.files.delete(file_id)
