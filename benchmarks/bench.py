"""The speed of `howold bench` and `howold score`: `python -m benchmarks.bench DATA`. Needs the hf and dev extras."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from PIL import Image

from benchmarks.tables import table
from howold import load_model
from howold.media import open_picture
from howold.models.prompts import PROMPTS
from howold.parallel import map_list
from tests.provider import Provider

SMOL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REPLY_SECONDS = 0.2


def howold(*arguments: object) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "howold", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"howold {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def smolvlm(photos: list[Path]) -> list[str]:
    """The loop is the model card's, but in our dtype: its bfloat16 is emulated, and far slower, on many CPUs."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    pictures = [open_picture(path).fitted(1024) for path in photos[:13]]
    ours = load_model(f"hf:{SMOL}", device="cpu")
    ours.answer(pictures[0])
    start = time.perf_counter()
    map_list(ours.answer, pictures[1:], ours.concurrency)
    our_seconds = (time.perf_counter() - start) / 12

    processor, dtype = AutoProcessor.from_pretrained(SMOL), ours.backend.dtype
    model = AutoModelForImageTextToText.from_pretrained(SMOL, dtype=dtype, attn_implementation="eager")
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPTS["paper"]}]}
    start = time.perf_counter()
    for picture in pictures[1:3]:
        text = processor.apply_chat_template([turn], add_generation_prompt=True)
        model.generate(**processor(text=text, images=[picture], return_tensors="pt").to(dtype), max_new_tokens=500)
    their_seconds = (time.perf_counter() - start) / 2
    times = [f"{seconds:.2f} s" for seconds in (our_seconds, their_seconds)]
    return [f"SmolVLM-256M on a UTKFace picture, {dtype}", *times, f"{their_seconds / our_seconds:.1f}x"]


def calls_a_second(folder: Path, concurrency: int, limit: int, scratch: Path) -> float:
    with Provider(REPLY_SECONDS) as server:
        server.says = lambda body: "30"
        options = ["--base-url", server.url, "--concurrency", concurrency, "--limit", limit]
        howold("bench", folder, "-m", "openai:m", *options, "--out", scratch / f"calls-{concurrency}")
        return len(server.times) / (server.times[-1] - server.times[0] + REPLY_SECONDS)


def memory(count: int, scratch: Path) -> list[str]:
    (folder := scratch / f"photos-{count}").mkdir()
    rng = np.random.default_rng(count)
    for n in range(count):
        picture = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((200, 200))
        picture.save(folder / f"{n % 90}_0_0_{n:017}.jpg")
    with Provider() as server:
        server.says = lambda body: "30"
        seconds, peak = howold("bench", folder, "-m", "openai:m", "--base-url", server.url, "--out", f"{folder}-run")
    return [f"`bench` on {count:,} pictures, from a server that replies at once", f"{seconds:.1f} s", f"{peak:.0f} MB"]


def scoring(count: int, scratch: Path) -> list[str]:
    rng = np.random.default_rng(0)
    ages = rng.integers(1, 90, count)
    rows = [
        f"m{model},{n}.jpg,{abs(age + rng.normal(0, 4 + model)):.1f},{age},p{n // 4},{'fm'[n % 2]}\n"
        for model in range(3)
        for n, age in enumerate(ages)
    ]
    (scratch / "made.csv").write_text("model,file,prediction,true_age,person,gender\n" + "".join(rows))
    seconds, peak = howold("score", scratch / "made.csv", "--out", scratch / "report")
    return [f"`score` on {count:,} made-up predictions from each of three models", f"{seconds:.1f} s", f"{peak:.0f} MB"]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        # First, because a child's peak memory starts from that of this process.
        rows = [*(scoring(count, scratch) for count in (8000, 24_000)), *(memory(n, scratch) for n in (500, 5000))]
        click.echo(table("Whole commands, with the report", ["", "Time", "Peak memory"], rows))
        alone, rows = calls_a_second(data / "fgnet", 1, 15, scratch), []
        for allowed in (8, 32):
            rate = calls_a_second(data / "fgnet", allowed, 30 * allowed, scratch)
            label = f"200 ms replies, {allowed} at once: {rate * REPLY_SECONDS / allowed:.0%} of what that allows"
            rows.append([label, f"{rate:.1f} a second", f"{alone:.1f} a second", f"{rate / alone:.1f}x"])
    rows.append(smolvlm(sorted((data / "utkface" / "val").iterdir())[::100]))
    click.echo(table("Beside one picture at a time", ["", "howold", "Plain loop", "Ratio"], rows))


if __name__ == "__main__":
    main()
