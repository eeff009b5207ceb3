import numpy as np
import pytest
from conftest import HOPPER, ROCKET, head
from PIL import Image

from howold.ages import Distribution
from howold.datasets import read_dataset
from howold.faces import BundledDetector, Framing
from howold.media import open_picture
from howold.models.onnx_model import bundled_model
from howold.network import BUNDLED, Network
from tools.weights.calibration import OTHER_SOURCES_MARGIN, fit_calibration, fit_widening
from tools.weights.evidence import gather_evidence


def simulated(error_ratio, count=4000):
    """A model that claims a spread of 4 years, while its error is `error_ratio(age, detail)` times that."""
    rng = np.random.default_rng(0)
    return [
        (
            Distribution(np.exp(-((np.arange(101) - age) ** 2) / 32)),
            detail,
            age + rng.normal(0, 4 * error_ratio(age, detail)),
        )
        for age, detail in zip(rng.uniform(20, 70, count), rng.choice([2, 16], count), strict=True)
    ]


def test_fitting_finds_the_band_and_the_blur_that_need_room():
    widening = fit_widening(simulated(lambda age, detail: (2 if age > 49.5 else 1.2) * (2 if detail == 2 else 1)))
    factors = np.interp([35, 65], widening.ages, widening.factors) / OTHER_SOURCES_MARGIN
    assert factors == pytest.approx([1.2, 2], rel=0.1)
    assert widening.blur_slope == pytest.approx(0.5, abs=0.08)


def test_fitting_never_narrows():
    assert set(fit_widening(simulated(lambda age, detail: 0.3)).factors) == {OTHER_SOURCES_MARGIN}


def test_calibration_and_evidence_come_from_copies_of_each_photo():
    dataset = read_dataset([{"file": str(HOPPER), "age": 77, "apparent_age": 70}, {"file": str(ROCKET), "age": 3}])
    model = bundled_model()
    (held,) = gather_evidence([model], [dataset]).sets
    assert held.ages == [77]
    model.calibrations = {}
    assert fit_calibration(model, [dataset]).keys() == {"real", "apparent"}


@pytest.fixture(scope="module")
def torch():
    pytest.importorskip("timm", reason="needs the train extra")
    return pytest.importorskip("torch")


def source_output(torch, network, pixels):
    with torch.no_grad():
        return network.eval()(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)[0].numpy()


@pytest.mark.filterwarnings("ignore")
def test_an_export_agrees_with_its_source_at_any_size(torch, tmp_path):
    from howold.training import export
    from tools.weights.networks import FaceNet

    torch.manual_seed(0)
    network, path = FaceNet(), tmp_path / "detector.onnx"
    export.save(export.to_onnx(network, 32, any_multiple=True), {"kind": "detector"}, path)
    exported = Network(path, "detector")
    for shape in [(32, 32, 3), (96, 160, 3)]:
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        assert exported(pixels) == pytest.approx(source_output(torch, network, pixels), abs=0.05)
    assert b"site-packages" not in path.read_bytes()


@pytest.fixture
def pixels():
    picture = open_picture(HOPPER)
    return np.array(Framing(192, 1.3).crop(picture, BundledDetector().detect(picture)[0].landmarks))


def test_the_bundled_age_network_keeps_the_features_of_the_checkpoint_it_came_from(torch, checkpoints, pixels):
    from safetensors.torch import load_file

    from howold.training.parts.mobilenet import folded_mobilenet
    from tools.weights.networks import AgeNet

    start = AgeNet(folded_mobilenet(load_file(checkpoints / "age.safetensors")))
    start.forward = lambda pixels: start.logits_and_features(pixels)[1]
    features = Network(BUNDLED / "age.onnx", "age")(pixels, "features")
    assert np.corrcoef(features, source_output(torch, start, pixels))[0, 1] > 0.95


def test_the_bundled_network_reads_back_into_pytorch(torch, pixels):
    from howold.training.parts.backbones import load_backbone

    backbone, network = load_backbone("bundled"), Network(BUNDLED / "age.onnx", "age")
    features = torch.tensor(source_output(torch, backbone, pixels)[0])
    assert network(pixels, "features") == pytest.approx(features.numpy(), abs=1e-3)
    logits = torch.stack([layer["weight"] @ features + layer["bias"] for layer in backbone.age_layer.values()])
    assert network(pixels) == pytest.approx(logits.softmax(1).numpy(), abs=1e-4)


def test_folding_batch_normalisation_changes_no_output(torch):
    import timm

    from howold.training.parts.mobilenet import ARCHITECTURE, folded_mobilenet

    torch.manual_seed(0)
    network, pixels = timm.create_model(ARCHITECTURE, num_classes=202), torch.randn(4, 3, 64, 64)
    with torch.no_grad():
        for _ in range(30):  # gives it batch statistics worth folding
            network(pixels)
        expected = network.eval()(pixels)
        assert expected.std(0).mean() > 0.01
        assert torch.allclose(folded_mobilenet(network.state_dict())(pixels), expected, atol=1e-3)


