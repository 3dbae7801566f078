"""A small case of each kind of damage to design files and arrays, with the words that its refusal must have."""

import os
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import trigforge
from tests.damage.data_damage import deflated_zeros, zipped
from tests.damage.originals import saved
from trigforge import RefusedError, arrays
from trigforge.arrays import read_arrays
from trigforge.importers.keras_file import open_keras
from trigforge.lar.pulses import ORBIT, read_pulse

WHOLE = saved(np.save, np.ones((2, 3)))


def npy(shape, descr="<f8", header=None, length=None):
    text = (header or repr({"descr": descr, "fortran_order": False, "shape": shape})).encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", length or len(text)) + text + bytes(48)


ARRAYS = {
    "a shape beyond the data": (npy((1 << 27, 3)), "take 3,221,225,472 bytes, and it has 48"),
    "a shape short of the data": (npy((1, 3)), "take 24 bytes, and it has 48"),
    "a negative size": (npy((-2, -3)), "negative"),
    "a vast empty array": (npy((0, 1 << 60)), "past the limit"),
    "a vast type": (npy((2, 3), "U99999999"), "and it has 48"),
    "a header that does not close": (npy((), header="{'shape': ("), "valid .npy header"),
    "a header that is no dictionary": (npy((), header="{[]: 1}"), "valid .npy header"),
    "a header of gigabytes": (npy((2, 3), length=2**32 - 1), "valid .npy header"),
}


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
@pytest.mark.parametrize("case", ARRAYS)
def test_array_headers(case, name, tmp_path):
    data, words = ARRAYS[case]
    (tmp_path / name).write_bytes(data if name == "x.npy" else zipped({"x.npy": data}))
    with pytest.raises(RefusedError, match=words):
        read_arrays(tmp_path / name, "x")


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"flag_bits": 1}, "encrypted"),
        ({"compress_type": zipfile.ZIP_BZIP2}, "other than deflate"),
        ({"extract_version": 99}, "not a whole zip archive"),
        ({"file_size": 4 << 30}, "unpacks to is larger than the limit of 512 MiB: it has 4 GiB"),
    ],
)
def test_archives(lie, words, tmp_path):
    (tmp_path / "x.npz").write_bytes(zipped({"x.npy": WHOLE}, lies={"x.npy": lie}))
    with pytest.raises(RefusedError, match=words):
        read_arrays(tmp_path / "x.npz", "x")


def test_a_member_that_understates_its_size_is_not_unpacked(tmp_path):
    lies = {"config.json": {"compress_type": zipfile.ZIP_DEFLATED, "file_size": 1000}}
    (tmp_path / "a.keras").write_bytes(zipped({"config.json": deflated_zeros(200)}, lies=lies))
    tracemalloc.start()
    with pytest.raises(RefusedError, match="not a whole zip archive"):
        open_keras(tmp_path / "a.keras")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20


@pytest.mark.parametrize("name", ["a.toml", "a.onnx", "a.h5", "x.csv", "x.npy", "x.npz"])
def test_a_pipe_is_not_waited_for(name, tmp_path):
    os.mkfifo(tmp_path / name)
    with pytest.raises(RefusedError, match="not a file"):
        trigforge.load(*["mlp"] * name.startswith("x"), tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_TABLE_BYTES", "larger than the limit"), ("MAX_LINES", "more lines")]
)
def test_the_limits_of_a_table(limit, words, tmp_path, monkeypatch):
    (tmp_path / "x.csv").write_text("1.5,2\r" * 11)
    monkeypatch.setattr(arrays, limit, 10)
    with pytest.raises(RefusedError, match=words):
        read_arrays(tmp_path / "x.csv", "x")


def test_a_long_run_of_spaces_takes_no_time(tmp_path):
    (tmp_path / "x.csv").write_text(f"1{' ' * 130_000}x,b\n" * 20 + "1.5,2\n")
    assert read_arrays(tmp_path / "x.csv", "x")["x"].tolist() == [[1.5, 2]]


DESIGNS = {
    "a large file": ("# a comment\n" * 6000, "larger than the limit of 64 KiB"),
    "a key of many parts": ("a." * 20_000 + "a = 1", "longer than the limit"),
    "deep nesting": ("set = " + "[\n" * 5000, "too deeply"),
    "a null in a path": ('design = "a\\u0000.onnx"', "Cannot read"),
}


@pytest.mark.parametrize("case", DESIGNS)
def test_design_files(case, tmp_path):
    text, words = DESIGNS[case]
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(RefusedError, match=words):
        trigforge.load(tmp_path / "a.toml")


def test_no_points_in_a_vast_number_of_dimensions():
    with pytest.raises(RefusedError, match="2,147,483,648 dimensions"):
        trigforge.load("radius", {"points": np.empty((0, 1 << 31))}, radius=1)


@pytest.mark.parametrize(
    ("pulse", "words"),
    [(np.ones(ORBIT + 1), "one orbit"), ([1e-300, -1e300, 0], "below zero"), (np.ones((0, 5)), "has the shape")],
)
def test_pulses(pulse, words, tmp_path):
    np.save(tmp_path / "pulse.npy", pulse)
    with pytest.raises(RefusedError, match=words):
        read_pulse(tmp_path / "pulse.npy")


@pytest.mark.filterwarnings("error")
def test_samples_that_overflow():
    with pytest.raises(RefusedError, match="values above"):
        trigforge.load("lar-of", {"x": np.full((9, 1), 1.7e308)})
