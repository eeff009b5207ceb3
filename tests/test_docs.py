import re

import pytest
from conftest import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/checks.md"])
def test_python_examples_run(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out


OPTIONS_PAGES = {
    "estimate": ["usage", "models"],
    "check": ["checks", "usage", "models"],
    "compare": ["compare", "models"],
    "explain": ["explain", "models"],
    "serve": ["server", "models"],
    "bench": ["bench", "models"],
    "score": ["scoring"],
    "train": ["training"],
    "calibrate": ["training", "models"],
}


@pytest.mark.parametrize("command", OPTIONS_PAGES)
def test_every_option_is_documented(command):
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").stdout)) - {"--help"}
    text = "".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in OPTIONS_PAGES[command])
    assert options and options <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
