"""The Vitis export's files, against each other and against the Verilog."""

import re
from xml.etree import ElementTree

import numpy as np
import pyslang
import pytest

import trigforge
from benchmarks.shell import synthesise_shell
from tests.exports import listed
from trigforge.hdl_gen.shell.plan import ShellPlan
from trigforge.testbenches.packing import pack, unpack
from trigforge.testbenches.programs import run
from trigforge.testbenches.shell.buffers import from_buffers, to_buffers
from trigforge.testbenches.tools import VERILATOR, find


@pytest.fixture(scope="module", params=["mvau", "components", "lar-of"])
def export(request, tmp_path_factory):
    design = trigforge.load(request.param)
    folder = trigforge.write_export(design, tmp_path_factory.mktemp("vitis") / "my [x] $y", target="vitis").parent
    return design, folder, [*listed(folder, "sources"), *folder.glob("vitis/*.v")]


def described(folder):
    kernel = ElementTree.parse(folder / "vitis/kernel.xml").find("kernel")
    return kernel.get("name"), *([each.attrib for each in kernel.iter(tag)] for tag in ("port", "arg"))


def test_it_lints_and_elaborates_with_the_ports_that_kernel_xml_states(export):
    _, folder, sources = export
    relative = [path.relative_to(folder) for path in sources]
    run(find(VERILATOR), "--lint-only", "-Wall", "--default-language", "1364-2005", *relative, cwd=folder)
    compilation = pyslang.ast.Compilation()
    for path in sources:
        compilation.addSyntaxTree(pyslang.syntax.SyntaxTree.fromFile(str(path)))
    faults = [each for each in compilation.getAllDiagnostics() if each.isError()]
    assert pyslang.DiagnosticEngine.reportAll(compilation.sourceManager, faults) == ""

    (top,), (name, ports, _) = compilation.getRoot().topInstances, described(folder)
    widths = {port.name: port.type.bitWidth for port in top.body.portList}
    assert top.name == name
    assert {key.rpartition("_")[0] for key in widths.keys() - {"ap_clk", "ap_rst_n", "interrupt"}} == {
        port["name"] for port in ports
    }
    for port in ports:
        assert widths[f"{port['name']}_rdata"] == widths[f"{port['name']}_wdata"] == int(port["dataWidth"])
        assert 1 << widths[f"{port['name']}_araddr"] >= int(port["range"], 16)


def test_the_script_and_the_link_settings_agree_with_kernel_xml(export):
    tcl = pytest.importorskip("tkinter").Tcl()
    _, folder, sources = export
    name, ports, arguments = described(folder)
    tcl.eval("set calls {}; proc unknown args {lappend ::calls $args; return [lindex $args 1]}")
    tcl.call("source", str(folder / "vitis/package.tcl"))
    calls = [tuple(map(str, tcl.splitlist(call))) for call in tcl.splitlist(tcl.eval("set calls"))]

    added = [path for call in calls if call[0] == "add_files" for path in tcl.splitlist(call[-1])]
    assert sorted(added) == sorted(map(str, sources))
    options = dict(zip(calls[-1][1::2], calls[-1][2::2], strict=True))
    assert (options["-kernel_name"], options["-kernel_xml"]) == (name, str(folder / "vitis/kernel.xml"))
    assert {call[2] for call in calls if call[1:2] == ("-busif",)} == {port["name"] for port in ports}
    offsets = {call[3]: call[2] for call in calls if call[:2] == ("set_property", "address_offset")}
    assert offsets == {"CTRL": "0x000"} | {each["name"]: each["offset"] for each in arguments}
    ends = [int(each["offset"], 16) + int(each["size"], 16) for each in arguments]
    assert [int(each["offset"], 16) for each in arguments] == [0x10, *ends[:-1]]

    link = (folder / "vitis/link.cfg").read_text()
    banks = dict(re.findall(r"^sp=kernel_1\.(\w+):(HBM\[\d+\])$", link, re.MULTILINE))
    buffers = {each["name"]: each["port"] for each in arguments if each["addressQualifier"] == "1"}
    assert banks.keys() == buffers.keys() and f"nk={name}:1:kernel_1\n" in link
    assert len({(buffers[key], banks[key]) for key in banks}) == len(set(banks.values())) == len(ports) - 1


def test_a_host_that_follows_the_readme_reads_the_same_fields(export):
    design, folder, _ = export
    page = (folder / "vitis/README.md").read_text()
    for stream in ShellPlan(design.rtl.channels).streams:
        noise = np.random.default_rng(0).integers(0, 2**64, (3, stream.channel.words), np.uint64)
        packed = pack(stream.channel, fields := unpack(stream.channel, noise))
        contents = to_buffers(stream, packed)
        assert np.array_equal(from_buffers(stream, contents, 3), packed)

        sizes = {name: int(re.search(rf"`{name}` \|.* words of (\d+) bytes", page)[1]) for name in contents}
        beat = int.from_bytes(b"".join(contents[name][2 * size :] for name, size in sizes.items()), "little")
        section = page.split(f"## Beats of `{stream.name}`")[1].split("##")[0]
        rows = re.findall(r"\| `(\w+)` \| (\d+) \| (\d+) \| (\d+) \| (yes|no) \|", section)
        assert [row[0] for row in rows] == list(fields)
        for name, *numbers, signed in rows:
            low, count, bits = map(int, numbers)
            values = [beat >> low + bits * index & (1 << bits) - 1 for index in range(count)]
            values = [value - (value >> bits - 1 << bits) * (signed == "yes") for value in values]
            assert values == np.ravel(fields[name][2]).tolist()


def test_other_devices(tmp_path):
    trigforge.write_export(trigforge.load("mvau", device="u250", clock_mhz=250), tmp_path, target="vitis")
    link = (tmp_path / "vitis/link.cfg").read_text()
    assert "xilinx_u250" in link and "DDR[0]" in link and "HBM" not in link and "kernel_frequency=250\n" in link
    with pytest.raises(trigforge.RefusedError, match="no Alveo card"):
        trigforge.write_export(trigforge.load("mvau", device="agilex"), tmp_path / "other", target="vitis")


@pytest.mark.slow
def test_the_shell_meets_its_path_cost():
    synthesis = synthesise_shell(trigforge.load("mvau").rtl)
    assert synthesis.path_cost <= 6 and synthesis.modules["kernel"].dsp == synthesis.dsp > 0
