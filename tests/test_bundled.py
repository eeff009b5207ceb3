import numpy as np
import pytest
from conftest import HOPPER

from howold.ages import Distribution
from howold.faces import Detector, Framing
from howold.media import open_picture
from howold.network import BUNDLED, Network, bundled
from howold.training.bundled.widening import OTHER_SOURCES_MARGIN, fit_widening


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
    from howold.training.bundled.networks import FaceNet

    torch.manual_seed(0)
    network, path = FaceNet(), tmp_path / "detector.onnx"
    export.save(export.to_onnx(network, 32, any_multiple=True), {"kind": "detector"}, path)
    exported = Network(path, "detector")
    for shape in [(32, 32, 3), (96, 160, 3)]:
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        assert exported(pixels) == pytest.approx(source_output(torch, network, pixels), abs=0.05)
    assert b"site-packages" not in path.read_bytes()


def test_the_bundled_files_agree_with_their_checkpoints(torch, checkpoints):
    from safetensors.torch import load_file

    from howold.training.bundled.networks import AgeNet, FaceNet

    picture = open_picture(HOPPER)
    pixels = np.array(Framing(192, 1.3).crop(picture, Detector().detect(picture)[0].landmarks))
    age, detector = AgeNet("mobilenetv3_large_100"), FaceNet()
    age.backbone.load_state_dict(load_file(checkpoints / "age.safetensors"))
    detector.load_state_dict(load_file(checkpoints / "detector.safetensors"))
    assert Network(BUNDLED / "age.onnx", "age")(pixels) == pytest.approx(source_output(torch, age, pixels), abs=1e-3)
    ours, source = bundled("detector", "cpu").result()(pixels), source_output(torch, detector, pixels)
    assert ours[0] == pytest.approx(source[0], abs=0.01)
    assert ours[1:, source[0] > 0.5] == pytest.approx(source[1:, source[0] > 0.5], abs=0.3)
