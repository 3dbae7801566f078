"""The kernel in examples/, installed as a user would install it. The example tests run with the rest."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import trigforge

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_kernel_from_another_package_gets_every_command(tmp_path):
    shutil.copytree(EXAMPLES / "moving_sum", tmp_path / "source")
    install = "pip install --quiet --no-index --no-build-isolation --target site ./source"
    subprocess.run([sys.executable, "-m", *install.split()], cwd=tmp_path, check=True)
    for command, words in (
        ("list", "moving-sum"),
        ("sim moving-sum --set taps=3", "PASS"),
        ("fuzz moving-sum --minutes 0.01 --seed 0 --no-coverage", "PASS"),
        ("export moving-sum --target vivado", "exported"),
    ):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            [sys.executable, "-m", "trigforge", *command.split()],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and words in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("text", "words"), [("@cocotb.test()\nasync def no(dut):\n    assert 0", "1 of 1"), ("", "0 of 0")]
)
def test_cocotb_tests_that_fail_or_are_not_there_raise(tmp_path, text, words):
    (tmp_path / "mine.py").write_text(f"import cocotb\n{text}\n")
    with pytest.raises(trigforge.FailedError, match=words):
        trigforge.run_cocotb(trigforge.load("mvau"), tmp_path / "mine.py")


def test_an_edit_to_an_outside_circuit_is_never_hidden_by_the_cache(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "moving_sum")
    monkeypatch.setitem(trigforge.CATALOGUE, "moving-sum", trigforge.Entry("moving_sum:MovingSum", ""))
    before = trigforge.load("moving-sum").verilog
    monkeypatch.setattr("moving_sum.LARGEST", 1023)
    assert trigforge.load("moving-sum").verilog != before
