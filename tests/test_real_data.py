"""Checks on public photos that the repository does not hold."""

import numpy as np
import pytest

import howold
from howold.datasets import read_dataset
from howold.media import open_picture

FACE_COUNTS = {
    **{"one_face.jpg": 1, "one_face_rgba.png": 1, "two_faces.jpg": 2, "three_faces.jpg": 3, "five_faces.jpg": 5},
    **{"hopper.avif": 1, "hopper.webp": 1, "hopper_orientation_6.webp": 1},
}


def test_every_format_file_is_read_with_its_faces(data):
    results = [result for result in howold.Estimator().stream(data / "formats") if result.duration is None]
    assert len(results) == 38 and not any(result.error for result in results)
    assert {result.file.replace("\\", "/").split("/")[-1]: len(result) for result in results if result} == FACE_COUNTS


@pytest.mark.parametrize(
    ("name", "size"),
    [("heic/arrow.heic", (3024, 4032)), ("avif/rot1mir0.avif", (640, 427)), ("exif/Portrait_6.jpg", (1200, 1800))],
)
def test_camera_files_come_upright(name, size, data):
    assert open_picture(data / "formats" / name).whole().size == size


def test_colours_are_neither_inverted_nor_clipped(data):
    for name in ("pil_sample_cmyk.jpg", "tiff_strip_cmyk_jpeg.tif"):
        red, green, blue = np.asarray(open_picture(data / "formats/cmyk" / name).whole()).mean(axis=(0, 1))
        assert red > 1.3 * max(green, blue)
    little, big = (open_picture(data / "formats/16bit" / f"16bit.{order}cropped.tif").whole() for order in ("", "MM."))
    assert little.tobytes() == big.tobytes() and np.asarray(little).max() < 255


def test_a_cut_off_heic_is_an_error(data):
    with pytest.raises(howold.PictureError, match="cut off"):
        howold.estimate((data / "formats/heic/pug.heic").read_bytes()[:400_000])


@pytest.mark.parametrize(
    ("place", "worst_mae"),
    [("utkface/test", 4.45), ("fgnet", 3.65), ("appa-real/test.csv", 3.85)],
)
def test_accuracy_and_coverage_hold(place, worst_mae, data):
    dataset = read_dataset(data / place)
    samples = dataset.samples
    results = howold.Estimator(cropped=True).stream(map(dataset.source, samples))
    truth, age, low, high = np.array(
        [
            (s.apparent_age, face.apparent_age, *face.apparent_interval)
            if s.apparent_age
            else (s.age, face.age, *face.interval)
            for s, (face,) in zip(samples, results, strict=True)
            if face.score
        ]
    ).T
    assert len(truth) >= 0.99 * len(samples)
    assert abs(age - truth).mean() <= worst_mae
    assert 0.85 <= ((low <= truth) & (truth <= high)).mean() <= 0.97
