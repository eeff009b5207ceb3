import re
import shutil
from base64 import b64decode
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from conftest import COLLINS, HOPPER, ROCKET, head
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright
from test_server import CLIP, FACE, PATIENCE, TOKEN, Scripted, encoded, group, serving, sure_of
from test_video import film

import howold
from howold.ages import Answer, Distribution, Evidence, Point, Status
from howold.studies.compare import compare_faces

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    footage = tmp_path_factory.mktemp("camera") / "hopper.mjpeg"
    footage.write_bytes(encoded(Image.open(HOPPER)))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*FLAGS, f"--use-file-for-fake-video-capture={footage}"]
        )


@pytest.fixture(scope="module")
def client():
    with serving(howold.load_model()) as client:
        yield client


@contextmanager
def visiting(browser, client, path="/", **options):
    """Also fails on a script error, a breach of the page's policy, or a request to anywhere else."""
    faults, url = [], str(client.base_url)
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((url, "blob:", "data:")) or faults.append(sent.url))
        page.goto(url + path)
        yield page
    assert faults == []


@pytest.fixture
def page(browser, client):
    with visiting(browser, client) as page:
        expect(page.locator("#tasks")).to_be_visible()
        yield page


def choose(page, content, name="a.jpg", picker="Photo"):
    field = page.get_by_role("group", name=picker, exact=True).locator(".files")
    field.set_input_files({"name": name, "mimeType": "", "buffer": content})


def years(age):
    """As the command prints it."""
    return f"{round(age, 1):.0f}"


def expect_verdict(page, check, limit):
    words = {"over": f"Passes: {limit} or over", "under": f"Does not pass: under {limit}"}
    expect(page.locator("#decision h2")).to_have_text(words.get(check.decision, "Does not pass: undetermined"))
    expect(page.locator("#decision p")).to_contain_text(check.reason, ignore_case=True)
    expect(page.locator("#decision")).to_be_visible()


