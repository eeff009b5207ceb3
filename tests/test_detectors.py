import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import COLLINS, HOPPER, ROCKET, head, run
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from PIL import Image

import howold
from howold.faces import Detection, load_detector
from howold.faces.location import typical_box, typical_landmarks
from howold.media import open_picture
from howold.network import BUNDLED

(_FOUND,) = load_detector().detect(open_picture(HOPPER))
CORNERS = tuple(map(round, _FOUND.box))
BOX = tuple(howold.Box.around(*CORNERS))
POINTS = _FOUND.landmarks.view(float).reshape(5, 2).tolist()


def boxes_only(image):
    return [BOX]


class WithLandmarks:
    terms = "anyone."

    def detect(self, image):
        image.paste("black", (0, 0, *image.size))  # must not reach the crop
        return [Detection(BOX, POINTS, 0.9)]


@pytest.mark.parametrize(
    ("options", "years", "decision"),
    [
        ({"boxes": [BOX]}, 1.5, "over"),
        ({"boxes": np.array([BOX]), "landmarks": [POINTS]}, 1e-3, "over"),
        ({"landmarks": [POINTS]}, 1e-3, "over"),
        ({"boxes": [Detection(BOX, POINTS)]}, 1e-3, "over"),
        ({"detector": WithLandmarks()}, 1e-3, "over"),
        ({"detector": WithLandmarks(), "boxes": [BOX]}, 1e-3, "over"),
        ({"detector": BUNDLED / "detector.onnx"}, 1e-3, "over"),
        ({"detector": boxes_only}, 5, "undetermined"),
    ],
)
def test_every_way_to_place_a_face_gives_its_age(options, years, decision, hopper_face):
    (face,) = howold.estimate(HOPPER, **options)
    assert face.age == pytest.approx(hopper_face.age, abs=years)
    assert howold.check(HOPPER, 18, **options).decision == decision


def test_a_box_with_no_face_passes_no_check():
    check = howold.check(ROCKET, 18, boxes=[(300, 100, 90, 90)])
    assert not check and "no face was detected in the given box" in check.reason
    assert not howold.check(HOPPER, 18, boxes=[])


def test_boxes_keep_their_order_and_a_check_sees_the_faces_outside_them():
    scene = Image.new("RGB", (700, 300), "grey")
    scene.paste(head(160), (0, 0))
    scene.paste(head(90), (450, 60))
    large, small = (face.box for face in howold.estimate(scene))
    assert [face.box for face in howold.estimate(scene, boxes=[small, large])] == [small, large]
    assert howold.check(scene, 18, boxes=[small, large])
    partial = howold.check(scene, 18, boxes=[large])
    assert not partial and partial.faces.other_faces == 1


def test_a_low_score_is_no_face_but_stops_a_check():
    def detect(image):
        return [Detection(BOX, POINTS), Detection((10, 400, 60, 60), score=0.3)]

    assert len(howold.estimate(HOPPER, detector=detect)) == 1
    assert "suspected" in howold.check(HOPPER, 18, detector=detect).reason


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"boxes": BOX}, "each box in the list"),
        ({"boxes": [(1, 2, 3)]}, "four numbers"),
        ({"boxes": [(1, 2, np.nan, 50)]}, "four numbers"),
        ({"boxes": [(0.2, 0.2, 0.5, 0.5)]}, "in pixels"),
        ({"boxes": [(900, 0, 50, 50)]}, "outside the picture"),
        ({"boxes": [(300, 300, 500, 580)]}, "left, top, right, bottom"),
        ({"boxes": [CORNERS]}, "left, top, right, bottom"),
        ({"boxes": [CORNERS], "landmarks": [POINTS]}, "left, top, right, bottom"),
        ({"boxes": [BOX, BOX], "landmarks": [POINTS]}, "2 boxes and 1"),
        ({"boxes": [(0, 0, 50, 50)], "landmarks": [POINTS]}, "landmarks lie outside"),
        ({"landmarks": [POINTS[:4]]}, "five"),
        ({"landmarks": [[(5, 5)] * 5]}, "within a pixel"),
        ({"landmarks": [[POINTS[n] for n in (1, 0, 2, 4, 3)]]}, "mirrored"),
        ({"boxes": [BOX], "cropped": True}, "cropped"),
        ({"detector": lambda image: [Detection(BOX, score=95)]}, "detector's output.*from 0 to 1"),
        ({"detector": lambda image: Detection(BOX)}, "as a list"),
        ({"detector": WithLandmarks}, "is a class"),
        ({"detector": "missing.onnx"}, "no detector file"),
        ({"detector": BUNDLED / "age.onnx"}, "kind 'age'"),
    ],
)
def test_what_cannot_be_right_is_refused(options, cause):
    with pytest.raises(howold.HowoldError, match=cause):
        howold.estimate(HOPPER, **options)


@given(st.floats(-500, 500), st.floats(-500, 500), st.floats(5, 900))
def test_the_typical_box_and_landmarks_are_inverses(x, y, size):
    box = np.array([x, y, x + 0.86 * size, y + 1.16 * size])
    assert typical_box(typical_landmarks(box)) == pytest.approx(box, abs=0.01 * size)


