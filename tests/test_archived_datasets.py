"""Labelled pictures in tar shards, zip files and Parquet files."""

import io
import json
import pickle
import tarfile
import zipfile

import pyarrow as pa
import pytest
from conftest import COLLINS, HOPPER, run
from PIL import Image
from pyarrow import parquet
from test_datasets import written

import howold
from howold.datasets import DataSet, read_dataset
from howold.errors import DataError, PictureError
from howold.media import open_picture
from howold.media.archives import stream_archive
from howold.scoring import read_predictions


def png(age):
    """A picture whose width is its age, so that a label on the wrong picture shows."""
    Image.new("RGB", (age, 4)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pack(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    files = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def hub_file(path, ages, *, paths=None, classes=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    images = [age and {"bytes": png(age), "path": paths and paths[n]} for n, age in enumerate(ages)]
    features = {column: {"_type": "ClassLabel", "names": names} for column, names in (classes or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table({"image": images, **columns}, metadata=metadata), path)
    return path


def ages(data, **options):
    """Checks each label against its picture, also once the data set has been stored or pickled."""
    dataset = read_dataset(data, **options)
    stored = DataSet.from_dict(json.loads(json.dumps(dataset.to_dict())))
    for copy in (dataset, stored, pickle.loads(pickle.dumps(dataset))):
        assert [open_picture(copy.source(sample)).width for sample in copy.samples] == [s.age for s in copy.samples]
    assert len(set(map(dataset.picture_key, dataset.samples))) == len(dataset.samples)
    return sorted(sample.age for sample in dataset.samples)


PICTURES = {"a.png": png(20), "b.png": png(31)}
TABLE = "file,age\na.png,20\nB.PNG,31\n"


@pytest.mark.parametrize("name", ["data.zip", "data.tar", "data.tar.gz"])
@pytest.mark.parametrize(
    "files",
    [
        PICTURES | {"a.json": '{"Age": 20, "box": [1]}', "b.json": '{"meta": {"age": 31}}', "a.cls": "1"},
        PICTURES | {"a.cls": "20", "b.cls": "31", "a.txt": "file,age\nb.png,9\n"},
        PICTURES | {"ages.csv": TABLE},
        {f"top/{name}": content for name, content in (PICTURES | {"labels.csv": TABLE}).items()} | {"__MACOSX/._a": ""},
        {"set/001A20.png": png(20), "set/002A31.png": png(31), "set/README.txt": "Hello"},
    ],
    ids=["json", "cls", "table", "table in a folder", "names"],
)
def test_labels_inside_an_archive(name, files, tmp_path):
    assert ages(pack(tmp_path / name, files)) == ages(tmp_path) == [20, 31]
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("table", ["key,age\na,20\nb,31\n", TABLE])
def test_a_table_beside_the_shards(table, tmp_path):
    for number, (name, content) in enumerate(PICTURES.items()):
        pack(tmp_path / f"{number}.tar", {name: content})
    (tmp_path / "labels.csv").write_text(table)
    assert ages(tmp_path) == ages(tmp_path / "labels.csv") == [20, 31] and ages(tmp_path / "1.tar") == [31]


def test_each_shard_may_have_its_own_table_and_repeat_keys(tmp_path):
    for age in (20, 31):
        pack(tmp_path / f"{age}.tar", {"0.png": png(age)})
        parquet.write_table(pa.table({"key": ["0"], "age": [age]}), tmp_path / f"{age}.parquet")
    assert ages(tmp_path) == [20, 31]


def test_a_name_that_is_in_two_shards_is_refused(tmp_path):
    pack(tmp_path / "0.tar", PICTURES), pack(tmp_path / "1.tar", PICTURES)
    (tmp_path / "labels.csv").write_text(TABLE)
    with pytest.raises(DataError, match=r"a\.png could be .*0\.tar::a\.png or"):
        read_dataset(tmp_path).check_pictures()


def test_splits_in_a_zip(tmp_path):
    files = {"train/1.png": png(20), "test/1.png": png(31)}
    files |= {"train_gt.csv": "image,age\n1.png,20\n", "test_gt.csv": "image,age\n1.png,31\n"}
    path = pack(tmp_path / "lap.zip", files)
    assert (ages(path), ages(path, split="train"), ages(f"{path}::train_gt.csv")) == ([31], [20], [20])
    path = pack(tmp_path / "names.zip", {"train/001A20.png": png(20), "test/002A31.png": png(31)})
    assert (ages(path), ages(path, split="train"), ages(f"{path}::test")) == ([20, 31], [20], [31])


def test_parquet_shards_are_split_by_file_name(tmp_path):
    shards = {"train-00000-of-00002": 10, "train-00001-of-00002": 11, "validation-00000": 20, "test-00000": 30}
    for name, age in shards.items():
        hub_file(tmp_path / "data" / f"{name}.parquet", [age], age=[age])
    assert [ages(tmp_path, split=split) for split in ("train", "val", "test")] == [[10, 11], [20], [30]]


def test_nothing_is_fitted_to_test_shards_that_were_not_named(tmp_path):
    path = hub_file(tmp_path / "test-00000.parquet", [30], age=[30])
    with pytest.raises(DataError, match="only a test split"):
        read_dataset(tmp_path, split="train")
    assert ages(path, split="train") == [30]


def test_a_class_index_is_never_an_age(tmp_path):
    classes = {"age": ["0-2", "3-9", "more than 70"], "gender": ["Male", "Female"]}
    path = hub_file(tmp_path / "a.parquet", [5, 80], age=[1, 2], gender=[1, 0], classes=classes)
    found = [(sample.age, sample.band, sample.groups["gender"]) for sample in read_dataset(path).samples]
    assert found == [(None, (3, 9), "Female"), (None, (70, 120), "Male")]
    assert ages(hub_file(path, [31], label=[1], classes={"label": ["020", "031"]})) == [31]
    for columns, cause in [
        ({"age": [1], "classes": {"age": ["0", "1", "2"]}}, "'class 1' is not a number"),
        ({"age": [-1], "classes": classes}, "has no age"),
        ({"label": [1]}, "no column named age or apparent_age; it has label"),
    ]:
        with pytest.raises(DataError, match=cause):
            read_dataset(hub_file(path, [5], **columns))


def test_the_file_names_in_parquet_give_ages_and_are_checked(tmp_path):
    names = ["001A20.JPG", "002A31.JPG"]
    assert ages(hub_file(tmp_path / "a.parquet", [20, 31], paths=names)) == [20, 31]
    with pytest.raises(DataError, match="contradict the file names"):
        read_dataset(hub_file(tmp_path / "a.parquet", [20, 31], paths=names, age=[6, 17]))


def test_a_null_picture_is_an_unreadable_sample(tmp_path):
    dataset = read_dataset(hub_file(tmp_path / "a.parquet", [None, 31], age=[20, 31]))
    dataset.check_pictures()
    with pytest.raises(PictureError, match="null"):
        open_picture(dataset.source(dataset.samples[0]))


def test_a_damaged_or_unlabelled_archive_is_refused(tmp_path):
    path = pack(tmp_path / "a.tar", PICTURES | {"a.cls": "20"})
    with pytest.raises(DataError, match=r"a\.tar::b\.png has no age"):
        read_dataset(path)
    with pytest.raises(DataError, match=r"no table of labels.*KEY\.json"):
        read_dataset(pack(path, PICTURES))
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(DataError, match="damaged or cut off"):
        read_dataset(path)


def test_rows_about_an_archive_match_its_labels(tmp_path):
    def errors(rows, truth):
        run = read_predictions(rows, truth)
        return (run.models["model"].real[:, 0] - [sample.age for sample in run.dataset.samples]).tolist()

    def rows(*paths):
        members = [member for path in paths for member in stream_archive(str(path))]
        return [{"file": m.file, "key": m.key, "age": open_picture(m).width} for m in members]

    shards = [pack(tmp_path / "tars" / f"{age}.tar", {"0.png": png(age), "0.cls": str(age)}) for age in (20, 31)]
    assert errors(rows(*shards), tmp_path / "tars") == [0, 0] and errors(rows(*shards), shards[1]) == [0]
    with pytest.raises(DataError, match="no file in"):
        errors(rows(shards[0]), shards[1])
    packed = pack(tmp_path / "a.zip", {"set/001A20.png": png(20)})
    assert errors(rows(packed), packed) == [0]
    # An id is no row number.
    table = hub_file(tmp_path / "a.parquet", [20, 31], id=[1, 0], age=[20, 31])
    by_id = [{"key": 0, "age": 31}, {"key": 1, "age": 20}]
    assert errors(rows(table), table) == errors(by_id, table) == errors(rows(table), by_id) == [0, 0]


def test_a_benchmark_gives_the_same_figures_from_any_container(tmp_path):
    photos = {"a.jpg": HOPPER.read_bytes(), "b.jpg": COLLINS.read_bytes(), "c.jpg": b"damaged"}
    files = photos | {"labels.csv": "file,age\na.jpg,77\nb.jpg,42\nc.jpg,5\n"}
    rows = pa.table({"image": [*list(photos.values())[:2], None], "age": [77, 42, 5]})
    parquet.write_table(rows, tmp_path / "rows.parquet")
    shard = pack(tmp_path / "shard.tar", photos | {"a.cls": "77", "b.cls": "42", "c.cls": "5"})
    decoded = [{"image": Image.open(HOPPER), "age": 77}, {"image": Image.open(COLLINS), "age": 42}, {"age": 5}]
    containers = [pack(tmp_path / "set.zip", files), shard, tmp_path / "rows.parquet", rows, decoded]
    folder = written(tmp_path / "folder", files)
    expected, *found = (howold.bench(data, "default").metrics["default"] for data in [folder, *containers])
    assert expected["failures"] == {"error": 1}
    assert [(one["mae"], one["failures"]) for one in found] == [(expected["mae"], expected["failures"])] * len(found)


def test_the_rows_of_howold_estimate_are_scored_against_the_archives(tmp_path, hopper_face):
    photo = HOPPER.read_bytes()
    pack(tmp_path / "set" / "0.tar", {"a.jpg": photo, "a.cls": "70"})
    parquet.write_table(pa.table({"image": [photo], "id": ["-b"], "age": [70]}), tmp_path / "set" / "1.parquet")
    run("estimate", tmp_path / "set", "-o", tmp_path / "ours.csv")
    for truth in (tmp_path / "set", [{"key": "a", "age": 70}, {"key": "-b", "age": 70}]):
        found = howold.score(tmp_path / "ours.csv", truth=truth).metrics["ours"]
        assert found["n"] == 2 and found["mbe"] == pytest.approx(hopper_face.age - 70, abs=0.1)
