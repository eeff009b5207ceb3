import csv
import io
import json
import shutil

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, ROCKET, grey, head, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

import howold
from howold import Box, Face, Result
from howold.ages import Answer, Point, Status
from howold.ages.student_t import critical_value, two_sided_p
from howold.errors import DataError
from howold.studies.compare import Design, Subject, Verdict, compare, compare_faces, from_paths, from_table
from howold.studies.compare.chart import chart
from howold.studies.compare.gap import age_gaps
from howold.studies.compare.noise import Noise
from howold.studies.compare.person import compare_ages
from howold.studies.compare.study import against_control, group_changes

sides = st.lists(st.floats(0, 100), min_size=1, max_size=5)


def face(apparent=None, real=None, status=Status.OK):
    return Face(Box(0, 0, 50, 50), 0.9, Answer(Point(real), Point(apparent), status))


def compared(design, ages, **options):
    """`ages` gives each photo's apparent age, or its whole result."""
    results = (ages[p] if isinstance(ages[p], Result) else Result([face(ages[p])]) for p in design.photos)
    return compare(design, results, **options)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def table(folder, text, **options):
    (folder / "study.csv").write_text(text, encoding="utf-8")
    return from_table(folder / "study.csv", **options)


@given(st.floats(0.01, 0.9999), st.floats(0, 6).map(lambda power: 10**power))
def test_students_t_matches_scipy(level, freedom):
    assert critical_value(level, freedom) == pytest.approx(stats.t.ppf((1 + level) / 2, freedom), rel=2e-3)
    assert two_sided_p(stats.t.ppf((1 + level) / 2, freedom), freedom) == pytest.approx(1 - level, rel=2e-3)


@given(sides, sides, st.booleans())
def test_a_change_is_consistent_and_reverses_with_its_sides(before, after, separate):
    forth, back = (compare_ages(a, b, separate_occasions=separate) for a, b in ((before, after), (after, before)))
    assert forth.low < forth.change < forth.high
    assert (back.low, back.high) == pytest.approx((-forth.high, -forth.low), abs=1e-9)
    assert (forth.verdict == Verdict.NO_CHANGE) == (forth.low <= 0 <= forth.high)
    assert forth.smallest_detectable < forth.reliably_detectable


@pytest.mark.parametrize(("after", "verdict"), [(60, "older"), (20, "younger"), (42, "no detectable change")])
def test_verdicts(after, verdict):
    change = compare_faces([face(40)], [face(after)])
    assert (change.before, change.after, change.change, change.verdict) == (40, after, after - 40, verdict)


def test_a_burst_counts_as_one_photo_and_varied_photos_as_more():
    def margin(offsets, **options):
        return compare_ages([40 + o for o in offsets], [40 + o for o in offsets], **options).smallest_detectable

    assert margin([0] * 20) == pytest.approx(margin([0]))
    assert margin([-2, 0, 2], separate_occasions=True) < margin([-2, 0, 2]) < margin([0]) < margin([-12, 0, 12])
    assert margin([0], noise=1) == pytest.approx(2**0.5 * stats.t.ppf(0.95, 30), rel=1e-3)


