import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import trigforge
from tests.exports import icarus, listed
from tests.onnx_models import Graph, execute
from trigforge.cli import app
from trigforge.export.bundle import plain_name
from trigforge.export.targets import TARGETS
from trigforge.testbenches.build import build
from trigforge.testbenches.nn.stream_bench import StreamBench
from trigforge.testbenches.programs import run
from trigforge.testbenches.registers import write
from trigforge.testbenches.run import play
from trigforge.testbenches.tools import ICARUS, VERILATOR, find

pytestmark = pytest.mark.usefixtures("elsewhere")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def replayed(folder):
    return icarus(Path(), *listed(folder, "sources"), *listed(folder, "testbench"))


@pytest.mark.parametrize("target", TARGETS)
def test_the_same_input_gives_the_same_bytes_in_another_process_and_cache(target, monkeypatch):
    trigforge.write_export("mvau", "a", target=target)
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    remake = "import trigforge.designs as d; d.cached = lambda k, r, make: (make(d.Path()), d.Path())[1]"
    run(sys.executable, "-c", f"{remake}; import trigforge; trigforge.write_export('mvau', 'b/c', target='{target}')")
    assert contents("a") == contents("b/c")


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"(y_vectors\[9\] = \{32'd\d+, 24'h)0", r"\g<1>4", ": beat 9 is"),
        (r"(x_vectors\[2\] = \{32'd\d+, 24'h0).", r"\g<1>x", "x"),
        (r"(y_vectors\[0\] = \{32'd)", r"\g<1>1", "valid is 1 after 0 beats"),
    ],
)
def test_a_corrupted_vector_fails_the_testbench(pattern, replacement, words):
    folder = trigforge.write_export("mvau", "out").parent
    bench = folder / "tb/mvau_tb.v"
    text, count = re.subn(pattern, replacement, bench.read_text())
    bench.write_text(text)
    status, said = replayed(folder)
    assert count == 1 and status == 1 and "FAIL" in said and "PASS" not in said and words in said.splitlines()[0]


def test_two_exports_share_a_project():
    first = trigforge.write_export("mvau", "a").parent
    second = trigforge.write_export(trigforge.load("mvau", pe=2), "b", name="Other one").parent
    files = [path for folder in (first, second) for key in ("sources", "testbench") for path in listed(folder, key)]
    assert len({path.name for path in files}) == len(files)
    for top in ("mvau_tb", "other_one_tb"):
        assert icarus(Path(), "-s", top, *files)[1].startswith("PASS")


def test_the_manifest_states_what_was_measured_and_how_to_read_it():
    Graph(4).quant(0.25, 4).dense(4, 3).save("model.onnx")
    design = trigforge.load("model.onnx", ii=3, clock_mhz=250)
    manifest, result = json.loads(trigforge.write_export(design, "out").read_text()), trigforge.simulate(design)
    assert (manifest["latency"], manifest["ii"], manifest["clock_mhz"]) == (result.latency, result.ii, 250)
    (data,) = next(port for port in manifest["ports"] if port["name"] == "s_axis_x_tdata")["fields"]
    assert (data["width"], data["signed"], manifest["constants"]["x_step"]) == (4, True, [0.25] * 4)
    assert manifest["tools"]["amaranth"] and manifest["files"].keys() == contents("out").keys() - {"manifest.json"}


def test_a_host_can_be_written_from_the_manifests_constants():
    graph = Graph(4).op("Mul", [1, 2, 3, 4]).op("Clip", -1.0, 0.6).quant(0.25, 4, zero=1).dense(4, 3)
    design = trigforge.load(graph.op("Add", [0.1, 0.2, 0.3]).op("Mul", 0.37).op("Relu").save("model.onnx"), ii=3)
    c = {key: np.array(values) for key, values in design.kernel.hosting().constants.items()}
    x, network = np.random.default_rng(0).normal(size=(20, 4)), design.kernel.plan.source
    values = (x[:, c["x_order"]] * c["x_gain"] + c["x_offset"]).clip(c["x_low"], c["x_high"])
    codes = network.evaluate(np.rint(values / c["x_step"] + c["x_zero_point"]).astype(int)).values[network.output]
    y = (codes[:, c["y_order"]] * c["y_gain"] + c["y_offset"]).clip(c.get("y_low", -np.inf), c.get("y_high", np.inf))
    np.testing.assert_allclose(y, execute("model.onnx", x), atol=1e-6)


def test_the_set_up_writes_load_the_models_own_weights():
    design = trigforge.load("lar-of")
    trigforge.write_export(design, "out")
    rows = np.array(
        [[int(word, 16) for word in line.split(",")] for line in Path("out/setup.csv").read_text().split()[1:]]
    )
    plan = design.kernel.plan
    script = StreamBench(plan, np.random.default_rng(0).integers(0, 99, (plan.channels, 20))).script()
    _, record = script.steps
    script = type(script)([write(*rows.T), record], "x", "y")
    assert play(build(design.rtl), script).failures == ()
    assert "`commit`" in Path("out/README.md").read_text()


def test_it_replaces_its_own_files_and_no_others():
    trigforge.write_export("mvau", "out", target="vivado")
    Path("out/notes.txt").write_text("mine")
    Path("out/vivado/package.tcl").write_text("edited")
    trigforge.write_export(trigforge.load("mvau", pe=2), "out")
    assert replayed(Path("out"))[0] == 0 and Path("out/notes.txt").read_text() == "mine"
    assert [path.name for path in Path("out/vivado").iterdir()] == ["package.tcl"]


