"""Tables as people save them, and tables in memory."""

import logging
import unicodedata
from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from conftest import HOPPER
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet
from test_datasets import written

import howold
from howold.datasets import read_dataset
from howold.errors import DataError, PictureError
from howold.media import open_picture
from howold.scoring import read_predictions
from howold.studies.compare import from_table

WESTERN = "éüßñøŠœ€\u2019½ÀÉ"


def labels(tmp_path, text, *pictures):
    written(tmp_path, {"mine.csv": text} | dict.fromkeys(pictures, ""))
    return {sample.name: sample.age for sample in read_dataset(tmp_path / "mine.csv").samples}


def predicted(predictions, truth):
    (model,) = read_predictions(predictions, truth).models.values()
    return model.real[:, 0].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@given(data=st.data(), title=st.sampled_from(["", "Übersicht\r\n"]), separator=st.sampled_from(",;\t"))
def test_a_short_table_is_read_in_any_usual_encoding(encoding, tmp_path_factory, data, title, separator):
    letters = st.sampled_from(WESTERN if encoding == "cp1252" else WESTERN + "ŁИ王😀")
    name = "x".join(data.draw(st.lists(letters, min_size=1, max_size=3))) + ".jpg"
    text = f"{title}file{separator}age\r\n{name}{separator}3\r\n"
    assert labels(tmp_path_factory.mktemp("table"), text.encode(encoding)) == {name: 3}


@pytest.mark.parametrize(
    "summary", [",Total,50", "Average,,25", ",Mean age:,25", "Total,2,50", ",North total,50", ",Max,30"]
)
def test_a_summary_row_is_no_label(summary, tmp_path, caplog):
    text = f"person,file,age\nMax,total.jpg,20\nMean,b.jpg,30\n{summary}\n"
    with caplog.at_level(logging.WARNING):
        assert labels(tmp_path, text) == {"total.jpg": 20, "b.jpg": 30}
    assert "Line 4" in caplog.text


def test_without_suffixes_only_the_file_cell_marks_a_summary(tmp_path):
    assert labels(tmp_path, "site,file,age\nmean,max,20\n,Total,20\n") == {"max": 20}
    assert labels(tmp_path, "file,age\na.jpg,3\ntotal/upload,4\n") == {"a.jpg": 3, "total/upload": 4}


@pytest.mark.parametrize(
    ("header", "rows", "ages"),
    [
        ("Date of birth,Photo date", ["2000-06-15,2018-06-14", "2000-06-15,2018:06:15 09:30:00"], [17, 18]),
        ("DOB,Date", ["01/06/2000,02/03/2018", "25/12/2000,01/01/2018"], [17, 17]),
        ("DOB,Date", ["01/06/2000,02/03/2018", "12/25/2000,01/01/2018"], [18, 17]),
        ("DOB (mm/dd/yyyy),Taken", ["01/06/2000,02/03/2018"], [18]),
        ("born,taken", ["01.02.2000,05.06.2018"], [18]),  # either order gives the same age
        ("born,taken", ['3rd Mar 2000,"March 2, 2018"', "20000229,28-Feb-2018"], [17, 17]),
        ("age,born,taken", ["40,01/06/2000,02/03/2018"], [40]),
    ],
)
def test_dates_give_completed_years(header, rows, ages, tmp_path):
    text = f"file,{header}\n" + "".join(f"{n}.jpg,{row}\n" for n, row in enumerate(rows))
    assert list(labels(tmp_path, text).values()) == ages


