"""Draws single faults in a design's word-level netlist, and builds them all into one model behind a select."""

import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.tidy import LEVEL, MODULE
from trigforge.hdl_gen.top import Rtl
from trigforge.settings import suggest
from trigforge.synth.units import CORE
from trigforge.testbenches.build import Model, build
from trigforge.testbenches.cache import cached
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import YOSYS, find, version

#: The input that holds the number of the fault that is switched on, or 0 for none.
SELECT, SELECT_BITS = "selected_mutant", 16
MOST_MUTANTS = 10_000
#: The part that is left of a circuit without its direct submodules, as in `trigforge synth`.
GLUE = "top"

#: A clock is not logic, and neither are the ports by which Yosys describes a ROM.
_NO_SITE = re.compile(r"-port (CLK|clk|RD_(?!ADDR|DATA)\w+) ")
_MODES = {
    "inv": "is inverted",
    "const0": "is stuck at 0",
    "const1": "is stuck at 1",
    "cnot0": "is inverted while bit {} is 0",
    "cnot1": "is inverted while bit {} is 1",
}
# The engines drive only streams, so the select comes from a variable of the compiled library.
_SELECTOR = f"""  reg [{SELECT_BITS - 1}:0] {SELECT};
  initial {SELECT} = $c32("::{SELECT}");
`systemc_imp_header
extern "C" unsigned {SELECT};
`systemc_implementation
unsigned {SELECT};
`verilog
"""


@dataclass(frozen=True)
class Mutant:
    """One bit of one port of one cell, spoilt."""

    #: From 1.
    number: int
    #: The path of the instance that the cell is in, and the cell's line of `Design.verilog`, with its number.
    instance: str
    line: int
    statement: str
    #: What happens to which bit, in words.
    fault: str

    def __str__(self) -> str:
        return f"{self.instance}, line {self.line}, `{self.statement}`: {self.fault}"


def parts_of(rtl: Rtl, only: Sequence[str] | None = None, without: Sequence[str] = ()) -> list[str]:
    """The circuit's direct submodules and `GLUE`, or `only` some of them, `without` others."""
    inner = (module[1].removeprefix(CORE) for module in _modules(rtl) if module[1].startswith(CORE))
    every = [GLUE, *(name for name in inner if LEVEL not in name)]
    for part in (*(only or ()), *without):
        if part not in every:
            raise RefusedError(f"The circuit has no part {part!r}. {suggest(part, every)}")
    return [part for part in every if (only is None or part in only) and part not in without]


def _modules(rtl: Rtl) -> list[re.Match[str]]:
    return list(MODULE.finditer(rtl.files[f"{rtl.top}.v"]))


