"""Whether the regions that `howold explain` ranks first matter more than random ones."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks.tables import table
from howold import load_model
from howold.datasets import read_dataset
from howold.datasets.sampling import stratified_order
from howold.models import Model
from howold.studies.explain import Explanation, Region, explain
from howold.studies.explain.regions import hidden

HIDDEN, DRAWS = 6, 4
OFF_THE_FACE = ("hair or background", "neck", "left ear", "right ear")

Hide = Callable[[Image.Image, Sequence[Region]], Image.Image]


def greyed(crop: Image.Image, regions: Sequence[Region]) -> Image.Image:
    """Another way of hiding than the one that ranked them, so that its own marks cannot be what is measured."""
    crop = crop.copy()
    for region in regions:
        crop.paste("grey", region.box)
    return crop


def shifts(model: Model, found: Explanation, hide: Hide, rng: np.random.Generator) -> dict[str, float]:
    def shift(regions: Sequence[Region]) -> float:
        return abs(model.answer(hide(found.crop, regions)).real.age - found.estimate.age)

    def at_random(regions: Sequence[Region]) -> float:
        return np.mean([shift(rng.choice(regions, HIDDEN, replace=False)) for _ in range(DRAWS)])

    ranked = [region for region, _ in found.ranked]
    return {
        "top": shift(ranked[:HIDDEN]),
        "anywhere": at_random(ranked),
        "on the face": at_random([region for region in ranked if region.name not in OFF_THE_FACE]),
    }


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--faces", default=80, show_default=True)
def main(data: Path, faces: int) -> None:
    """Print a Markdown table. DATA holds appa-real/."""
    model, rng, dataset = load_model(), np.random.default_rng(0), read_dataset(data / "appa-real" / "val.csv")
    samples = stratified_order(dataset.samples, seed=0)[:faces]
    explanations = [explain(dataset.source(sample), model, cropped=True) for sample in samples]
    rows = []
    for name, hide in (("Skin colour", hidden), ("Grey", greyed)):
        moved = [shifts(model, found, hide, rng) for found in explanations]
        for where in ("anywhere", "on the face"):
            top, random = (np.array([face[key] for face in moved]) for key in ("top", where))
            lead = top - random
            margin = 1.96 * lead.std(ddof=1) / len(lead) ** 0.5
            figures = [f"{top.mean():.1f}", f"{random.mean():.1f}", f"{lead.mean():.1f} ± {margin:.1f}"]
            rows.append([name, where, *figures, f"{(lead > 0).sum()} of {len(lead)}"])
    header = ["Hidden with", "Random regions lie", "Top-ranked", "Random", "Lead, with 95% margin", "Top moves more"]
    click.echo(table(f"Years by which hiding {HIDDEN} regions moves the age", header, rows))


if __name__ == "__main__":
    main()