@given(st.dates(date(1920, 1, 1), date(2020, 1, 1)).filter(lambda d: (d.month, d.day) != (2, 29)), st.integers(1, 99))
def test_the_age_rises_on_the_birthday(born, years):
    birthday = born.replace(year=born.year + years)
    rows = [{"file": n, "dob": born, "photo_date": birthday - timedelta(days=n)} for n in (0, 1)]
    assert [sample.age for sample in read_dataset(rows).samples] == [years, years - 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.jpg,01/06/2000,02/03/2018", "line 2: .* 17 or 18, .* day or the month comes first"),
        ("a.jpg,25/06/2000,06/25/2018", "day first in 25/06/2000 on line 2, but the month first in 06/25/2018"),
        ("a.jpg,25/06/00,2018-01-01", "four-digit year"),
        ("a.jpg,1990,2018-01-01", "'1990' is not a date"),
        ("a.jpg,2019-01-01,2018-01-01", "before the date of birth"),
        ("a.jpg,2000-01-01,", "a.jpg has no age"),
    ],
)
def test_doubtful_dates_are_refused(rows, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        labels(tmp_path, f"file,dob,photo_date\n{rows}\n")


def test_date_cells_on_a_second_sheet_serve_every_reader(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["File", "Age"])  # an empty template
    sheet = book.create_sheet()
    sheet.append(["File", "Date of birth", "Photo date", "Prediction", "Site"])
    sheet.append(["a.jpg", date(2000, 6, 1), datetime(2018, 3, 2, 9), 21, "North"])
    book.save(path := tmp_path / "mine.xlsx")
    (sample,) = read_dataset(tmp_path).samples
    assert sample.age == 17 and "2000" not in str(sample.groups)
    assert read_predictions(path).dataset.samples[0].age == 17
    assert from_table(path, by="site").subjects[0].true_age == 17


@pytest.mark.parametrize("root", ["C:\\Users\\me\\study\\", "\\\\nas\\share\\", "/Volumes/gone/study/", ""])
def test_paths_from_another_machine_lead_to_the_pictures(root, tmp_path):
    on_disk = unicodedata.normalize("NFD", "day1/Zoë.JPG")
    text = f"file,age\n{root}Day1\\zoë.jpg,3\n{root}day2\\b.jpg,4\n"
    found = labels(tmp_path, text, on_disk, "b.jpg")
    dataset = read_dataset(tmp_path / "mine.csv")
    assert list(found.values()) == [3, 4] and list(map(dataset.has_picture, dataset.samples)) == [True, False]


def test_a_study_table_from_another_machine(tmp_path):
    written(
        tmp_path, {"pre/A.jpg": "", "post/a.jpg": "", "s.csv": "before,after\nD:\\s\\pre\\A.jpg,D:\\s\\post\\a.jpg\n"}
    )
    assert from_table(tmp_path / "s.csv").photos == [str(tmp_path / "pre/A.jpg"), str(tmp_path / "post/a.jpg")]


def test_names_that_differ_only_in_case_must_be_unambiguous(tmp_path):
    if len(list(written(tmp_path, {"ab.jpg": "", "AB.jpg": ""}).iterdir())) < 2:
        pytest.skip("this file system ignores case")
    assert labels(tmp_path, "file,age\nab.jpg,3\nAB.jpg,4\n") == {"ab.jpg": 3, "AB.jpg": 4}
    assert predicted([{"file": "x/AB.jpg", "age": 9}, {"file": "x/ab.jpg", "age": 8}], tmp_path / "mine.csv") == [8, 9]
    with pytest.raises(DataError, match=r"line 2: Ab\.jpg could be AB\.jpg or ab\.jpg"):
        labels(tmp_path, "file,age\nAb.jpg,3\n")
    with pytest.raises(DataError, match=r"line 3: c\.jpg is listed again"):
        labels(tmp_path, "file,age\nc.jpg,3\nC.JPG,4\n", "c.jpg")


@pytest.mark.parametrize("folder", ["/srv/data/test/", "photos/", "E:\\test\\", ""])
def test_windows_labels_match_predictions_made_elsewhere(folder):
    truth = [{"file": f"C:\\Users\\me\\test\\{n}.jpg", "age": 20} for n in (1, 2)]
    assert predicted([{"file": f"{folder}{n}.jpg", "age": n} for n in (2, 1)], truth) == [1, 2]


def test_another_split_never_matches():
    truth = [{"file": "C:\\me\\test\\1.jpg", "age": 20}]
    assert predicted([{"file": "/d/train/1.jpg", "age": 5}, {"file": "/d/test/1.jpg", "age": 6}], truth) == [6]
    with pytest.raises(DataError, match="no file in"):
        predicted([{"file": "/d/train/1.jpg", "age": 5}], truth)


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.Table.from_pylist, list])
@pytest.mark.parametrize(
    "picture", [str(HOPPER), HOPPER.read_bytes(), {"bytes": HOPPER.read_bytes(), "path": None}], ids=type
)
def test_a_frame_holds_paths_or_pictures(frame, picture):
    dataset = read_dataset(frame([{"image": picture, "Age": 77.0, "site": None}]))
    (sample,) = dataset.samples
    assert (sample.age, sample.groups) == (77, {}) and dataset.picture_bytes(sample) == HOPPER.read_bytes()