class Mutated:
    """`count` faults in the named `parts` of `rtl`, as Yosys's `mutate` draws them from `seed`."""

    def __init__(self, rtl: Rtl, count: int, seed: int, parts: Sequence[str]) -> None:
        self.rtl, self.count, self.seed, self.parts = rtl, count, seed, parts
        recipe = (rtl, count, seed, parts, version(find(YOSYS)), Path(__file__).read_text())
        #: Holds mutated.il, the netlist with every fault in it.
        self.folder = cached("mutants", recipe, self._make)
        self.mutants = msgspec.json.decode((self.folder / "mutants.json").read_bytes(), type=list[Mutant])

    def _make(self, folder: Path) -> None:
        rtl, own = self.rtl, f"{self.rtl.top}.v"
        for name, text in rtl.files.items():
            (folder / name).write_text(text)
        script = [f"read_verilog {'-lib ' * (name != own)}{name}" for name in rtl.files]
        script += [f"hierarchy -top {rtl.top}", "proc"]
        for module in _modules(rtl):
            path = module[1].removeprefix(CORE).split(LEVEL) if module[1].startswith(CORE) else [GLUE]
            if path[0] in self.parts:
                script.append(f'setattr -set instance "{".".join(path)}" {module[1]}/c:*')
        # As ports, the probes outlive the removal of logic that drives nothing.
        script += [f"expose {rtl.top}/w:probe_*", f"prep -flatten -top {rtl.top}", "delete t:$scopeinfo"]
        script += [f"mutate -list {2 * self.count + 50} -seed {self.seed} -o drawn.ys a:instance"]
        _yosys([*script, "write_rtlil plain.il", "write_json plain.json"], folder)

        drawn = [line for line in (folder / "drawn.ys").read_text().splitlines() if not _NO_SITE.search(line)]
        if not drawn:
            raise RefusedError("Those parts of the circuit have no logic to mutate.")
        netlist = msgspec.json.decode((folder / "plain.json").read_bytes())["modules"][rtl.top]
        lines, at_power_up = rtl.files[own].splitlines(), _initial_values(netlist)
        mutants, switched = [], []
        for number, command in enumerate(drawn[: self.count], 1):
            words = command.split()
            options = dict(zip(words[1::2], words[2::2], strict=True))
            cell = netlist["cells"][options["-cell"]]
            mutants.append(_describe(number, options, cell, lines))
            switched.append(f"{command} -ctrl {SELECT} {SELECT_BITS} {number}")
            bit = cell["connections"][options["-port"]][int(options["-portbit"])]
            if options["-port"] == "Q" and bit in at_power_up:
                # The flip-flop now drives a new wire, and Yosys leaves its value at power-up behind on the old one.
                new = f"{rtl.top}/c:{options['-cell']} %co:+[Q] w:$auto$mutate* %i a:init %d"
                switched += [f"select -assert-count 1 {new}", f"setattr -set init 1'b{at_power_up[bit]} {new}"]
        (folder / "mutants.json").write_bytes(msgspec.json.encode(mutants))
        _yosys(["read_rtlil plain.il", *switched, "write_rtlil mutated.il", "write_verilog -noattr mutated.v"], folder)

    @cached_property
    def _model(self) -> Model:
        text = (self.folder / "mutated.v").read_text().replace(f", {SELECT});", ");", 1)
        text = re.sub(rf"  input \[\d+:0\] {SELECT};\n  wire \[\d+:0\] {SELECT};\n", lambda _: _SELECTOR, text)
        # A fault may make two cases match at once. Verilator would stop there, and it is for the bench to notice.
        text = text.replace("// synopsys parallel_case", "")
        return build(replace(self.rtl, files=self.rtl.files | {f"{self.rtl.top}.v": text}))

    @cached_property
    def _selected(self) -> ctypes.c_uint:
        return ctypes.c_uint.in_dll(ctypes.CDLL(str(self._model.library)), SELECT)

    def select(self, number: int) -> Model:
        """The model, whose runs in this process have the fault `number` from now on, or none for 0."""
        self._selected.value = number
        return self._model


def _yosys(script: list[str], folder: Path) -> None:
    (folder / "script.ys").write_text("\n".join(script))
    run(find(YOSYS), "-q", "script.ys", cwd=folder)


def _initial_values(netlist: dict[str, Any]) -> dict[int, str]:
    wires = netlist["netnames"].values()
    pairs = (zip(wire["bits"], wire["attributes"].get("init", "")[::-1], strict=False) for wire in wires)
    return {bit: value for each in pairs for bit, value in each if value != "x"}


def _describe(number: int, options: dict[str, str], cell: dict[str, Any], lines: list[str]) -> Mutant:
    line = max(map(int, re.findall(r"\.v:(\d+)\.", cell["attributes"].get("src", ""))), default=0)
    wire = f" ({options['-wire']}[{options['-wirebit']}])" if "-wire" in options else ""
    fault = f"bit {options['-portbit']} of port {options['-port']} of a {cell['type'].lstrip('$')}{wire} "
    fault += _MODES[options["-mode"]].format(options.get("-ctrlbit"))
    return Mutant(number, cell["attributes"]["instance"], line, lines[line - 1].strip() if line else "", fault)