@pytest.mark.parametrize(("shared", "separate"), [(0, True), (0.5, False), (0.95, False)])
def test_unchanged_people_are_declared_changed_no_more_often_than_promised(shared, separate):
    rng, count, noise = np.random.default_rng(0), 1500, Noise.at(70)
    spread = noise.years * np.sqrt(noise.freedom / rng.chisquare(noise.freedom, (count, 1, 1)))
    errors = shared**0.5 * rng.normal(size=(count, 2, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(count, 2, 3))
    verdicts = [compare_ages(*ages, separate_occasions=separate).verdict for ages in (70 + spread * errors).tolist()]
    assert 0.05 < 1 - verdicts.count(Verdict.NO_CHANGE) / count < 0.125


def test_real_age_stands_in_on_both_sides_and_failures_never_count():
    change = compare_faces([face(20, real=30), face(status=Status.REFUSED)], [face(real=33)])
    assert change.change == 3
    assert "real age stands in" in change.notes[0] and "left out of the before side: 1" in change.notes[1]
    with pytest.raises(DataError, match=r"after side has no age.*refused"):
        compare_faces([face(30)], [face(status=Status.REFUSED)])
    with pytest.raises(DataError, match="before side has no age"):
        compare_faces([], [face(30)])


def test_studies_match_scipys_paired_and_welch_intervals():
    rng = np.random.default_rng(0)
    treated, control = rng.normal(45, 12, (15, 2)), rng.normal(45, 20, (9, 2))
    own = group_changes({"treated": treated.tolist()}, 0.95)["treated"]
    paired = stats.ttest_rel(treated[:, 1], treated[:, 0])
    assert (own.low, own.high) == pytest.approx(paired.confidence_interval(0.95), abs=0.01)
    welch = stats.ttest_ind(np.diff(treated).ravel(), np.diff(control).ravel(), equal_var=False)
    for others, level in (({}, 0.95), ({"second": treated.tolist()}, 0.975)):
        effect = against_control({"t": treated.tolist(), "c": control.tolist()} | others, "c", 0.95)["t"]
        assert (effect.low, effect.high) == pytest.approx(welch.confidence_interval(level), abs=0.01)


def test_a_few_people_who_agree_exactly_prove_nothing():
    assert group_changes({"all": [(40, 39), (50, 49), (45, 44)]}, 0.95)["all"].verdict == Verdict.NO_CHANGE


def test_the_gap_is_adjusted_for_the_drift_to_the_middle():
    rng = np.random.default_rng(0)
    ages = np.concatenate([rng.uniform(20, 55, 80), rng.uniform(40, 80, 80)])
    looks, groups = 45 + 0.7 * (ages - 45) + rng.normal(0, 2, 160), ["well"] * 80 + ["ill"] * 80
    drift = age_gaps(ages, looks, groups, "well", 0.95)
    assert drift.unadjusted["ill"] - drift.unadjusted["well"] < -5
    assert drift.against_reference["ill"].verdict == Verdict.NO_CHANGE
    real = age_gaps(ages, looks + 4 * (np.arange(160) >= 80), groups, "well", 0.95).against_reference["ill"]
    assert 0 < real.low < 4 < real.high


def test_the_gap_of_people_of_one_age_is_a_difference_of_means():
    first, second = np.random.default_rng(0).normal(40, 5, (2, 200))
    gap = age_gaps([40] * 400, [*first, *second], ["a"] * 200 + ["b"] * 200, "a", 0.95).against_reference["b"]
    welch = stats.ttest_ind(second, first, equal_var=False)
    assert (gap.low, gap.high) == pytest.approx(welch.confidence_interval(0.95), abs=0.01)


def test_groups_that_age_alone_tells_apart():
    with pytest.raises(DataError, match="cannot be told apart"):
        age_gaps([20, 20, 60, 60], [22, 24, 55, 57], ["a", "a", "b", "b"], "a", 0.95)
    gaps = age_gaps([20, 22, 24, 60, 62, 64], [22, 25, 25, 55, 59, 58], ["a"] * 3 + ["b"] * 3, "a", 0.95)
    assert "extrapolation" in gaps.notes[0]


def test_folders_are_paired_by_name(tmp_path):
    touch(tmp_path / "b", "Ann_before.jpg", "bob/1.jpg", "bob/2.jpg", "zoe\u0308.jpg", "preston.jpg")
    touch(tmp_path / "a", "ann-after.PNG", "bob.jpg", "zo\u00eb.jpg")
    design = from_paths(tmp_path / "b", tmp_path / "a")
    counts = {subject.name: (len(subject.before), len(subject.after)) for subject in design.subjects}
    assert counts == {"ann": (1, 1), "bob": (2, 1), "zo\u00eb": (1, 1), "preston": (1, 0)}
    assert not any("preston" in photo for photo in design.photos)  # no model is paid for a photo with no partner
    (person,) = from_paths(tmp_path / "b", tmp_path / "a", one_person=True).subjects
    assert (len(person.before), len(person.after)) == (5, 3)


def test_folders_that_could_mean_either_are_not_guessed(tmp_path):
    touch(tmp_path, "b/1.jpg", "b/2.jpg", "a/3.jpg", "c/1.jpg", "b/inner/4.jpg")
    assert len(from_paths(tmp_path / "b", tmp_path / "a").subjects) == 1
    for after, options, cause in (
        ("c", {}, "just one name"),
        ("a", {"one_person": False}, "no name is in both"),
        ("b/inner", {}, "overlap"),
    ):
        with pytest.raises(DataError, match=cause):
            from_paths(tmp_path / "b", tmp_path / after, **options)


@pytest.mark.parametrize("names", [("1.jpg", "2.jpg"), ("front.jpg", "left.jpg"), ("ann_1.jpg", "ann_2.jpg")])
def test_one_persons_views_are_not_taken_for_many_people(names, tmp_path):
    for side in "ab":
        touch(tmp_path / side, *names)
    with pytest.raises(DataError, match="add --one-person or"):
        from_paths(tmp_path / "a", tmp_path / "b")
    assert len(from_paths(tmp_path / "a", tmp_path / "b", one_person=False).subjects) == 2
    with pytest.raises(DataError, match="overlap"):
        from_paths(tmp_path / "a", tmp_path / "a", one_person=True)
    with pytest.raises(DataError, match="a is a folder"):
        table(tmp_path, "before,after\na,b\n")


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    touch(tmp_path, "b/1.jpg", "b/stray.jpg", "a/x/1.jpg")
    text = (
        "\ufeffTrial 7\n\nPatient;Before;After;Arm;Age (years)\n"
        "p1;1.jpg;x\\1.jpg;Placebo;41,5\nP1;;2.jpg;placebo.;\np2;3.jpg;3.jpg;None;50\n"
    )
    design = table(tmp_path, text, folders=(tmp_path / "b", tmp_path / "a"), by="arm")
    first, second = design.subjects
    assert first.after == [str(tmp_path / "a" / "x" / "1.jpg"), str(tmp_path / "a" / "2.jpg")]
    assert (first.true_age, first.category, second.group, design.control) == (41.5, "Placebo", "None", "Placebo")
    assert [photo.file for photo in design.left_out] == [str(tmp_path / "b" / "stray.jpg")]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,y\n1,2\n", {}, "columns before and after"),
        ("file,age\na.jpg,30\n", {}, "no column named after"),
        ("file,age\na.jpg,30\n", {"by": "smoker"}, "no column named smoker; it has file, age"),
        ("file,age,ill\na.jpg,300,no\n", {"by": "ill"}, "line 2: age 300"),
        ("file,age,ill\na.jpg,,no\n", {"by": "ill"}, "line 2: a.jpg has no age"),
        ("before,after,group\na.jpg,b.jpg,\n", {}, "line 2: its group is missing"),
        ("before,after,group\na.jpg,b.jpg,x\n", {"control": "y"}, "no group named y; it has x"),
        ("id,before,after,group\n1,a.jpg,b.jpg,x\n1,c.jpg,d.jpg,y\n", {}, "line 3: 1 is in two groups"),
        ("id,before,after\n1,a.jpg,b.jpg\n2,c.jpg,b.jpg\n", {}, "line 3: b.jpg is listed for both 1 and 2"),
    ],
)
def test_bad_tables_name_their_fault(tmp_path, text, options, cause):
    with pytest.raises(DataError, match=cause):
        table(tmp_path, text, **options)


