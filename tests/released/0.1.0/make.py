"""Run with howold 0.1.0, this makes the files beside it. The tests share its pictures and commands."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, PngImagePlugin

HERE = Path(__file__).absolute().parent
EXAMPLES = HERE.parents[2] / "examples"
BENCH = "bench few.csv --limit 3 --shots 0 --shots 1 --degrade blur=2"
COMMANDS = {
    "whole": f"{BENCH} --out whole",
    "crop": f"{BENCH} --crop --out crop",
    "calibrate": "calibrate many.csv --out wrapper.json",
    "estimate": "estimate pair.png wide.png sideways.png --store estimate.sqlite",
    "thorough": "estimate pair.png --over 18 --store estimate.sqlite",
    "explain": "explain wide.png --grid 2 --store estimate.sqlite",
}
FEW = ["pair.png", "wide.png", "sideways.png", "head.png"]


def write_pictures():
    """Writes the pictures and their tables of made-up ages into the working folder."""
    hopper, collins = (Image.open(EXAMPLES / f"{name}.jpg") for name in ("grace_hopper", "eileen_collins"))
    pair = Image.new("RGB", (512, 300))
    pair.paste(hopper.resize((256, 300)))
    pair.paste(collins.resize((256, 256)), (256, 0))
    pair.save("pair.png")
    (display_p3 := PngImagePlugin.PngInfo()).add(b"cICP", bytes([12, 13, 0, 1]))
    collins.resize((300, 300)).save("wide.png", pnginfo=display_p3, icc_profile=None)
    hopper.resize((205, 240)).rotate(90, expand=True).save("sideways.png")
    (head := hopper.resize((128, 128), box=(86, 40, 446, 400))).save("head.png")
    for n in range(40):
        head.point([round(level * (0.5 + n / 80)) for level in range(256)] * 3).save(f"{n}.png")
    for table, names in {"few.csv": FEW, "many.csv": [f"{n}.png" for n in range(40)]}.items():
        Path(table).write_text("file,age\n" + "".join(f"{name},{20 + n + n % 3}\n" for n, name in enumerate(names)))


def arithmetic(detector_file):
    """Returns a hash that changes if this processor, or these libraries, round the network's sums differently."""
    from howold.network import Network

    pixels = np.asarray(Image.open("head.png"))
    return hashlib.sha256(Network(detector_file, "detector")(pixels).tobytes()).hexdigest()


def ages(model, **settings):
    import howold

    (face,) = howold.estimate("head.png", model, **settings)
    return [face.age, *face.interval]


def _write_tiny_network(path):
    from onnx import TensorProto, helper, numpy_helper

    from howold.training import export

    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["means"], axes=[1, 2], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["output"]),
    ]
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", 32, 32, 3])
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", 1, 1])
    weights = numpy_helper.from_array(np.full((1, 3, 1), 0.1, np.float32), "weights")
    graph = helper.make_graph(nodes, "tiny", [pixels], [output], [weights])
    card = {"kind": "age", "description": "Brightness.", "terms": "anyone.", "ages": ["real"], "calibration": None}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    export.save(model, card | {"input": {"side": 32, "margin": 1.3}}, path)


def _make(old, url):
    from howold.faces.detector import Detector

    from howold.media import open_picture

    write_pictures()
    _write_tiny_network(Path("raw.onnx"))
    asked = [f"{command} -m openai:m --base-url {url}/v1" for command in COMMANDS.values()]
    for command in [*asked, "calibrate many.csv -m raw.onnx --out tiny.onnx"]:
        subprocess.run([sys.executable, "-m", "howold", *command.split()], check=True)
    pages = [old / "README.md", *sorted(old.glob("docs/*.md"))]
    examples = {page.stem: re.findall(r"(?s)```python\n(.*?)```", page.read_text()) for page in pages}
    faces = {name: Detector().detect(open_picture(name)) for name in FEW}
    recorded = {
        "url": url,
        "arithmetic": arithmetic(old / "src/howold/weights/detector.onnx"),
        "ages": {"tiny.onnx": ages("tiny.onnx"), "wrapper.json": ages("wrapper.json", base_url=f"{url}/v1")},
        "landmarks": {name: [face.landmarks.view(float).tolist() for face in faces[name]] for name in FEW},
        "examples": {page: found for page, found in examples.items() if found},
    }
    (HERE / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")
    for path in (
        path for kept in ("**/*.sqlite", "*/run.json", "wrapper.json", "tiny.onnx") for path in Path().glob(kept)
    ):
        (HERE / path).parent.mkdir(exist_ok=True)
        shutil.copy(path, HERE / path)


if __name__ == "__main__":
    from provider import Provider

    with Provider() as provider, TemporaryDirectory() as scratch, chdir(scratch):
        _make(Path(sys.argv[1]), provider.url)