@pytest.mark.parametrize(
    ("path", "words"),
    [("README.md", "overwrite README.md"), ("rtl", "overwrite rtl"), ("manifest.json", "is not an export's")],
)
def test_a_users_file_in_the_way_stops_it_before_anything_is_written(path, words):
    Path("out").mkdir()
    Path("out", path).write_text("mine")
    with pytest.raises(trigforge.RefusedError, match=words):
        trigforge.write_export("mvau", "out")
    assert contents("out") == {path: b"mine"}


def test_an_edited_export_and_another_designs_are_left_alone():
    trigforge.write_export("mvau", "out")
    with pytest.raises(trigforge.RefusedError, match="holds the export of mvau"):
        trigforge.write_export("mvau", "out", name="other")
    with Path("out/rtl/mvau_top.v").open("a") as file:
        file.write("// mine\n")
    before = contents("out")
    with pytest.raises(trigforge.RefusedError, match=r"rtl/mvau_top\.v"):
        trigforge.write_export("mvau", "out")
    assert contents("out") == before


def test_a_manifest_cannot_have_files_outside_its_folder_removed():
    manifest = trigforge.write_export("mvau", "out")
    shutil.copy("out/mvau.f", "kept.f")
    stored = json.loads(manifest.read_text())
    stored["files"]["../kept.f"] = stored["files"]["mvau.f"]
    manifest.write_text(json.dumps(stored))
    trigforge.write_export("mvau", "out")
    assert Path("kept.f").exists()


def test_a_design_that_fails_its_check_is_not_exported(monkeypatch):
    good = trigforge.load("mvau").rtl
    monkeypatch.setattr(trigforge.Design, "rtl", good)
    done = CliRunner().invoke(app, ["export", "mvau", "--set", "weight_seed=1", "--out", "out"])
    assert done.exit_code == 1 and "was not exported" in done.output and not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "plain"),
    [("lar-cnn4", "lar_cnn4"), ("3 Täler", "design_3_taler"), ("网络", "design"), ("[exec rm] $x", "exec_rm_x")],
)
def test_a_name_becomes_plain(text, plain):
    assert plain_name(text) == plain


@pytest.mark.parametrize("target", TARGETS)
def test_a_users_names_reach_no_code(target):
    file = "module $(a) [b] 'c' \"d\" <e>; `f.onnx"
    Graph(4).quant(1, 4).dense(4, 3, name='*/ endmodule [exit] "<script>').save(file)
    manifest = trigforge.write_export(file, "out", target=target)
    assert json.loads(manifest.read_text())["design"] == file.removesuffix(".onnx")
    for path, content in contents("out").items():
        assert re.fullmatch(r"[\w/.]+", path)
        assert path == "manifest.json" or not re.search(rb"\$\(a\)|\[b\]|<e>|<script>|\[exit\]", content)
    assert replayed(Path("out"))[0] == 0


def test_fusesoc_runs_the_cores_testbench():
    trigforge.write_export("mvau", "out")
    path = f"{os.environ['PATH']}{os.pathsep}{find(ICARUS).parent}{os.pathsep}{find(VERILATOR).parent}"
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root", "out", "run", "--target", "sim", "mvau"]
    homes = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(Path.cwd()))
    done = subprocess.run(command, env={**os.environ, **homes, "PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout + done.stderr


def tcl_calls(script):
    """The vendor's commands that `script` calls, each with its words, from a Tcl that only records them."""
    tcl = pytest.importorskip("tkinter").Tcl()
    tcl.eval("set calls {}; set argc 0; proc unknown args {lappend ::calls $args; return 100%}")
    tcl.call("source", str(script))
    return [tuple(map(str, tcl.splitlist(call))) for call in tcl.splitlist(tcl.eval("set calls"))], tcl


@pytest.mark.parametrize("script", ["implement", "package"])
def test_vivados_scripts_name_the_part_and_every_file_from_any_folder(script):
    design = trigforge.load("mvau", device="vu9p", clock_mhz=320)
    folder = trigforge.write_export(design, "my [x] $y", target="vivado").parent.absolute()
    calls, tcl = tcl_calls(folder / f"vivado/{script}.tcl")
    added = {Path(path) for call in calls if call[0] == "add_files" for path in tcl.splitlist(call[-1])}
    assert all(path.is_file() for path in added) and added >= {*listed(folder, "sources")}
    assert calls[0][0] == "create_project" and calls[0][-2:] == ("-part", "xcvu9p-flga2104-2L-e")
    assert "-period 3.125 " in (folder / "vivado/mvau_ooc.xdc").read_text()
    wanted = {"implement": "-mode out_of_context", "package": "m_axis_y"}[script]
    assert any(wanted in call for call in calls)


@pytest.mark.parametrize(("revision", "family"), [("stratix10", "Stratix 10"), ("agilex", "Agilex 7")])
def test_quartuss_project_has_each_family_and_no_pin_but_the_clock(revision, family):
    manifest = trigforge.write_export("components", "out", target="quartus")
    settings = Path(f"out/quartus/components_{revision}.qsf").read_text()
    assert (
        f'FAMILY "{family}"' in settings
        and f'"components_{revision}"' in Path("out/quartus/components.qpf").read_text()
    )
    files = re.findall(r"_FILE (\S+)", settings)
    assert len(files) == 3 and all(Path("out/quartus", file).is_file() for file in files)
    ports = {port["name"] for port in json.loads(manifest.read_text())["ports"]}
    assert set(re.findall(r"VIRTUAL_PIN ON -to (\w+)", settings)) == ports | {"aresetn"}
