"""What Yosys makes of the memories and the multipliers of every design, at its full size.

A whole synthesis takes minutes. So each distinct memory and product is cut out of the Verilog with its declarations,
and goes alone through the front of the flow, which decides what it becomes.
"""

import re
from collections import Counter

import msgspec
import pytest

import trigforge
from tests.exports import DEFAULT, circuits, slow_but
from trigforge.hdl_gen.ports import TOP
from trigforge.hdl_gen.tidy import MODULE
from trigforge.hdl_gen.verilog import hand_written
from trigforge.synth.netlist import Netlist
from trigforge.synth.units import SYNTH
from trigforge.testbenches.programs import run
from trigforge.testbenches.roms import write_with_roms_apart
from trigforge.testbenches.tools import YOSYS, find

#: Up to 64 words take one LUT a bit, and up to half of the smallest block RAM is not worth one.
LUT_WORDS, LARGE_BITS = 64, 9216
#: Yosys makes a product of LUTs if it has fewer bits than this, or an operand of one bit.
DSP_BITS = 9

DECLARED = re.compile(r"^  (?:(?:input|output) )?(?:wire|reg) ((?:signed )?(?:\[\d+:0\] )?)(\w+)", re.MULTILINE)
PRODUCT = re.compile(r"^ +(?:assign )?(\w+) <?= (.* \* .*);$", re.MULTILINE)
RAM = re.compile(r"trigforge_ram #\(.*?\.DEPTH\(32'd(\d+)\).*?\.WIDTH\(32'd(\d+)\)\s+\)", re.DOTALL)
ROM = re.compile(r"(?:\(\*.*\*\)\n)?  reg \[(\d+):0\] (\w+) \[(\d+):0\];\n  initial begin\n(?:    .*\n)+  end\n")


def products(verilog):
    """How often each product occurs, as the body of a module."""
    found = Counter()
    for module in (module[0] for module in MODULE.finditer(verilog) if " * " in module[0]):
        kinds = {name: kind for kind, name in DECLARED.findall(module)}
        for result, product in PRODUCT.findall(module):
            names = {name: f"x{n}" for n, name in enumerate(re.findall(r"(?<![$'\w])[a-zA-Z_]\w*", product))}
            ports = "".join(f", input {kinds[name]}{new}" for name, new in names.items())
            renamed = "".join(names.get(word, word) for word in re.split(r"([$'\w]+)", product))
            found[f"(output {kinds[result]}y{ports}); assign y = {renamed};"] += 1
    assert found.total() == len(re.findall(r" \* ", re.sub(r"//.*", "", verilog)))
    return found


def large_memories(verilog):
    """Each as the body of a module. One ROM stands for all of its shape and style."""
    found, ports = {}, "(input clk, w, r, input [31:0] a, b, input [{0}:0] d, output [{0}:0] q);"
    for ram in RAM.finditer(verilog):
        wires = ".write_enable(w), .write_address(a), .write_data(d), .read_enable(r), .read_address(b), .read_data(q)"
        found[int(ram[1]), int(ram[2]), ram[0]] = f"{ports.format(int(ram[2]) - 1)} {ram[0]} ram (.clk(clk), {wires});"
    roms = list(ROM.finditer(verilog))
    assert len(roms) == len(re.findall(r"^  reg .*\] \w+ \[", verilog, re.MULTILINE))
    for rom in roms:
        module = verilog[rom.end() : verilog.index("endmodule", rom.end())]
        assert re.search(rf"\(posedge clk\) begin\n +\w+ <= {rom[2]}\[", module), "block RAM needs a registered read"
        read = f"reg [{rom[1]}:0] word; always @(posedge clk) word <= {rom[2]}[a]; assign q = word;"
        found[int(rom[3]) + 1, int(rom[1]) + 1, "rom_style" in rom[0]] = f"{ports.format(rom[1])}\n{rom[0]} {read}"
    return [body for (depth, width, _), body in found.items() if depth > LUT_WORDS and depth * width > LARGE_BITS]


def mapped(bodies, folder):
    """For each module, its cells before and after DSPs and memories are mapped."""
    text = "".join(f"module shape{index} {body}\nendmodule\n" for index, body in enumerate(bodies))
    write_with_roms_apart(folder / "shapes.v", text + "".join(hand_written("  trigforge_ram #(").values()))
    script = (
        f"read_verilog shapes.v; hierarchy; {SYNTH} -run prepare:map_dsp; json -o before.json shape*; "
        f"{SYNTH} -run map_dsp:map_ffram; json -o after.json shape*"
    )
    run(find(YOSYS), "-q", "-p", script, cwd=folder)
    stages = [msgspec.json.decode((folder / f"{stage}.json").read_bytes())["modules"] for stage in ("before", "after")]
    return {
        body: [list(msgspec.convert(stage[f"shape{index}"], Netlist).cells.values()) for stage in stages]
        for index, body in enumerate(bodies)
    }


def misfits(verilog, folder):
    """The large memories that are not all in block RAM or UltraRAM, and the products that are not one DSP."""
    memories, wrong = large_memories(verilog), []
    for body, (before, after) in mapped([*memories, *products(verilog)], folder).items():
        kinds = Counter(cell.type for cell in after)
        if body in memories:
            stores = {kind for kind in kinds if "RAM" in kind or kind.startswith("$mem")}
            fits = stores and stores <= {"RAMB18E2", "RAMB36E2", "URAM288"}
        else:
            ports = [cell.connections for cell in before if cell.type == "$mul"]
            worth = any(min(len(each["A"]), len(each["B"])) > 1 and len(each["Y"]) >= DSP_BITS for each in ports)
            fits = kinds == {"DSP48E2": 1} if worth else not kinds["DSP48E2"]
        if not fits:
            wrong.append((body[:400], dict(kinds)))
    return wrong


@pytest.mark.parametrize("name", slow_but(DEFAULT))
def test_large_memories_go_into_blocks_and_each_multiplier_into_one_dsp(name, tmp_path):
    for design in circuits(trigforge.load(name)):
        verilog = design.verilog[f"{TOP}.v"]
        assert misfits(verilog, tmp_path) == []
        # A plan counts all the MACs that are packed together as one.
        if hasattr(design.kernel.plan, "multipliers"):
            assert products(verilog).total() == design.kernel.plan.multipliers


def test_a_product_too_wide_and_a_memory_in_luts_are_found(tmp_path):
    product = "module wide (\n  input wire [18:0] a,\n  output wire [37:0] y\n);\n  assign y = a * a;\nendmodule\n"
    verilog = trigforge.load("components").verilog[f"{TOP}.v"]
    assert any("DEPTH(32'd2048)" in body for body in large_memories(verilog))
    spoilt = re.sub(r"(DEPTH\(32'd2048\),\s+\.STYLE\()\"\w+\"", r'\1"distributed"', verilog)
    found = [kinds for _, kinds in misfits(spoilt + product, tmp_path)]
    assert any(kinds.get("DSP48E2", 0) > 1 for kinds in found) and any("RAM64M8" in kinds for kinds in found)
