"""Real models from the Hugging Face Hub. They need the hf extra, and download about 2 GB once."""

import pytest
from conftest import COLLINS, HOPPER

import howold
from howold.media import open_picture
from howold.models.backend import Example, Question
from howold.models.prompts import PROMPTS

pytest.importorskip("transformers", reason="needs the hf extra")

SMOL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"


def test_smolvlm_gives_the_same_in_a_batch_as_alone():
    old, young = (open_picture(path).fitted(512) for path in (HOPPER, COLLINS))
    questions = [Question(old, PROMPTS["paper"]), Question(young, "Age in years? A number only.", [Example(old, "77")])]
    model = howold.load_model(SMOL, logprobs=True, dtype="float32")
    alone = [model.ask(question) for question in questions]
    assert alone[0].answer.real.age > 55 > alone[1].answer.real.age > 18
    assert alone[0].rule == "logprobs" and alone[0].reply.usage.tokens_in < 150  # it was not cut into tiles
    assert [raw["text"] for raw in model.backend.run(questions)] == [exchange.reply.text for exchange in alone]


def test_siglip_tells_old_from_young():
    estimator = howold.Estimator("siglip:google/siglip2-base-patch16-224")
    (old,), (young,) = estimator.stream([HOPPER, COLLINS])
    assert old.age > 60 > young.age > 20 and young.interval[0] < young.age < young.interval[1]


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(howold.StoppedError, match="cannot load"):
        howold.estimate(HOPPER, f"hf:{tmp_path}")
