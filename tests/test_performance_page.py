"""A benchmark rewrites its own section of the page, and the list of misses follows."""

import pkgutil

import benchmarks
from benchmarks.measure import Figure
from benchmarks.page import section, update


def test_a_section_is_replaced_and_the_others_stay(tmp_path):
    page, order = tmp_path / "performance.md", ("first", "second")
    slow = Figure("a | b", 7, "cycles", at_most=5, beside="9 (theirs)", why="one port")
    update("second", section("second", "The second.\n\nIts method.", [slow]), order, page)
    update("first", section("first", "The first.", [Figure("rate", 2.5, "%", at_least=2)]), order, page)
    head, _, sections = page.read_text(encoding="utf-8").partition("\n---\n")
    assert r"- [The second](#the-second): a \| b" in head and "rate" not in head
    assert r"| a \| b | 7 cycles | ≤ 5, **missed**: one port | 9 (theirs) |" in sections
    assert sections.index("| rate | 2.5% | ≥ 2 |") < sections.index("Its method.")

    update("second", section("second", "The second.", [Figure("a", 4, at_most=5)]), order, page)
    text = page.read_text(encoding="utf-8")
    assert "No goal is missed." in text and "| rate |" in text and "Its method." not in text


def test_what_was_not_measured_misses_its_goal():
    assert not Figure("a", None, at_least=1).met and Figure("a", None).met


def test_every_benchmark_has_its_place():
    modules = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)}
    assert modules - {"__main__", "measure", "page"} == set(benchmarks.ORDER)
