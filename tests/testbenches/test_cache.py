import subprocess
import sys

import numpy as np
import pytest

import trigforge
from trigforge.golden.errors import RefusedError
from trigforge.testbenches.cache import cached, fingerprint
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import ICARUS, Tool, find

MAKER = """
import sys, time
from trigforge.testbenches.cache import cached

def make(folder):
    (folder / "half").write_text(sys.argv[1])
    print("making", flush=True)
    time.sleep(float(sys.argv[2]))
    (folder / "whole").write_text(sys.argv[1])

print((cached("things", "recipe", make) / "whole").read_text())
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIGFORGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def maker(name, seconds):
    return subprocess.Popen([sys.executable, "-c", MAKER, name, str(seconds)], stdout=subprocess.PIPE, text=True)


def test_two_runs_at_once_make_one_entry(cache):
    first = maker("first", 2)
    assert first.stdout.readline() == "making\n"
    assert maker("second", 0).communicate()[0] == first.communicate()[0] == "first\n"


def test_a_run_killed_half_way_leaves_nothing_that_is_used(cache):
    with maker("killed", 100) as victim:
        victim.stdout.readline()
        victim.kill()
    folder = cached("things", "recipe", lambda folder: (folder / "whole").write_text("again"))
    assert [file.name for file in folder.iterdir()] == ["whole"]
    assert not list(cache.glob("things/*/half"))


def test_a_key_sees_every_element_of_a_long_array():
    long = np.zeros(5000, int)
    changed = np.where(np.arange(5000) == 2500, 1, long)
    assert (
        len({fingerprint(array) for array in (long, changed, long.reshape(50, 100), changed.astype(object) << 80)}) == 4
    )


def fake_program(folder, name, version):
    (folder / name).write_text(f"#!/bin/sh\necho {version}\n")
    (folder / name).chmod(0o755)


def test_a_tool_on_path_is_used_only_if_it_is_new_enough(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRIGFORGE_NO_DOWNLOAD", "1")
    fake_program(tmp_path, "new", "Verilator 5.040 2025-08-30")
    fake_program(tmp_path, "old", "Verilator 5.006 2023-01-22")
    assert find(Tool("new", "new", "5.036", "5.052")) == tmp_path / "new"
    with pytest.raises(RefusedError, match=r"TRIGFORGE_NO_DOWNLOAD is set\. Install old 5\.036 or later"):
        find(Tool("old", "old", "5.036", "5.052"))


def test_icarus_comes_when_first_needed_and_reads_our_verilog(tmp_path):
    for name, text in trigforge.load("mvau").verilog.items():
        (tmp_path / name).write_text(text)
    run(find(ICARUS), "-g2005", "-o", "compiled", *sorted(tmp_path.glob("*.v")), cwd=tmp_path)
    assert "s_axis_x_tdata" in (tmp_path / "compiled").read_text()