def test_pruning_takes_the_channels_that_others_repeat_and_changes_nothing(torch):
    from howold.training.parts.backbones import load_backbone
    from tools.weights.pruning import prune

    torch.manual_seed(0)
    block = load_backbone("bundled").network.blocks[4][0]
    width, maps = len(block.conv_pw.weight), torch.randn(64, block.conv_pw.in_channels, 12, 12)
    with torch.no_grad():
        for layer in (block.conv_pw, block.conv_dw, block.se.conv_expand):
            layer.weight[: width // 2], layer.bias[: width // 2] = layer.weight[width // 2 :], layer.bias[width // 2 :]
        before = block(maps)
    prune([block], [lambda: block(maps) * torch.randn_like(before)], 0.5)
    assert width / 2 <= len(block.conv_pw.weight) <= width / 2 + 32
    assert (block(maps) - before).std() < 0.02 * before.std()


def test_old_faces_count_more_and_the_rest_as_they_did(torch):
    from tools.weights.distil import old_age_boost

    boost = old_age_boost(torch.tensor([5, 40, np.nan, 70, 100, 116]))
    assert boost.tolist() == pytest.approx([1, 1, 1, np.e, np.e**2, np.e**2])


def test_wear_changes_some_faces_and_keeps_their_shapes(torch, pixels):
    from howold.training.data.augment import random_wear

    torch.manual_seed(0)
    clean = (torch.tensor(pixels).permute(2, 0, 1) / 255).repeat(100, 1, 1, 1)
    changed = random_wear(clean)
    assert 25 <= (changed != clean).flatten(1).any(1).sum() <= 55
    assert torch.corrcoef(torch.cat([clean[:1], changed]).mean(1).flatten(1))[0].min() > 0.95


def test_a_crowd_that_agrees_exactly_gives_a_finite_loss(torch):
    from howold.datasets import Sample
    from howold.training.data.faces import FaceDataset, LabelledFace
    from tools.weights.age_data import label_loss

    marks = tuple(Framing(100, 1.3).landmarks.view(float))
    face = LabelledFace(Sample("a", age=30, apparent_age=28, apparent_std=0), HOPPER, "", marks, b"")
    dataset = FaceDataset([face], None, "cpu")
    assert label_loss(torch.zeros(1, 2, 101), dataset.labels("real"), dataset.labels("apparent")).isfinite()


def test_another_crop_of_a_test_picture_is_kept_out_of_training(torch, data, tmp_path):
    from howold.training.data.cache import Cache
    from tools.weights.age_data import faces_of, without_copies

    whole = open_picture(HOPPER).whole()
    whole.save(tmp_path / "test.png")
    whole.crop((140, 70, 400, 370)).resize((195, 225)).save(tmp_path / "tight.jpg")
    (tmp_path / "t.csv").write_text("file,age\ntest.png,77\ntight.jpg,77\n")
    cache = Cache(tmp_path / "cache")
    test, tight = sorted(faces_of(tmp_path / "t.csv", None, cache), key=lambda face: face.source)
    strangers = faces_of(data / "utkface" / "val", 30, cache)
    assert without_copies([tight, *strangers], [test], cache) == strangers


def portrait_scene(false=False):
    from tools.weights.scenes import FACE, Scene

    (face,) = BundledDetector().detect(picture := open_picture(HOPPER))
    faces = np.array([(face.box, face.landmarks, 0)], FACE)
    return Scene(HOPPER, faces[:0], faces) if false else Scene(HOPPER, faces), picture


def test_an_animal_is_shown_close_up_with_no_face_to_find(torch):
    from tools.weights.views import view

    (face, found), (animal, none) = (
        view(*portrait_scene(false), 256, [head(146).resize((256, 256))], np.random.default_rng(0)) for false in (0, 1)
    )
    assert animal == face and (len(found), len(none)) == (1, 0)


def test_the_labels_of_a_view_follow_its_turns_mirrors_and_covers(torch):
    from tools.weights.views import view

    scene, misses, hidden = portrait_scene(), [], []
    for seed in range(60):
        image, faces = view(*scene, 256, [Image.new("RGB", (256, 256), "green")], np.random.default_rng(seed))
        for face, seen in zip(faces, BundledDetector().detect(open_picture(image)), strict=False):
            misses.append(abs(face["landmarks"] - seen.landmarks).mean() / seen.size)
            hidden.append((face["hidden"], seen.hidden))
    assert len(misses) > 40 and np.quantile(misses, 0.8) < 0.1 and np.corrcoef(*np.array(hidden).T)[0, 1] > 0.6
