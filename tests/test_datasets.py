import openpyxl
import pytest
from conftest import run

from howold.datasets import Sample, read_dataset
from howold.errors import DataError
from howold.pipeline.rows import RowLayout


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


CLEAN = [Sample("zoë.jpg", 23.5, groups={"site": "A, B"}), Sample("sub/b.jpg", 0, groups={"site": "C"})]


@pytest.mark.parametrize(
    "text",
    [
        'file,age,site\nzoë.jpg,23.5,"A, B"\nsub/b.jpg,0,C\n',
        "\ufeffFile Name;AGE (years);Site\r\nzoë.jpg;23,5;A, B\r\nsub\\b.jpg;0;C\r\n",
        "sep=;\nAges, 2026;;\n;;\nimage;age;site;\n\nzoë.jpg ; 23,5 ;A, B;\n;;\nsub/b.jpg;0,0;C;\n",
        "site\tage\tpath\nA, B\t23.5\tzoë.jpg\nC\t0\tsub/b.jpg",
        ',file,age,site\n0,zoë.jpg,"23,5","A, B"\n1,sub/b.jpg,0,C\n2,sub/b.jpg,0,C\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(text, tmp_path):
    assert read_dataset(written(tmp_path, {"mine.csv": text})).samples == CLEAN


def test_a_workbook_reads_as_a_clean_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Study 4"], [], ["File", "Age", "Site"], ["zoë.jpg", 23.5, "A, B"], ["sub/b.jpg", 0, "C"]):
        sheet.append(row)
    book.save(tmp_path / "mine.xlsx")
    assert read_dataset(tmp_path / "mine.xlsx").samples == CLEAN
    book.copy_worksheet(sheet)
    book.save(tmp_path / "mine.xlsx")
    with pytest.raises(DataError, match=r"on 2 sheets \(Sheet1, Sheet1 Copy\).*mine.xlsx#Sheet1"):
        read_dataset(tmp_path / "mine.xlsx")
    assert read_dataset(tmp_path / "mine.xlsx#sheet1 copy").samples == CLEAN
    with pytest.raises(DataError, match="no sheet named Visit; it has Sheet, Sheet1"):
        read_dataset(tmp_path / "mine.xlsx#Visit")


def test_ages_between_a_users_bands_form_groups_of_their_own(tmp_path):
    dataset = read_dataset(written(tmp_path, {"mine.csv": "file,age\na.jpg,13-17\nb.jpg,25+\n"}))
    assert dataset.bands == ((0, 12), (13, 17), (18, 24), (25, 120))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "file,age\na.jpg,\n\nb.jpg,-3\nc.jpg,old\n",
            "(?s)line 2: a.jpg has no age.*line 4: age -3.*line 5: age 'old'",
        ),
        ("file,age\na.jpg,23,5\n", "line 2: 3 cells under 2 columns"),
        ("a.jpg,23,5\n", "no header"),
        ('file,age\n"a.jpg,3\nb.jpg,4\n', "quotation mark"),
        ("file,age\na.jpg,3\na.jpg,4\n", "line 3: a.jpg is listed again"),
        ("file,age,Age\na.jpg,3,4\n", "more than one column named age"),
        ("file,Age (months)\na.jpg,3\n", "the age in years"),
        ('file,age,note\na.jpg,3,"big\nb.jpg,4,\n', "quotation mark"),
        ("file,age\na.jpg,3\nb.jpg,70+\n", "mixes bands"),
        ("file,age\na.jpg,18+\nb.jpg,25-34\n", "overlap"),
        ("file,age\n", "no rows"),
        (b"file,age\n\x81.jpg,3\n", "not UTF-8, UTF-16 or Windows-1252"),
        ("file,age\nTotal,3\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(text, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        read_dataset(written(tmp_path, {"mine.csv": text}))


@pytest.mark.parametrize(
    ("name", "title", "labels"),
    [
        ("25_1_2_20170116174525125.jpg.chip.jpg", "UTKFace", (25, None, {"gender": "female", "race": "Asian"})),
        ("39_1_20170116174525125.jpg.chip.jpg", "UTKFace", (39, None, {"gender": "female"})),
        ("55_0_0_20170116232725357jpg.chip.jpg", "UTKFace", (55, None, {"gender": "male", "race": "White"})),
        ("images/001A00b.JPG", "FG-NET", (0, "001", {})),
        ("Album2/00013_00M19.JPG", "MORPH-II", (19, "00013", {"gender": "male"})),
        ("14_Some_Name_0001.jpg", "CACD", (14, "Some_Name", {})),
        ("31_50_Cent_0009.jpg", "CACD", (31, "50_Cent", {})),
        ("01/nm0000001_rm124825600_1899-5-10_1968.jpg", "IMDB-WIKI", (69, "nm0000001", {})),
        ("00/10049200_1891-09-16_1958.jpg", "IMDB-WIKI", (66, "10049200", {})),
    ],
)
def test_labels_in_file_names(name, title, labels, tmp_path):
    dataset = read_dataset(written(tmp_path, {name: "", "._litter.jpg": ""}))
    (sample,) = dataset.samples
    assert (dataset.name, sample.name, (sample.age, sample.person, sample.groups)) == (title, name, labels)


def test_impossible_ages_in_names_are_left_out_and_counted(tmp_path):
    dataset = read_dataset(written(tmp_path, {"1_1990-01-01_2010.jpg": "", "2_1990-01-01_1950.jpg": ""}))
    assert len(dataset.samples) == 1 and "2_1990-01-01_1950.jpg" in dataset.notes[0]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Train.csv": "image_1.jpg;25.5;4.25\n"}, [(None, 25.5, 4.25, None)]),
        ({"train_gt.csv": "", "test_gt.csv": "image,mean,stdv\n1.jpg,23.2,0\n"}, [(None, 23.2, 0, None)]),
        (
            {
                "gt_avg_test.csv": "file_name,num_ratings,apparent_age_avg,apparent_age_std,real_age\n"
                "1.jpg,9,5.5,1.5,4\n"
            },
            [(4, 5.5, 1.5, None)],
        ),
        (
            {
                "gt_test.csv": "file_name,real_age,apparent_age,worker_age,worker_gender\n"
                "1.jpg,4,4,30,m\n1.jpg,4,6,40,f\n"
            },
            [(4, 5, 2**0.5, None)],
        ),
        (
            {"fairface_label_val.csv": "file,age,service_test\n1.jpg,03-Sep,1\n2.jpg,Oct-19,1\n3.jpg,more than 70,1\n"},
            [(None, None, None, band) for band in [(3, 9), (10, 19), (70, 120)]],
        ),
        (
            {
                "fold_0_data.txt": "user_id\toriginal_image\tface_id\tage\tgender\nu\ta.jpg\t1\t(25, 23)\tf\n",
                "fold_1_data.txt": "user_id\toriginal_image\tface_id\tage\nu\tb.jpg\t2\t45\nu\tc.jpg\t3\tNone\n",
            },
            [(None, None, None, band) for band in [(25, 32), (38, 43)]],
        ),
    ],
    ids=["LAP-2015", "LAP-2016", "APPA-REAL", "APPA-REAL votes", "FairFace", "Adience"],
)
def test_official_tables(files, expected, tmp_path):
    samples = read_dataset(written(tmp_path, files)).samples
    assert [(s.age, s.apparent_age, s.apparent_std, s.band) for s in samples] == expected


