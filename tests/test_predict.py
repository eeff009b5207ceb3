from conftest import COLLINS, HOPPER, ROCKET

import howold
from howold.datasets import read_dataset
from howold.datasets.predict import predict
from howold.media import open_picture
from howold.media.fingerprints import Fingerprints, fingerprint


def test_each_sample_gets_an_answer_or_a_reason(tmp_path, hopper_face):
    (tmp_path / "bad.jpg").write_bytes(HOPPER.read_bytes()[:500])
    (tmp_path / "labels.csv").write_text(f"file,age\n{HOPPER},77\n{ROCKET},1\nbad.jpg,3\n{COLLINS},40\n")
    dataset = read_dataset(tmp_path / "labels.csv")
    predictions = list(predict("default", dataset, exclude=Fingerprints([fingerprint(open_picture(COLLINS))])))
    statuses = {prediction.sample.age: prediction.status for prediction in predictions}
    assert statuses == {77: "ok", 1: "no_face", 3: "error", 40: "excluded"}
    assert [prediction.sample for prediction in predictions] == dataset.samples
    assert [p.answer.real.age for p in predictions if not p.reason] == [hopper_face.age]


def test_a_model_of_whole_pictures_is_asked_where_there_is_no_face_but_can_pass_nobody(tmp_path):
    (tmp_path / "labels.csv").write_text(f"file,age\n{ROCKET},1\n")
    (prediction,) = predict(howold.FunctionModel(lambda _: 30, view="whole"), read_dataset(tmp_path / "labels.csv"))
    assert (prediction.answer.real.age, prediction.face, prediction.quality_issue) == (30, None, "no face was found")
