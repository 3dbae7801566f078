"""Float models from other projects.

Each file is imported, quantised to the default error budget and run in RTL. An error is the RMS difference between the
Verilog's outputs and the float model's, over the standard deviation of the latter. `mnist-conv.onnx` (two 5 x 5
convolutions, two pools and a dense layer) is calibrated on its one reference input and compared with its reference
output. The others are calibrated on 1,000 rows of seeded normal values, and compared with onnxruntime on 1,000 other
rows. A Keras file reaches onnxruntime as [our ONNX rewriting](float-import.md) of it.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data
from trigforge.importers.calibration import relative_error
from trigforge.importers.real_models import open_model

#: Each file, what it is, and the shape of an input.
MODELS = {
    "keras/KERAS_3layer.json": ("dense", (16,)),
    "keras/KERAS_conv1d_small.json": ("Conv1D", (10, 4)),
    "keras/5tagLSTM6FeatFINAL.h5": ("an LSTM over 20 steps", (20, 6)),
    "onnx/three_layer_keras.onnx": ("dense", (16,)),
    "onnx/conv1d_small_keras.onnx": ("Conv1D", (10, 4)),
    "onnx/duplicateClassifier.onnx": ("ACTS's ambiguity solver", (8,)),
}
#: The spread and the mean of the inputs, for a model that normalises them itself.
INPUTS = {"onnx/duplicateClassifier.onnx": ([3, 3, 1, 1, 6, 1, 1.5, 1.8], [14, 12, 1, 1, 24, 2, 0, 0])}


def figures() -> Iterator[Figure]:
    if data := outside_data():
        yield from _digits(data / "onnx")
        for file, (kind, shape) in MODELS.items():
            spread, mean = INPUTS.get(file, (1, 0))
            rows = np.random.default_rng(0).normal(mean, spread, (2, 1000, *shape)).astype(np.float32)
            yield Figure(f"`{Path(file).name}` ({kind}), error", 100 * _error(data / file, *rows), "%", at_most=1)


def _digits(folder: Path) -> Iterator[Figure]:
    x, y = (numpy_helper.to_array(onnx.load_tensor(folder / f"mnist-conv-{end}put.pb")) for end in ("in", "out"))
    result = in_rtl(trigforge.load(folder / "mnist-conv.onnx", {"x": x}), {"x": np.concatenate([x, x])})
    ours, digit = result.outputs["y"][:1], int(y.argmax())
    yield Figure("`mnist-conv.onnx`, class", int(ours.argmax()), "", digit, digit, f"{digit}, its reference output")
    yield Figure("`mnist-conv.onnx`, error", 100 * relative_error(ours, y), "%", at_most=1)
    yield Figure("`mnist-conv.onnx`, II", result.ii, "cycles")
    yield Figure("`mnist-conv.onnx`, latency", result.latency, "cycles")
    yield Figure("`mnist-conv.onnx`, multipliers", result.review.facts["multipliers"])


def _error(model: Path, calibration: np.ndarray, x: np.ndarray) -> float:
    ours = in_rtl(trigforge.load(model, {"x": calibration}), {"x": x}).outputs["y"]
    session = onnxruntime.InferenceSession(open_model(model).SerializeToString())
    floats = np.stack([session.run(None, {session.get_inputs()[0].name: row[None]})[0].ravel() for row in x])
    return relative_error(ours.reshape(floats.shape), floats)