def blue_spot_yunet(path, side):
    """Has YuNet's input and outputs, and takes each cell of 32 pixels that is all blue for a face of 64."""
    nodes, constants = [], {"blue": np.array([1, -1, -1], np.float32).reshape(1, 3, 1, 1) / 255, "shape": [1, -1, 1]}
    points = typical_landmarks(np.array([-0.5, -0.5, 1.5, 1.5])).view(float)
    nodes.append(helper.make_node("Conv", ["input", "blue"], ["blueness"]))
    for stride in (8, 16, 32):
        pool = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        nodes.append(helper.make_node("AveragePool", ["blueness"], [f"pooled{stride}"], **pool))
        nodes.append(helper.make_node("Reshape", [f"pooled{stride}", "shape"], [f"cls_{stride}"]))
        nodes.append(helper.make_node("Mul", [f"cls_{stride}", "zero"], [f"zeros{stride}"]))
        for part, values in {"obj": [stride == 32], "bbox": [0.5, 0.5, np.log(2), np.log(2)], "kps": points}.items():
            constants[f"{part}{stride}"] = np.array(values, np.float32)
            nodes.append(helper.make_node("Add", [f"zeros{stride}", f"{part}{stride}"], [f"{part}_{stride}"]))
    constants["zero"] = np.zeros(1, np.float32)
    names = [f"{part}_{stride}" for part in ("cls", "obj", "bbox", "kps") for stride in (8, 16, 32)]
    graph = helper.make_graph(
        nodes,
        "yunet",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names],
        [onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


@pytest.mark.parametrize("side", [640, None])
def test_yunets_outputs_are_decoded_to_the_pictures_pixels(side, tmp_path):
    image = Image.new("RGB", (1280, 960))
    x, y = (640, 192) if side else (672, 224)  # on a cell, which the border shifts in a dynamic file
    image.paste("blue", (x, y, x + 64, y + 64))
    image.paste("red", (128, 640, 192, 704))
    file = blue_spot_yunet(tmp_path / "yunet.onnx", side)
    detector = pickle.loads(pickle.dumps(load_detector(file, min_score=0.9)))
    (face,) = detector.detect(open_picture(image))
    assert face.box == pytest.approx((x - 32, y - 32, x + 96, y + 96), abs=1)
    assert face.landmarks == pytest.approx(typical_landmarks(np.array(face.box)), abs=1)


def test_real_yunet_files_find_crops_portraits_sideways_faces_and_groups(hopper):
    if not (folder := os.environ.get("HOWOLD_YUNET")):
        pytest.skip("set HOWOLD_YUNET to a folder of YuNet files to run this test")
    group = Image.new("RGB", (4000, 3000), "grey")
    for number in range(4):
        group.paste(head(50), (300 + 1000 * number, 700 * number + 100))
    for file in Path(folder).glob("*.onnx"):
        estimator = howold.Estimator(detector=file)
        for picture in (hopper.crop(CORNERS), hopper.resize((3072, 3600))):
            (face,) = estimator.estimate(picture)
            assert face.age > 50
        assert len(estimator.estimate(group)) == 4
        ages = [estimator.estimate(hopper.rotate(turn, expand=True))[0].age for turn in (0, 90, 180, 270)]
        assert max(ages) - min(ages) < 4
        assert run("estimate", COLLINS, "--detector", file).stdout.count("eileen") == 1


def test_the_bundled_weights_are_not_loaded_with_a_users_detector_or_landmarks(monkeypatch, hopper, tmp_path):
    av, testclient = pytest.importorskip("av"), pytest.importorskip("fastapi.testclient")
    from howold.server.app import create_app

    with av.open(clip := tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 3, width=hopper.width, height=hopper.height)
        for frame in [av.VideoFrame.from_image(hopper) for _ in range(3)] + [None]:
            container.mux(stream.encode(frame))
    monkeypatch.setattr("howold.faces.bundled.bundled", lambda *_: pytest.fail("the bundled detector was loaded"))
    own = WithLandmarks()
    assert howold.check(HOPPER, 18, boxes=[BOX], landmarks=[POINTS])
    assert howold.check(HOPPER, 18, detector=own, boxes=[BOX])
    assert howold.check(clip, 18, detector=own)
    assert howold.compare(HOPPER, HOPPER, detector=own).change.change == 0
    assert howold.explain(HOPPER, detector=own, grid=2).effects

    client = testclient.TestClient(create_app(howold.load_model(), detector=own), "http://localhost")
    photo = HOPPER.read_bytes()
    assert client.get("/v1/about").json()["detector_terms"] == "anyone."
    assert client.post("/v1/estimate", files={"file": photo}).json()["faces"]
    assert client.post("/v1/compare", files={"before": photo, "after": photo}).json()["change"] == 0
    for upload in (photo, clip.read_bytes()):
        assert client.post("/v1/check?over=18", files={"file": upload}).json()["decision"] == "over"


def test_help_lists_a_commands_own_options_before_the_models():
    own, models = run("explain", "--help").stdout.split("Model options:")
    assert "--detector" in own and "--help" in own and "--max-cost" not in own and "--max-cost" in models
