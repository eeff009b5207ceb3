"""Pictures in tar, zip and Parquet files: in order, at random, and with every fault reported."""

import gzip
import io
import pickle
import random
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from conftest import HOPPER
from pyarrow import parquet

from howold.media import members, open_picture
from howold.media.archives import index_archive, stream_archive

JPEG = HOPPER.read_bytes()


def pack(path, files, **options):
    """Writes a dict of names and contents as the kind of archive that the suffix names."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", options.get("method", zipfile.ZIP_DEFLATED)) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif path.suffix == ".parquet":
        rows = [{"image": {"bytes": content, "path": name}} for name, content in files.items()]
        parquet.write_table(pa.Table.from_pylist(rows), path, **options)
    else:
        with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
            for name, content in files.items():
                (info := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return path


def streamed(path):
    return list(stream_archive(str(path)))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip", "a.parquet"])
def test_members_are_the_same_in_order_and_at_random(name, tmp_path):
    rng = random.Random(0)
    files = {f"{'é' * 60}/{number}.jpg": rng.randbytes(rng.randrange(1, 200_000)) for number in range(50)}
    path = pack(tmp_path / name, files, row_group_size=35)
    assert [member.read() for member in streamed(path)] == list(files.values())
    pairs = rng.sample(list(zip(pickle.loads(pickle.dumps(index_archive(path))), files.values(), strict=True)), 50)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda pair: pair[0].read() == pair[1], pairs))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.xz", "a.zip"])
def test_labels_beside_a_picture_are_its_fields(name, tmp_path):
    files = {"a.json": b'{"age": 30}', "a.jpg": JPEG, "b": JPEG, "a.cls": b"7\n", "__MACOSX/._a.jpg": b"x"}
    first, second = index_archive(pack(tmp_path / name, files))
    assert (first.key, first.fields, first.file) == ("a", {"age": 30, "cls": 7}, f"{tmp_path / name}::a.jpg")
    assert not second.fields and open_picture(second).width == open_picture(HOPPER).width


def test_parquet_gives_keys_fields_and_errors_for_nulls(tmp_path):
    table = pa.table({"id": [7, 8], "data": [JPEG, None], "sha": [b"12", b"34"], "age": [30, 31]})
    parquet.write_table(table, path := tmp_path / "a.parquet")
    first, second = index_archive(path)
    assert (first.key, first.fields["age"], first.read()) == (7, 30, JPEG)
    assert second.file == f"{path}::1" and "null" in second.error


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip", "a.parquet"])
def test_an_archive_cut_off_anywhere_gives_an_error(name, tmp_path):
    rng = random.Random(0)
    whole = pack(path := tmp_path / name, {f"{n}.jpg": rng.randbytes(1024) for n in range(4)}).read_bytes()
    end = 4 * 1536 + 1 if name == "a.tar" else len(whole)  # a tar's padding holds nothing
    for length in [*range(0, end, 256), end - 1]:
        path.write_bytes(whole[:length])
        assert streamed(path)[-1].error, length


def test_joined_tars_are_read_to_the_end(tmp_path):
    parts = [pack(tmp_path / "a.tar", {f"{name}.jpg": name.encode()}).read_bytes() for name in "ab"]
    for content in (b"".join(parts), b"".join(map(gzip.compress, parts))):
        (path := tmp_path / "both").write_bytes(content)
        assert [m.read() for m in streamed(path)] == [m.read() for m in index_archive(path)] == [b"a", b"b"]


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_what_is_not_read_is_an_error_and_the_rest_go_on(name, tmp_path, monkeypatch):
    monkeypatch.setattr(members, "MAX_BYTES", 2**20)
    files = {"a.mp4": b"", "b": b"PK\3\4", "c.dng": b"", "d.png": bytes(2**21), "e.jpg": JPEG}
    *errors, last = streamed(pack(tmp_path / name, files))
    for member, cause in zip(errors, ["a video", "an archive inside", "camera raw", "over the limit"], strict=True):
        assert cause in member.error
    assert last.read() == JPEG


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip64_is_read_unless_it_is_encrypted_or_understates_a_size(method, tmp_path, monkeypatch):
    whole = pack(path := tmp_path / "a.zip", {"a.jpg": JPEG}, method=method).read_bytes()
    entry = whole.rindex(b"PK\1\2")
    for at, value, cause in [(entry + 8, 1, "encrypted"), (entry + 25, 0, "damaged")]:
        path.write_bytes(whole[:at] + bytes([value]) + whole[at + 1 :])
        assert cause in streamed(path)[0].error
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    assert [m.read() for m in streamed(pack(path, {"a.jpg": JPEG, "b.jpg": JPEG}, method=method))] == [JPEG] * 2
