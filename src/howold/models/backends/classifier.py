"""A Hugging Face image classifier whose labels are ages or ranges of age."""

from collections.abc import Mapping, Sequence
from typing import Any

from howold.ages.classes import AgeClasses, softmax
from howold.errors import ModelError, needs_extra
from howold.faces import ALIGNED
from howold.models.backend import Question, Raw, Reply
from howold.models.backends.local import LocalBackend
from howold.models.settings import Settings

with needs_extra("hf"):
    from transformers import AutoImageProcessor, AutoModelForImageClassification


class Classifier(LocalBackend):
    takes_prompts = False
    view = ALIGNED

    def __init__(self, name: str, settings: Settings, labels: Mapping[Any, str]) -> None:
        """`labels` is the `id2label` of its configuration."""
        super().__init__(name, settings)
        try:
            self._classes = AgeClasses([labels[number] for number in sorted(labels, key=int)] or ["LABEL_0"])
        except ValueError as error:
            raise ModelError(f"{name} is not an age classifier: {error}") from error

    def load(self) -> Any:
        self._processor = self.pretrained(AutoImageProcessor)
        return self.pretrained(AutoModelForImageClassification, dtype=self.dtype).to(self.device)

    def run(self, questions: Sequence[Question]) -> list[Raw]:
        pixels = self._processor(images=[question.picture for question in questions], return_tensors="pt")
        logits = self.model(**pixels.to(self.device, self.dtype)).logits
        return [{"logits": [round(logit, 4) for logit in row]} for row in logits.float().tolist()]

    def read(self, raw: Raw) -> Reply:
        return Reply(distribution=self._classes.distribution(softmax(raw["logits"])), version=self.version)
