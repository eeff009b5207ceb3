"""Error and coverage on the test sets, with default settings, from the file."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.contender import Contender
from benchmarks.reliability import AGES, plot_reliability
from benchmarks.tables import table
from howold.ages import BAND_STARTS, Distribution
from howold.datasets import DataSet, Sample, read_dataset
from howold.faces.location import prominence
from howold.scoring.bootstrap import DRAWS, number_people

BANDS = list(pairwise([*BAND_STARTS, math.inf]))
_OPTIONS = ["--quick", "--distribution", *(f"--over={age}" for age in AGES)]


@dataclass(frozen=True)
class Judged:
    """A labelled picture and the row of its large central face, if one was found."""

    sample: Sample
    row: dict | None
    apparent: bool = False

    @property
    def truth(self) -> float:
        return self.sample.apparent_age if self.apparent else self.sample.age

    @property
    def estimate(self) -> tuple[float, ...]:
        """The age, then the ends of its interval."""
        columns = ("apparent_age", "apparent_low", "apparent_high") if self.apparent else ("age", "age_low", "age_high")
        return tuple(self.row.get(column, math.nan) for column in columns)


def measure(ours: Contender, peer: Contender, data: Path, work: Path) -> Iterator[str]:
    samples = {
        "UTKFace": read_dataset(data / "utkface" / "test"),
        "FG-NET": read_dataset(data / "fgnet"),
        "APPA-REAL real": read_dataset(data / "appa-real" / "test.csv"),
        "All-Age-Faces": read_dataset(data / "all-age-faces" / "test.csv"),
    }
    sets, theirs = _judge_sets(ours, samples, *_OPTIONS), _judge_sets(peer, samples)

    header = ["", "Pictures", "Face found", *_FIGURES, "Peer: found", "Peer: MAE"]
    rows = [
        [name, f"{len(s):,}", _share_found(s), *_figures(s), _share_found(theirs[name]), _figures(theirs[name])[0]]
        for name, s in sets.items()
    ]
    yield table("Error and coverage", header, rows)
    yield _by_band("By predicted age: coverage (faces)", sets, lambda j: j.row and round(j.estimate[0]), _coverage_cell)
    yield _by_band("By true age: MAE, bias, coverage (found/pictures)", sets, lambda j: round(j.truth), _error_cell)
    yield _by_group(sets["UTKFace"])
    yield _levels(sets)
    yield _teenagers_passed([j for name in ("FG-NET", "APPA-REAL real") for j in _found(sets[name])])
    yield _degraded(ours, samples["APPA-REAL real"], work)
    pooled = [j for name in ("UTKFace", "FG-NET", "APPA-REAL real") for j in _found(sets[name])]
    yield plot_reliability([j.truth for j in pooled], [j.row for j in pooled], work / "reliability.png")


def _judge_sets(contender: Contender, samples: dict[str, DataSet], *options: str) -> dict[str, list[Judged]]:
    sets = {}
    for name, labelled in samples.items():
        sets[name] = _judge(contender, labelled, *options)
        if labelled.samples[0].apparent_age:
            sets[name.replace("real", "apparent")] = [Judged(j.sample, j.row, apparent=True) for j in sets[name]]
    return sets


def _judge(contender: Contender, dataset: DataSet, *options: str) -> list[Judged]:
    paths = [dataset.source(sample) for sample in dataset.samples]
    faces = contender.faces(sorted({path.parent for path in paths}), *options)
    return [Judged(sample, _central(faces[path], path)) for sample, path in zip(dataset.samples, paths, strict=True)]


def _central(rows: list[dict], picture: Path) -> dict | None:
    with Image.open(picture) as image:
        size = image.size
    boxes = [(row["x"], row["y"], row["x"] + row["width"], row["y"] + row["height"]) for row in rows]
    return rows[np.argmax([prominence(box, size) for box in boxes])] if rows else None


def _found(group: Sequence[Judged]) -> list[Judged]:
    return [judged for judged in group if judged.row]


def _share_found(group: Sequence[Judged]) -> str:
    return f"{len(_found(group)) / len(group):.1%}"


_FIGURES = ["MAE", "Bias", "90% coverage", "Width"]


def _figures(group: Sequence[Judged]) -> list[str]:
    truth, age, low, high = np.array([(judged.truth, *judged.estimate) for judged in _found(group)]).T
    error, covered = age - truth, (low <= truth) & (truth <= high)
    return [f"{abs(error).mean():.2f}", f"{error.mean():+.1f}", f"{covered.mean():.1%}", f"{(high - low).mean():.1f}"]


def _coverage_cell(group: Sequence[Judged]) -> str:
    return f"{_figures(group)[2]} ({len(group)})"


def _error_cell(group: Sequence[Judged]) -> str:
    return f"{', '.join(_figures(group)[:3])} ({len(_found(group))}/{len(group)})"


def _by_band(title: str, sets: dict[str, list[Judged]], age_of: Callable, cell: Callable) -> str:
    rows = []
    for start, end in BANDS:
        groups = [[j for j in s if age_of(j) is not None and start <= age_of(j) < end] for s in sets.values()]
        name = f"{start}-{end - 1}" if end < math.inf else f"{start}+"
        rows.append([name, *(cell(group) if _found(group) else "" for group in groups)])
    return table(title, ["Age", *sets], rows)


def _by_group(utkface: list[Judged]) -> str:
    """Groups differ in age, and error grows with age, so one age range is shown beside the whole."""
    rows = []
    for field in ("gender", "race"):
        for name in sorted({j.sample.groups.get(field) for j in utkface} - {None}):
            group = [j for j in utkface if j.sample.groups.get(field) == name]
            adults = [j for j in group if 20 <= j.truth < 50]
            rows.append([name, f"{len(group):,}", _share_found(group), *_figures(group), _error_cell(adults)])
    header = ["Group", "Pictures", "Face found", *_FIGURES, "Ages 20-49: MAE, bias, coverage"]
    return table("By UTKFace's gender and race labels", header, rows)


def _levels(sets: dict[str, list[Judged]]) -> str:
    levels, rows = (0.5, 0.8, 0.95, 0.99), []
    for name, judged in sets.items():
        pairs = [(j.truth, Distribution(j.row["apparent_" * j.apparent + "distribution"])) for j in _found(judged)]
        inside = [[d.interval(level)[0] <= truth <= d.interval(level)[1] for truth, d in pairs] for level in levels]
        rows.append([name, *(f"{share:.1%}" for share in np.mean(inside, axis=1))])
    return table("Coverage at other levels", ["", *(f"{level:.0%}" for level in levels)], rows)


def _teenagers_passed(judged: list[Judged]) -> str:
    """At the age limit that passes 90% of those aged 25 to 35. Each draw of people sets its own limit."""
    truth, age = np.array([(j.truth, j.estimate[0]) for j in judged]).T
    teenager, adult = (truth >= 13) & (truth < 18), (truth >= 25) & (truth < 36)
    people = number_people(j.sample.identity for j in judged)

    def passed(times: np.ndarray) -> tuple[float, float]:
        limit = np.quantile(age[adult].repeat(times[adult]), 0.1)
        return np.average(age[teenager] >= limit, weights=times[teenager]), limit

    count, rng = people.max() + 1, np.random.default_rng(0)
    draws = [passed(np.bincount(rng.integers(count, size=count), minlength=count)[people])[0] for _ in range(DRAWS)]
    (share, limit), (low, high) = passed(np.ones_like(people)), np.percentile(draws, [2.5, 97.5])
    return (
        f"On FG-NET and APPA-REAL, a limit of {limit:.1f} passes 90% of {adult.sum()} faces aged 25 to 35, "
        f"and {share:.1%} ({low:.1%} to {high:.1%}) of {teenager.sum()} aged 13 to 17.\n"
    )


def _degraded(ours: Contender, dataset: DataSet, work: Path) -> str:
    """APPA-REAL's faces are about 165 px in pictures of 256."""
    changes: dict[str, Callable[[Image.Image], Image.Image]] = {
        **{f"Faces of about {px} px": lambda im, px=px: im.resize((px * 256 // 165,) * 2) for px in (48, 28, 12)},
        **{f"Blur of {px} px": lambda im, px=px: im.filter(ImageFilter.GaussianBlur(px)) for px in (3, 8)},
    }
    rows = []
    for name, change in changes.items():
        copies = replace(dataset, folder=work / "degraded" / name)
        for sample in dataset.samples:
            copies.source(sample).parent.mkdir(parents=True, exist_ok=True)
            change(Image.open(dataset.source(sample))).save(copies.source(sample), quality=90)
        judged = _judge(ours, copies, "--min-size=0")
        rows.append([name, _share_found(judged), *_figures(judged)])
    return table("APPA-REAL real age, made small or blurred (`--min-size 0`)", ["", "Face found", *_FIGURES], rows)
