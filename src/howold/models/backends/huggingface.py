"""Vision-language models that transformers can run, such as SmolVLM and Llama 3.2 Vision."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from howold.ages import Status
from howold.errors import needs_extra
from howold.models.backend import Question, Raw, Reply, Token, Usage
from howold.models.backends.classifier import Classifier
from howold.models.backends.local import LocalBackend
from howold.models.settings import Settings

with needs_extra("hf"):
    import safetensors.torch
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor, PreTrainedConfig
    from transformers.modeling_outputs import BaseModelOutput

    from howold.models.hardware import pin

_MAX_TOKENS = 32
_TOP_LOGPROBS = 20


def open_backend(name: str, settings: Settings) -> LocalBackend:
    """`hf:` takes an image classifier too; the model's configuration says which it is."""
    repository, revision, _ = pin(name)
    config, _ = PreTrainedConfig.get_config_dict(repository, revision=revision)
    if any("ForImageClassification" in architecture for architecture in config.get("architectures") or ()):
        return Classifier(name, settings, config.get("id2label", {}))
    return HuggingFace(name, settings)


class HuggingFace(LocalBackend):
    remembered_pictures = 48
    _adapter: bytes | None = None

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self.max_tokens = settings.max_tokens or _MAX_TOKENS
        self._temperature = settings.temperature
        self._tiles = settings.detail == "high"
        self.identity |= {"max_tokens": self.max_tokens, "temperature": self._temperature or 0, "tiles": self._tiles}

    def load(self) -> Any:
        self._processor = self.pretrained(AutoProcessor)
        self._processor.tokenizer.padding_side = "left"
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            # SmolVLM would enlarge a small face into 17 tiles.
            self._processor.image_processor.do_image_splitting = self._tiles
        placement = "auto" if self.device == "cuda" else self.device  # a large model is spread over all cards
        model = self.pretrained(AutoModelForImageTextToText, dtype=self.dtype, device_map=placement)
        pairs = safetensors.torch.load(self._adapter) if self._adapter else {}
        for name in (name for name in pairs if ".lora_A." in name):
            weight = model.get_submodule(name.partition(".lora_A.")[0]).weight
            weight.data += (pairs[name.replace(".lora_A.", ".lora_B.")].float() @ pairs[name].float()).to(weight)
        if model.config.model_type in ("idefics3", "smolvlm"):
            model.model.vision_model = _CachedVisionEncoder(model.model.vision_model, self.remembered_pictures)
        return model

    def adapt(self, adapter: bytes) -> None:
        self._adapter, self.identity["adapter"] = adapter, hashlib.sha256(adapter).hexdigest()

    def encode(self, conversations: list[list[dict[str, Any]]], *, to_be_answered: bool = True) -> Any:
        return self._processor.apply_chat_template(
            conversations,
            add_generation_prompt=to_be_answered,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        ).to(self.model.device, self.dtype)

    def run(self, questions: Sequence[Question]) -> list[Raw]:
        inputs = self.encode([conversation(question) for question in questions])
        sampling = {"do_sample": True, "temperature": self._temperature} if self._temperature else {"do_sample": False}
        output = self.model.generate(
            **inputs, **sampling, max_new_tokens=self.max_tokens, output_logits=True, return_dict_in_generate=True
        )
        new_ids = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
        tops = [logits.float().log_softmax(1).topk(_TOP_LOGPROBS) for logits in output.logits]
        return [
            self._raw(ids, [(top.indices[n], top.values[n]) for top in tops], int(inputs["attention_mask"][n].sum()))
            for n, ids in enumerate(new_ids)
        ]

    def reply_length(self, ids: list[int]) -> int | None:
        """Returns the number of tokens up to and including the end token, or None if there is none."""
        ends = torch.tensor(self.model.generation_config.eos_token_id)
        return next((n + 1 for n, token in enumerate(ids) if token in ends), None)

    def _raw(self, ids: list[int], top_logprobs: list[tuple[torch.Tensor, torch.Tensor]], tokens_in: int) -> Raw:
        decode, length = self._processor.tokenizer.decode, self.reply_length(ids)
        return {
            "text": decode(ids[:length], skip_special_tokens=True).strip(),
            "finished": length is not None,
            "tokens_in": tokens_in,
            "tokens": [
                [
                    decode([token]),
                    [[decode([other]), round(p, 4)] for other, p in zip(at.tolist(), ps.tolist(), strict=True)],
                ]
                for token, (at, ps) in zip(ids[:length], top_logprobs, strict=False)
            ],
        }

    def read(self, raw: Raw) -> Reply:
        return Reply(
            raw["text"],
            Status.OK if raw["finished"] else Status.TRUNCATED,
            Usage(raw["tokens_in"], len(raw["tokens"])),
            [Token(*token) for token in raw["tokens"]],
            version=f"{self.version}, {'tiled' if self._tiles else 'not tiled'}",
        )


def conversation(question: Question) -> list[dict[str, Any]]:
    """The picture comes first and there is no system message, as Llama 3.2 Vision needs."""
    turns: list[dict[str, Any]] = []
    for picture, age in question.turns():
        parts = [{"type": "image", "image": picture}, {"type": "text", "text": question.prompt}]
        turns.append({"role": "user", "content": parts})
        if age is not None:
            turns.append({"role": "assistant", "content": [{"type": "text", "text": age}]})
    return turns


class _CachedVisionEncoder(torch.nn.Module):
    """Encoding a picture is most of SmolVLM's work, and a study shows it again with each prompt, or as an example."""

    def __init__(self, encoder: torch.nn.Module, capacity: int) -> None:
        super().__init__()
        self.encoder, self._capacity = encoder, capacity
        self._seen: OrderedDict[bytes, torch.Tensor] = OrderedDict()

    def forward(self, pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **_: Any) -> BaseModelOutput:
        keys = [hashlib.sha256(pixels.view(torch.uint8).cpu().numpy().tobytes()).digest() for pixels in pixel_values]
        if new := {key: n for n, key in enumerate(keys) if key not in self._seen}:
            rows = list(new.values())
            output = self.encoder(pixel_values=pixel_values[rows], patch_attention_mask=patch_attention_mask[rows])
            self._seen.update(zip(new, output.last_hidden_state, strict=True))
        states: Any = torch.stack([self._seen[key] for key in keys])
        for key in keys:
            self._seen.move_to_end(key)
        while len(self._seen) > self._capacity:
            self._seen.popitem(last=False)
        return BaseModelOutput(states)
