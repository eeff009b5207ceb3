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
    short = PROMPTS["plain"]
    questions = [Question(old, PROMPTS["paper"]), Question(young, short), Question(young, short, [Example(old, "77")])]
    model = howold.load_model(SMOL, logprobs=True, dtype="float32")
    alone = [model.ask(question) for question in questions]
    assert alone[0].answer.real.age > max(alone[1].answer.real.age, 55)
    assert alone[0].rule == "logprobs" and alone[0].reply.usage.tokens_in < 150  # it was not cut into tiles
    assert [raw["text"] for raw in model.backend.run(questions)] == [exchange.reply.text for exchange in alone]


def test_an_adapter_is_merged_as_peft_would_apply_it():
    import peft
    import safetensors.torch
    import torch

    backend, layer = howold.load_model(SMOL, dtype="float32").backend, "model.text_model.layers.0.self_attn.q_proj"
    config = peft.LoraConfig(r=8, lora_alpha=8, target_modules=[layer], init_lora_weights=False)
    tuned = peft.inject_adapter_in_model(config, backend.load())
    backend.adapt(safetensors.torch.save({name: w.data for name, w in tuned.named_parameters() if w.requires_grad}))
    probe, theirs = torch.ones(1, 576), tuned.get_submodule(layer)
    assert torch.allclose(backend.load().get_submodule(layer)(probe), theirs(probe), atol=1e-3)
    assert not torch.allclose(theirs.base_layer(probe), theirs(probe), atol=1e-2)


def test_siglip_tells_old_from_young():
    estimator = howold.Estimator("siglip:google/siglip2-base-patch16-224")
    (old,), (young,) = estimator.stream([HOPPER, COLLINS])
    assert old.age > 60 > young.age > 20 and young.interval[0] < young.age < young.interval[1]


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(howold.StoppedError, match="cannot load"):
        howold.estimate(HOPPER, f"hf:{tmp_path}")
