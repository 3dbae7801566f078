import json
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import trigforge
from tests.onnx_models import Graph
from trigforge.cli import app

X = np.random.default_rng(0).integers(-16, 16, (100, 22))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def report():
    content = json.loads(Path("build/report.json").read_text())
    assert content["format"] == 1
    return content["designs"][0]


def test_list_names_the_catalogue_without_loading_a_kernel():
    code = (
        "import sys; from trigforge.cli import app; app(['list'], standalone_mode=False); print('numpy' in sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(name in said for name in trigforge.CATALOGUE) and said.endswith("False\n")


def test_the_version():
    assert run("--version") == f"trigforge {metadata.version('trigforge')}\n"


def test_sim_writes_its_reports_outputs_and_verilog(optimised):
    np.savez("x.npz", x=X)
    assert "PASS" in run("sim mvau --input x.npz")
    entry = report()
    assert (entry["name"], entry["passed"], entry["engine"], entry["clock_mhz"]) == ("mvau", True, "native", 300)
    assert entry["ii"] == 4 * 6 and entry["cycles"] == 99 * 24 + entry["latency"] + 3 * 6
    assert (np.load("build/mvau/outputs.npz")["y"] == trigforge.load("mvau").predict("x.npz")["y"]).all()
    assert "module trigforge_top" in Path("build/mvau/rtl/trigforge_top.v").read_text()
    page = Path("build/report.html").read_text()
    assert "Timing diagram" in page and "Stalled" in page and "http" not in page

    run("sim mvau --input x.npz --engine cocotb")
    assert report() == entry | {"engine": "cocotb", "replay": entry["replay"].replace("native", "cocotb")}


def test_one_row_has_the_latency_of_a_hundred_and_no_ii():
    np.save("one.npy", X[:1])
    np.save("many.npy", X)
    run("sim mvau --input many.npy")
    many = report()
    run("sim mvau --input one.npy")
    assert (report()["latency"], report()["ii"]) == (many["latency"], None)
    run("sim mvau --input many.npy --stall 0.5")
    assert (report()["latency"], report()["ii"]) == (None, None) and report()["streams"]["y"]["stall_share"] > 0


def test_inputs_outside_the_format_are_counted():
    np.save("x.npy", np.where(np.arange(22) == 3, 99, X[:7]))
    assert "7 of 154 input values lay outside" in run("sim mvau --input x.npy")
    assert report()["inputs_outside_format"] == 7


def test_a_design_file_is_read_from_its_own_folder_and_yields_to_set():
    Path("designs").mkdir()
    Graph(4).quant(1, 4).dense(4, 3).save("designs/model.onnx")
    Path("designs/fast.toml").write_text(
        '\ufeffdesign = "model.onnx"\r\n[set]\r\nii = 2\r\nform = "dense"\r\nclock_mhz = 200\r\n'
    )
    run("sim designs/fast.toml --engine native --set clock_mhz=250")
    assert (report()["name"], report()["ii"], report()["clock_mhz"]) == ("fast", 2, 250)


def test_two_designs_of_one_name_keep_their_own_outputs():
    run("sim mvau mvau --engine native")
    assert sorted(path.parent.name for path in Path("build").glob("*/outputs.npz")) == ["mvau", "mvau-2"]


def test_a_users_names_stay_text():
    nasty = '<script>"[bold]$(x)'
    Graph(4).quant(1, 4).dense(4, 3, name=nasty).save("a [b] & c.onnx")
    assert "a [b] & c" in run("sim 'a [b] & c.onnx' --engine native")
    page = Path("build/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert "script" not in Path("build/a [b] & c/rtl/trigforge_top.v").read_text()


def test_broken_verilog_names_the_first_layer_and_replays_with_waves():
    design = "sim mlp --set shape=6-5-4-3 --set ii=6 --set form=dense --engine native"
    run(design)
    shutil.copytree("build/mlp/rtl", "edited")
    assert "PASS" in run(f"{design} --rtl edited")
    file = Path("edited/trigforge_top.v")
    before, marker, rest = file.read_text().partition("module trigforge_top__core__dense1 (")
    file.write_text(before + marker + rest.replace(") * $signed(", ") + $signed(", 1))

    said = run(f"{design} --rtl edited", status=1)
    entry = report()
    assert (
        not entry["passed"] and entry["first_difference"] == "dense1" and "first stage that differs is dense1" in said
    )
    wrong = entry["failures"][0]
    assert wrong["element"].startswith("dense1[") and wrong["expected"] != wrong["actual"] and wrong["message"] in said
    assert entry["replay"] in said

    run(entry["replay"].removeprefix("trigforge").replace("native", "cocotb"), status=1)
    assert report()["failures"] == entry["failures"]
    assert "probe_dense1_data" in Path("build/mlp/waves.vcd").read_text()

    file.write_text((before + marker + rest).replace("s_axis_x_tlast", "s_axis_x_end"))
    said = run(f"{design} --rtl edited --engine cocotb", status=2)
    assert "lacks s_axis_x_tlast" in said and said.count("\n") == 1

    file.write_text(before + marker + "(" + rest)
    assert "syntax error" in run(f"{design} --rtl edited", status=2)


def test_a_hang_leaves_no_outputs_of_an_earlier_run():
    run("sim mvau --engine native")
    shutil.copytree("build/mvau/rtl", "edited")
    file = Path("edited/trigforge_top.v")
    cut = file.read_text().replace("(m_axis_y_tvalid)", "()")
    file.write_text(cut.replace("endmodule", "assign m_axis_y_tvalid = 0;\nendmodule", 1))
    assert "beats are missing" in run("sim mvau --engine native --rtl edited", status=1)
    assert not Path("build/mvau/outputs.npz").exists() and report()["latency"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("cut.onnx", "cut.onnx is not a whole, valid ONNX model"),
        ("ranks.onnx", "not supported: Hardmax"),
        ("absent.onnx", "No such file"),
        ("mvua", "Did you mean 'mvau'?"),
        ("mvau --input nan.npz", "x[2, 5] is nan"),
        ("mvau --input turned.npz", "shape (22, 100), and this design takes (N, 22)"),
        ("mvau --input empty.npz", "nothing to check"),
        ("mvau --input other.npz", "no array 'x'. It holds: z"),
        ("mvau --input cut.npz", "Cannot read cut.npz"),
        ("mvau --set simdd=2", "no setting 'simdd'. Did you mean 'simd'?"),
        ("mvau --set ii=0", "cannot take ii=0"),
        ("mvau --set clock_mhz=nan", "cannot take clock_mhz=nan"),
        ("mvau --set ii", "KEY=VALUE"),
        ("mvau --set pe=11", "PE of 1 to 10"),
        ("mvau --set pe=1 --set ii=2", "above 2"),
        ("mvau --stall 1", "stall share"),
        ("mvau --out cut.onnx/below", "must be a folder"),
        ("mvau cut.onnx", "cut.onnx"),
        ("typo.toml", "unknown field `desing`"),
        ("--input nan.npz", "Name the design"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(arguments, words):
    whole = Graph(4).quant(1, 4).dense(4, 3).op("Hardmax").save(Path("ranks.onnx")).read_bytes()
    Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
    np.savez("nan.npz", x=np.where(np.arange(2200).reshape(100, 22) == 49, np.nan, X))
    np.savez("turned.npz", x=X.T)
    np.savez("empty.npz", x=X[:0])
    np.savez("other.npz", z=X)
    Path("cut.npz").write_bytes(Path("other.npz").read_bytes()[:500])
    Path("typo.toml").write_text('desing = "mvau"')
    said = run(f"sim {arguments}", status=2)
    assert words in said and said.startswith("Error: ") and said.count("\n") == 1
    assert not Path("build").exists()


def test_synth_counts_by_module_and_the_mvau_meets_300_mhz(monkeypatch):
    assert "met" in run("synth mvau")
    figures = json.loads(Path("build/synth.json").read_text())
    assert figures["dsp"] == figures["multipliers"] == 4 and figures["path_cost"] <= 6
    assert figures["lut"] == sum(module["lut"] for module in figures["modules"].values()) > 100
    assert figures["modules"]["dense0"]["ff"] > 100 and figures["bram36"] == figures["uram"] == 0
    monkeypatch.setattr("trigforge.synth.resources.path_budget", lambda mhz: 3)
    assert "NOT MET" in run("synth mvau", status=1)
