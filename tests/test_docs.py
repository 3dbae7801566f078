"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import trigforge

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [pytest.param(text, id=page.name) for page in PAGES for text in pattern.findall(page.read_text())]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    assert names["result"].passed


@pytest.mark.parametrize("text", blocks("toml"))
def test_design_files(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    assert trigforge.load(tmp_path / "example.toml").name == "example"


def test_links():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and [link for link in links if not (link[0].parent / link[1]).exists()] == []
    assert {page.name for page in PAGES[1:]} <= {Path(target).name for page, target in links if page == PAGES[0]}
