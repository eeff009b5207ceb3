"""The speed of `howold train`: `python -m benchmarks.training DATA`. Needs the train extra."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.bench import howold
from benchmarks.tables import table
from howold.datasets import DataSet, read_dataset
from howold.training import loop, train
from howold.training.parts.backbones import load_backbone

BATCH, PHOTOS, EPOCHS = 16, 200, 2


def howold_rate(dataset: DataSet, cache: Path) -> float:
    """Times only the training steps, as for the plain loop."""
    seconds = pictures = 0

    def timed(batches: Iterable, total: int, title: str) -> Iterable:
        nonlocal seconds, pictures
        start = time.perf_counter()
        yield from batches
        seconds, pictures = seconds + time.perf_counter() - start, pictures + total * BATCH

    with patch.object(loop, "track", timed):
        train(dataset, frozen=False, epochs=EPOCHS, batch_size=BATCH, device="cpu", cache=cache)
    return pictures / seconds


class Photos(torch.utils.data.Dataset):
    def __init__(self, dataset: DataSet) -> None:
        self.rows = [(dataset.source(sample), min(int(sample.age), 100)) for sample in dataset.samples]
        self.change = transforms.Compose(
            [
                transforms.RandomResizedCrop(192, (0.8, 1)),
                transforms.RandomHorizontalFlip(),
                transforms.ColorJitter(0.2, 0.2),
                transforms.ToTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.change(Image.open(self.rows[row][0]).convert("RGB")), self.rows[row][1]


def plain_rate(photos: Photos) -> float:
    backbone = load_backbone("bundled")
    network = torch.nn.Sequential(backbone.network, torch.nn.Linear(backbone.width, 101)).train()
    optimizer, start, count = torch.optim.AdamW(network.parameters(), 1e-4), time.perf_counter(), 0
    for _ in range(EPOCHS):
        for pixels, ages in DataLoader(photos, BATCH, shuffle=True, drop_last=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(pixels), ages).backward()
            optimizer.step()
            count += len(ages)
    return count / (time.perf_counter() - start)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    folder = data / "utkface" / "val"
    with TemporaryDirectory() as scratch:
        rows = []
        for count, options in ((500, []), (500, ["--frozen"]), (1600, ["--frozen"])):
            out = Path(scratch, str(len(rows)), "mine.onnx")
            seconds, peak = howold("train", folder, "--limit", count, "--out", out, *options)
            rows.append(
                [f"`{' '.join(['train', *options])}` on {count:,} photos", f"{seconds:.0f} s", f"{peak:.0f} MB"]
            )
        click.echo(table("The whole command, with an empty cache", ["", "Time", "Peak memory"], rows))

        dataset = read_dataset(folder)
        dataset = replace(dataset, samples=dataset.samples[::8][:PHOTOS])
        ours, plain = howold_rate(dataset, Path(scratch)), plain_rate(Photos(dataset))
    row = ["Pictures a second", f"{ours:.0f}", f"{plain:.0f}", f"{ours / plain:.1f}x"]
    click.echo(table("Tuning MobileNetV3", ["", "howold", "Plain float32 loop", "Ratio"], [row]))


if __name__ == "__main__":
    main()
