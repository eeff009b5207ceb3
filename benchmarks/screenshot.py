"""Remakes the picture of the page that the docs show."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import click
from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent


@contextmanager
def served() -> Iterator[str]:
    """The address of a `howold serve` that lasts as long as the block."""
    command = [sys.executable, "-m", "howold", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not (url := re.search(r"http://\S+", said := server.stderr.readline())):
                raise click.ClickException(f"the server did not start: {said}")
            yield url[0]
        finally:
            server.terminate()


@click.command(context_settings={"show_default": True})
@click.option("--photo", type=click.Path(exists=True, dir_okay=False), default=ROOT / "examples" / "eileen_collins.jpg")
@click.option("-o", "--output", type=click.Path(dir_okay=False), default=ROOT / "docs" / "page.png")
def main(photo: str, output: str) -> None:
    """Show the page a photo in Chromium, and save a screenshot."""
    with served() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 720})
        page.goto(url)
        page.locator("#tasks").wait_for()
        page.locator("#estimate .files").set_input_files(photo)
        page.locator("#decision").wait_for()
        shot = Image.open(BytesIO(page.screenshot(full_page=True)))
    shot.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(output, optimize=True)


if __name__ == "__main__":
    main()
