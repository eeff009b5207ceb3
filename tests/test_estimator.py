import io
import itertools
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, ROCKET, head
from PIL import Image, ImageFilter, ImageSequence

import howold
from howold.network import BUNDLED, choose_provider
from howold.parallel import usable_cores


def test_the_example_gives_its_stored_answer(hopper_face):
    assert tuple(hopper_face.box) == pytest.approx((173, 112, 183, 222), abs=4)
    assert (hopper_face.age, *hopper_face.interval) == pytest.approx((85.3, 71.9, 100), abs=1)
    assert hopper_face.apparent_age == pytest.approx(76.6, abs=1)
    assert hopper_face.decide(18) == "over" and hopper_face.probability_over(18) > 0.999
    assert hopper_face.distribution.sum() == pytest.approx(1)


def test_the_level_is_the_users(hopper_face):
    (face,) = howold.estimate(HOPPER, level=0.5)
    assert face.interval == hopper_face.interval_at(0.5) != hopper_face.interval
    assert face.apparent_interval == hopper_face.apparent_interval_at(0.5)


def test_results_survive_pickling(hopper_face):
    result = pickle.loads(pickle.dumps(howold.estimate(HOPPER)))
    assert result == [hopper_face] and result.file == str(HOPPER)


@pytest.mark.parametrize(
    "source",
    [ROCKET, Image.new("RGB", (640, 480), "tan"), np.random.default_rng(0).integers(256, size=(480, 640, 3))],
    ids=["scenery", "blank", "noise"],
)
def test_no_face_no_age(source):
    result = howold.estimate(source, thorough=True)
    assert result == howold.estimate(source) == [] and result.skipped_faces == 0


@pytest.mark.parametrize("side", [48, 100, 272, 273, 545, 800, 1500, 2000])
def test_a_face_that_fills_the_picture_is_found_once(side, hopper, hopper_face):
    (face,) = howold.estimate(hopper.resize((side, side), box=(150, 105, 382, 337)))
    assert face.interval[0] < hopper_face.age < face.interval[1] + 1