def test_every_photo_that_is_not_used_is_named():
    bad = {
        "no_face": Result(),
        "several_faces": Result([face(30), face(40)]),
        "error": Result(error="cut off"),
        "refused": Result([face(status=Status.REFUSED)]),
    }
    subjects = [Subject(name, [name], [f"{name}2"]) for name in ("a", "b", *bad)] + [Subject("alone", ["alone"])]
    found = compared(Design(subjects), {photo: 30 for s in subjects for photo in (*s.before, *s.after)} | bad)
    unpaired = {f"{name}2": "unpaired" for name in bad} | {"alone": "unpaired"}
    assert {photo.file: photo.status for photo in found.left_out} == {name: name for name in bad} | unpaired
    assert len(found.groups["all"]) == 2 and found.failed


def test_what_both_groups_share_is_no_effect():
    subjects = [Subject(f"{n}", [f"b{n}"], [f"a{n}"], "tc"[n % 2], 30 + n, "tc"[n % 2]) for n in range(20)]
    ages = {f"b{n}": 30 + n + n % 3 for n in range(20)} | {f"a{n}": 20 + n for n in range(20)}
    found = compared(Design(subjects, control="c", by="$\\bad$"), ages)
    assert (found.changes["t"].verdict, found.against_control["t"].verdict) == (Verdict.YOUNGER, Verdict.NO_CHANGE)
    assert (found.level, found.gaps.reference, found.failed) == (0.95, "c", False)
    assert b"t against c: no detectable change" in chart(found, "svg")
    lost = compared(Design(subjects, control="c"), ages | {f"a{n}": Result() for n in range(1, 19, 2)})
    assert not lost.against_control and lost.faults == ["The group c needs 2 usable pairs and has 1."]


