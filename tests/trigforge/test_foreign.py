"""`--rtl` on Verilog that is not as we wrote it."""

import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import trigforge
from trigforge.cli import app
from trigforge.testbenches.engine import OFFERED

#: One signed 8-bit input and output a beat.
SETTINGS = {"input_size": 1, "output_size": 1, "input_bits": 8, "output_bits": 8}

#: Looks the answer up in a memory file, in its own time, and is named and spelt as HLS tools do.
BY_HAND = """
module lookup(input ap_clk, ap_rst_n, ap_start,
    input [7:0] s_axis_x_TDATA, input s_axis_x_TLAST, s_axis_x_TKEEP, s_axis_x_TVALID, output s_axis_x_TREADY,
    output reg [7:0] m_axis_y_TDATA, output m_axis_y_TLAST, m_axis_y_TVALID, input m_axis_y_TREADY);
  `include "delays.vh"
  reg [7:0] answers [0:255];
  initial $readmemh("./answers.dat", answers);
  reg [15:0] age;
  assign s_axis_x_TREADY = age == 0 && ap_start && s_axis_x_TKEEP;
  assign m_axis_y_TVALID = age == DELAY;
  assign m_axis_y_TLAST = 1;
  always @(posedge ap_clk)
    if (!ap_rst_n || (m_axis_y_TVALID && m_axis_y_TREADY)) age <= 0;
    else if (age == 0) {age, m_axis_y_TDATA} <= {15'd0, s_axis_x_TVALID, answers[s_axis_x_TDATA]};
    else if (age != DELAY) age <= age + 1;
endmodule
"""


pytestmark = pytest.mark.usefixtures("elsewhere")


def by_hand():
    design, folder = trigforge.load("mvau", **SETTINGS), Path("my kernel/hdl")
    folder.mkdir(parents=True)
    answers = design.predict({"x": np.arange(256).astype(np.int8)[:, None]})["y"].astype(int).ravel()
    (folder / "lookup.v").write_text(BY_HAND)
    (folder / "delays.vh").write_text("localparam DELAY = 700;")
    (folder.parent / "answers.dat").write_text("\n".join(f"{answer % 256:02x}" for answer in answers))
    return design, folder.parent


@pytest.mark.parametrize("engine", ["native", "cocotb"])
def test_a_far_slower_kernel_by_hand_passes_and_is_measured(engine):
    design, folder = by_hand()
    result = trigforge.simulate(design, {"x": np.arange(-9, 9)[:, None] * 14}, rtl=folder, engine=engine)
    assert (result.failures, result.latency, result.ii) == ([], 700, 701)
    assert result.declared.latency is None


def test_a_changed_memory_file_is_read_again_and_a_missing_one_is_named():
    design, folder = by_hand()
    assert trigforge.simulate(design, rtl=folder, engine="native").passed
    (folder / "answers.dat").write_text("00\n" * 256)
    assert trigforge.simulate(design, rtl=folder, engine="native").failures[0].kind == "value"
    (folder / "answers.dat").unlink()
    with pytest.raises(trigforge.RefusedError, match=r"memory file \./answers\.dat"):
        trigforge.simulate(design, rtl=folder)


def test_two_candidates_for_the_top_are_refused():
    design, folder = by_hand()
    (folder / "old.v").write_text(BY_HAND.replace("lookup", "older"))
    with pytest.raises(trigforge.RefusedError, match="Each of lookup, older"):
        trigforge.simulate(design, rtl=folder)


def test_an_export_with_one_operator_changed_fails_and_names_the_first_wrong_beat():
    trigforge.write_export("mvau", "out", target="vivado", name="mine")
    command = ["sim", "mvau", "--rtl", "out"]
    assert CliRunner().invoke(app, command).exit_code == 0
    file = Path("out/rtl/mine_top.v")
    file.write_text(file.read_text().replace(") * $signed(", ") + $signed(", 1))
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 1 and "in beat 0 of event 0 is" in done.output and "another circuit" not in done.output


def test_an_export_that_is_checked_with_other_settings_is_told_so():
    trigforge.write_export("mvau", "out")
    done = CliRunner().invoke(app, ["sim", "mvau", "--set", "weight_seed=1", "--rtl", "out", "--engine", "native"])
    assert done.exit_code == 1 and "another circuit than this one, which had weight_seed=0." in done.output


@pytest.mark.parametrize("engine", ["native", "cocotb"])
def test_cycle_n_is_at_2n_nanoseconds_in_the_waveform(engine):
    result = trigforge.simulate("mvau", engine=engine, waves="waves.vcd")
    text = Path("waves.vcd").read_text()
    code = re.search(r"(\S+) s_axis_x_tvalid ", text)[1]
    rise = re.findall(r"^#(\d+)$", text[: text.index(f"\n1{code}\n")], re.MULTILINE)[-1]
    assert re.search(r"\$timescale\s+1ps", text) and int(rise) == 2000 * result.run.traces["x"].head[0, OFFERED]