def test_the_small_faces_of_a_large_group_are_found_largest_first():
    scene = Image.new("RGB", (4000, 3000), "grey")
    sizes = [30, 36, 44, 52, 60, 80] * 5
    for n, size in enumerate(sizes):
        scene.paste(head(size), (100 + n % 6 * 720, 100 + n // 6 * 540))
    areas = [face.box.width * face.box.height for face in howold.estimate(scene)]
    assert len(areas) == len(sizes)
    assert np.sqrt(areas) == pytest.approx(sorted(sizes, reverse=True), rel=0.15)


@pytest.mark.parametrize("canvas", [(40, 40), (320, 240), (640, 480), (1280, 720)])
def test_a_tiny_face_is_counted_not_judged(canvas):
    scene = Image.new("RGB", canvas, "grey")
    scene.paste(head(18), (4, 4))
    result = howold.estimate(scene)
    assert result == [] and result.small_faces == 1
    assert len(howold.estimate(scene, min_size=10)) == 1


def test_a_thorough_scan_finds_a_distant_face_beside_a_near_one(hopper):
    scene = Image.new("RGB", (4000, 3000), "grey")
    scene.paste(hopper.resize((1536, 1800)), (200, 900))
    scene.paste(head(27), (3000, 500))
    near, distant = howold.estimate(scene, thorough=True)
    assert near == howold.estimate(scene)[0] and distant.box.x > 3000


def test_the_least_score_is_adjustable(hopper_face):
    assert howold.estimate(HOPPER, min_score=0.99) == []
    unsure = howold.estimate(HOPPER, min_score=0)
    assert unsure[0].box == pytest.approx(hopper_face.box, abs=2) and 0.1 <= min(face.score for face in unsure) < 0.6


def test_small_and_blurred_faces_get_wider_intervals(hopper, hopper_face):
    for worse in (head(26), hopper.filter(ImageFilter.GaussianBlur(8))):
        (face,) = howold.estimate(worse)
        assert np.ptp(face.interval) > 1.3 * np.ptp(hopper_face.interval)


def test_cropped_gives_exactly_one_face(hopper, hopper_face):
    assert howold.estimate(hopper, cropped=True) == [hopper_face]
    hopper.paste(head(60), (0, 0))
    assert len(howold.estimate(hopper)) == 2
    result = howold.estimate(hopper, cropped=True)
    assert (len(result), result.skipped_faces) == (1, 1)
    (assumed,) = howold.estimate(hopper.crop((150, 105, 382, 337)), cropped=True, min_score=1)
    assert assumed.box == (0, 0, 232, 232) and assumed.score is None and assumed.age > 60


def test_eight_threads_match_a_serial_run():
    estimator, sources = howold.Estimator(), [HOPPER, COLLINS, ROCKET, head(40)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(estimator.estimate, sources)) == list(map(estimator.estimate, sources))


def test_a_stream_keeps_its_order_and_outlives_bad_input(hopper, hopper_face):
    results = list(howold.Estimator().stream([HOPPER, b"junk", np.asarray(hopper), HOPPER.parent]))
    assert results[0] == results[2] == [hopper_face]
    assert "not a picture" in results[1].error
    assert [result.file for result in results[3:]] == [str(COLLINS), str(HOPPER), str(ROCKET)]


def refilled(frames):
    buffer = np.array(frames[0])
    for frame in frames:
        buffer[:] = frame
        yield buffer


def animation(frames):
    frames[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=frames[1:])
    return ImageSequence.Iterator(Image.open(file))


def closed_after_use(opener):
    def sources(frames):
        for frame in frames:
            frame.save(file := io.BytesIO(), "BMP")
            with opener(file) as source:
                yield source
            file.close()

    return sources


@pytest.mark.parametrize("sources", [refilled, animation, closed_after_use(Image.open), closed_after_use(lambda f: f)])
def test_a_stream_takes_each_source_before_the_caller_moves_on(sources, hopper, hopper_face):
    frames = [hopper, Image.new("RGB", hopper.size)] * 4
    results = list(howold.Estimator().stream(sources(frames)))
    assert results == [[hopper_face], []] * 4 and not any(result.error for result in results)


def test_a_lone_source_is_one_input_not_many(hopper):
    for source in (str(HOPPER), HOPPER.read_bytes(), np.asarray(hopper), hopper):
        assert [len(result) for result in howold.Estimator().stream(source)] == [1]


def test_a_stream_reads_only_a_little_ahead():
    taken = itertools.count()
    endless = (HOPPER for _ in taken)
    assert len(list(itertools.islice(howold.Estimator().stream(endless, workers=2), 5))) == 5
    assert next(taken) <= 5 + 8


def test_a_drawing_is_a_captioned_copy_without_metadata(hopper_face):
    blank = Image.new("RGB", (512, 600))
    blank.info["comment"] = b"private"
    drawn = howold.draw(blank, [hopper_face])
    above_the_box = np.asarray(drawn)[: hopper_face.box.y - 1]
    assert (above_the_box.min(axis=2) > 240).sum() > 200  # white text
    assert not drawn.info and blank.info and blank.getbbox() is None


def test_estimating_loads_nothing_heavy_and_turns_telemetry_off():
    script = (
        "import os, sys, json; os.environ.pop('ORT_DISABLE_TELEMETRY', None); import howold; "
        "howold.estimate(sys.argv[1]); print(json.dumps([os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules]))"
    )
    telemetry_off, *modules = json.loads(subprocess.check_output([sys.executable, "-c", script, HOPPER]))
    assert telemetry_off == "1"
    assert not {"torch", "scipy", "tqdm", "click", "pillow_heif", "ssl"} & set(modules)


def model_with(tmp_path, old, new):
    (path := tmp_path / "model.onnx").write_bytes((BUNDLED / "age.onnx").read_bytes().replace(old, new))
    return path


def test_a_model_file_loads_by_path(hopper_face):
    assert howold.estimate(HOPPER, model=BUNDLED / "age.onnx") == [hopper_face]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda folder: "defualt", "no model 'defualt': give default"),
        (lambda folder: HOPPER, "cannot load"),
        (lambda folder: BUNDLED / "detector.onnx", "kind 'detector'"),
        (lambda folder: model_with(folder, b'{"format":2', b'{"format":9'), "format 9.*upgrade howold"),
        (lambda folder: model_with(folder, b"howold", b"stray_"), "not a howold model"),
        (lambda folder: model_with(folder, b'"margin"', b'"border"'), "incomplete"),
    ],
)
def test_a_wrong_model_is_refused_by_name(model, cause, tmp_path):
    with pytest.raises(howold.ModelError, match=cause):
        howold.Estimator(model(tmp_path))


def test_a_gpu_is_used_only_when_asked_for_and_never_silently_dropped():
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert [choose_provider(device, providers) for device in ("gpu", "cpu")] == providers
    with pytest.raises(howold.ModelError, match="onnxruntime-gpu"):
        choose_provider("gpu", ["AzureExecutionProvider", "CPUExecutionProvider"])


def test_the_bundled_files_are_small_enough_to_ship():
    assert sum(path.stat().st_size for path in BUNDLED.glob("*.onnx")) < 25e6


def test_an_error_names_its_file():
    with pytest.raises(howold.PictureError, match=r"nowhere\.jpg"):
        howold.estimate("nowhere.jpg")


@pytest.mark.skipif(not hasattr(os, "fork") or usable_cores() < 2, reason="needs fork and two cores")
def test_a_second_core_changes_no_answer_and_hangs_no_forked_child():
    script = f"""
import os, howold
from howold.network import BUNDLED, _on_two_cores
def ages(): return [howold.estimate({str(HOPPER)!r})[0].age for _ in range(5)]
alone = ages()
assert _on_two_cores.cache_info().currsize == 2
for kind in ("age", "detector"): _on_two_cores(BUNDLED / f"{{kind}}.onnx").result()
assert max(abs(age - alone[0]) for age in ages()) < 1e-3
if os.fork(): assert os.wait()[1] == 0
else: ages()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120, check=False).returncode == 0
