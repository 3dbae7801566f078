"""Other people's float models, from file to Verilog's outputs: a digit classifier and ACTS's ambiguity solver."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import trigforge
from benchmarks.measure import Figure, outside_data

#: The spread and the mean of seeded normal values for the ambiguity solver's eight inputs.
TRACKS = np.array([[3, 3, 1, 1, 6, 1, 1.5, 1.8], [14, 12, 1, 1, 24, 2, 0, 0]])


def figures() -> Iterator[Figure]:
    if data := outside_data():
        yield from _digits(data / "onnx")
        yield from _duplicates(data / "onnx" / "duplicateClassifier.onnx")


def _digits(folder: Path) -> Iterator[Figure]:
    x, y = (numpy_helper.to_array(onnx.load_tensor(folder / f"mnist-conv-{end}put.pb")) for end in ("in", "out"))
    design = trigforge.load(folder / "mnist-conv.onnx", {"x": x})
    result = trigforge.simulate(design, {"x": np.concatenate([x, x])}, engine="native")
    assert result.passed
    yield Figure("mnist-conv, class", int(result.outputs["y"][0].argmax()), "", int(y.argmax()), int(y.argmax()))
    error = np.sqrt(np.mean((result.outputs["y"] - y) ** 2)) / y.std()
    yield Figure("mnist-conv, error on the reference input", 100 * error, "%", at_most=1)
    yield Figure("mnist-conv, II", result.ii, "cycles")
    yield Figure("mnist-conv, latency", result.latency, "cycles")
    yield Figure("mnist-conv, multipliers", result.review.facts["multipliers"])


def _duplicates(model: Path) -> Iterator[Figure]:
    calibration, others = np.random.default_rng(0).normal(size=(2, 1000, 8)) * TRACKS[0] + TRACKS[1]
    result = trigforge.simulate(trigforge.load(model, {"x": calibration}), {"x": others}, engine="native")
    assert result.passed
    error = result.review.facts["source_model"]["error"]
    yield Figure("duplicateClassifier, error on 1,000 other inputs", 100 * error, "%", at_most=1)
