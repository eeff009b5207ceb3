import re
import shutil
from contextlib import contextmanager

import pytest
from conftest import COLLINS, HOPPER, ROCKET, head
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright
from test_server import FACE, PATIENCE, TOKEN, Scripted, encoded, group, serving

import howold
from howold.ages import Answer, Status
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
    film = tmp_path_factory.mktemp("camera") / "hopper.mjpeg"
    film.write_bytes(encoded(Image.open(HOPPER)))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*FLAGS, f"--use-file-for-fake-video-capture={film}"]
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


def test_an_age_check_by_keyboard_alone(page, hopper_face):
    for words in ("not proof of age", "non-commercial research only", "Photos go only to the howold server"):
        expect(page.locator("body")).to_contain_text(words)
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "ArrowRight", "ArrowLeft", "Tab"):
            page.keyboard.press(key)
        expect(page.get_by_role("button", name="Choose a photo")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(HOPPER)
    expect(page.locator("#age")).to_have_text(f"{hopper_face.age:.0f}")
    expect(page.locator("#looks")).to_have_text(f"{hopper_face.apparent_age:.0f}")
    expect(page.locator("#distribution svg")).to_be_visible()
    for key in ("Tab", "Tab", *["PageUp"] * 5, "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#chance")).to_have_text(f"{hopper_face.probability_over(69):.1%}")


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
        expect(page.locator("#age")).to_have_text(f"{faces[0].age:.0f}")
        page.get_by_role("button", name="Face 2").tap()
        expect(page.locator("#age")).to_have_text(f"{faces[1].age:.0f}")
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
    expect(page.get_by_text("No face to judge")).to_be_visible()
    expect(page.locator("#age")).to_be_hidden()
    choose(page, b"text", name := "<img src=x>.jpg")
    expect(page.get_by_role("alert")).to_contain_text("Not a picture")
    expect(page.get_by_text(name)).to_be_visible()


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