def test_pictures_in_memory_have_keys_by_content_and_a_null_is_unreadable():
    pictures = [Image.new("RGB", (8, 8), colour) for colour in ("red", "red", "blue")]
    dataset = read_dataset(pd.DataFrame({"image": [*pictures, None], "age": [1, 2, 3, 4]}))
    first, same, other, _ = map(dataset.picture_key, dataset.samples)
    assert first == same != other
    with pytest.raises(PictureError):
        open_picture(dataset.source(dataset.samples[3]))


def test_predictions_are_named_by_dict_key_and_may_be_parquet(tmp_path):
    truth = pd.DataFrame({"age": [20, 30]}, index=pd.Index(["a.jpg", "b.jpg"], name="file"))
    frame = pd.DataFrame({"file": ["b.jpg", "a.jpg"], "age": [31, None]})
    (tmp_path / "parts").mkdir()
    for row in (0, 1):
        parquet.write_table(pa.Table.from_pandas(frame).slice(row, 1), tmp_path / "parts" / f"{row}.parquet")
    truth.to_parquet(tmp_path / "truth.parquet")
    for known in (truth, tmp_path / "truth.parquet", tmp_path):
        run = read_predictions({"x": frame, "y": tmp_path / "parts", "z": tmp_path / "parts/0.parquet"}, known)
        assert {name: model.real[1, 0] for name, model in run.models.items()} == {"x": 31, "y": 31, "z": 31}


def test_one_person_has_one_spelling(tmp_path):
    names = ["Zoë Lee", unicodedata.normalize("NFD", "Zoë Lee"), "ZOË\u00a0LEE.", "Zoë Lee\0", "Zoe Lee"]
    samples = read_dataset([{"file": n, "age": 3, "person": name} for n, name in enumerate(names)]).samples
    assert [sample.person for sample in samples] == ["Zoë Lee"] * 4 + ["Zoe Lee"]


def test_fences_units_and_repeated_headers_are_no_rows(tmp_path):
    text = "```\nfile,age\n,(years)\na.jpg,\uff11\uff19\uff0e\uff15\nFile,Age\nb.jpg,4\n```\n"
    assert labels(tmp_path, text) == {"a.jpg": 19.5, "b.jpg": 4}


@pytest.mark.parametrize(
    ("age", "person"), [("Age at visit", "Patient ID"), ("Age (yrs)", "Patient"), ("Age in years", "Participant")]
)
def test_a_clinics_headings_give_the_ages_and_the_people(age, person):
    truth = [{"Photo": f"{n}.jpg", age: 30 + n, person: f"P{n // 2}"} for n in range(4)]
    assert [(s.age, s.person) for s in read_dataset(truth).samples] == [(30, "P0"), (31, "P0"), (32, "P1"), (33, "P1")]
    report = howold.score([{"file": f"{n}.jpg", "age": 30} for n in range(4)], truth, by=person)
    assert [group["mae"]["value"] for group in report.metrics["model"]["groups"][report.by[0]].values()] == [0.5, 2.5]
