"""Long work says what it is doing, and Ctrl-C ends all of it."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from trigforge.cli import output
from trigforge.testbenches.cache import cache_root, scratch_cache
from trigforge.testbenches.programs import in_threads, run


def test_a_log_gets_lines_in_place_of_bars(monkeypatch, capsys):
    monkeypatch.setattr(output, "LOG_SECONDS", 0.01)
    said = ""
    with output.progress_bars() as bars:
        bars.update(bars.add_task("done already", total=1), completed=1)
        bars.add_task("[b]: compiling", total=1, completed=0.25)
        while "\n" not in said:
            said += capsys.readouterr().err
    assert said.startswith("[b]: compiling, 25% (") and "done already" not in said


def test_ctrl_c_reaches_busy_threads_and_their_programs_and_starts_no_more():
    both, begun = threading.Barrier(2), []

    def work(kind):
        begun.append(kind)
        both.wait()
        if kind == "program":
            in_threads(lambda seconds: run("sleep", seconds), ["1000", "1000"], 1)
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)
        while True:
            pass

    with pytest.raises(KeyboardInterrupt):
        in_threads(work, ["program", "python", "later"], 2)
    assert sorted(begun) == ["program", "python"]


def test_ctrl_c_in_a_build_leaves_no_process_and_a_cache_that_works(tmp_path):
    command = [sys.executable, "-m", "trigforge", "sim", "mvau", "--engine", "native", "--out", tmp_path]
    with scratch_cache():
        with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as sim:
            while sim.poll() is None and not list(cache_root().glob("models/*/cpp/piece*")):
                time.sleep(0.01)
            os.killpg(sim.pid, signal.SIGINT)
            assert "Traceback" not in sim.communicate()[1] and sim.returncode == 130
        states = run("ps", "-A", "-o", "pgid=,stat=").splitlines()
        assert [line for line in states if int(line.split()[0]) == sim.pid and "Z" not in line] == []
        assert not (tmp_path / "report.json").exists()
        subprocess.run(command, check=True)
