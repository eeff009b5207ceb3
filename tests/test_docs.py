import re

import pytest
from conftest import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md"])
def test_python_examples_run(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize(("command", "page"), [("estimate", "usage.md"), ("score", "scoring.md")])
def test_every_option_is_documented(command, page):
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").stdout)) - {"--help"}
    documented = set(re.findall(r"--[a-z-]+", (ROOT / "docs" / page).read_text(encoding="utf-8")))
    assert options and options <= documented


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
