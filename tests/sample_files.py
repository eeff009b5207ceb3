"""The files that the docs' examples name, made from the photos in examples/."""

import shutil
import tarfile

import numpy as np
from conftest import COLLINS, HOPPER, ROOT, head
from PIL import Image
from tiny_models import plain_onnx

from howold.media.video_writing import write_video

LABELLED = 48


def blotched_head(seed):
    """Different enough from the others that their fingerprints do not match."""
    blotches = Image.fromarray(np.random.default_rng(seed).normal(0, 24, (12, 12)).astype(np.float32)).resize((96, 96))
    return Image.fromarray((np.asarray(head(55)) + np.asarray(blotches)[..., None]).clip(0, 255).astype(np.uint8))


def make_sample_files(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("photo.jpg", "upload.jpg"):
        shutil.copyfile(HOPPER, folder / name)
    party = Image.new("RGB", (640, 320))
    party.paste(head(183), (0, 0))
    party.paste(Image.open(COLLINS).crop((64, 0, 384, 320)), (320, 0))
    party.save(folder / "party.jpg")
    with (folder / "clip.mp4").open("wb") as file:
        write_video([(0, head(80)), (0.1, head(80))], file)

    for name in ("photos", "fgnet", "shards", "before", "after"):
        (folder / name).mkdir()
    ages = [3 + number * 37 % 66 for number in range(LABELLED)]
    for number in range(LABELLED):
        blotched_head(number).save(folder / "photos" / f"{number}.jpg")
    for name, offset in (("photos.csv", 0), ("vendor.csv", 2)):
        (folder / name).write_text("file,age\n" + "".join(f"photos/{n}.jpg,{a + offset}\n" for n, a in enumerate(ages)))
    with tarfile.open(folder / "shards" / "0000.tar", "w") as shard:
        for number in range(6):
            photo = folder / "photos" / f"{number}.jpg"
            shard.add(photo, photo.name)
            shutil.copyfile(photo, folder / "fgnet" / f"{number + 1:03}A{ages[number]:02}.JPG")
    for number, name in enumerate(("ann", "bea", "cat", "dee", "eve")):
        shutil.copyfile(folder / "photos" / f"{number}.jpg", folder / "before" / f"{name}.jpg")
        shutil.copyfile(folder / "photos" / f"{number + 5}.jpg", folder / "after" / f"{name}.jpg")
    plain_onnx(folder / "plain.onnx", [[60], [0], [0]])