def test_an_unknown_folder_is_refused(tmp_path):
    with pytest.raises(DataError, match="no table of labels"):
        read_dataset(written(tmp_path, {"IMG_0001.jpg": ""}))


@pytest.mark.parametrize("table", ["ages.csv", "Visit 1.tsv", "ages.txt"])
@pytest.mark.parametrize("names", [["21_Ann_2024.jpg", "22_Bo_2024.jpg"], ["01_Ann_Lee_0001.jpg", "22_Bo_0001.jpg"]])
def test_a_folders_table_wins_over_names_that_look_like_ages(table, names, tmp_path):
    labels = "file,age\n" + "".join(f"{name},50\n" for name in names)
    others = {"rooms.csv": "room,floor\n1,2\n", "README.txt": "Visits, 2", "~$ages.xlsx": "lock"}
    dataset = read_dataset(written(tmp_path, dict.fromkeys(names, "") | others | {table: labels}))
    assert [sample.age for sample in dataset.samples] == [50, 50] and dataset.read_from.endswith(table)


@pytest.mark.parametrize(
    ("table", "cause"),
    [("Bild,Alter\n21_Ann_0001.jpg,50\n", "may hold the labels"), ("file,age\n21_Ann_0001.jpg,old\n", "line 2")],
)
def test_names_never_stand_in_for_a_table_that_cannot_be_read(table, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        read_dataset(written(tmp_path, {"21_Ann_0001.jpg": "", "ages.csv": table}))


def test_estimates_among_the_pictures_are_not_labels_and_the_layout_is_named(tmp_path):
    estimates = ",".join(RowLayout().columns) + "\n001A02.JPG,ok,1,0,0,9,9,1,7\n"
    written(tmp_path, {"001A02.JPG": "", "howold.csv": estimates})
    done = run("score", tmp_path / "howold.csv", "--truth", tmp_path)
    assert "in the layout of FG-NET" in done.stderr and "5.000" in done.stdout


def test_labels_that_contradict_recognised_names_are_refused(tmp_path):
    written(tmp_path, {"valid.csv": ",file,age\n0,31_50_Cent_0009.jpg,17\n1,39_Some_One_0001.jpg,39.5\n"})
    for path in (tmp_path, tmp_path / "valid.csv"):
        with pytest.raises(DataError, match=r"(?s)^1 of.*CACD.*line 2: 31_50_Cent_0009.jpg is labelled 17"):
            read_dataset(path)
        assert read_dataset(path, "table").samples[0].age == 17
    written(tmp_path, {"vendor.csv": "file,true_age,prediction\n001A20.JPG,6,7\n"})
    assert "contradict the file names" in run("score", tmp_path / "vendor.csv").stderr


@pytest.mark.parametrize(("present", "name"), [("39/a.jpg", "39/a.jpg"), ("neither", "39/a.jpg"), ("a.jpg", "a.jpg")])
def test_of_a_name_and_a_path_the_one_that_leads_to_the_picture_is_taken(present, name, tmp_path):
    written(tmp_path, {present: "", "mine.csv": "file,path,age\na.jpg,39/a.jpg,24\nb.jpg,,9\n"})
    assert read_dataset(tmp_path / "mine.csv").samples[0].name == name


@pytest.mark.parametrize(
    ("tables", "chosen"),
    [
        (["train.csv", "val.csv", "test.csv"], ["train.csv", "val.csv", "test.csv"]),
        (["labels.csv", "test.csv"], ["labels.csv", "labels.csv", "test.csv"]),
        (["afad_train.csv", "afad_Test.csv"], ["afad_train.csv", "afad_train.csv", "afad_Test.csv"]),
        (["latest.csv"], ["latest.csv"] * 3),
    ],
)
def test_each_job_gets_its_own_split(tables, chosen, tmp_path):
    written(tmp_path, dict.fromkeys(tables, "file,age\na.jpg,3\n"))
    assert [read_dataset(tmp_path, split=split).name for split in ("train", "val", "test")] == chosen


@pytest.mark.parametrize("command", ["train", "calibrate"])
@pytest.mark.parametrize("table", ["test.csv", "gt_avg_test.csv", "fairface_label_val.csv"])
def test_nothing_is_fitted_to_a_test_split_that_was_not_named(command, table, tmp_path):
    done = run(command, written(tmp_path, {table: "file,age\na.jpg,3\n"}), "--out", tmp_path / "mine.onnx")
    assert done.returncode == 2 and "only for a test split" in done.stderr
    assert read_dataset(tmp_path / table, split="train").samples


@pytest.mark.parametrize(
    "files",
    [
        {"train/001A02.JPG": "", "test/002A09.JPG": ""},
        {"labels.csv": "file,age,split\na.jpg,2,train\nb.jpg,9,Test\n"},
    ],
)
def test_a_folders_test_pictures_are_left_out_of_a_fit(files, tmp_path):
    dataset = read_dataset(written(tmp_path, files), split="train")
    assert [sample.age for sample in dataset.samples] == [2] and "test split, left out: 1" in dataset.notes[0]