def test_an_age_check_by_keyboard_alone(page):
    (hopper_face,) = (check := howold.check(HOPPER, 18)).faces
    for words in ("not proof of age", "non-commercial research only", "Photos go only to the howold server"):
        expect(page.locator("body")).to_contain_text(words)
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "ArrowRight", "ArrowLeft", "Tab"):
            page.keyboard.press(key)
        expect(page.get_by_role("button", name="Choose a file")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(HOPPER)
    expect(page.locator("#age")).to_have_text(years(hopper_face.age))
    expect(page.locator("#looks")).to_have_text(years(hopper_face.apparent_age))
    expect(page.locator("#distribution svg")).to_be_visible()
    expect_verdict(page, check, 18)
    for key in ("Tab", "Tab", "6", "9"):
        page.keyboard.press(key)
    expect_verdict(page, howold.check(HOPPER, 69), 69)


def test_the_verdict_follows_the_typed_limit(browser):
    with serving(model := Scripted(sure_of(30))) as client, visiting(browser, client) as page:
        choose(page, FACE)
        expect_verdict(page, howold.check(FACE, 18, model), 18)
        expect(page.locator(".box[data-decision=over]")).to_have_text("✓ 30")
        model.open.clear()
        page.get_by_label("Age limit").fill("40")
        assert not page.locator("#decision").is_visible() and not page.locator(".box").first.is_visible()
        model.open.set()
        expect_verdict(page, howold.check(FACE, 40, model), 40)
        expect(page.locator(".box[data-decision=under]")).to_have_text("✕ 30")
        for wrong in ("", "0", "17.5", "101"):
            page.get_by_label("Age limit").fill(wrong)
            expect(page.get_by_role("alert")).to_have_text("The age limit must be a whole number from 1 to 100.")
            expect(page.locator("#decision")).to_be_hidden()


def test_what_was_not_judged_is_marked_and_named(browser):
    content = group(100, 18) + CLIP
    with serving(model := Scripted(sure_of(9))) as client, visiting(browser, client) as page:
        choose(page, content)
        expect_verdict(page, check := howold.check(content, 18, model), 18)
        expect(page.locator("#unjudged")).to_contain_text("Not read: a motion photo's clip.")
        skipped = page.locator(".box[data-decision=skipped]")
        expect(skipped).to_have_count(check.faces.skipped_faces)
        expect(skipped.filter(has_text="too small")).to_have_css("outline-style", "dashed")


class YoungAfterOld(Scripted):
    def answer(self, crop):
        return sure_of(9 if np.asarray(crop.convert("HSV"))[..., 1].mean() < 20 else 50)  # the grey face is young


def test_the_face_that_explains_the_verdict_is_shown_first(browser):
    scene = Image.new("RGB", (400, 220), "gray")
    scene.paste(head(100), (20, 20))
    scene.paste(head(70).convert("L"), (240, 20))
    with serving(YoungAfterOld()) as client, visiting(browser, client) as page:
        choose(page, encoded(scene))
        expect(page.locator("#ruling")).to_have_text("Face 2: the face is under 18.")
        expect(page.get_by_role("button", name="Face 1: over")).to_have_text("✓")


def test_a_clip_gets_a_verdict(browser, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(CLIP)
    with serving(model := Scripted(sure_of(9))) as client, visiting(browser, client) as page:
        choose(page, CLIP, path.name)
        expect_verdict(page, check := howold.check(path, 18, model), 18)
        expect(page.locator("#ruling")).to_have_text(f"Face 1, from 0.0 to 0.1 s: {check.rulings[0].reason}.")


def test_a_clip_shows_the_frame_that_explains_its_verdict(browser, tmp_path):
    old, young = (Image.new("RGB", (400, 220), backdrop) for backdrop in ("black", "white"))
    old.paste(head(80), (20, 20))
    young.paste(head(80).convert("L"), (220, 20))
    path = film(tmp_path / "a.mkv", [old] * 10 + [young] * 10)
    child = howold.check(path, 18, model := YoungAfterOld()).faces[1]
    with serving(model) as client, visiting(browser, client) as page:
        choose(page, path.read_bytes(), path.name)
        expect(page.locator(".box:visible")).to_have_text("✕ 9")
        when = f"Face 2, from {child.first_seen:.1f} to {child.last_seen:.1f} s"
        expect(page.locator("#faces [aria-pressed=true]")).to_contain_text(when)
        preview = Image.open(BytesIO(b64decode(page.locator(".photo img").get_attribute("src").partition(",")[2])))
        assert min(preview.getpixel((5, 5))) > 200


def test_numbers_are_rounded_as_the_command_rounds_them(browser):
    with serving(model := Scripted()) as client, visiting(browser, client) as page:
        for age, shown in [(28.5, "28"), (29.5, "30"), (28.54, "28"), (28.6, "29")]:
            model.reply = Answer(Point(age), Point(age))
            choose(page, FACE)
            expect(page.locator("#age, #looks, .box[data-decision=undetermined]")).to_have_text(
                [f"? {shown}", shown, shown]
            )
        for chance, shown in [(0.9896, "98.9%"), (0.99, "99.0%"), (0.29, "29.0%"), (1, ">99.9%")]:
            model.reply = Answer(Distribution(np.bincount([10, 30], [1 - chance, chance], 101)))
            choose(page, FACE)
            expect(page.locator("#chance")).to_have_text(shown)
        model.reply = Answer(Point(28.5))
        page.get_by_role("tab", name="Before and after").click()
        for side in ("Before", "After"):
            choose(page, FACE, picker=side)
        expect(page.locator("#compare .box")).to_have_text(["28", "28"])


@pytest.mark.parametrize("scrolled", [0, 9999])
def test_a_small_phone_shows_the_photo_with_the_verdict_or_error(browser, scrolled):
    phone = {"viewport": {"width": 375, "height": 553}, "is_mobile": True}
    with serving(Scripted(sure_of(50, Evidence()))) as client, visiting(browser, client, **phone) as page:
        expect(page.locator("#tasks")).to_be_visible()
        for content, part, words in [
            (HOPPER.read_bytes(), "#decision", "The model lacks evidence"),
            (HOPPER.read_bytes()[:20_000], "#estimate .error", "cut off"),
        ]:
            page.evaluate("y => scrollTo(0, y)", scrolled)
            choose(page, content)
            expect(page.locator(part)).to_contain_text(words)
            for shown in (part, "#estimate .stage"):
                expect(page.locator(shown)).to_be_in_viewport(ratio=0.99)


def test_a_right_token_clears_the_error_and_sends_the_photo(browser):
    with serving(Scripted(), TOKEN) as client, visiting(browser, client) as page:

        def unlock(token):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")

        unlock(TOKEN)
        expect(page.locator("#tasks")).to_be_visible()
        # As if the server had been restarted with another token.
        page.route("**/v1/check?*", lambda route: route.continue_(headers={"Authorization": "Bearer old"}), times=1)
        choose(page, FACE)
        unlock("wrong")
        expect(page.get_by_role("alert")).to_have_text("The token is wrong.")
        unlock(TOKEN)
        expect(page.locator("#age")).to_have_text("41")
        expect(page.get_by_role("alert")).to_have_count(0)


def assert_box_lies_on(page, content):
    (face, *_), picture = howold.estimate(content, thorough=True), howold.draw(content, [])
    choose(page, content)
    expect(page.locator(".photo img")).to_have_js_property("complete", True)
    frame, box = (page.locator(part).first.bounding_box() for part in (".photo img", ".box"))
    scale = picture.width / frame["width"]
    shown = [box["x"] - frame["x"], box["y"] - frame["y"], box["width"], box["height"], frame["height"]]
    assert [length * scale for length in shown] == pytest.approx([*face.box, picture.height], abs=2 * scale)
    shape = page.locator(".photo img").evaluate("image => image.naturalWidth / image.naturalHeight")
    assert shape == pytest.approx(picture.width / picture.height, abs=0.01)


def test_a_box_lies_on_the_face_of_a_rotated_photo(page, hopper):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert_box_lies_on(page, encoded(hopper.rotate(90, expand=True), exif=exif))


def test_a_box_lies_on_the_face_of_a_heic_photo(page, hopper, tmp_path):
    pytest.importorskip("pillow_heif").from_pillow(hopper.reduce(2)).save(path := tmp_path / "a.heic")
    assert_box_lies_on(page, path.read_bytes())


def test_a_dropped_group_photo_on_a_phone(browser, client):
    scene = Image.open(COLLINS).crop((100, 20, 460, 220))
    scene.paste(head(60), (240, 40))
    content = encoded(scene)
    faces = howold.estimate(content, thorough=True)
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    with visiting(browser, client, viewport={"width": 320, "height": 640}, is_mobile=True, has_touch=True) as page:
        expect(page.locator("#tasks")).to_be_visible()
        page.evaluate(drop, list(content))
        for number in (2, 1):
            page.get_by_role("button", name=f"Face {number}:").tap()
            expect(page.locator("#age")).to_have_text(years(faces[number - 1].age))
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_camera_takes_a_photo_and_turns_off(page, hopper_face):
    page.get_by_role("button", name="Use the camera").click()
    page.get_by_role("button", name="Take photo").click()
    expect(page.locator("#age")).to_have_text(re.compile(r"\d+"))
    assert int(page.locator("#age").inner_text()) == pytest.approx(hopper_face.age, abs=8)
    assert page.locator("video").evaluate("video => video.srcObject.active") is False


def test_a_picture_with_no_age_clears_the_last_one(page):
    choose(page, FACE)
    expect(page.locator("#age")).to_be_visible()
    choose(page, ROCKET.read_bytes())
    expect_verdict(page, howold.check(ROCKET, 18), 18)
    expect(page.locator("#age")).to_be_hidden()
    choose(page, b"text", name := "<img src=x>.jpg")
    expect(page.get_by_role("alert")).to_contain_text("Not a picture")
    expect(page.get_by_text(name)).to_be_visible()
    expect(page.locator("#decision")).to_be_hidden()


def test_before_and_after(page):
    change = compare_faces(howold.estimate(COLLINS), howold.estimate(HOPPER))
    page.get_by_role("tab", name="Before and after").click()
    choose(page, COLLINS.read_bytes(), picker="Before")
    choose(page, HOPPER.read_bytes(), picker="After")
    expect(page.locator("#verdict")).to_have_text("Looks older")
    expect(page.locator("#change")).to_have_text(f"{change.change:+.1f}")
    choose(page, group(80, 80), "two.jpg", picker="After")
    expect(page.get_by_role("alert")).to_contain_text("'two.jpg': it shows 2 faces")
    expect(page.locator("#verdict")).to_be_hidden()


def test_a_paid_model_behind_a_token(browser):
    with serving(model := Scripted(), TOKEN, upload_bytes=10**6) as client, visiting(browser, client) as page:
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The token is wrong.")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#privacy")).to_contain_text("Each face is sent on to scripted")
        page.reload()
        choose(page, FACE)
        expect(page.locator("#age")).to_have_text("41")
        expect(page.locator("#chance")).to_be_hidden()
        model.reply = Answer(status=Status.REFUSED, message="<b>no</b>")
        choose(page, FACE)
        expect(page.locator("#failure")).to_contain_text("(refused): <b>no</b>")
        choose(page, bytes(10**6 + 1))
        expect(page.get_by_role("alert")).to_contain_text("over the limit of 1 MB")


def test_a_page_of_another_site_cannot_spend_the_model(browser, client):
    post = """([url, bytes]) => {
        const body = new FormData();
        body.append("file", new File([new Uint8Array(bytes)], "a.jpg"));
        return fetch(url, { method: "POST", body, mode: "no-cors" }).then(reply => reply.type);
    }"""
    with serving(model := Scripted()) as paid, browser.new_context(bypass_csp=True) as context:
        page = context.new_page()
        page.goto(f"{client.base_url}/")
        assert page.evaluate(post, [f"{paid.base_url}/v1/estimate", list(FACE)]) == "opaque"
        assert not model.calls


def test_the_apis_description_needs_no_outside_asset(browser, client):
    with visiting(browser, client, "/docs") as page:
        expect(page.locator(".opblock-summary-path").first).to_contain_text("/v1/estimate")
