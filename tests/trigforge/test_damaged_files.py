"""Every reader, on damaged files: each is refused with its cause or gives a design, soon and within a memory cap.

The same few files are tried on every run. With TRIGFORGE_DAMAGE=N, N times as many are tried, and new ones each time.
"""

import os
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.damage import data_damage, model_damage, originals
from tests.damage.sandbox import MEMORY, Sandbox, use
from trigforge.cli import app

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")

TIMES = int(os.environ.get("TRIGFORGE_DAMAGE", "0"))
#: How many files of each kind a quick run tries.
KINDS = {
    originals.design_files: 40,
    originals.network_inputs: 50,
    originals.calorimeter_inputs: 30,
    originals.pulse_tables: 20,
    originals.radius_inputs: 60,
    originals.components_inputs: 60,
    originals.saved_failures: 60,
    originals.hits_files: 40,
    originals.quantised_models: 100,
    originals.float_models: 100,
    originals.keras_models: 20,
}
FAILURE_WORDS = ("bool", "object", "uint64", "int8", "float16", "mvau", "radius", "lar-of", "inf", "nan")
STRUCTURES = {
    ".toml": data_damage.in_toml,
    ".npy": data_damage.in_npy,
    **dict.fromkeys((".csv", ".txt"), data_damage.in_table),
    **dict.fromkeys((".npz", ".keras"), lambda rng, data: data_damage.in_zip(rng, data, damaged)),
    ".gz": lambda rng, data: data_damage.in_gzip(rng, data, damaged),
    ".onnx": model_damage.in_onnx,
    ".json": model_damage.in_json,
    ".failure.json": lambda rng, data: model_damage.in_json(rng, data, FAILURE_WORDS),
    ".h5": model_damage.in_hdf5,
}


def damaged(rng, name, data):
    structure = STRUCTURES.get("".join(Path(name).suffixes)) or STRUCTURES[Path(name).suffix]
    return (data_damage.in_bytes if rng.random() < 0.25 else structure)(rng, data)


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox") / "stack.txt")
    yield sandbox
    sandbox.close()


def attempt(sandbox, folder, original, changed):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in (original.others | original.files | changed).items():
        (folder / name).write_bytes(data)
    return sandbox.run(use, folder, original.source, original.inputs, original.settings)


def command(folder, original):
    source = original.source if "." not in original.source else str(folder / original.source)
    options = [f"--set={key}={value}" for key, value in original.settings.items()]
    options += [f"--input={folder / original.inputs}"] if original.inputs else []
    return CliRunner().invoke(app, ["sim", source, *options, f"--out={folder / 'out'}"])


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_damaged_files(kind, sandbox, tmp_path):
    valid, folder, counts, faults = kind(), tmp_path / "files", Counter(), []
    for original in valid:
        outcome = attempt(sandbox, folder, original, {})
        assert outcome.kind == "loaded", outcome.detail

    @settings(max_examples=KINDS[kind] * (TIMES or 1), derandomize=not TIMES)
    @given(st.sampled_from(valid), st.randoms(use_true_random=True))
    def fuzz(original, rng):
        name = rng.choice(sorted(original.files))
        outcome = attempt(sandbox, folder, original, {name: damaged(rng, name, original.files[name])})
        counts[outcome.kind] += 1
        if counts[outcome.kind] > 1:
            return
        # The run goes on after a fault, and keeps the first file for each kind of it.
        if not outcome.is_allowed:
            kept = folder.rename(tmp_path / f"fault{len(faults)}")
            faults.append(f"{outcome.kind}, for {kept / name}\n{outcome.detail}")
            (kept / "fault.txt").write_text(faults[-1], errors="replace")
        elif outcome.kind == "refused" and original.source:
            result = command(folder, original)
            assert (result.exit_code, result.output[:6]) == (2, "Error:"), result.output

    fuzz()
    print(f"{kind.__name__}: {counts.total():,} files, {dict(counts)}")
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
    assert counts["refused"]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ((bytearray, MEMORY), "MemoryError"),
        ((signal.raise_signal, signal.SIGSEGV), "died"),
        ((signal.raise_signal, signal.SIGPROF), "too slow"),
        ((int, "x"), "ValueError"),
    ],
)
def test_the_sandbox_sees_each_kind_of_fault_and_goes_on(job, words, sandbox):
    outcome = sandbox.run(*job)
    assert words in outcome.kind and not outcome.is_allowed
    assert sandbox.run(int, "1").kind == "loaded"
