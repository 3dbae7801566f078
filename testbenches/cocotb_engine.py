"""The cocotb engine: cocotb_player.py runs inside the simulator's process, and takes its moves through a pipe."""

import os
import subprocess
import sys
import tempfile
from multiprocessing import Pipe
from pathlib import Path

import find_libpython
from cocotb_tools import config

from trigforge.golden.errors import RefusedError
from trigforge.testbenches.build import RUN_ONCE, Model, flags, toolchain
from trigforge.testbenches.cache import cached
from trigforge.testbenches.engine import Move, Moved, Setup


def simulator(model: Model, tests: str, seed: int = 1) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run the cocotb test module `tests` on `model`."""
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if libpython is None:
        raise RefusedError(
            "cocotb needs Python's shared library, and this Python has none. Install it (libpython3 on Debian and "
            "Ubuntu), or use --engine native."
        )
    main = config.share_dir / "lib" / "verilator" / "verilator.cpp"

    def make(folder: Path) -> None:
        toolchain().link(
            folder / "simulator",
            *(*flags(model.runtime, RUN_ONCE, model.waves), "-I", model.folder / "cpp"),
            *(main, model.library, model.runtime / "libruntime.so"),
            *("-L", config.libs_dir, "-lcocotbvpi_verilator", "-Xlinker", "-rpath", "-Xlinker", config.libs_dir),
        )

    program = cached("cocotb", (model.folder, config.libs_dir, main.read_text()), make) / "simulator"
    environment = {
        **os.environ,
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "COCOTB_TOPLEVEL": model.top,
        "COCOTB_TEST_MODULES": tests,
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
    }
    return [str(program), "+verilator+rand+reset+2", f"+verilator+seed+{seed}"], environment


class CocotbEngine:
    stride = 1 << 11

    def __init__(self, model: Model, setup: Setup) -> None:
        command, environment = simulator(model, "trigforge.testbenches.cocotb_player", setup.seed)
        if setup.waves:
            command += ["--trace", "--trace-file", str(setup.waves.absolute())]
        self._folder = tempfile.TemporaryDirectory(prefix="trigforge-")
        self._log = Path(self._folder.name) / "log"
        self._pipe, far_end = Pipe()
        with far_end, self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*command, f"+pipe={far_end.fileno()}"],
                # The player holds no assert, and rewriting those of its imports would cost seconds.
                env={**environment, "COCOTB_REWRITE_ASSERTION_FILES": ""},
                cwd=self._folder.name,
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self._unsent: list[Setup] = [setup]

    def move(self, move: Move) -> Moved:
        try:
            for message in (*self._unsent, move):
                self._pipe.send(message)
            self._unsent.clear()
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            self._process.wait()
            said = "\n".join(self._log.read_text(errors="replace").strip().splitlines()[-25:])
            raise RefusedError(f"The cocotb simulation stopped early:\n{said}") from error

    def close(self) -> None:
        # The player ends when its pipe does, and the simulator then finishes the waveform file.
        self._pipe.close()
        self._process.wait()
        self._folder.cleanup()
