"""The HTML report."""

import re
from dataclasses import replace

import trigforge
from trigforge.report.panels import Panel, Share, text
from trigforge.testbenches.scoreboard import Failure


def test_the_page_opens_with_the_verdict_and_links_to_each_design(tmp_path):
    good = trigforge.simulate("mvau", engine="native")
    assert "1 of 1 passed" in trigforge.write_report([good], tmp_path).read_text()
    bad = replace(good, name="bad", review=replace(good.review, failures=[Failure("source", "y", None, "a < b")]))
    page = trigforge.write_report([good, bad], tmp_path).read_text()
    assert "1 of 2 failed" in page and "equals the golden" not in page and "a &lt; b" in page
    assert re.findall(r'href="#(\w+)">([\w-]+)', page) == re.findall(r'<h2 id="(\w+)">([\w-]+)', page) != []
    assert "<code>trigforge synth</code>" in page


def test_only_columns_of_figures_line_up_on_the_right():
    rows = [("1", 1200, "12 (12)", "s5", "3 → 4", Share(0.5)), ("2", None, "1.5 µs", "8", "4", Share(0))]
    assert Panel("", "abcdef", rows).numeric == [False, True, True, False, False, True]


def test_a_small_share_is_not_shown_as_none():
    assert [text(Share(value)) for value in (0, 0.0001, 0.001)] == ["0.0%", "<0.1%", "0.1%"]
