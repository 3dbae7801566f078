"""Every design's export, in every tool that is open to us."""

from contextlib import suppress

import pyslang
import pytest

import trigforge
from tests.exports import DEFAULT, circuits, folders, icarus, listed, simulable, slow_but
from trigforge.testbenches.cache import fingerprint
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import VERILATOR, find


@pytest.fixture
def first_time(tmp_path_factory, testrun_uid):
    """Whether no process of this run has met that Verilog yet. Chains share stages with each other and with designs."""

    def claim(design):
        with suppress(FileExistsError):
            (tmp_path_factory.getbasetemp().parent / f"{testrun_uid}-{fingerprint(design.rtl)}").touch(exist_ok=False)
            return True

    return claim


@pytest.mark.parametrize("name", slow_but(DEFAULT))
def test_it_lints_elaborates_and_passes_its_own_testbench_from_another_folder(name, tmp_path, first_time):
    design = simulable(name)
    manifest = trigforge.write_export(design, tmp_path / "an export")
    for circuit, folder in zip(circuits(design), folders(manifest), strict=True):
        if first_time(circuit):
            check(folder, tmp_path)


def check(folder, elsewhere):
    sources, testbench = listed(folder, "sources"), listed(folder, "testbench")
    assert all("\\" not in path.read_text() for path in sources)
    relative = [path.relative_to(folder) for path in sources]
    run(find(VERILATOR), "--lint-only", "-Wall", "--default-language", "1364-2005", *relative, cwd=folder)

    compilation = pyslang.ast.Compilation()
    for path in sources + testbench:
        compilation.addSyntaxTree(pyslang.syntax.SyntaxTree.fromFile(str(path)))
    faults = [each for each in compilation.getAllDiagnostics() if each.isError()]
    assert pyslang.DiagnosticEngine.reportAll(compilation.sourceManager, faults) == ""
    assert len(compilation.getRoot().topInstances) == 1

    status, said = icarus(elsewhere, *sources, *testbench)
    assert (status, said.splitlines()[0]) == (0, "PASS")
