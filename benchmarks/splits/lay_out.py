"""Copies public data sets into the folders that the benchmarks read, split by the lists beside this file."""

import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import click

LISTS = Path(__file__).parent
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def listed(name: str) -> list[str]:
    return (LISTS / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def copy(names: Collection[str], found: Mapping[str, Path], folder: Path) -> None:
    if missing := [name for name in names if name not in found]:
        raise click.ClickException(f"{len(missing):,} pictures for {folder} were not found, such as {missing[0]}")
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(found[name], folder / name)


def lay_out_utkface(source: Path, folder: Path) -> None:
    found = {path.name: path for path in source.rglob("*.chip.jpg")}
    val, test = listed("utkface/val"), listed("utkface/test")
    for split, names in {"val": val, "test": test, "train": found.keys() - {*val, *test}}.items():
        copy(names, found, folder / split)


def lay_out_all_age_faces(source: Path, folder: Path) -> None:
    """Its files are named by serial number and age, as in 00012A02.jpg."""
    if not (found := {path.name: path for path in sorted(source.glob("?????A??.jpg"))}):
        raise click.ClickException(f"{source} has no pictures named like 00012A02.jpg")
    copy(found, found, folder / "images")
    for split, last_digits in {"val": "0", "test": "12", "train": "3456789"}.items():
        rows = [f"images/{name},{int(name[6:8])}\n" for name in found if name[4] in last_digits]
        (folder / f"{split}.csv").write_text("".join(["file,age\n", *rows]), encoding="utf-8")


def lay_out_pets(sources: Iterable[Path], folder: Path) -> None:
    found = {}
    for source in sources:
        found |= {path.name: path for path in source.glob("Data/Train_Data/*/*")}
        for pattern in ("dataset/breed_dataset/*/*/*", "dataset/test_set/cats/*"):
            found |= {f"{path.parent.name}_{path.name}": path for path in source.glob(pattern)}
    for split in ("train", "val", "test"):
        copy(listed(f"pets/{split}"), found, folder / split)


@click.command()
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
@click.option("--utkface", type=FOLDER, help="Folder of UTKFace's aligned crops.")
@click.option("--all-age-faces", type=FOLDER, help="Folder of All-Age-Faces' original pictures.")
@click.option("--pets", type=FOLDER, multiple=True, help="Clone of a repository of cats and dogs. Give both.")
def main(data: Path, utkface: Path | None, all_age_faces: Path | None, pets: tuple[Path, ...]) -> None:
    """Lay out the data sets in DATA, with the splits behind howold's published figures."""
    shutil.copytree(LISTS / "detection", data / "detection", dirs_exist_ok=True)
    if utkface:
        lay_out_utkface(utkface, data / "utkface")
    if all_age_faces:
        lay_out_all_age_faces(all_age_faces, data / "all-age-faces")
    if pets:
        lay_out_pets(pets, data / "pets")


if __name__ == "__main__":
    main()
