"""The manual's examples run, its commands are real, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from typer.main import get_command

import benchmarks
import trigforge
from tests.commands import run
from tests.onnx_models import Graph
from trigforge.chain import Chain, gathered
from trigforge.cli import app
from trigforge.cli.options import assigned
from trigforge.lar.kernel import StreamModel
from trigforge.model_files import STREAM_KEYS
from trigforge.nn.trained import TrainedModel
from trigforge.settings import parse_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = get_command(app).commands
#: Other tests build these too, or they are tiny, so `sim` and `export` really run on them.
QUICK = {"model.onnx", "mvau", "radius", "components", "walkthrough", "overlaps"}


def found(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def blocks(language):
    return [pytest.param(text, id=page.name) for page in PAGES for text in found(language, page)]


def commands(page):
    lines = (shlex.split(line, comments=True) for text in found("sh", page) for line in text.splitlines())
    return [words[1:] for words in lines if words[:1] == ["trigforge"]]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code, elsewhere):
    names = {}
    exec(code, names)
    assert names["result"].passed


@pytest.mark.parametrize("text", blocks("toml"))
def test_design_files(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    assert trigforge.load(tmp_path / "example.toml").name == "example"


@pytest.fixture
def users_files(elsewhere):
    """What the pages call the user's own. One event has the arrays of every graph kernel."""
    rng = np.random.default_rng(0)
    Graph(4).quant(0.25, 4).dense(4, 3).save("model.onnx")
    for name in ("x", "a", "b"):
        np.savez(name, x=rng.normal(size=(5, 4)))
    graph = {"edge_index": [[0, 1, 2, 3], [1, 2, 3, 4]], "scores": [0.9] * 4, "n_nodes": 6, "cut": 0.5}
    np.savez("event", points=rng.integers(0, 20, (30, 3)), radius=5, **graph)
    np.savetxt("points.csv", rng.uniform(0, 0.5, (30, 3)), delimiter=",")


def check_settings(source, settings):
    if source in trigforge.CATALOGUE:
        kind = resolve_name(trigforge.CATALOGUE[source].kernel)
    else:
        assert Path(source).suffix in (".onnx", ".keras") or not settings
        kind = StreamModel if STREAM_KEYS & set(settings) else TrainedModel
    parse_settings(kind.settings_type, gathered(settings) if issubclass(kind, Chain) else settings, source)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(page, users_files):
    """All are parsed and have their settings checked. The quick ones run, in the page's order."""
    for name, *words in commands(page):
        given = COMMANDS[name].make_context(name, list(words)).params
        sources = [given["design"]] if "design" in given else given.get("designs") or []
        for source in sources:
            assert source in trigforge.CATALOGUE or Path(source).suffix
            check_settings(source, assigned(given.get("assignments")))
        if name == "list" or (name in ("sim", "export") and sources and QUICK.issuperset(sources)):
            run(shlex.join([name, *words]))


def test_the_synopsis_has_every_command_and_option():
    synopsis = found("", ROOT / "docs" / "usage.md")[0].split("trigforge ")[1:]
    assert [entry.split()[0] for entry in synopsis if entry.split()[0] not in COMMANDS] == []
    for name, command in COMMANDS.items():
        (entry,) = (entry for entry in synopsis if entry.split()[0] == name)
        spellings = [{*each.opts, *each.secondary_opts} for each in command.params if each.opts[0].startswith("--")]
        shown = set(re.findall(r"--[a-z-]+", entry))
        assert all(shown & each for each in spellings) and shown <= set().union(*spellings), name


def test_the_benchmarks_and_make_targets_that_are_named_exist():
    text, makefile = "\n".join(page.read_text() for page in PAGES), (ROOT / "Makefile").read_text()
    named = {name for names in re.findall(r"python -m benchmarks((?: [a-z_]+)+)", text) for name in names.split()}
    assert named <= set(benchmarks.ORDER)
    assert set(re.findall(r"(?:^|`)make ([a-z]+)", text, re.MULTILINE)) <= set(re.findall(r"^(\w+):", makefile, re.M))


def text_of(page):
    """The performance page is taken to hold every benchmark's section, whether or not that has been run."""
    if page.name != "performance.md":
        return page.read_text()
    methods = (
        ast.get_docstring(ast.parse((ROOT / "benchmarks" / f"{name}.py").read_text())) for name in benchmarks.ORDER
    )
    return "\n\n".join([page.read_text(), *(f"## {method}" for method in methods)])


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.MULTILINE | re.DOTALL)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


def test_links():
    links = [
        (page, (page.parent / target).resolve() if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text_of(page))
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert links and broken == []
    assert {page.name for page in PAGES[1:]} <= {target.name for page, target, _ in links if page == PAGES[0]}
