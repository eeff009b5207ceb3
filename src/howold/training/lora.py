"""Fine-tuning a local vision-language model with low-rank adapters, on the same crops that it gets at inference."""

from dataclasses import asdict

import peft
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import cross_entropy

from howold.ages import Point
from howold.ages.calibration import FEWEST_ANSWERS, Calibration
from howold.errors import HowoldError, ModelError
from howold.faces import LOOSE
from howold.media.fingerprints import Fingerprints
from howold.models import Settings
from howold.models.backend import Question, digest
from howold.models.backends.huggingface import HuggingFace, conversation
from howold.models.prompts import PROMPTS
from howold.models.reading import read_age
from howold.models.wrapper import Wrapper
from howold.training import loop
from howold.training.curves import Epoch
from howold.training.data.splits import Rows
from howold.training.experiment import Experiment
from howold.training.registry import LORA

_SCHEDULE = loop.Schedule(epochs=3, batch_size=4, learning_rate=5e-4, patience=2, weight_decay=0)
# With alpha equal to the rank, an adapter is just added to its layer. The vision encoder is frozen.
_ADAPTERS = {"r": 8, "lora_alpha": 8, "target_modules": r"(?!.*vis).*\.(q|k|v|o)_proj"}
_REMEMBERED_PICTURES = 400
_PROMPT = PROMPTS["paper"]


def train_lora(experiment: Experiment, train: Rows, val: Rows) -> tuple[Wrapper, float, list[Epoch]]:
    """Returns the model file, its validation error and its curve. A reply with no age counts as the median age."""
    config, ages = experiment.config, experiment.labels.age
    if not config.backbone.startswith("hf:"):
        raise ModelError("lora needs a vision-language model, as in --backbone hf:HuggingFaceTB/SmolVLM-256M-Instruct")
    backend = HuggingFace(config.backbone.removeprefix("hf:"), Settings(device=config.device))
    backend.remembered_pictures = _REMEMBERED_PICTURES
    torch.manual_seed(config.seed)
    model = backend.model = peft.inject_adapter_in_model(peft.LoraConfig(**_ADAPTERS), backend.load())  # type: ignore[arg-type]
    adapters = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    for weight in adapters.values():
        weight.data = weight.data.float()

    def question(row: int) -> Question:
        pixels = experiment.faces[row].crop(LOOSE, experiment.cache)
        return Question(Image.fromarray(pixels), _PROMPT)

    def reply_loss(row: int) -> Tensor:
        turns, reply = conversation(question(row)), [{"type": "text", "text": f"{ages[row]:.0f}"}]
        prompt_length = backend.encode([turns])["input_ids"].shape[1]
        inputs = backend.encode([[*turns, {"role": "assistant", "content": reply}]], to_be_answered=False)
        tokens = inputs["input_ids"][0, prompt_length:]
        logits = model(**inputs, logits_to_keep=len(tokens) + 1).logits[0].float()
        length = backend.reply_length(tokens.tolist()) or len(
            tokens
        )  # what a template adds after the end is not trained on
        return cross_entropy(logits[:length], tokens[:length])

    answers: list[list[float | None]] = []

    def error() -> float:
        raws = [raw for rows in torch.tensor(val).split(4) for raw in backend.run(list(map(question, rows.tolist())))]
        answers.append([read_age(raw["text"]).age if raw["finished"] else None for raw in raws])
        predicted = torch.tensor([float(ages[train].median()) if age is None else age for age in answers[-1]])
        return float((predicted - ages[val]).abs().mean())

    run = digest([asdict(config), [face.key for face in experiment.faces], ages.tolist()])[:16]
    experiment.checkpoints.append(experiment.cache.folder / f"checkpoint-{run}.pt")
    curve = loop.fit(
        model,
        lambda rows, progress: torch.stack([reply_loss(train[row]) for row in rows.tolist()]).mean(),
        error,
        torch.ones(len(train)),
        _SCHEDULE.overridden_by(config),
        LORA,
        device=config.device,
        checkpoint=experiment.checkpoints[-1],
    )
    with torch.no_grad():
        after = error()
    pairs = [(Point(age), float(label)) for age, label in zip(answers[-1], ages[val], strict=True) if age is not None]
    if len(pairs) < FEWEST_ANSWERS:
        raise HowoldError(f"the tuned model gave an age for only {len(pairs)} held-out faces, too few to calibrate it")
    wrapper = Wrapper(
        model=f"hf:{backend.pinned_name}",
        settings={"prompt": _PROMPT},
        terms=f"those of {config.backbone} and of {experiment.sets.train.name}.",
        corrections={experiment.target: Calibration.fit(*zip(*pairs, strict=True), keep_ages=True).as_card()},
        evidence=experiment.evidence(val, map(Point, answers[-1])).as_card(),
        fingerprints=Fingerprints(face.fingerprint for face in experiment.faces).as_text(),
        adapter=safetensors.torch.save({name: weight.detach().cpu().half() for name, weight in adapters.items()}),
    )
    return wrapper, after, curve