def test_two_photos_with_a_chart_that_replaces_nothing(tmp_path, hopper_face):
    Image.open(COLLINS).save(before := tmp_path / "before.png")
    original = before.read_bytes()
    done = run("compare", before, HOPPER, "--format", "json", "--chart", before)
    (row,) = json.loads(done.stdout)["rows"]
    assert (done.returncode, row["verdict"], row["level"]) == (0, "older", 0.9)
    assert row["after"] == pytest.approx(hopper_face.apparent_age, abs=0.01)
    assert before.read_bytes() == original and Image.open(tmp_path / "before-2.png").width > 1000


def test_a_study_from_folders_with_a_control(tmp_path):
    for folder, photo in (("b", HOPPER), ("a", COLLINS), ("cb", HOPPER), ("ca", HOPPER)):
        (tmp_path / folder).mkdir()
        for name in ("=1+1", "p2", "p3"):
            shutil.copyfile(photo, tmp_path / folder / f"{name}.jpg")
    two = Image.new("RGB", (420, 210))
    two.paste(head(120), (0, 0))
    two.paste(head(120), (210, 0))
    two.save(tmp_path / "b" / "p3.jpg")
    done = run("compare", "b", "a", "--control", "cb", "ca", "--format", "csv", cwd=tmp_path)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [rows[0][key] for key in ("kind", "against", "people", "verdict")] == ["effect", "control", "2", "younger"]
    assert {row["person"] for row in rows} == {"", "'=1+1", "p2", "p3"}
    assert [row["status"] for row in rows if row["file"]] == ["several_faces", "unpaired"]
    assert done.returncode == 0 and "p3.jpg: it shows 2 faces" in done.stderr


def by_brightness(*sides, **options):
    """Compares with a model that reads `grey(age)` as that age."""
    options |= {"model": lambda face: face.getpixel((112, 112))[0] / 2, "detector": lambda image: [(0, 0, 32, 32)]}
    return howold.compare(*sides, **options)


def test_the_function_takes_pictures_in_memory(tmp_path):
    found = by_brightness(grey(50), [np.asarray(grey(30)), grey(32), b""], level="80%", chart=tmp_path / "c.svg")
    assert (found.change.change, found.change.verdict, found.level) == (-19, "younger", 0.8)
    assert [photo.file for photo in found.left_out] == ["after[2]"] and (tmp_path / "c.svg").exists()
    assert {type(value) for record in found.to_records() for value in record.values()} <= {str, int, float, type(None)}
    assert "19.0 years younger" in repr(found) and "19.0 years younger" in found._repr_html_()


def test_lists_and_a_data_frame_give_the_same_study():
    pandas = pytest.importorskip("pandas")
    before, after = [grey(age) for age in (50, 60, 40, 45)], [grey(age) for age in (40, 48, 41, 44)]
    lists = by_brightness(before[:2], after[:2], control=(before[2:], after[2:]))
    groups = ["treated"] * 2 + ["control"] * 2
    frame = by_brightness(table=pandas.DataFrame({"before": before, "after": after, "group": groups}))
    assert lists.against_control == frame.against_control and frame.against_control["treated"].change == -11
    assert by_brightness(before, after, study=True).change.change == -5.5


@pytest.mark.parametrize(
    ("sides", "options", "cause"),
    [
        (([HOPPER], [HOPPER, COLLINS]), {"study": True}, "1 and 2 photos"),
        ((HOPPER, "missing.jpg"), {}, "missing.jpg does not exist"),
        ((HOPPER, HOPPER), {"level": "150%"}, "level must be"),
        ((HOPPER, HOPPER), {"chart": "chart.gif"}, "must end in"),
        ((HOPPER, HOPPER), {"by": "smoker"}, "need a --table"),
        ((HOPPER, HOPPER), {"table": "trial.csv"}, "the two folders"),
    ],
)
def test_a_wrong_call_is_refused(sides, options, cause):
    with pytest.raises(DataError, match=cause):
        howold.compare(*sides, **options)


def test_the_verdict_in_words_and_the_exit_statuses():
    same, faceless, wrong = run("compare", HOPPER, HOPPER), run("compare", HOPPER, ROCKET), run("compare", HOPPER)
    assert same.stdout.startswith("No detectable change, +0.0 years") and "smallest detectable change" in same.stdout
    assert faceless.stdout == "" and "rocket.jpg: it shows no face" in faceless.stderr
    assert [done.returncode for done in (same, faceless, wrong)] == [0, 1, 2]
