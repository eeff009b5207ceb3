"""Zero-shot ages from SigLIP or CLIP: how well a picture matches a caption for each age."""

from collections.abc import Sequence
from typing import Any

from howold.ages import AGE_COUNT, Distribution
from howold.ages.classes import softmax
from howold.errors import needs_extra
from howold.models.backend import Question, Raw, Reply
from howold.models.backends.local import LocalBackend
from howold.models.settings import Settings

with needs_extra("hf"):
    from torch.nn.functional import normalize
    from transformers import AutoModel, AutoProcessor

_CAPTION = "a photo of a {} year old person."


class Siglip(LocalBackend):
    takes_prompts = False

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self.identity["caption"] = _CAPTION

    def load(self) -> Any:
        self._processor = self.pretrained(AutoProcessor)
        model = self.pretrained(AutoModel, dtype=self.dtype).to(self.device).requires_grad_(False)
        # SigLIP pools the last position, so it must see the length that it was trained on.
        length = model.config.text_config.max_position_embeddings
        captions = [_CAPTION.format(age) for age in range(AGE_COUNT)]
        tokens = self._processor(text=captions, padding="max_length", max_length=length, return_tensors="pt")
        embedded = model.get_text_features(**tokens.to(self.device)).pooler_output
        self._captions = normalize(embedded.float()) * model.logit_scale.float().exp()
        del model.text_model  # most of the weights, and its work is done
        return model

    def run(self, questions: Sequence[Question]) -> list[Raw]:
        pixels = self._processor(images=[question.picture for question in questions], return_tensors="pt")
        embedded = self.model.get_image_features(**pixels.to(self.device, self.dtype)).pooler_output
        return [
            {"logits": [round(x, 4) for x in row]} for row in (normalize(embedded.float()) @ self._captions.T).tolist()
        ]

    def read(self, raw: Raw) -> Reply:
        return Reply(distribution=Distribution(softmax(raw["logits"])), version=self.version)
