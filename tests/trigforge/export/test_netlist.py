"""The netlists that Yosys maps exports to, under the exports' own testbenches in Icarus."""

import re
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import jinja2
import pytest

import trigforge
from tests.exports import circuits, icarus, listed, slow_but
from trigforge.synth.units import Unit
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import YOSYS, find

SMALL = {name: entry.small for name, entry in trigforge.CATALOGUE.items() if entry.small is not None}
#: A memory that earns an UltraRAM is not small, so here one design is given a deep one.
SMALL["components"] = {**SMALL["components"], "queue": 8000}
HARD_BLOCKS = jinja2.Template(Path(__file__).with_name("hard_blocks.v.jinja").read_text(), trim_blocks=True).render()


class Mapped:
    """An export, and its Verilog as `trigforge synth` maps it, but in one piece."""

    def __init__(self, folder, design):
        self.folder = folder
        export = trigforge.write_export(design, folder / "export", name="small").parent
        self.testbench = listed(export, "testbench")
        texts = ((path.name, path.read_text()) for path in listed(export, "sources"))
        unit = Unit(tuple((file, text.replace("module small_top (", "module unit (")) for file, text in texts))
        netlist = unit.synthesise() / "netlist.json"
        # Icarus sends a whole bus to all its readers when one bit changes.
        script = "rename unit small_top; splitnets; write_verilog -noattr netlist.v"
        run(find(YOSYS), "-q", "-p", script, netlist, cwd=folder)
        self.verilog = (folder / "netlist.v").read_text() + HARD_BLOCKS

    def simulate(self, verilog):
        (self.folder / "gates.v").write_text(verilog)
        soft_cells = find(YOSYS).resolve().parents[1] / "share" / "yosys" / "xilinx" / "cells_sim.v"
        return icarus(self.folder, "-s", "small_tb", "gates.v", soft_cells, *self.testbench)


def test_each_kind_of_circuit_has_a_small_design():
    def kinds(names):
        classes = {name: resolve_name(trigforge.CATALOGUE[name].kernel) for name in names}
        chains = [name for name in names if issubclass(classes[name], trigforge.Chain)]
        stages = [
            type(each.kernel) for name in chains for each in circuits(trigforge.load(name, **SMALL.get(name, {})))
        ]
        return {kind.circuit.__qualname__ for kind in (*classes.values(), *stages) if hasattr(kind, "circuit")}

    assert kinds(SMALL) == kinds(trigforge.CATALOGUE)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    @cache
    def each_circuit(name):
        designs = circuits(trigforge.load(name, **SMALL[name]))
        return [Mapped(tmp_path_factory.mktemp("netlist"), design) for design in designs]

    return each_circuit


@pytest.mark.parametrize("name", slow_but({"mvau"}, SMALL))
def test_the_mapped_netlist_passes_the_vectors_of_the_export(name, mapped):
    for circuit in mapped(name):
        status, said = circuit.simulate(circuit.verilog)
        assert (status, said.splitlines()[0]) == (0, "PASS")


def test_a_limit_on_neighbours_puts_no_x_on_an_output(tmp_path):
    export = trigforge.write_export(trigforge.load("radius", **trigforge.CATALOGUE["radius"].small), tmp_path).parent
    assert icarus(tmp_path, *listed(export, "sources"), *listed(export, "testbench"))[0] == 0


#: In each, the last group is a value to invert. Failing shows that the vectors reach that kind of cell.
DAMAGE = {
    "a LUT": ("mvau", r"(?s)\A(.*?LUT2 #\(\s+\.INIT\()(4'h6)"),
    "DSPs": ("mvau", r"(assign P = )(.*)(?=;)"),
    "a ROM's contents": ("mvau", r"(\.INIT_00\()(256'\w+)"),
    "a ROM's parity bits": ("mvau", r"(\.INITP_00\()(256'\w+)"),
    "LUT RAM": ("mvau", r"(\.DIA\()(.*)(?=\),)"),
    "block RAM": ("radius", r"(data\[write_at\+i\] = )(data_in\[i\])"),
    "UltraRAM": ("components", r"(\[i\] = )(DIN_[AB]\[i\])"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pattern"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_netlist_fails(name, pattern, mapped):
    (circuit,) = mapped(name)
    damaged, places = re.subn(pattern, r"\1~(\2)", circuit.verilog)
    status, said = circuit.simulate(damaged)
    assert places and status == 1 and ("expected" in said or "unknown place" in said)


@pytest.mark.parametrize("register", [".PREG(", ".DOA_REG("])
def test_the_models_refuse_a_mode_that_they_do_not_have(register, mapped):
    (circuit,) = mapped("mvau")
    status, said = circuit.simulate(circuit.verilog.replace(register, f"{register}1 + "))
    assert status == 1 and re.search("REFUSED: .* has no model of .*registers", said)
