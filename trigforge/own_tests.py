"""For users' own cocotb tests: running them on a design, and using our bench inside them."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from cocotb.task import bridge, resume
from cocotb_tools.check_results import get_results

from trigforge.designs import Design, Inputs, Source
from trigforge.golden.errors import FailedError
from trigforge.result import Result
from trigforge.simulation import simulate
from trigforge.testbenches.build import build
from trigforge.testbenches.cocotb_engine import simulator
from trigforge.testbenches.cocotb_player import Player
from trigforge.testbenches.engine import Setup


def run_cocotb(design: Design, tests: Source, *, seed: int = 0) -> int:
    """Run the cocotb tests in the file `tests` on `design`. Returns how many passed, or raises FailedError."""
    file = Path(tests).absolute()
    command, environment = simulator(build(design.rtl), file.stem, seed + 1)
    environment["PYTHONPATH"] = os.pathsep.join([str(file.parent), environment["PYTHONPATH"]])
    with tempfile.TemporaryDirectory(prefix="trigforge-") as folder:
        results = Path(folder) / "results.xml"
        environment["COCOTB_RESULTS_FILE"] = str(results)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        count, failed = get_results(results) if results.exists() else (0, 0)
    if failed or not count:
        raise FailedError(f"{failed} of {count} cocotb tests in {file.name} failed.\n{done.stdout}{done.stderr}")
    return count


class _Inside:
    """An engine for a thread that a cocotb test waits on."""

    stride = 1 << 11

    def __init__(self, dut: Any, setup: Setup) -> None:
        self.move = resume(Player(dut, setup).move)

    def close(self) -> None:
        pass


async def check_dut(
    dut: Any, design: Design, inputs: Inputs | None = None, *, stall: float = 0, seed: int = 0
) -> Result:
    """`simulate`, inside a cocotb test. It resets `dut`, and drives its clock and its ports until it returns."""
    return await bridge(simulate)(design, inputs, engine=lambda setup: _Inside(dut, setup), stall=stall, seed=seed)
