import re
import shutil

import pytest
from conftest import ROOT, python_examples

import howold
from howold.training import registry
from tools import reference

PAGES = ["README.md", "CHANGELOG.md", *sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]
RAY_PAGE = "docs/cluster.md"  # test_cluster.py runs its examples, in a network namespace of their own
EXAMPLES = {f"{page}:{n}": code for page in PAGES if page != RAY_PAGE for n, code in enumerate(python_examples(page))}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_example_runs(name, sample_files, provider, tmp_path, monkeypatch):
    code = EXAMPLES[name]
    assert not re.search(r"\bray=|howold\.cluster|hf:|siglip:", code), "this example would reach the network"
    if "howold.train(" in code:
        pytest.importorskip("timm", reason="needs the train extra")
    monkeypatch.chdir(shutil.copytree(sample_files, tmp_path / "scratch"))
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    exec(compile(code, name, "exec"), {"__name__": "__main__"})
    assert bool(provider.calls) == bool(re.search("openai:|anthropic:", code))


@pytest.mark.parametrize("page", PAGES)
def test_no_example_hides_behind_another_fence(page):
    assert set(re.findall(r"^ *```.*", read(page), re.MULTILINE)) <= {
        f"```{language}" for language in ("", "python", "sh", "text", "toml")
    }


def test_each_extension_is_one_file_of_under_30_lines():
    assert {"model", "detector", "source", "recipe"} <= set(re.findall(r"^## A (\w+)", read("docs/extending.md"), re.M))
    lengths = [len(example.splitlines()) for example in python_examples("docs/extending.md")]
    assert len(lengths) >= 4 and max(lengths) < 30


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_references_are_current(page):
    assert read(f"docs/{page}") == reference.PAGES[page](), "run: python -m tools.reference"


def test_the_api_reference_has_every_export():
    assert set(howold.__all__) <= set(" ".join(reference.API.values()).split())


@pytest.mark.parametrize("page", PAGES)
def test_the_options_in_a_table_exist(page):
    cells = " ".join(re.findall(r"^\| (`-.*?) \|", read(page), re.MULTILINE))
    assert set(re.findall(r"--[a-z-]+", cells)) <= set(re.findall(r"--[a-z-]+", read("docs/commands.md")))


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", read(page))
    }


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(([^)#]+)", read("README.md").partition("## Docs")[2])
    assert set(PAGES) - set(listed) == {"README.md"}
