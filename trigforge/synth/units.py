"""Runs Yosys on a design piece by piece, since its time grows faster than the size of what it is given.

Each direct submodule of the kernel's circuit is one unit, flattened, and so is each of a kernel inside it. What
is left is the unit `top`.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from trigforge.hdl_gen.memories import LUT_WORDS
from trigforge.hdl_gen.ports import KERNEL, TOP
from trigforge.hdl_gen.tidy import LEVEL, MODULE
from trigforge.hdl_gen.top import Rtl
from trigforge.testbenches.cache import cached
from trigforge.testbenches.programs import run
from trigforge.testbenches.roms import write_with_roms_apart
from trigforge.testbenches.tools import YOSYS, find, version

CORE = f"{TOP}{LEVEL}core{LEVEL}"

SYNTH = "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -uram -top unit"
#: Every pass goes through Yosys's library of 400 cells, so those that it never maps to are dropped.
_CELLS = ("LUT?", "INV", "MUXF?", "CARRY4", "FD?E", "SRL*", "RAM*", "URAM288", "DSP48E2", "$*")
_SCRIPT = (
    "read_verilog -lib -specify +/xilinx/cells_sim.v; read_verilog -lib +/xilinx/cells_xtra.v; "
    f"delete =* {' '.join(f'={cell} %d' for cell in _CELLS)}; read_verilog *.v; hierarchy -check -top unit; "
    "{synth} -run prepare:map_dsp; json -o products.json t:$mul; "
    "{synth} -run map_dsp:check; opt_clean -purge; json -o netlist.json unit"
)
_DEPTH = re.compile(r"\.DEPTH\(32'd(\d+)\)|^ +reg .* \[(\d+):0\];$", re.MULTILINE)
#: By default ABC saves LUTs by lengthening any path that its own delays leave slack. This counts each LUT alike, as
#: path cost does, and leaves the logic's structure as it was written.
FOR_DEPTH = "scratchpad -set abc9.script +&if,-W,5000; "


@dataclass(frozen=True)
class Unit:
    """Verilog files whose top module is `unit`. Two copies of one circuit are equal units, and share one run."""

    files: tuple[tuple[str, str], ...]

    def synthesise(self, *, for_depth: bool = False) -> Path:
        """A folder that holds netlist.json, and products.json with the multiplications before they were mapped."""
        # Loading the rules for block RAM is half of a small unit's time, and a memory that LUTs can hold needs none.
        whole = "".join(text for _, text in self.files)
        deep = '.STYLE("block")' in whole or any(int(ram or rom) > LUT_WORDS for ram, rom in _DEPTH.findall(whole))
        yosys, script = find(YOSYS), FOR_DEPTH * for_depth + _SCRIPT.format(synth=SYNTH + " -nobram" * (not deep))

        def make(folder: Path) -> None:
            for name, text in self.files:
                write_with_roms_apart(folder / name, text)
            run(yosys, "-q", "-p", script, cwd=folder)

        return cached("synth", (self, script, version(yosys)), make)


def _unit_of(module: str) -> tuple[str, bool]:
    """The unit that a module belongs to, and whether it lies below that unit's own."""
    path = module.removeprefix(CORE).split(LEVEL) if module.startswith(CORE) else []
    depth = 1 + len(list(takewhile(lambda name: name.endswith(KERNEL), path)))
    return LEVEL.join(path[:depth]) if len(path) >= depth else "top", len(path) > depth


def split(rtl: Rtl) -> dict[str, Unit]:
    """The units by name. In `top` the others are black boxes, whose type is `CORE` and their name."""
    others = {name: text for name, text in rtl.files.items() if name != f"{TOP}.v"}
    texts: dict[str, str] = {"top": ""}
    for module in MODULE.finditer(rtl.files[f"{TOP}.v"]):
        name, inner = _unit_of(module[1])
        if name == "top":
            texts["top"] += module[0].replace(f"module {TOP} (", "module unit (")
            continue
        texts[name] = texts.get(name, "") + module[0].replace(CORE + name, "unit")
        if not inner:
            texts["top"] += f"(* blackbox *)\n{module[0].partition(';')[0]};\nendmodule\n"
    return {name: Unit((("unit.v", text), *others.items())) for name, text in texts.items()}
