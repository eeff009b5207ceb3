"""The default noise of `howold compare`, and how often its verdicts are right."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.tables import table
from howold import Estimator
from howold.ages import LEVEL
from howold.ages.student_t import critical_value
from howold.datasets import read_dataset
from howold.studies.compare import Difference, Verdict, noise
from howold.studies.compare.gap import age_gaps
from howold.studies.compare.person import compare_ages
from howold.studies.compare.study import STUDY_LEVEL, against_control, group_changes

Ages = NDArray[np.float64]

PHOTOS_EACH = 6
TRIALS = 4000
GAP_PHOTOS = 600
ADULT = 18


def apparent_ages(estimator: Estimator, photos: Sequence[Path]) -> Ages:
    return np.array([result[0].apparent_age for result in estimator.stream(photos)])


def lfw_ages(estimator: Estimator, folder: Path) -> Ages:
    """A row for each person who has enough photos. All get as many, so that no one outweighs the rest."""
    albums = [sorted(person.glob("*.jpg"))[:PHOTOS_EACH] for person in sorted(folder.iterdir())]
    photos = [photo for album in albums if len(album) == PHOTOS_EACH for photo in album]
    return apparent_ages(estimator, photos).reshape(-1, PHOTOS_EACH)


def pairs_of(people: Ages) -> tuple[Ages, Ages, NDArray[np.intp]]:
    """For every two photos of one person: how far apart they read, their mean, and the nearest of `noise.AGES`."""
    first, second = (people[:, columns].ravel() for columns in np.triu_indices(PHOTOS_EACH, 1))
    middle = (first + second) / 2
    return abs(second - first), middle, abs(middle[:, None] - noise.AGES).argmin(axis=1)


def fit_noise(people: Ages) -> Ages:
    """At each age, the noise with which nine pairs in ten show no change."""
    apart, _, band = pairs_of(people)
    reach = np.array([np.quantile(apart[band == number], LEVEL) for number in range(len(noise.AGES))])
    return reach / (2**0.5 * critical_value(LEVEL, noise.FREEDOM))


def noise_tables(people: Ages) -> Iterator[str]:
    apart, _, band = pairs_of(people)
    rows = []
    for number, (age, fitted, used) in enumerate(zip(noise.AGES, fit_noise(people), noise.YEARS, strict=True)):
        own, smallest = apart[band == number], compare_ages([age], [age]).smallest_detectable
        rows.append([age, len(own), f"{np.mean(own**2 / 2) ** 0.5:.1f}", f"{fitted:.2f}", used, f"{smallest:.1f}"])
    header = ["Looks about", "Pairs", "Standard deviation", "Fitted scale", "Scale in use", "Smallest detectable"]
    yield table(f"Noise in {people.size:,} LFW photos of {len(people)} people", header, rows)

    scores = []
    for fitted, held_out in ((people[::2], people[1::2]), (people[1::2], people[::2])):
        apart, middle, _ = pairs_of(held_out)
        scores += list(apart / np.interp(middle, noise.AGES, fit_noise(fitted)) / 2**0.5)
    levels = (0.8, 0.9, 0.95, 0.99)
    shares = [f"{np.mean(np.array(scores) > critical_value(level, noise.FREEDOM)):.1%}" for level in levels]
    header = ["Level", *(f"{level:.0%}" for level in levels)]
    yield table("Fitted on half the people, tried on the others", header, [["Change declared", *shares]])


def declared(differences: Sequence[Difference]) -> str:
    return f"{np.mean([difference.verdict != Verdict.NO_CHANGE for difference in differences]):.1%}"


def repeats_table(people: Ages) -> str:
    rng, rows = np.random.default_rng(0), []
    for count in (2, 3):
        drawn = [rng.permutation(person) for person in people for _ in range(10)]
        apart = [(list(ages[:count]), list(ages[-count:])) for ages in drawn]
        bursts = [([ages[0]] * count, [ages[-1]] * count) for ages in drawn]
        cases = [(apart, False), (apart, True), (bursts, False)]
        rows.append([count, *(declared([compare_ages(*s, separate_occasions=o) for s in sides]) for sides, o in cases)])
    header = ["Photos a side", "Different occasions", "The same with --separate-occasions", "Copies of one photo"]
    return table("Change declared in unchanged LFW people, at 90%", header, rows)


def fgnet_table(estimator: Estimator, folder: Path) -> str:
    dataset, albums = read_dataset(folder), defaultdict(list)
    looks = apparent_ages(estimator, [dataset.source(sample) for sample in dataset.samples])
    for sample, age in zip(dataset.samples, looks, strict=True):
        albums[sample.person].append((sample.age, age))
    rows = []
    for title, years in (("At most 1", (0, 1)), ("10", (10,))):
        for who, youngest in (("All", 0), ("Adults", ADULT)):
            pairs = [
                (person, compare_ages([early[1]], [late[1]]).verdict)
                for person, album in albums.items()
                for early, late in combinations(sorted(album), 2)
                if late[0] - early[0] in years and early[0] >= youngest
            ]
            verdicts = [verdict for _, verdict in pairs]
            older, younger = verdicts.count(Verdict.OLDER), verdicts.count(Verdict.YOUNGER)
            share = f"{(older + younger) / len(pairs):.1%}"
            rows.append([title, who, len(pairs), len(dict(pairs)), share, older, younger])
    header = ["Years apart", "Who", "Pairs", "People", "Change declared", "Older", "Younger"]
    return table("Two FG-NET photos of one person, at 90%", header, rows)


def studies_table(lfw: Ages | None, true_ages: Ages, looks: Ages) -> str:
    rng = np.random.default_rng(0)

    def studies(draw: Callable[[int], Ages]) -> dict[str, Callable[[int], Difference]]:
        def alone(count: int) -> Difference:
            return group_changes({"a": draw(count).tolist()}, STUDY_LEVEL)["a"]

        def controlled(count: int) -> Difference:
            pairs = (draw(2 * count) + np.array([0, 2])).tolist()  # both groups drift, as under a new lamp
            return against_control({"a": pairs[:count], "b": pairs[count:]}, "b", STUDY_LEVEL)["a"]

        return {"one group": alone, "against a control": controlled}

    def gap(count: int) -> Difference:
        # One group is drawn older than the other, so that the drift to the middle would pass for a difference.
        drawn = rng.choice(len(true_ages), 2 * count, replace=False)
        drawn = drawn[np.argsort(true_ages[drawn] + rng.normal(0, 20, 2 * count))]
        groups = ["a"] * count + ["b"] * count
        return age_gaps(true_ages[drawn], looks[drawn], groups, "a", STUDY_LEVEL).against_reference["b"]

    sources = {"Normal noise of 8 years": lambda count: rng.normal(45, 8, (count, 2))}
    if lfw is not None:
        sources["LFW photos"] = lambda count: rng.permuted(rng.choice(lfw, count, replace=False), axis=1)[:, :2]
    kinds = {f"{source}, {kind}": run for source, draw in sources.items() for kind, run in studies(draw).items()}
    kinds["APPA-REAL val, gap between an older and a younger group"] = gap
    counts = (5, 20, 100)
    rows = [[name, *(declared([run(n) for _ in range(TRIALS)]) for n in counts)] for name, run in kinds.items()]
    header = ["People in a group", *map(str, counts)]
    return table(f"Effect found in {TRIALS:,} simulated studies that have none, at 95%", header, rows)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--lfw", type=click.Path(exists=True, file_okay=False, path_type=Path), help="A folder for each person.")
def main(data: Path, lfw: Path | None) -> None:
    """Print Markdown tables. DATA holds fgnet/ and appa-real/; with --lfw, the default noise is measured too."""
    estimator = Estimator(cropped=True)
    people = lfw_ages(estimator, lfw) if lfw else None
    if people is not None:
        click.echo("\n".join([*noise_tables(people), repeats_table(people)]))
    click.echo(fgnet_table(estimator, data / "fgnet"))
    appa = read_dataset(data / "appa-real" / "val.csv")
    samples = appa.samples[:GAP_PHOTOS]
    looks = apparent_ages(estimator, [appa.source(sample) for sample in samples])
    click.echo(studies_table(people, np.array([sample.age for sample in samples]), looks))


if __name__ == "__main__":
    main()
